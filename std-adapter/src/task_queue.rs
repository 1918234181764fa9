//! A queue of closures that works without a pool.

use std::collections::VecDeque;
use std::{fmt, mem};

use millpond_core::internal::{Lane, Tagged, rejected};

use crate::stats::PRIORITIES;
use crate::sync::Mutex;
use crate::{QueuePolicy, RejectReason, Rejected, TaskId, TaskInfo, TaskStatus};

/// A closure with an id and a priority, for a [`TaskQueue`].
///
/// Running it consumes it, so a finished task cannot be queued.
pub struct Task(Tagged<Box<dyn FnOnce() + Send>>);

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

/// A thread-safe queue with the order and the bound of a worker's, for use on its own. No call blocks for long.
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
pub struct TaskQueue {
    policy: QueuePolicy,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By priority, or all in the first where the policy ignores that.
    lanes: [VecDeque<Task>; PRIORITIES],
    max_size: usize,
}

impl State {
    fn len(&self) -> usize {
        self.lanes.iter().map(VecDeque::len).sum()
    }

    fn is_full(&self) -> bool {
        self.max_size != 0 && self.len() >= self.max_size
    }

    /// The lane that the next task is at the front of.
    fn next(&mut self) -> Option<&mut VecDeque<Task>> {
        self.lanes.iter_mut().rfind(|lane| !lane.is_empty())
    }
}

impl TaskQueue {
    /// A queue in priority order that holds at most `max_size` tasks, or any number for 0.
    pub fn new(max_size: usize) -> Self {
        Self::with_policy(max_size, QueuePolicy::Priority)
    }

    /// As [`new`](Self::new), in the order that `policy` gives.
    pub fn with_policy(max_size: usize, policy: QueuePolicy) -> Self {
        let state = Mutex::new(State {
            max_size,
            ..State::default()
        });
        Self { policy, state }
    }

    /// Marks `task` as queued, and adds it.
    ///
    /// # Errors
    ///
    /// Hands the task back if the queue is full, whatever its priority.
    pub fn push(&self, mut task: Task) -> Result<(), Rejected<Task>> {
        self.state.with(|state| {
            if state.is_full() {
                return Err(rejected(RejectReason::QueueFull, task));
            }
            task.0.info.status = TaskStatus::Queued;
            let priority = Lane::new(self.policy, task.0.info.priority, false).priority();
            let lane = &mut state.lanes[priority as usize];
            if self.policy.is_lifo() {
                lane.push_front(task);
            } else {
                lane.push_back(task);
            }
            Ok(())
        })
    }

    /// Takes the next task, if there is one.
    pub fn pop(&self) -> Option<Task> {
        self.state.with(|state| {
            let lane = state.next()?;
            if lane.len() < lane.capacity() / 4 {
                lane.shrink_to((2 * lane.len()).max(1024));
            }
            lane.pop_front()
        })
    }

    /// Drops every task that is queued now, and returns how many.
    pub fn clear(&self) -> usize {
        let lanes = self.state.with(|state| mem::take(&mut state.lanes));
        lanes.iter().map(VecDeque::len).sum()
    }

    /// Describes the task that [`pop`](Self::pop) would take.
    pub fn peek(&self) -> Option<TaskInfo> {
        self.state.with(|state| Some(state.next()?.front()?.0.info))
    }

    /// How many tasks are queued.
    #[doc(alias = "size")]
    pub fn len(&self) -> usize {
        self.state.with(|state| state.len())
    }

    /// Whether no task is queued.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether a push would be refused.
    pub fn is_full(&self) -> bool {
        self.state.with(|state| state.is_full())
    }

    /// Whether there is a bound.
    #[doc(alias = "bounded")]
    pub fn is_bounded(&self) -> bool {
        self.max_size() != 0
    }

    /// The bound, or 0 if there is none.
    pub fn max_size(&self) -> usize {
        self.state.with(|state| state.max_size)
    }

    /// Changes the bound. Shrinking keeps what is queued, and refuses more until the length is below
    /// the new bound.
    pub fn set_max_size(&self, max_size: usize) {
        self.state.with(|state| state.max_size = max_size);
    }
}

/// An unbounded queue in priority order.
impl Default for TaskQueue {
    fn default() -> Self {
        Self::new(0)
    }
}

impl fmt::Debug for TaskQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskQueue")
            .field("policy", &self.policy)
            .field("len", &self.len())
            .field("max_size", &self.max_size())
            .finish()
    }
}
