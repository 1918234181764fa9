//! What can keep a task from starting, or ask it to stop.

use crate::cancel::CarriedToken;
use crate::time::Nanos;
use crate::{CancelToken, Instant, RejectReason};

/// A task's deadline, run budget and token. Most tasks have none, and carry none.
// Packed, to save 8 bytes in every slot of a fixed queue on a 32-bit target.
#[cfg_attr(target_pointer_width = "32", repr(Rust, packed(4)))]
pub struct Limits {
    pub(crate) deadline: Instant,
    pub(crate) run_budget: Nanos,
    pub(crate) token: Option<CarriedToken>,
}

impl Limits {
    #[cfg(feature = "alloc")]
    pub(crate) fn of_token(token: Option<CancelToken>) -> Self {
        Self {
            deadline: Instant::NEVER,
            run_budget: Nanos::FOR_EVER,
            token: token.map(CarriedToken::new),
        }
    }

    #[inline]
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    #[inline]
    pub fn token(&self) -> Option<&CancelToken> {
        self.token.as_ref().map(CarriedToken::get)
    }

    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.token.as_ref().is_some_and(CarriedToken::is_cancelled)
    }

    /// Whether the task may still start. Cancellation takes precedence over expiry.
    pub(crate) fn check(&self, now: impl FnOnce() -> Instant) -> Result<(), RejectReason> {
        if self.is_cancelled() {
            Err(RejectReason::Cancelled)
        } else if self.deadline.has_passed(now) {
            Err(RejectReason::Expired)
        } else {
            Ok(())
        }
    }
}
