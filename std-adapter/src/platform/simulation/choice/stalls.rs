//! Time that passes while threads can run.

use std::time::Duration;

use oorandom::Rand32;

/// Keeps these draws apart from those that choose threads.
const STREAM: u64 = 2;

pub(crate) struct Stalls {
    left: Duration,
    random: Rand32,
    /// One step in this many stalls.
    odds: u32,
}

impl Stalls {
    pub(crate) fn new(seed: u64, total: Duration) -> Self {
        let mut random = Rand32::new_inc(seed, STREAM);
        Self {
            left: total.min(Duration::from_nanos(u64::MAX)),
            odds: 2 << random.rand_range(0..6),
            random,
        }
    }

    /// Whether to stall here, and for how long. Most stalls end just as the next timeout does, which
    /// is `timeout` from now. The rest are for deadlines that nobody sleeps on, and for code that
    /// reads the clock.
    pub(crate) fn draw(&mut self, timeout: impl FnOnce() -> Option<Duration>) -> Option<Duration> {
        if self.left.is_zero() || self.random.rand_range(0..self.odds) != 0 {
            return None;
        }
        match (timeout(), self.random.rand_range(0..8)) {
            (Some(wait), 2..) if wait <= self.left => Some(wait),
            (_, 0) => Some(self.left),
            (_, 1) => Some(self.left / 2),
            _ => None,
        }
    }

    /// As much of `wanted` as is left.
    pub(crate) fn spend(&mut self, wanted: Duration) -> Duration {
        let granted = wanted.min(self.left);
        self.left -= granted;
        granted
    }
}
