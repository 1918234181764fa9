//! The corpus on shuttle.

// Shuttle has no clock, and so no use for `STALLS`.
#[allow(clippy::duplicate_mod, dead_code)]
#[path = "../../../tests/tests/mock_check/corpus.rs"]
mod corpus;
mod kit;

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, FailurePersistence, Runner};

use self::corpus::{PROGRAMS, Twin};

/// Enough for a bug that needs two preemptions.
const PCT_DEPTH: usize = 3;

#[derive(Clone, Copy)]
pub enum Scheduler {
    Random,
    Pct,
}

impl Scheduler {
    /// How many runs it took to find the bug. Call it once in a process.
    pub fn search(self, index: usize, seeds: Range<u64>) -> Option<u64> {
        static RUNS: AtomicU64 = AtomicU64::new(0);
        let test = move || {
            RUNS.fetch_add(1, Relaxed);
            PROGRAMS[index].1(Twin::Buggy);
        };
        let found = catch_unwind(|| self.run(seeds, test));
        found.err().map(|_| RUNS.load(Relaxed))
    }

    /// Panics if a run fails.
    pub fn run_fixed(self, index: usize, seeds: Range<u64>) {
        self.run(seeds, move || PROGRAMS[index].1(Twin::Fixed));
    }

    fn run(self, seeds: Range<u64>, test: impl Fn() + Send + Sync + 'static) {
        let mut config = Config::new();
        config.failure_persistence = FailurePersistence::None;
        config.silence_warnings = true;
        let (seed, runs) = (seeds.start, seeds.count());
        match self {
            Self::Random => {
                Runner::new(RandomScheduler::new_from_seed(seed, runs), config).run(test)
            }
            Self::Pct => {
                Runner::new(PctScheduler::new_from_seed(seed, PCT_DEPTH, runs), config).run(test)
            }
        };
    }
}
