//! What can keep a task from starting, or ask it to stop.

use super::{Ending, Work};
use crate::cancel::CarriedToken;
use crate::time::Nanos;
use crate::{Instant, RejectReason};

/// A task's deadline, run budget and token. Most tasks have none, and carry none.
// Packed, here and below, to save 8 bytes in every slot of a fixed queue on a 32-bit target.
#[cfg_attr(target_pointer_width = "32", repr(Rust, packed(4)))]
pub struct Limits {
    pub(crate) deadline: Instant,
    pub(crate) run_budget: Nanos,
    pub(crate) token: Option<CarriedToken>,
}

impl Limits {
    pub(crate) fn is_cancelled(&self) -> bool {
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

/// Work with limits.
#[cfg_attr(target_pointer_width = "32", repr(Rust, packed(4)))]
pub(crate) struct Limited<W> {
    pub(crate) work: W,
    pub(crate) limits: Limits,
}

impl<W: Work> Work for Limited<W> {
    fn limits(&mut self) -> Option<&Limits> {
        Some(&self.limits)
    }

    fn end(self, ending: &Ending<'_>) {
        let limits = Some(&self.limits);
        self.work.end(&Ending { limits, ..*ending });
    }
}
