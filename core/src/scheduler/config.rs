//! The settings of a static scheduler.

use core::time::Duration;

use crate::policies::Policies;
use crate::{Panic, Priority, QueuePolicy, RejectionPolicy, SchedulingPolicy, WorkerId};

/// The policies and hooks of a [`Scheduler`](super::Scheduler). Every setter is `const`.
///
/// With the defaults, and a platform that takes no bytes, a scheduler is all zeroes. Any other `static`
/// has its initial value, empty queues included, in flash.
#[derive(Clone, Copy, Debug)]
#[must_use]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Config {
    pub(super) policies: Policies,
    pub(super) hooks: Hooks,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Hooks {
    pub(super) on_thread_start: Option<fn(WorkerId)>,
    pub(super) on_thread_stop: Option<fn(WorkerId)>,
    pub(super) on_panic: Option<fn(Panic)>,
}

impl Config {
    /// The defaults: priority order, work sharing, refusal when full, and draining on shutdown.
    pub const fn new() -> Self {
        let hooks = Hooks {
            on_thread_start: None,
            on_thread_stop: None,
            on_panic: None,
        };
        Self {
            policies: Policies::DEFAULT,
            hooks,
        }
    }

    /// Sets the order in which tasks leave a queue.
    pub const fn queue_policy(mut self, policy: QueuePolicy) -> Self {
        self.policies.order = policy;
        self
    }

    /// Sets which worker's queue a task goes to.
    pub const fn scheduling_policy(mut self, policy: SchedulingPolicy) -> Self {
        self.policies.scheduling = policy;
        self
    }

    /// Sets what happens to a task that cannot be admitted.
    pub const fn rejection_policy(mut self, policy: RejectionPolicy) -> Self {
        self.policies.rejection = policy;
        self
    }

    /// Sets the priority of tasks that name none.
    pub const fn default_priority(mut self, priority: Priority) -> Self {
        self.policies.default_priority = priority;
        self
    }

    /// Sets the run budget of queued tasks that name none.
    pub const fn default_run_budget(mut self, budget: Duration) -> Self {
        self.policies.set_default_run_budget(budget);
        self
    }

    /// Sets whether workers take unpinned tasks from each other's queues, as they do by default.
    ///
    /// Without it, a task runs only on the worker first chosen, so nested joins can deadlock.
    pub const fn work_sharing(mut self, share: bool) -> Self {
        self.policies.set_work_sharing(share);
        self
    }

    /// Sets whether a stop lets accepted tasks run, as it does by default, or cancels them.
    pub const fn drain_on_shutdown(mut self, drain: bool) -> Self {
        self.policies.drain_on_shutdown = drain;
        self
    }

    /// Sets a function that each worker calls before its first task.
    pub const fn on_thread_start(mut self, hook: fn(WorkerId)) -> Self {
        self.hooks.on_thread_start = Some(hook);
        self
    }

    /// Sets a function that each worker calls after its last task.
    pub const fn on_thread_stop(mut self, hook: fn(WorkerId)) -> Self {
        self.hooks.on_thread_stop = Some(hook);
        self
    }

    /// Sets a function for the panics that no handle delivers, on a platform that catches them.
    pub const fn on_panic(mut self, hook: fn(Panic)) -> Self {
        self.hooks.on_panic = Some(hook);
        self
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Hooks {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "..");
    }
}
