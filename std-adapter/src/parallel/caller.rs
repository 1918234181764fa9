//! Whether the calling thread is inside a spawner's pool and group, and what it may run there.

use std::ptr;
use std::sync::Arc;

use crate::fork::{self, Role};
use crate::scheduler::context::{self, Frame, Origin};
use crate::{CancelToken, Platform, Priority, Spawner};

impl<P: Platform> Spawner<P> {
    /// Whether the caller may run this spawner's work itself: it is a worker, in a task of the same group.
    pub(crate) fn is_callers_group(&self) -> bool {
        context::with(|context| {
            context.worker_of(&self.pool).is_some()
                && (context.frame).is_some_and(|frame| self.has_same_group(&frame.origin))
        })
    }

    /// Whether the caller runs this spawner's waiting tasks itself, when it waits for them.
    pub(crate) fn may_help(&self) -> bool {
        self.pool.is_on_worker() || self.pool.shares_cap(self.group.as_ref())
    }

    /// Whether this spawner has the running task's group, token and priority, so that both can
    /// share one list of forks.
    pub(super) fn is_callers_own(&self) -> bool {
        let address = |token: Option<&CancelToken>| token.map_or(ptr::null(), ptr::from_ref);
        context::with(|context| {
            context.frame.is_some_and(|Frame { origin: task, .. }| {
                self.has_same_group(task)
                    && address(task.token) == address(self.token())
                    && task.priority.is_none_or(|own| own == self.priority())
            })
        })
    }

    fn has_same_group(&self, task: &Origin<'_>) -> bool {
        Arc::ptr_eq(task.node(), self.node())
    }

    /// Calls `run`, which may fork, with this spawner's options. The caller is in its pool and group.
    pub(super) fn forking(&self, run: &mut dyn FnMut()) {
        if fork::is_forking() && self.is_callers_own() {
            return run();
        }
        context::with(|context| {
            let mut origin = self.origin();
            if let Some(frame) = context.frame {
                origin.task = frame.origin.task;
                origin.generation = frame.origin.generation;
            }
            context::enter(origin, false, |_| fork::forking(origin, Role::Task, run));
        });
    }

    /// For work of this spawner that is part of no task.
    pub(crate) fn origin(&self) -> Origin<'_> {
        Origin {
            pool: &self.pool,
            group: self.group.as_ref(),
            priority: Some(self.priority()),
            rank: self.priority(),
            task: self.parent(),
            token: self.token(),
            generation: self.pool.generation(),
        }
    }

    fn priority(&self) -> Priority {
        let own = self.defaults().and_then(|defaults| defaults.priority);
        own.unwrap_or(self.pool.policies.default_priority)
    }

    pub(super) fn token(&self) -> Option<&CancelToken> {
        self.defaults()?.token.as_ref()
    }
}
