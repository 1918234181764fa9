//! Knowing, without a scan, that no task in a fixed queue has died.

use crate::Instant;
use crate::cancel::cancellations;
use crate::task::Limits;

/// A summary of the limits in a queue. It may suspect a death wrongly, but never misses one.
pub(super) struct ExpiryHint {
    /// No waiting task has an earlier deadline.
    earliest: Option<Instant>,
    tokens: Tokens,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tokens {
    NeverSeen,
    Unchecked,
    /// All were live when [`cancellations`] stood at this.
    LiveAt(usize),
}

impl ExpiryHint {
    pub(super) const NONE: Self = Self {
        earliest: None,
        tokens: Tokens::NeverSeen,
    };

    pub(super) fn earliest(&self) -> Instant {
        self.earliest.unwrap_or(Instant::NEVER)
    }

    /// Returns whether that has made [`earliest`](Self::earliest) earlier.
    pub(super) fn note(&mut self, limits: &Limits) -> bool {
        // A token cancelled on its way here may have moved the count before the last scan.
        if limits.token.is_some() && (self.tokens == Tokens::NeverSeen || limits.is_cancelled()) {
            self.tokens = Tokens::Unchecked;
        }
        let is_earlier = limits.deadline() < self.earliest();
        if is_earlier {
            self.earliest = Some(limits.deadline());
        }
        is_earlier
    }

    /// If a task may have died by `now`, calls `scan` to look for the dead. `scan` returns the
    /// earliest deadline among the survivors, or `None` if it did not see them all.
    pub(super) fn review(&mut self, now: Instant, scan: impl FnOnce() -> Option<Instant>) {
        let tokens = match self.tokens {
            Tokens::NeverSeen => Tokens::NeverSeen,
            _ => Tokens::LiveAt(cancellations()),
        };
        let overdue = self.earliest().has_passed(|| now);
        if (overdue || tokens != self.tokens)
            && let Some(earliest) = scan()
        {
            self.tokens = tokens;
            // The count is shared by the whole process. A scan that it alone caused must leave no
            // trace, or a mock run would depend on its neighbours.
            if overdue {
                self.earliest = Some(earliest);
            }
        }
    }
}
