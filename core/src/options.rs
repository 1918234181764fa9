//! What a caller can say about one task.

use core::time::Duration;

use crate::time::Nanos;
use crate::{CancelToken, Instant, Priority, WorkerId};

/// Settings for one task. A [`Priority`], [`WorkerId`] or [`CancelToken`] converts into one.
#[derive(Clone, Debug, Default)]
#[must_use]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TaskOptions {
    pub(crate) priority: Option<Priority>,
    pub(crate) affinity: Option<WorkerId>,
    pub(crate) token: Option<CancelToken>,
    pub(crate) deadline: Option<Deadline>,
    pub(crate) run_budget: Option<Nanos>,
    pub(crate) allow_after_stop: Option<bool>,
    #[cfg(feature = "alloc")]
    pub(crate) label: Option<&'static str>,
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum Deadline {
    In(Nanos),
    At(Instant),
}

impl TaskOptions {
    /// The pool's defaults.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the priority, in place of the pool's default.
    #[inline]
    pub fn priority(mut self, priority: Priority) -> Self {
        self.priority = Some(priority);
        self
    }

    /// Pins the task to `worker`, if the scheduling policy honours affinity. An id past the last
    /// wraps round.
    ///
    /// On a hosted pool another thread may stand in for that worker: after a resize, or to poll a future
    /// for it in a very deep chain of joins.
    #[inline]
    pub fn affinity(mut self, worker: WorkerId) -> Self {
        self.affinity = Some(worker);
        self
    }

    /// Keeps the task from starting once `token` is cancelled.
    #[inline]
    #[doc(alias = "cancellation")]
    pub fn cancel_token(mut self, token: CancelToken) -> Self {
        self.token = Some(token);
        self
    }

    /// Keeps the task from starting once `duration` has passed since the submitting call.
    /// Replaces any earlier deadline. `Duration::MAX` means never.
    #[inline]
    pub fn deadline_in(mut self, duration: Duration) -> Self {
        self.deadline = Some(Deadline::In(Nanos::new(duration)));
        self
    }

    /// Keeps the task from starting once the pool's clock reaches `instant`. Replaces any earlier
    /// deadline.
    #[inline]
    pub fn deadline_at(mut self, instant: Instant) -> Self {
        self.deadline = Some(Deadline::At(instant));
        self
    }

    /// Limits running time, cooperatively: past it, the task's context reads as cancelled and an
    /// overrun is counted, but the value is still delivered. `Duration::MAX` means no limit.
    #[inline]
    #[doc(alias = "timeout")]
    pub fn run_budget(mut self, budget: Duration) -> Self {
        self.run_budget = Some(Nanos::new(budget));
        self
    }

    /// Lets the task in while a stopped pool is still draining. It has no effect on a pool that
    /// does not drain.
    #[inline]
    pub fn allow_after_stop(mut self, allow: bool) -> Self {
        self.allow_after_stop = Some(allow);
        self
    }

    /// Says what kind of task this is, for a hosted pool's list of running tasks and its timeline.
    /// Any text will do. A pool that keeps neither ignores it.
    #[cfg(feature = "alloc")]
    #[inline]
    #[doc(alias = "name")]
    pub fn label(mut self, label: &'static str) -> Self {
        self.label = Some(label);
        self
    }
}

impl From<Priority> for TaskOptions {
    #[inline]
    fn from(priority: Priority) -> Self {
        Self::new().priority(priority)
    }
}

impl From<WorkerId> for TaskOptions {
    #[inline]
    fn from(worker: WorkerId) -> Self {
        Self::new().affinity(worker)
    }
}

impl From<CancelToken> for TaskOptions {
    #[inline]
    fn from(token: CancelToken) -> Self {
        Self::new().cancel_token(token)
    }
}
