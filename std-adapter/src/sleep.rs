//! A future that waits for an instant, on the clock of a pool or of a context.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::platform::checked::Call;
use crate::scheduler::{Scheduler, WakeupKey, Wakeups};
use crate::task::Task;
use crate::{Instant, Platform, StdPlatform, TaskError};

/// An `IoContext`, which keeps time on its own thread.
pub(crate) trait ContextClock: Send + Sync {
    fn now(&self) -> Instant;
    fn wakeups(&self) -> &Wakeups;
    /// Has the context's thread recompute its timeout, since a new wakeup may be the earliest.
    fn wake_timekeeper(&self);
}

enum Clock {
    Pool(Arc<Scheduler>),
    Context(Arc<dyn ContextClock>),
}

impl Clock {
    fn now(&self) -> Instant {
        match self {
            Self::Pool(pool) => pool.now(),
            Self::Context(context) => context.now(),
        }
    }

    /// A pool keeps the wakeups of its own futures apart from those of other awaiters.
    fn wakeups(&self, is_own: bool) -> &Wakeups {
        match self {
            Self::Pool(pool) if is_own => &pool.timer().sleeps,
            Self::Pool(pool) => &pool.timer().alarms,
            Self::Context(context) => context.wakeups(),
        }
    }
}

/// Completes at an instant. [`Spawner::sleep`](crate::Spawner::sleep) and
/// [`IoContext::sleep`](crate::IoContext::sleep) make one.
///
/// It never gives `Ok` early. It gives [`TaskError::Cancelled`] if its pool or context closes first.
/// The first poll takes a timer, in time logarithmic in their number, and dropping it frees that.
#[must_use = "a sleep does nothing unless it is awaited"]
pub struct Sleep<P: Platform = StdPlatform> {
    clock: Clock,
    until: Instant,
    /// Its wakeup, and whether that is for one of the pool's own futures.
    wakeup: Option<(WakeupKey, bool)>,
    platform: PhantomData<fn() -> P>,
}

impl<P: Platform> Sleep<P> {
    pub(crate) fn on_pool(pool: &Arc<Scheduler>, duration: Duration) -> Self {
        Self::new(Clock::Pool(Arc::clone(pool)), duration)
    }

    pub(crate) fn on_context(context: Arc<dyn ContextClock>, duration: Duration) -> Self {
        Self::new(Clock::Context(context), duration)
    }

    fn new(clock: Clock, duration: Duration) -> Self {
        Self {
            until: clock.now() + duration,
            clock,
            wakeup: None,
            platform: PhantomData,
        }
    }

    /// A first poll need not read the clock if the pool's timer has yet to reach an earlier instant.
    fn may_be_over(&self) -> bool {
        self.until != Instant::NEVER
            && !matches!(&self.clock, Clock::Pool(pool) if self.wakeup.is_none() && pool.is_far_off(self.until))
    }

    fn unset(&mut self) {
        if let Some((key, is_own)) = self.wakeup.take() {
            self.clock.wakeups(is_own).cancel(key);
        }
    }
}

impl<P: Platform> Future for Sleep<P> {
    type Output = Result<(), TaskError>;

    #[cfg_attr(feature = "mock", track_caller)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let (call, waker) = (Call::enter("sleep"), context.waker());
        if self.may_be_over() && self.until <= self.clock.now() {
            self.unset();
            return Poll::Ready(Ok(()));
        }
        let is_current = |(key, is_own)| self.clock.wakeups(is_own).will_wake(key, waker);
        if !self.wakeup.is_some_and(is_current) {
            self.unset();
            let is_own = matches!(&self.clock, Clock::Pool(pool) if Task::is_waker_in(waker, pool));
            let key = self.clock.wakeups(is_own).set(self.until, waker.clone());
            self.wakeup = Some((key.ok_or(TaskError::Cancelled)?, is_own));
            match &self.clock {
                Clock::Pool(pool) => pool.expect_wakeup(self.until),
                Clock::Context(context) => context.wake_timekeeper(),
            }
        }
        call.suspends();
        Poll::Pending
    }
}

impl<P: Platform> Drop for Sleep<P> {
    fn drop(&mut self) {
        self.unset();
    }
}

impl<P: Platform> fmt::Debug for Sleep<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep")
            .field("until", &self.until)
            .finish_non_exhaustive()
    }
}
