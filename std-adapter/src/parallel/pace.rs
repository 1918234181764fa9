//! How many items to run between two yield points.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::Instant;
use crate::scheduler::Scheduler;

/// Chunks grow while they take less than `QUICK`, and shrink if they take more than `SLOW`.
const QUICK: Duration = Duration::from_micros(25);
const SLOW: Duration = Duration::from_micros(500);
const GROWTH: usize = 4;

/// A length that starts at one item, and that all the threads of a loop share.
pub(super) struct Pace {
    len: AtomicUsize,
    longest: usize,
}

impl Pace {
    pub(super) fn new(longest: usize) -> Self {
        Self {
            len: AtomicUsize::new(1),
            longest,
        }
    }

    /// Calls `run` with the most items to take, and gives its answer: how many it took. `since` carries
    /// the last reading of the clock from one call to the next.
    #[inline]
    pub(super) fn step(
        &self,
        pool: &Scheduler,
        since: &mut Option<Instant>,
        run: impl FnOnce(usize) -> usize,
    ) -> usize {
        let most = self.len.load(Relaxed);
        // A small loop whose chunks have stopped growing is not worth two readings of the clock.
        let is_timed = most < self.longest || most > 1024;
        let start = is_timed.then(|| since.take().unwrap_or_else(|| pool.now()));
        let len = run(most);
        if let Some(start) = start.filter(|_| len == most) {
            match *since.insert(pool.now()) - start {
                took if took < QUICK => self
                    .len
                    .store(most.saturating_mul(GROWTH).min(self.longest), Relaxed),
                took if took > SLOW => self.len.store(most.div_ceil(GROWTH), Relaxed),
                _ => {}
            }
        }
        len
    }
}
