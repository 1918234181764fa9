//! What a task carries beside its closure. Most tasks have none of it, and then no block for it.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use super::Task;
use crate::observe::Observation;
use crate::sync::lock;
use crate::{CancelToken, Instant, RejectReason};

/// How long a task may wait for its first run.
#[derive(Clone, Copy)]
pub(crate) struct Expiry {
    /// The earlier of its deadline and the end of its `max_queue_delay`.
    pub(crate) start_by: Instant,
    /// When it will have used a quarter of its time to wait.
    behind_at: Instant,
}

impl Expiry {
    pub(crate) const NEVER: Self = Self {
        start_by: Instant::NEVER,
        behind_at: Instant::NEVER,
    };

    #[inline]
    pub(crate) fn new(now: Instant, start_by: Instant) -> Self {
        let quarter = start_by.as_nanos().saturating_sub(now.as_nanos()) / 4;
        match start_by {
            Instant::NEVER => Self::NEVER,
            _ => Self {
                start_by,
                behind_at: Instant::from_nanos(now.as_nanos() + quarter),
            },
        }
    }

    /// Whether it has fallen behind, and has not expired.
    #[inline]
    pub(crate) fn is_behind(self, now: Instant) -> bool {
        (self.behind_at..self.start_by).contains(&now)
    }
}

#[repr(C)] // The limits share the first cache line.
pub(crate) struct Terms {
    pub(crate) expiry: Expiry,
    pub(crate) deadline: Instant,
    pub(crate) token: Option<CancelToken>,
    /// For a scoped task, the task whose handle cancels the scope.
    pub(crate) parent: Option<Task>,
    pub(crate) is_observed: bool,
    pub(crate) budget: Option<Budget>,
    /// When it was submitted or last woken, if the clock was read for that.
    pub(crate) waiting_since: AtomicU64,
    /// Taken by whoever runs or ends the task, since closing a span is user code.
    pub(crate) observation: Mutex<Option<Observation>>,
}

impl Terms {
    /// With no deadline, budget or parent.
    #[inline]
    pub(crate) fn new(token: Option<CancelToken>, observation: Option<Observation>) -> Self {
        Self {
            expiry: Expiry::NEVER,
            deadline: Instant::NEVER,
            token,
            parent: None,
            is_observed: observation.is_some(),
            budget: None,
            waiting_since: Instant::NEVER.as_nanos().into(),
            observation: observation.into(),
        }
    }

    pub(crate) fn expiring(expiry: Expiry) -> Self {
        Self {
            expiry,
            ..Self::new(None, None)
        }
    }

    /// When it dies if it is still waiting.
    #[inline]
    pub(crate) fn dies_at(&self, has_begun: bool) -> Instant {
        if has_begun {
            self.deadline
        } else {
            self.expiry.start_by
        }
    }

    /// Whether time or a token can end it while it waits.
    #[inline]
    pub(crate) fn can_be_shed(&self) -> bool {
        self.expiry.start_by != Instant::NEVER || self.token.is_some()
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

    /// `None` for timed work, and where tasks are not timed.
    pub(crate) fn waiting_since(&self) -> Option<Instant> {
        Some(Instant::from_nanos(self.waiting_since.load(Relaxed)))
            .filter(|&it| it != Instant::NEVER)
    }

    #[inline]
    pub(crate) fn take_observation(&self) -> Option<Observation> {
        self.is_observed.then(|| lock(&self.observation).take())?
    }
}

/// A run budget, which the polls of a future share. Only the task's runner changes it.
pub(crate) struct Budget {
    /// During a run, the instant at which it is spent. Between runs, how much is left.
    nanos: AtomicU64,
    has_overrun: AtomicBool,
}

impl Budget {
    pub(crate) fn new(budget: Duration) -> Self {
        Self {
            nanos: AtomicU64::new((Instant::ZERO + budget).as_nanos()),
            has_overrun: AtomicBool::new(false),
        }
    }

    fn end(&self) -> Instant {
        Instant::from_nanos(self.nanos.load(Relaxed))
    }

    pub(crate) fn start(&self, now: Instant) {
        self.extend(now - Instant::ZERO);
    }

    /// For time in which the task had given way.
    pub(crate) fn extend(&self, by: Duration) {
        self.nanos.store((self.end() + by).as_nanos(), Relaxed);
    }

    pub(crate) fn is_spent(&self, now: Instant) -> bool {
        now >= self.end()
    }

    /// Returns whether this is the first run to have passed it.
    pub(crate) fn stop(&self, now: Instant) -> bool {
        let end = self.end();
        (self.nanos).store(end.as_nanos().saturating_sub(now.as_nanos()), Relaxed);
        now > end && !self.has_overrun.swap(true, Relaxed)
    }
}
