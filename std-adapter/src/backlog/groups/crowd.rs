//! Having threads use the groups' lock in bursts.
//!
//! Threads that take it by turns move every cache line behind it each time, which costs several times
//! what the work under it does. So one that finds it in use stands back, and the other runs on alone.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use millpond_core::Platform;

const PAUSE: Duration = Duration::from_micros(4);

/// Then it waits at the lock, whose holder may have been preempted.
const MOST_PAUSES: usize = 4;

/// Only a hint: the lock alone excludes.
#[derive(Default)]
pub(super) struct Crowd {
    is_in_use: AtomicBool,
}

impl Crowd {
    /// Called under the lock.
    #[inline]
    pub(super) fn occupy(&self) -> InUse<'_> {
        self.is_in_use.store(true, Relaxed);
        InUse(self)
    }

    #[inline]
    pub(super) fn stand_back(&self, platform: &impl Platform) {
        for _ in 0..MOST_PAUSES {
            if !self.is_in_use.load(Relaxed) {
                return;
            }
            platform.pause(PAUSE);
        }
    }
}

pub(super) struct InUse<'a>(&'a Crowd);

impl Drop for InUse<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.is_in_use.store(false, Relaxed);
    }
}
