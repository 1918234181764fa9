//! Finds races and deadlocks, by running a test under many schedules on a virtual clock.
//!
//! Take locks, atomics and channels from [`sync`], threads from [`thread`] and the time from
//! [`time`], and give the test to [`check`](check()). Its threads are real, but only one runs at a
//! time, and at each use of those modules or of a pool, a seed says which goes next.
//!
//! ```
//! use millpond::ThreadPool;
//! use millpond::mock::Runner;
//! use millpond::mock::sync::Mutex;
//!
//! let found = Runner::new().try_check(0..1000, || {
//!     let total = Mutex::new(0);
//!     let add = |n| {
//!         let before = *total.lock().unwrap();
//!         *total.lock().unwrap() = before + n;
//!     };
//!     ThreadPool::new(2).parallel_for(1..3, add).unwrap();
//!     assert_eq!(total.into_inner().unwrap(), 3);
//! });
//! assert_eq!(found.unwrap_err().preemptions(), 1);
//! ```
//!
//! [`run`] and [`explore`] are for code that is generic over its platform. They hand the test a
//! [`MockPlatform`], which also switches threads at each of the pool's own locks.
//!
//! # Limits
//!
//! - Threads take turns, so the effects of weak memory ordering are invisible.
//! - The mock cannot see a thread block on anything else, such as I/O or a contended
//!   `std::sync::Mutex`. The [watchdog](Runner::watchdog) then fails the run.
//! - Whatever else varies between runs, such as the real clock or a `HashMap`'s order, spoils replay
//!   if the test depends on it.
//! - A seed gives the same schedule in any process and on any machine, but that may change with the
//!   test, and with the version of this crate.

mod checker;
mod lock;
mod platform;
mod polled;
mod replay;
mod report;
mod runner;
pub mod sync;
pub mod thread;
pub mod time;

use std::ops::Range;

pub use self::checker::Failure;
pub use self::platform::{MockPlatform, MockThread};
pub use self::polled::{PolledPlatform, Poller};
pub use self::runner::Runner;

/// Runs `test` under 1,000 schedules, with every pool and `IoContext` that it builds. Blocks until
/// the last run has ended.
///
/// # Panics
///
/// With a report, at the first run that fails, as [`Runner::try_check`] describes.
#[track_caller]
pub fn check(test: impl Fn() + Send + Sync + 'static) {
    Runner::new().check(0..1000, test);
}

/// Runs `test` under the schedule of `seed`, and returns its value. Blocks until every thread of
/// the run has ended.
///
/// # Panics
///
/// If the run fails, as [`Runner::run`] describes. The payload is a `String` that names the seed.
#[track_caller]
pub fn run<T: Send + 'static>(
    seed: u64,
    test: impl FnOnce(&MockPlatform) -> T + Send + 'static,
) -> T {
    Runner::new().run(seed, test)
}

/// Runs `test` once for each seed, or only for the one in the `MILLPOND_SEED` environment variable.
/// Blocks until the last run has ended.
///
/// # Panics
///
/// At the first run that fails, and on bad input, as [`Runner::explore`] describes.
#[track_caller]
pub fn explore(seeds: Range<u64>, test: impl Fn(&MockPlatform) + Send + Sync + 'static) {
    Runner::new().explore(seeds, test);
}
