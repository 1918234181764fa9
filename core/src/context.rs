//! What a running task can ask about itself.

use core::fmt;

use crate::TaskId;

/// Given to a task that was submitted with `handle`, so that it can stop early.
pub struct TaskContext<'a> {
    id: TaskId,
    is_cancelled: &'a (dyn Fn() -> bool + Sync),
}

/// Makes a [`TaskContext`]. It is not a method, so that it stays out of the public API.
#[inline]
pub fn task_context(id: TaskId, is_cancelled: &(dyn Fn() -> bool + Sync)) -> TaskContext<'_> {
    TaskContext { id, is_cancelled }
}

impl<'a> TaskContext<'a> {
    /// For a closure that takes no context.
    pub(crate) const NONE: &'static TaskContext<'static> = &TaskContext {
        id: TaskId::UNSEEN,
        is_cancelled: &|| false,
    };

    /// Whether the task should stop: its handle or token was cancelled, its deadline has passed,
    /// its run budget is spent, or the pool's `cancel_all` was called.
    ///
    /// Nothing interrupts a running task. Whatever it returns is what its handle gives.
    pub fn is_cancelled(&self) -> bool {
        (self.is_cancelled)()
    }

    /// The task's id, the same as its handle's.
    pub fn id(&self) -> TaskId {
        self.id
    }
}

impl fmt::Debug for TaskContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskContext")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}
