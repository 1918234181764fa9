//! The corpus on Millpond's real pools.

#[path = "../../../tests/tests/mock_check/corpus.rs"]
mod corpus;

mod kit {
    pub use millpond::ThreadPool;
    pub use millpond::mock::{sync, thread};
}

use std::ops::Range;

use millpond::mock::Runner;

use self::corpus::{PROGRAMS, STALLS, Twin};

pub fn names() -> impl Iterator<Item = &'static str> {
    PROGRAMS.iter().map(|&(name, _)| name)
}

/// How many of `seeds` it took to find the bug.
pub fn search(index: usize, seeds: Range<u64>) -> Option<u64> {
    let (runner, first) = (Runner::new().stalls(STALLS), seeds.start);
    let found = runner.try_check(seeds, move || PROGRAMS[index].1(Twin::Buggy));
    found.err().map(|failure| failure.seed() - first + 1)
}

/// Panics if a run fails.
pub fn run_fixed(index: usize, seeds: Range<u64>) {
    let runner = Runner::new().stalls(STALLS);
    runner.check(seeds, move || PROGRAMS[index].1(Twin::Fixed));
}
