//! How a hosted pool makes and opens the public types whose insides are private.

use crate::maybe_arc::MaybeArc;
use crate::options::Options;
use crate::platform::Runnable;
use crate::timer::CancelTimer;
use crate::worker::Inspect;
use crate::{Entry, TaskOptions, Timer, Worker, WorkerId};
use alloc::sync::Arc;

impl From<TaskOptions> for Options {
    #[inline]
    fn from(options: TaskOptions) -> Self {
        options.0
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
    Entry::new(MaybeArc::Counted(body), worker)
}

/// For work that can cancel itself, and so needs no id.
pub fn timer(work: Arc<dyn CancelTimer>) -> Timer {
    let scheduler = MaybeArc::Counted(work);
    Timer { scheduler, id: 0 }
}

pub fn worker(pool: &dyn Inspect, id: WorkerId) -> Worker<'_> {
    Worker { pool, id }
}
