//! What a task carries beside its closure. Most tasks have none of it, and then no block for it.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Stamp, Task};
use crate::observe::Observation;
use crate::sync::{AtomicInstant, lock};
use crate::{CancelToken, Instant, RejectReason};

#[repr(C)] // The limits share the first cache line.
pub(crate) struct Terms {
    pub(crate) stamp: Stamp,
    pub(crate) deadline: Instant,
    pub(crate) token: Option<CancelToken>,
    /// For a scoped task, the task whose handle cancels the scope.
    pub(crate) parent: Option<Task>,
    pub(crate) is_observed: bool,
    pub(crate) budget: Option<Budget>,
    /// When it was submitted or last woken, if the clock was read for that, and else `NEVER`.
    pub(crate) waiting_since: AtomicInstant,
    pub(crate) label: Option<&'static str>,
    /// Taken by whoever runs or ends the task, since closing a span is user code.
    pub(crate) observation: Mutex<Option<Observation>>,
}

impl Terms {
    /// With no limit but those of `stamp`, and no observation.
    #[inline]
    pub(crate) fn new(stamp: Stamp, label: Option<&'static str>) -> Self {
        Self {
            stamp,
            deadline: Instant::NEVER,
            token: None,
            parent: None,
            is_observed: false,
            budget: None,
            waiting_since: AtomicInstant::new(stamp.queued_at),
            label,
            observation: Mutex::default(),
        }
    }

    #[inline]
    pub(crate) fn observed_by(self, observation: Option<Observation>) -> Self {
        Self {
            is_observed: observation.is_some(),
            observation: observation.into(),
            ..self
        }
    }

    /// When it dies if it is still waiting.
    #[inline]
    pub(crate) fn dies_at(&self, has_begun: bool) -> Instant {
        if has_begun {
            self.deadline
        } else {
            self.stamp.start_by()
        }
    }

    /// Whether time or a token can end it while it waits.
    #[inline]
    pub(crate) fn can_be_shed(&self) -> bool {
        self.stamp.has_limit() || self.token.is_some()
    }

    #[inline]
    pub(crate) fn is_cancelled(&self) -> bool {
        self.token.as_ref().is_some_and(CancelToken::is_cancelled)
            || (self.parent.as_ref()).is_some_and(Task::is_cancel_requested)
    }

    /// Whether it may still run. Cancellation comes before expiry.
    #[inline]
    pub(crate) fn check(
        &self,
        has_begun: bool,
        now: impl FnOnce() -> Instant,
    ) -> Result<(), RejectReason> {
        let dies_at = self.dies_at(has_begun);
        if self.is_cancelled() {
            Err(RejectReason::Cancelled)
        } else if dies_at != Instant::NEVER && now() >= dies_at {
            Err(RejectReason::Expired)
        } else {
            Ok(())
        }
    }

    /// `NEVER` for timed work, and where tasks are not timed.
    #[inline]
    pub(crate) fn waiting_since(&self) -> Instant {
        self.waiting_since.load(Relaxed)
    }

    #[inline]
    pub(crate) fn take_observation(&self) -> Option<Observation> {
        self.is_observed.then(|| lock(&self.observation).take())?
    }
}

/// A run budget, which the polls of a future share. Only the task's runner changes it.
pub(crate) struct Budget {
    /// During a run, the instant at which it is spent. Between runs, what is left of it, counted from zero.
    end: AtomicInstant,
    has_overrun: AtomicBool,
}

impl Budget {
    pub(crate) fn new(budget: Duration) -> Self {
        Self {
            end: AtomicInstant::new(Instant::ZERO + budget),
            has_overrun: AtomicBool::new(false),
        }
    }

    pub(crate) fn start(&self, now: Instant) {
        self.extend(now - Instant::ZERO);
    }

    /// For time in which the task had given way.
    pub(crate) fn extend(&self, by: Duration) {
        self.end.store(self.end.load(Relaxed) + by, Relaxed);
    }

    pub(crate) fn is_spent(&self, now: Instant) -> bool {
        now >= self.end.load(Relaxed)
    }

    /// Returns whether this is the first run to have passed it.
    pub(crate) fn stop(&self, now: Instant) -> bool {
        let end = self.end.load(Relaxed);
        self.end.store(Instant::ZERO + (end - now), Relaxed);
        now > end && !self.has_overrun.swap(true, Relaxed)
    }
}
