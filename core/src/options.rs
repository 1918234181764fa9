//! What a caller can say about one task.

use core::time::Duration;

use crate::{CancelToken, Instant, Priority, WorkerId};

/// Settings for one task: how urgent it is, where it runs, and when it is no longer wanted.
///
/// Give them to a call such as `submit_with`, or to a hosted pool's `with` for a spawner that adds
/// them to all its work. A [`Priority`], [`WorkerId`] or [`CancelToken`] converts into them.
///
/// ```
/// # use millpond_core as millpond;
/// use core::time::Duration;
/// use millpond::{Priority, TaskOptions};
///
/// // Start within 50 ms or not at all, and then stop after about 10 ms of work.
/// let interactive = TaskOptions::new()
///     .priority(Priority::High)
///     .deadline_in(Duration::from_millis(50))
///     .run_budget(Duration::from_millis(10));
/// ```
///
/// The token and the deadline are checked at submission, in that order and before the rejection
/// policy, and again just before the start. They never interrupt a running task. It can see them
/// through [`is_cancelled`](crate::TaskContext::is_cancelled), and whatever it returns is
/// delivered.
#[derive(Clone, Debug, Default)]
#[must_use]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TaskOptions(pub(crate) Options);

/// The fields of [`TaskOptions`], open to the pools.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[allow(missing_docs, reason = "internal")]
pub struct Options {
    pub priority: Option<Priority>,
    pub affinity: Option<WorkerId>,
    pub token: Option<CancelToken>,
    pub deadline: Option<Due>,
    pub run_budget: Option<Duration>,
    pub allow_after_stop: Option<bool>,
    #[cfg(feature = "alloc")]
    pub label: Option<&'static str>,
}

/// A deadline, as it was given.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[allow(missing_docs, reason = "internal")]
pub enum Due {
    In(Duration),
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
        self.0.priority = Some(priority);
        self
    }

    /// Pins the task to `worker`, if the [scheduling policy](crate::SchedulingPolicy) honours
    /// affinity. An id past the last wraps round, so a key can serve as one.
    ///
    /// A pinned task is never sent to another queue or run on its submitter. This is for state that
    /// belongs to one thread, and picks no core. It keeps no order either, since a worker that
    /// joins one of its pinned tasks runs it early: for order, use a hosted pool's `lane`.
    ///
    /// On a hosted pool, groups ignore it, and a very deep chain of joins moves to a fresh thread
    /// even if it is pinned.
    #[inline]
    pub fn affinity(mut self, worker: WorkerId) -> Self {
        self.0.affinity = Some(worker);
        self
    }

    /// Keeps the task from starting once `token` is cancelled.
    ///
    /// A queued task that nobody waits for keeps its slot until a worker reaches it, or a full
    /// queue sheds it.
    #[inline]
    #[doc(alias = "cancellation")]
    pub fn cancel_token(mut self, token: CancelToken) -> Self {
        self.0.token = Some(token);
        self
    }

    /// Keeps the task from starting once `duration` has passed since the submitting call.
    /// Replaces any earlier deadline. `Duration::MAX` means never.
    #[inline]
    pub fn deadline_in(mut self, duration: Duration) -> Self {
        self.0.deadline = Some(match duration {
            Duration::MAX => Due::At(Instant::NEVER),
            _ => Due::In(duration),
        });
        self
    }

    /// Keeps the task from starting once the pool's clock reaches `instant`. Replaces any earlier
    /// deadline.
    #[inline]
    pub fn deadline_at(mut self, instant: Instant) -> Self {
        self.0.deadline = Some(Due::At(instant));
        self
    }

    /// Limits running time, from the start and cooperatively: past it, the task's context reads as
    /// cancelled and an overrun is counted, but the value is still delivered. `Duration::MAX` means
    /// no limit.
    #[inline]
    #[doc(alias = "timeout")]
    pub fn run_budget(mut self, budget: Duration) -> Self {
        self.0.run_budget = Some(budget);
        self
    }

    /// Lets the task in while a stopped pool is still draining. It has no effect on a pool that
    /// does not drain.
    #[inline]
    pub fn allow_after_stop(mut self, allow: bool) -> Self {
        self.0.allow_after_stop = Some(allow);
        self
    }

    /// Says what kind of task this is, for a hosted pool's list of running tasks and its timeline.
    /// Any text will do. A pool that keeps neither ignores it.
    #[cfg(feature = "alloc")]
    #[inline]
    #[doc(alias = "name")]
    pub fn label(mut self, label: &'static str) -> Self {
        self.0.label = Some(label);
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
