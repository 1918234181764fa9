//! A fixed-capacity queue of closures that works without a pool.

use core::fmt;

use super::closure::Closure;
use crate::backlog::{FixedQueue, Queue, Standalone, Tagged};
use crate::error::rejected;
use crate::sync::const_fn;
use crate::task::{Call, Ending, Fate, Job, Unsupervised};
use crate::{Lock, QueuePolicy, RejectReason, Rejected, TaskId};

type Stored<const BYTES: usize> = Tagged<Job<Closure<BYTES>>>;

/// A closure of up to `CLOSURE_BYTES` bytes with an id and a priority, for a [`TaskQueue`].
///
/// Running it consumes it, so a finished task cannot be queued.
pub struct Task<const CLOSURE_BYTES: usize = 16>(Stored<CLOSURE_BYTES>);

impl<const CLOSURE_BYTES: usize> Task<CLOSURE_BYTES> {
    /// A task of normal priority. A closure that is too large fails the build.
    pub fn new<F: FnOnce() + Send + 'static>(id: TaskId, f: F) -> Self {
        Closure::<CLOSURE_BYTES>::assert_fits::<F>();
        Self(Tagged::new(id, Job::new(Call::posted(f, ()))))
    }

    crate::__task_methods!();

    /// Calls the closure on this thread. If it panics, so does this.
    pub fn run(self) {
        self.0.closure.end(&Ending::new(&Unsupervised, Fate::Run));
    }
}

impl<const CLOSURE_BYTES: usize> fmt::Debug for Task<CLOSURE_BYTES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Task").field(&self.0.info).finish()
    }
}

/// A thread-safe queue of up to `CAPACITY` [`Task`]s, guarded by an `L`. It can be a `static`.
pub struct TaskQueue<L, const CAPACITY: usize, const CLOSURE_BYTES: usize = 16>(
    Standalone<FixedQueue<L, Stored<CLOSURE_BYTES>, CAPACITY>>,
);

impl<L: Lock, const CAPACITY: usize, const CLOSURE_BYTES: usize>
    TaskQueue<L, CAPACITY, CLOSURE_BYTES>
{
    const_fn! {
        /// A queue in priority order, bounded at `max_size`. 0, or more than `CAPACITY`, means
        /// `CAPACITY`.
        pub fn new(max_size: usize) -> Self {
            Self::with_policy(max_size, QueuePolicy::Priority)
        }
    }

    const_fn! {
        /// As [`new`](Self::new), in the order that `policy` gives.
        pub fn with_policy(max_size: usize, policy: QueuePolicy) -> Self {
            const { assert!(CAPACITY > 0, "a queue needs a CAPACITY of at least 1") };
            Self(Standalone::new(FixedQueue::new(max_size), policy))
        }
    }

    /// Marks `task` as queued, and adds it.
    ///
    /// # Errors
    ///
    /// Hands the task back if the queue is full, whatever its priority.
    pub fn push(&self, task: Task<CLOSURE_BYTES>) -> Result<(), Rejected<Task<CLOSURE_BYTES>>> {
        self.0.push(task.0).map_or(Ok(()), |task| {
            Err(rejected(RejectReason::QueueFull, Task(task)))
        })
    }

    /// Takes the next task, if there is one.
    pub fn pop(&self) -> Option<Task<CLOSURE_BYTES>> {
        self.0.pop().map(Task)
    }

    /// Drops every task that is queued now, and returns how many.
    pub fn clear(&self) -> usize {
        // A closure may push more as it is dropped. That is not ours to clear.
        let (queue, end) = (self.0.queue(), self.0.queue().accepted());
        core::iter::from_fn(|| queue.remove_older(end)).count()
    }

    crate::__task_queue_methods!();
}

impl<L: Lock, const CAPACITY: usize, const CLOSURE_BYTES: usize> fmt::Debug
    for TaskQueue<L, CAPACITY, CLOSURE_BYTES>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
