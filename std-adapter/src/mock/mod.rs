//! Runs the real pools under a schedule that a seed decides, on a virtual clock.
//!
//! Build a pool on the [`MockPlatform`] that [`run`] or [`explore`] hands you. Its threads are real,
//! but only one runs at a time, and at every lock, park, unpark, spawn and
//! [`yield_now`](MockPlatform::yield_now) the seed says which goes next. The same seed gives the
//! same schedule in any process and on any machine, so a failure can be replayed.
//!
//! ```
//! use std::time::Duration;
//!
//! millpond::mock::explore(0..100, |mock| {
//!     let sleeper = mock.clone();
//!     let thread = mock.spawn_thread(move || sleeper.sleep(Duration::from_secs(3600)));
//!     thread.join();
//!     assert_eq!(mock.elapsed(), Duration::from_secs(3600));
//! });
//! ```
//!
//! # Limits
//!
//! - Threads switch only at the calls above. Races between plain atomics, and the effects of weak
//!   memory ordering, are invisible.
//! - The mock cannot see a thread block on anything else, such as a channel or a contended
//!   `std::sync::Mutex`. The [watchdog](Runner::watchdog) then fails the run.
//! - Whatever else varies between runs, such as the real clock or a `HashMap`'s order, spoils replay
//!   if the test depends on it.
//! - A seed's schedule may change with the test, and with the version of this crate.

mod lock;
mod platform;
mod runner;
mod strategy;
mod thread;
mod trace;
mod world;

use std::ops::Range;

pub use self::platform::{MockPlatform, MockThread};
pub use self::runner::Runner;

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
