//! A future that waits for an instant, on the clock of a pool or of a context.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use millpond_core::internal::Watch;

use crate::host::{WakeupKey, Wakeups};
use crate::platform::checked::Call;
use crate::{Instant, Platform, StdPlatform, TaskError};

/// What a sleep needs from whoever keeps its time.
pub(crate) trait Clock<P: Platform>: Send + Sync {
    fn now(&self) -> Instant;

    /// Who is polling on this thread.
    fn awaiter(&self) -> Awaiter {
        Awaiter::Other
    }

    fn wakeups(&self, awaiter: Awaiter) -> &Wakeups<P>;

    /// The earliest of some wakeups is now `at`.
    fn came_forward(&self, at: Instant);

    /// A second way for `waker`, which is not its own, to be woken at `at`.
    fn alarm(&self, _at: Instant, _waker: &Waker) -> Watch {
        None
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Awaiter {
    /// A future that is dropped when the clock stops, and so is never told.
    Own,
    Other,
}

/// Completes at an instant. [`Spawner::sleep`](crate::Spawner::sleep) and
/// [`IoContext::sleep`](crate::IoContext::sleep) make one.
///
/// It never gives `Ok` early. It gives [`TaskError::Cancelled`] if its pool or context closes first.
/// The first poll takes a timer, in time logarithmic in their number, and dropping it frees that.
#[must_use = "a sleep does nothing unless it is awaited"]
pub struct Sleep<P: Platform = StdPlatform> {
    clock: Arc<dyn Clock<P>>,
    until: Instant,
    booking: Option<Booking>,
}

struct Booking {
    awaiter: Awaiter,
    key: WakeupKey,
    _alarm: Watch,
}

impl<P: Platform> Sleep<P> {
    pub(crate) fn new(clock: Arc<dyn Clock<P>>, duration: Duration) -> Self {
        Self {
            until: clock.now() + duration,
            clock,
            booking: None,
        }
    }

    fn is_booked_for(&self, awaiter: Awaiter, waker: &Waker) -> bool {
        let booking = self.booking.as_ref().filter(|it| it.awaiter == awaiter);
        booking.is_some_and(|it| self.clock.wakeups(awaiter).will_wake(it.key, waker))
    }

    /// `None` if the clock has stopped.
    fn book(&self, awaiter: Awaiter, waker: &Waker) -> Option<Booking> {
        let (clock, until) = (&self.clock, self.until);
        let came_forward = || clock.came_forward(until);
        let key = (clock.wakeups(awaiter)).set(until, waker.clone(), came_forward)?;
        let alarm = (awaiter == Awaiter::Other).then(|| clock.alarm(until, waker));
        Some(Booking {
            awaiter,
            key,
            _alarm: alarm.flatten(),
        })
    }

    fn unbook(&mut self) {
        if let Some(booking) = self.booking.take() {
            self.clock.wakeups(booking.awaiter).cancel(booking.key);
        }
    }
}

impl<P: Platform> Future for Sleep<P> {
    type Output = Result<(), TaskError>;

    #[cfg_attr(feature = "mock", track_caller)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let call = Call::enter("sleep");
        if self.until != Instant::NEVER && self.until <= self.clock.now() {
            self.unbook();
            return Poll::Ready(Ok(()));
        }
        let awaiter = self.clock.awaiter();
        if !self.is_booked_for(awaiter, context.waker()) {
            self.unbook();
            self.booking = self.book(awaiter, context.waker());
        }
        match (&self.booking, awaiter) {
            (None, Awaiter::Other) => Poll::Ready(Err(TaskError::Cancelled)),
            _ => {
                call.suspends();
                Poll::Pending
            }
        }
    }
}

impl<P: Platform> Drop for Sleep<P> {
    fn drop(&mut self) {
        self.unbook();
    }
}

impl<P: Platform> fmt::Debug for Sleep<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep")
            .field("until", &self.until)
            .finish_non_exhaustive()
    }
}
