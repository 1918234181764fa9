//! A queue of closures that works without a pool.

use std::fmt;

use millpond_core::internal::{Standalone, Tagged, rejected};

use crate::backlog::TwoSided;
use crate::platform::StdLock;
use crate::{QueuePolicy, RejectReason, Rejected, TaskId};

type Stored = Tagged<Box<dyn FnOnce() + Send>>;

/// A closure with an id and a priority, for a [`TaskQueue`].
///
/// Running it consumes it, so a finished task cannot be queued.
pub struct Task(Stored);

impl Task {
    /// A task of normal priority.
    pub fn new(id: TaskId, f: impl FnOnce() + Send + 'static) -> Self {
        Self(Tagged::new(id, Box::new(f)))
    }

    millpond_core::__task_methods!();

    /// Calls the closure on this thread. If it panics, so does this.
    pub fn run(self) {
        (self.0.closure)();
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Task").field(&self.0.info).finish()
    }
}

/// The thread-safe queue that each worker has, for use on its own. No call blocks for long.
///
/// ```
/// use millpond::{Priority, Task, TaskId, TaskQueue};
///
/// let task = |n| Task::new(TaskId::new(n).unwrap(), || {});
/// let queue = TaskQueue::new(2);
/// queue.push(task(1))?;
/// queue.push(task(2).with_priority(Priority::High))?;
/// assert!(queue.push(task(3)).is_err());
/// assert_eq!(queue.pop().unwrap().id().get(), 2);
/// # Ok::<(), millpond::TaskError>(())
/// ```
pub struct TaskQueue(Standalone<TwoSided<StdLock, Stored>>);

impl TaskQueue {
    /// A queue in priority order that holds at most `max_size` tasks, or any number for 0.
    pub fn new(max_size: usize) -> Self {
        Self::with_policy(max_size, QueuePolicy::Priority)
    }

    /// As [`new`](Self::new), in the order that `policy` gives.
    pub fn with_policy(max_size: usize, policy: QueuePolicy) -> Self {
        Self(Standalone::new(TwoSided::alone(max_size), policy))
    }

    /// Marks `task` as queued, and adds it.
    ///
    /// # Errors
    ///
    /// Hands the task back if the queue is full, whatever its priority.
    pub fn push(&self, task: Task) -> Result<(), Rejected<Task>> {
        self.0.push(task.0).map_or(Ok(()), |task| {
            Err(rejected(RejectReason::QueueFull, Task(task)))
        })
    }

    /// Takes the next task, if there is one.
    pub fn pop(&self) -> Option<Task> {
        self.0.pop().map(Task)
    }

    /// Drops every task that is queued now, and returns how many.
    pub fn clear(&self) -> usize {
        self.0.queue().take_all().len()
    }

    millpond_core::__task_queue_methods!();
}

/// An unbounded queue in priority order.
impl Default for TaskQueue {
    fn default() -> Self {
        Self::new(0)
    }
}

impl fmt::Debug for TaskQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
