//! What a polled scheduler needs, and how the engine sees that.

use core::convert::Infallible;
use core::time::Duration;

use crate::backlog::Backlog;
use crate::scheduler::config;
use crate::{Entry, Instant, Lock, Panic, ThreadSettings, WorkerId, engine};

/// A lock, a clock, and a way to ask for a poll.
///
/// No method is called while the lock is held. If interrupt handlers submit tasks, all three must
/// work inside one. Later releases add only provided methods.
pub trait Platform: Send + Sync + 'static {
    /// Guards the queue. Use a lock that masks interrupts if handlers submit tasks or poll.
    type Lock: Lock;

    /// Reads a clock that never goes backwards and never wraps. Only deadlines, run budgets and
    /// timed work call it.
    fn now(&self) -> Instant;

    /// Sees that a [`poll`](super::Scheduler::poll) begins soon after this call: sets a flag, pends an
    /// interrupt, or wakes a task.
    ///
    /// It may be called during a poll, and then asks for another. One poll answers all the requests
    /// before it, and on several cores must be ordered after them. It must not wait, nor poll.
    fn request_poll(&self);

    /// Calls `f`, and stops a panic from unwinding any further.
    ///
    /// The default just calls `f`, which is right wherever panics abort. A scheduler that a panic has
    /// unwound through runs nothing more.
    ///
    /// # Errors
    ///
    /// The panic, if `f` panicked.
    fn catch_panic<R>(&self, f: impl FnOnce() -> R) -> Result<R, Panic> {
        Ok(f())
    }
}

/// A `P`, as the engine's platform. Nothing that would start or park a thread is offered on it.
pub(super) struct Threadless<P>(pub(super) P);

// SAFETY: only `now` calls foreign code. That it never unwinds matters to tasks that borrow from a
// stack, and no such task can reach this private type. No thread is ever started or unparked.
#[allow(unsafe_code)]
unsafe impl<P: Platform> crate::Platform for Threadless<P> {
    type Lock = P::Lock;
    type Thread = ();
    type SpawnError = Infallible;

    fn spawn(&self, _: &ThreadSettings<'_>, _: Entry) -> Result<(), Infallible> {
        unreachable!("a polled scheduler starts no thread")
    }

    fn current(&self) {}

    fn park(&self, (): &(), _: Option<Duration>) {
        unreachable!("a polled scheduler never blocks")
    }

    fn unpark((): &()) {}

    #[inline]
    fn now(&self) -> Instant {
        self.0.now()
    }

    #[inline]
    fn catch_panic<R>(&self, f: impl FnOnce() -> R) -> Result<R, Panic> {
        self.0.catch_panic(f)
    }
}

pub(super) struct Hooks(pub(super) config::Hooks);

impl<P: Platform, B: Backlog<Platform = Threadless<P>>> engine::Hooks<B> for Hooks {
    const REQUEST_POLL: Option<fn(&Threadless<P>)> = Some(|platform| platform.0.request_poll());

    fn on_thread_start(&self, _: WorkerId) {}

    fn on_thread_stop(&self, _: WorkerId) {}

    fn on_panic(&self, panic: Panic) {
        engine::Hooks::<B>::on_panic(&self.0, panic);
    }

    fn current_worker(&self, _: impl FnOnce() -> Option<WorkerId>) -> Option<WorkerId> {
        None
    }
}
