//! What stops a loop or a pipeline, whose items are in no queue: a token, a deadline, `cancel_all`,
//! or a failure of its own.

use millpond_core::internal::Due;

use crate::scope::Failure;
use crate::sync::Mutex;
use crate::task::Task;
use crate::{CancelToken, Instant, Platform, Spawner, TaskError, TaskOptions};

pub(crate) struct Limits<'a, P: Platform> {
    pub(super) spawner: &'a Spawner<P>,
    deadline: Instant,
    generation: u64,
    failure: Mutex<Failure>,
}

impl<'a, P: Platform> Limits<'a, P> {
    /// A `deadline_in` counts from now.
    pub(crate) fn new(spawner: &'a Spawner<P>) -> Self {
        let deadline = match spawner.defaults().and_then(|defaults| defaults.deadline) {
            Some(Due::In(delay)) => spawner.pool.now() + delay,
            Some(Due::At(instant)) => instant,
            None => Instant::NEVER,
        };
        Self {
            spawner,
            deadline,
            generation: spawner.pool.generation(),
            failure: Mutex::default(),
        }
    }

    /// Whether the spawner's token is cancelled, or the handle of the task that the spawner came from.
    pub(crate) fn is_cancelled(&self) -> bool {
        self.spawner.token().is_some_and(CancelToken::is_cancelled)
            || self.spawner.parent().is_some_and(Task::is_cancel_requested)
    }

    /// Whether more of the work may start.
    pub(crate) fn check(&self) -> Result<(), TaskError> {
        let pool = &self.spawner.pool;
        if self.is_cancelled() || pool.is_cleared_since(self.spawner.node(), self.generation) {
            Err(TaskError::Cancelled)
        } else if self.deadline != Instant::NEVER && pool.now() >= self.deadline {
            Err(TaskError::Expired)
        } else {
            Ok(())
        }
    }

    /// Keeps `error` for the caller, unless an earlier one takes precedence. A panic that the caller
    /// will not see goes to the pool's hook.
    pub(crate) fn fail(&self, error: TaskError) {
        let unseen = self.failure.with(|failure| failure.note(error));
        if let Some(TaskError::Panicked(unseen)) = unseen {
            self.spawner.pool.report(unseen);
        }
    }

    pub(crate) fn take_failure(&self) -> Option<TaskError> {
        self.failure.with(Failure::take)
    }

    /// For a task that carries some of the work.
    pub(crate) fn options(&self) -> TaskOptions {
        match self.deadline {
            Instant::NEVER => TaskOptions::new(),
            deadline => TaskOptions::new().deadline_at(deadline),
        }
    }
}
