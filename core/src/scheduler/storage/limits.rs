//! Deadlines and tokens, which can keep a task from starting.

use crate::time::Nanos;
use crate::{CancelToken, Instant, RejectReason};

/// A task's deadline, run budget and token. Most tasks have none.
pub(crate) struct Limits {
    deadline: Packed<Instant>,
    run_budget: Packed<Nanos>,
    token: Option<CancelToken>,
}

/// Saves 8 bytes in every slot on a 32-bit target.
#[repr(Rust, packed(4))]
struct Packed<T>(T);

impl Limits {
    pub(crate) fn new(deadline: Instant, run_budget: Nanos, token: Option<CancelToken>) -> Self {
        Self {
            deadline: Packed(deadline),
            run_budget: Packed(run_budget),
            token,
        }
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.deadline.0
    }

    pub(crate) fn deadline_of(limits: &Option<Self>) -> Instant {
        limits.as_ref().map_or(Instant::NEVER, Self::deadline)
    }

    pub(crate) fn run_budget(&self) -> Nanos {
        self.run_budget.0
    }

    /// Whether the task may still start. Cancellation takes precedence over expiry.
    #[inline]
    pub(crate) fn check(&self, now: impl FnOnce() -> Instant) -> Result<(), RejectReason> {
        if self.token.as_ref().is_some_and(CancelToken::is_cancelled) {
            Err(RejectReason::Cancelled)
        } else if self.deadline().has_passed(now) {
            Err(RejectReason::Expired)
        } else {
            Ok(())
        }
    }
}

/// The earliest of some instants. Its bits are inverted, so that "never" is all zeroes.
#[derive(Clone, Copy)]
pub(crate) struct Earliest(u64);

impl Earliest {
    pub(crate) const NEVER: Self = Self(0);

    pub(crate) fn at(instant: Instant) -> Self {
        Self(!instant.as_nanos())
    }

    pub(crate) fn get(self) -> Instant {
        Instant::from_nanos(!self.0)
    }

    pub(crate) fn include(&mut self, instant: Instant) {
        self.0 = self.0.max(!instant.as_nanos());
    }
}

/// A summary of the limits of the queued tasks, which says when to scan for expired or cancelled ones.
/// It may cause a needless scan, but never misses such a task.
pub(crate) struct Expiry {
    /// No queued task has an earlier deadline, unless a worker is scanning.
    earliest: Earliest,
    /// How many workers are between [`begin_scan`](Self::begin_scan) and its end.
    scans: usize,
    /// How many queued tasks have limits.
    tasks: usize,
    has_tokens: bool,
}

impl Expiry {
    pub(crate) const NONE: Self = Self {
        earliest: Earliest::NEVER,
        scans: 0,
        tasks: 0,
        has_tokens: false,
    };

    /// Moves a task's limits into its slot. It is out of line because most tasks have none.
    #[inline(never)]
    pub(crate) fn add(&mut self, from: &mut Option<Limits>, slot: &mut Option<Limits>) {
        if let Some(limits) = from.take() {
            self.tasks += 1;
            self.has_tokens |= limits.token.is_some();
            self.earliest.include(limits.deadline());
            *slot = Some(limits);
        }
    }

    /// Moves them out again. `into` is `None`.
    #[inline(never)]
    pub(crate) fn remove(&mut self, slot: &mut Option<Limits>, into: &mut Option<Limits>) {
        *into = slot.take();
        self.tasks -= 1;
        if self.tasks == 0 {
            (self.earliest, self.has_tokens) = (Earliest::NEVER, false);
        }
    }

    /// When a worker should next look for expired tasks.
    pub(crate) fn earliest(&self) -> Instant {
        self.earliest.get()
    }

    /// No queued task is expired or cancelled before this instant.
    pub(crate) fn all_live_until(&self) -> Instant {
        if self.has_tokens || self.scans > 0 {
            Instant::ZERO
        } else {
            self.earliest()
        }
    }

    /// Forgets the deadlines. The caller must now look at every slot, and report the earliest.
    pub(crate) fn begin_scan(&mut self) {
        (self.earliest, self.scans) = (Earliest::NEVER, self.scans + 1);
    }

    pub(crate) fn end_scan(&mut self, earliest: Instant) {
        self.scans -= 1;
        if self.tasks > 0 {
            self.earliest.include(earliest);
        }
    }
}
