//! What rayon gains on Millpond. rayon's own suites, which `.ci/rayon` runs, cover what stays the same.
//!
//! Most tests run under `mock::check`, so that a hang is a report and each has a global pool of its own.

mod fixed_pools;
mod global;
mod indices;
mod never_dropped;
mod tasks;

use millpond::mock::Runner;

/// Runs `test` under enough schedules to be quick and still meet most of its races.
#[track_caller]
fn check(test: impl Fn() + Send + Sync + 'static) {
    Runner::new().check(0..100, test);
}

fn rayon_pool(threads: usize) -> rayon::ThreadPool {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
    builder.build().unwrap()
}
