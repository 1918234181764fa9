//! Stands in for `std::thread`. Outside a run, each of these behaves as std's does.

mod handle;
mod park;
mod scope;
mod spawn;

use std::num::NonZeroUsize;
pub use std::thread::{AccessError, LocalKey, Result, ThreadId, panicking};
use std::time::Duration;
use std::{io, thread};

pub use self::handle::{JoinHandle, ScopedJoinHandle};
#[allow(deprecated)]
pub use self::park::{Thread, current, park, park_timeout, park_timeout_ms};
pub use self::scope::{Scope, scope};
pub use self::spawn::{Builder, spawn};
use crate::platform::simulation::{Effect, Member, PARALLELISM, Point};

/// As [`std::thread::sleep`]. Inside a run it blocks for that much virtual time.
#[track_caller]
pub fn sleep(duration: Duration) {
    let in_run = Point::here("sleep").switch(Effect::Sleep(duration));
    in_run.unwrap_or_else(|| thread::sleep(duration));
}

/// As [`sleep`], in milliseconds.
#[deprecated = "use `sleep`"]
#[track_caller]
pub fn sleep_ms(ms: u32) {
    sleep(Duration::from_millis(ms.into()));
}

/// As [`std::thread::yield_now`]. Inside a run it is a switch point, and the clock does not move.
#[track_caller]
pub fn yield_now() {
    let in_run = Point::here("yield_now").switch(Effect::Yield);
    in_run.unwrap_or_else(thread::yield_now);
}

/// As [`std::thread::available_parallelism`]. Inside a run it is 4, so that a seed replays on any
/// machine.
///
/// # Errors
///
/// Outside a run, if the operating system does not say.
pub fn available_parallelism() -> io::Result<NonZeroUsize> {
    Member::with(|_| PARALLELISM).map_or_else(thread::available_parallelism, Ok)
}
