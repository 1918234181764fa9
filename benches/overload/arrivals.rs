//! An open-loop load: requests arrive on a schedule, however the pool is doing.

use std::ops::Range;
use std::time::{Duration, Instant};
use std::{hint, thread};

pub const SERVICE: Duration = Duration::from_millis(1);

/// A request's work. It watches the clock, so that capacity is known and needs no calibration.
pub fn serve() {
    let start = Instant::now();
    while start.elapsed() < SERVICE {
        hint::spin_loop();
    }
}

/// How many requests `workers` can serve in `span`.
pub fn capacity(workers: usize, span: Duration) -> f64 {
    workers as f64 * span.div_duration_f64(SERVICE)
}

/// Poisson arrivals, given their number, so that the offered load is exact.
pub fn random(seed: u64, workers: usize, load: f64, during: Range<Duration>) -> Vec<Duration> {
    let (mut random, span) = (fastrand::Rng::with_seed(seed), during.end - during.start);
    let count = (load * capacity(workers, span)).round() as usize;
    let arrival = |_| during.start + span.mul_f64(random.f64());
    let mut arrivals: Vec<_> = (0..count).map(arrival).collect();
    arrivals.sort();
    arrivals
}

/// Sleeps, as spinning could take a core from the pool. A late caller catches up at once.
pub fn wait_until(start: Instant, due: Duration) {
    thread::sleep(due.saturating_sub(start.elapsed()));
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
