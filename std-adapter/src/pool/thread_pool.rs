//! The general-purpose pool.

use std::fmt;
use std::time::Duration;

use millpond_core::internal::Policies;

use super::builder::builder_methods;
use super::common::{Pool, pool_methods};
use super::settings::{Settings, built};
use crate::platform::checked::Call;
use crate::{
    BuildError, Platform, Priority, QueuePolicy, RejectionPolicy, SchedulingPolicy, StdPlatform,
    Worker, WorkerId,
};

/// A thread pool with priorities, exact bounds and a choice of what to do under overload.
///
/// Share it by reference, or hand out [spawners](Self::spawner). Dropping it
/// [shuts it down](Self::shutdown), which blocks until accepted work has drained.
///
/// ```
/// use millpond::{Priority, ThreadPool};
///
/// let pool = ThreadPool::builder().thread_count(4).max_queue_size(128).build()?;
/// let answer = pool.submit_with(Priority::High, || 6 * 7).join()?;
/// assert_eq!(answer, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ThreadPool<P: Platform = StdPlatform>(pub(crate) Pool<P>);

impl ThreadPool {
    /// Starts an unbounded pool of `thread_count` workers, or one for each core if that is 0.
    ///
    /// # Panics
    ///
    /// Where [`Builder::build`] would fail.
    #[track_caller]
    pub fn new(thread_count: usize) -> Self {
        built(Self::builder().thread_count(thread_count).build())
    }

    /// Begins to configure a pool.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl<P: Platform> ThreadPool<P> {
    pool_methods!();

    /// Changes how many tasks run at once, to at most 4,096; 0 means one for each core. It returns
    /// without waiting for any task.
    ///
    /// New threads start on the backlog at once, and surplus ones end after their task. The queues stay
    /// as they were built, and so do their bounds. Tasks pinned to a worker that has gone are run by
    /// the others, still one at a time and in order.
    ///
    /// # Errors
    ///
    /// More than 4,096 threads, a thread that the system refuses, a pool that has been stopped, or one
    /// built with [`work_sharing(false)`](Builder::work_sharing). The pool is then as it was.
    #[doc(alias = "resize")]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn set_thread_count(&self, count: usize) -> Result<(), BuildError> {
        let _call = Call::enter("set_thread_count");
        self.0.set_thread_count((count > 0).then_some(count))
    }

    /// One worker, or `None` past both the thread count and the count that the pool was built with.
    /// One past the built count has no queue: it reads as empty, and a bound set on it is ignored.
    pub fn worker(&self, id: WorkerId) -> Option<Worker<'_>> {
        self.0.workers.get(id)
    }

    /// Cancels every queued task, in its groups too, and returns how many. Running tasks and timed
    /// work go on, except a run that has come due in a group and waits in its queue.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn clear(&self) -> usize {
        let _call = Call::enter("clear");
        self.0.pool.clear()
    }
}

impl<P: Platform> fmt::Debug for ThreadPool<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe("ThreadPool", f)
    }
}

/// Configures a [`ThreadPool`].
#[derive(Debug)]
#[must_use]
#[doc(alias = "ThreadPoolConfig")]
pub struct Builder(Settings);

impl Builder {
    /// Sets the number of workers, at most 4,096. The default, 0, is one for each core.
    pub fn thread_count(mut self, count: usize) -> Self {
        self.0.thread_count = (count > 0).then_some(count);
        self
    }

    /// Sets how many tasks may wait **for each worker**. The default, 0, is no limit. Memory is
    /// taken only as a queue fills.
    pub fn max_queue_size(mut self, size: usize) -> Self {
        self.0.max_queue_size = size;
        self
    }

    /// Sets the order in which tasks leave a queue.
    pub fn queue_policy(mut self, policy: QueuePolicy) -> Self {
        self.0.policies.order = policy;
        self
    }

    /// Sets which worker's queue a task goes to.
    pub fn scheduling_policy(mut self, policy: SchedulingPolicy) -> Self {
        self.0.policies.scheduling = policy;
        self
    }

    /// Sets what happens to a task that cannot be admitted.
    pub fn rejection_policy(mut self, policy: RejectionPolicy) -> Self {
        self.0.policies.rejection = policy;
        self
    }

    /// Sets the priority of tasks that name none.
    pub fn default_priority(mut self, priority: Priority) -> Self {
        self.0.policies.default_priority = priority;
        self
    }

    /// Sets the [run budget](crate::TaskOptions::run_budget) of tasks that name none. Timed work
    /// has no budget.
    #[doc(alias = "default_timeout")]
    pub fn default_run_budget(mut self, budget: Duration) -> Self {
        self.0.policies.set_default_run_budget(budget);
        self
    }

    /// Sets whether workers take unpinned tasks from each other's queues, as they do by default.
    ///
    /// Without it, the worker first chosen for a task is final, even if its queue is full and
    /// another has room. Tasks that join other tasks can then deadlock.
    pub fn work_sharing(mut self, share: bool) -> Self {
        self.0.policies.set_work_sharing(share);
        self
    }

    builder_methods!(ThreadPool);
}

impl Default for Builder {
    fn default() -> Self {
        Self(Settings::new(Policies::DEFAULT))
    }
}
