//! How a hosted pool makes and opens the public types whose insides are private.

use alloc::sync::Arc;
use core::time::Duration;

use crate::options::Deadline;
use crate::platform::Runnable;
use crate::shared::Shared;
use crate::timer::{CancelTimer, TimerId};
use crate::worker::Inspect;
use crate::{
    CancelToken, Entry, Instant, Priority, ShutdownTimeout, TaskContext, TaskId, TaskOptions,
    Timer, TimerError, TimerErrorKind, Worker, WorkerId,
};

/// [`TaskOptions`], open to the pool.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub priority: Option<Priority>,
    pub affinity: Option<WorkerId>,
    pub token: Option<CancelToken>,
    pub deadline: Option<Due>,
    pub run_budget: Option<Duration>,
    pub allow_after_stop: Option<bool>,
    pub label: Option<&'static str>,
}

/// A deadline, as it was given.
#[derive(Clone, Copy, Debug)]
pub enum Due {
    In(Duration),
    At(Instant),
}

impl From<TaskOptions> for Options {
    #[inline]
    fn from(options: TaskOptions) -> Self {
        Self {
            priority: options.priority,
            affinity: options.affinity,
            token: options.token,
            deadline: options.deadline.map(|deadline| match deadline {
                Deadline::In(delay) => delay.finite().map_or(Due::At(Instant::NEVER), Due::In),
                Deadline::At(instant) => Due::At(instant),
            }),
            run_budget: (options.run_budget).map(|it| it.finite().unwrap_or(Duration::MAX)),
            allow_after_stop: options.allow_after_stop,
            label: options.label,
        }
    }
}

impl Options {
    /// Fills in what is not set. Tokens add up: the result is cancelled with either.
    pub fn or(self, defaults: &Self) -> Self {
        Self {
            priority: self.priority.or(defaults.priority),
            affinity: self.affinity.or(defaults.affinity),
            token: match (self.token, &defaults.token) {
                (Some(own), Some(inherited)) => Some(own.or(inherited)),
                (own, inherited) => own.or_else(|| inherited.clone()),
            },
            deadline: self.deadline.or(defaults.deadline),
            run_budget: self.run_budget.or(defaults.run_budget),
            allow_after_stop: self.allow_after_stop.or(defaults.allow_after_stop),
            label: self.label.or(defaults.label),
        }
    }
}

pub fn entry(body: Arc<dyn Runnable>, worker: WorkerId) -> Entry {
    Entry::new(Shared::Counted(body), worker)
}

/// A timer that is all of `work`, and so needs no id.
pub fn timer(work: Arc<dyn Fn() -> bool + Send + Sync>) -> Timer {
    struct Whole(Arc<dyn Fn() -> bool + Send + Sync>);
    impl CancelTimer for Whole {
        fn cancel_timer(&self, _: TimerId) -> bool {
            self.0()
        }
    }
    Timer {
        engine: Shared::Counted(Arc::new(Whole(work))),
        id: TimerId(0),
    }
}

pub fn timer_error<F>(kind: TimerErrorKind, refused: F) -> TimerError<F> {
    TimerError::new(kind, refused)
}

pub fn worker(pool: &dyn Inspect, id: WorkerId) -> Worker<'_> {
    Worker { engine: pool, id }
}

pub fn shutdown_timeout(pending: usize, active: usize) -> ShutdownTimeout {
    ShutdownTimeout { pending, active }
}

pub fn task_context(id: TaskId, is_cancelled: &(dyn Fn() -> bool + Sync)) -> TaskContext<'_> {
    TaskContext::new(id, is_cancelled)
}
