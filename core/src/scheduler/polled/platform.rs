//! What a polled scheduler needs.

use core::time::Duration;

use crate::{Instant, Lock, Panic};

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

    /// The step in which the clock moves: one tick, for a clock that counts them.
    ///
    /// A reading can be that far behind, so it is added to every delay, and none ends early. The
    /// default is zero.
    fn resolution(&self) -> Duration {
        Duration::ZERO
    }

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
