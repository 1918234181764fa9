//! A fixed-capacity queue of closures that works without a pool.

use core::fmt;

use super::storage::{Job, Posted, Queue, Slot, Vacant};
use crate::error::rejected;
use crate::lane::Lane;
use crate::sync::Mutex;
use crate::task_info::Tagged;
use crate::{
    Lock, Priority, QueuePolicy, RejectReason, Rejected, TaskContext, TaskId, TaskInfo, TaskStatus,
};

type Slots<const BYTES: usize> = [Slot<Option<Task<BYTES>>>];

impl<T> Vacant for Option<T> {
    const VACANT: Self = None;
}

/// A closure of up to `CLOSURE_BYTES` bytes with an id and a priority, for a [`TaskQueue`].
///
/// Running it consumes it, so a finished task cannot be queued.
pub struct Task<const CLOSURE_BYTES: usize = 16>(Tagged<Job<[u8; CLOSURE_BYTES]>>);

impl<const CLOSURE_BYTES: usize> Task<CLOSURE_BYTES> {
    /// A task of normal priority. A closure that is too large fails the build.
    pub fn new<F: FnOnce() + Send + 'static>(id: TaskId, f: F) -> Self {
        Self(Tagged::new(id, Job::new(Posted(f), &())))
    }

    crate::__task_methods!();

    /// Calls the closure on this thread. If it panics, so does this.
    pub fn run(mut self) {
        self.0.closure.run(TaskContext::NONE);
    }
}

impl<const CLOSURE_BYTES: usize> fmt::Debug for Task<CLOSURE_BYTES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Task").field(&self.0.info).finish()
    }
}

/// A thread-safe queue of up to `CAPACITY` [`Task`]s, guarded by an `L`. It can be a `static`.
pub struct TaskQueue<L, const CAPACITY: usize, const CLOSURE_BYTES: usize = 16> {
    order: QueuePolicy,
    contents: Mutex<L, Contents<CAPACITY, CLOSURE_BYTES>>,
}

struct Contents<const CAPACITY: usize, const BYTES: usize> {
    /// How many tasks have ever been accepted.
    accepted: u64,
    queue: Queue<[Slot<Option<Task<BYTES>>>; CAPACITY]>,
}

impl<L: Lock, const CAPACITY: usize, const CLOSURE_BYTES: usize>
    TaskQueue<L, CAPACITY, CLOSURE_BYTES>
{
    /// A queue in priority order, bounded at `max_size`. 0, or more than `CAPACITY`, means
    /// `CAPACITY`.
    pub const fn new(max_size: usize) -> Self {
        Self::with_policy(max_size, QueuePolicy::Priority)
    }

    /// As [`new`](Self::new), in the order that `policy` gives.
    pub const fn with_policy(max_size: usize, policy: QueuePolicy) -> Self {
        Self {
            order: policy,
            contents: Mutex::new(Contents {
                accepted: 0,
                queue: Queue::new(max_size),
            }),
        }
    }

    fn with<R>(&self, f: impl FnOnce(&mut Queue<Slots<CLOSURE_BYTES>>) -> R) -> R {
        self.contents.with(|contents| f(&mut contents.queue))
    }

    /// Marks `task` as queued, and adds it.
    ///
    /// # Errors
    ///
    /// Hands the task back if the queue is full, whatever its priority.
    pub fn push(&self, mut task: Task<CLOSURE_BYTES>) -> Result<(), Rejected<Task<CLOSURE_BYTES>>> {
        let lane = Lane::new(self.order, task.priority(), false);
        self.contents.with(|Contents { accepted, queue }| {
            let queue: &mut Queue<Slots<CLOSURE_BYTES>> = queue;
            if queue.len() < queue.bound()
                && let Some((_, slot)) = queue.push(lane, *accepted + 1)
            {
                task.0.info.status = TaskStatus::Queued;
                (*slot, *accepted) = (Some(task), *accepted + 1);
                return Ok(());
            }
            Err(rejected(RejectReason::QueueFull, task))
        })
    }

    /// Takes the next task, if there is one.
    pub fn pop(&self) -> Option<Task<CLOSURE_BYTES>> {
        self.with(|queue| {
            let (index, _) = queue.head(self.order, queue.occupied().highest()?)?;
            queue.remove(index)?.take()
        })
    }

    /// Drops every task that is queued now, and returns how many.
    pub fn clear(&self) -> usize {
        // A closure may push more as it is dropped. That is not ours to clear.
        let last = self.contents.with(|contents| contents.accepted);
        let remove_oldest = |lane: Lane| {
            self.with(|queue| {
                let oldest = queue.head(QueuePolicy::Fifo, lane);
                let (index, _) = oldest.filter(|(_, slot)| slot.sequence() <= last)?;
                queue.remove(index)?.take()
            })
        };
        let drain =
            |&priority| core::iter::from_fn(move || remove_oldest(Lane::unpinned(priority)));
        Priority::ALL.iter().rev().flat_map(drain).count()
    }

    /// Describes the task that [`pop`](Self::pop) would take.
    pub fn peek(&self) -> Option<TaskInfo> {
        self.with(|queue| {
            let (_, slot) = queue.head(self.order, queue.occupied().highest()?)?;
            Some(slot.item.as_ref()?.0.info)
        })
    }

    /// How many tasks are queued.
    #[doc(alias = "size")]
    pub fn len(&self) -> usize {
        self.with(|queue| queue.len())
    }

    /// Whether no task is queued.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether a push would be refused.
    pub fn is_full(&self) -> bool {
        self.with(|queue| queue.len() >= queue.bound())
    }

    /// Whether there is a bound, as in fixed storage there always is.
    #[doc(alias = "bounded")]
    pub fn is_bounded(&self) -> bool {
        true
    }

    /// The bound.
    pub fn max_size(&self) -> usize {
        self.with(|queue| queue.bound())
    }

    /// Changes the bound, as if it had been given to [`new`](Self::new). Shrinking keeps what is
    /// queued, and refuses more until the length is below the new bound.
    pub fn set_max_size(&self, max_size: usize) {
        self.with(|queue| queue.set_bound(max_size));
    }
}

impl<L: Lock, const CAPACITY: usize, const CLOSURE_BYTES: usize> fmt::Debug
    for TaskQueue<L, CAPACITY, CLOSURE_BYTES>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskQueue")
            .field("policy", &self.order)
            .field("len", &self.len())
            .field("max_size", &self.max_size())
            .finish()
    }
}
