//! Sleeping on a pool's clock.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use millpond_core::internal::{Hooks, Watch};

use super::polling;
use crate::host::{Engine, Wakeups};
use crate::sleep::{Awaiter, Clock};
use crate::{Instant, Platform, Sleep, Spawner};

impl<P: Platform> Spawner<P> {
    /// Completes once `duration` has passed, from this call, on the platform's clock. It holds no
    /// worker, and can be awaited on any executor. This spawner's options do not apply to it.
    ///
    /// After a stop, one of the pool's own futures stays suspended in it, and is dropped when the pool
    /// closes. Any other awaiter gets [`TaskError::Cancelled`](crate::TaskError::Cancelled) then,
    /// unless its time has come.
    pub fn sleep(&self, duration: Duration) -> Sleep<P> {
        Sleep::new(Arc::clone(&self.engine) as _, duration)
    }
}

impl<P: Platform> Clock<P> for Engine<P> {
    fn now(&self) -> Instant {
        self.now()
    }

    fn awaiter(&self) -> Awaiter {
        match polling::is_in_future_of(self.hooks().id) {
            true => Awaiter::Own,
            false => Awaiter::Other,
        }
    }

    fn wakeups(&self, awaiter: Awaiter) -> &Wakeups<P> {
        match awaiter {
            Awaiter::Own => &self.hooks().sleeps,
            Awaiter::Other => &self.hooks().wakeups,
        }
    }

    fn came_forward(&self, at: Instant) {
        self.expect_wakeup(at);
    }

    /// Every worker may be busy, which is no reason for another executor's task to be late.
    fn alarm(&self, at: Instant, waker: &Waker) -> Watch {
        self.hooks().watch(|| waker.clone(), at, None)
    }
}
