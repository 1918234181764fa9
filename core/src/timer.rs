//! What users hold of timed work.

use core::fmt;

use crate::maybe_arc::MaybeArc;

/// A scheduler, as a [`Timer`] sees it.
pub trait CancelTimer: Send + Sync {
    /// Returns whether the work would have started again.
    fn cancel_timer(&self, id: u64) -> bool;
}

/// Cancels work given to `post_after` or `post_every`. Dropping it leaves the work scheduled.
#[derive(Clone)]
pub struct Timer {
    pub(crate) scheduler: MaybeArc<dyn CancelTimer>,
    /// Tells a scheduler's timers apart.
    pub(crate) id: u64,
}

impl Timer {
    /// Keeps the work from starting again, and returns whether it would have.
    ///
    /// The closure is dropped before this returns, unless it is running: that run is finished
    /// first, without this call waiting for it.
    pub fn cancel(&self) -> bool {
        self.scheduler.cancel_timer(self.id)
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timer")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}
