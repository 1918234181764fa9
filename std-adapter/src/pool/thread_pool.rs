//! The general-purpose pool.

use std::fmt;
use std::time::Duration;

use millpond_core::internal::Policies;

use super::builder::builder_methods;
use super::common::{Pool, pool_methods};
use super::settings::{Settings, built};
use crate::platform::checked::Call;
use crate::{
    BuildError, GroupBuilder, Instant, Metrics, Panic, Pipeline, Platform, Priority, QueuePolicy,
    Rejected, RejectionPolicy, RunningTask, SchedulingPolicy, Scope, ShutdownTimeout, Sleep,
    Spawner, Stats, StdPlatform, TaskContext, TaskError, TaskHandle, TaskOptions, Timer,
    TimerError, Worker, WorkerId, WouldDeadlock,
};

/// A thread pool with priorities, exact bounds and a choice of what to do under overload.
///
/// Share it by reference, or hand out [spawners](Self::spawner). Dropping it [shuts it
/// down](Self::shutdown), which blocks until accepted work has drained.
///
/// Each worker owns a queue. A free worker takes the most urgent task that it may run from any of
/// them, so none sleeps while an unpinned task could start. Arrival order holds within one queue:
/// for one order across all workers, use a [`CpuPool`](crate::CpuPool) or a
/// [`Group`](crate::Group).
///
/// A worker survives a panic in a task, a hook, a waker or a `Drop`. None of that code runs under a
/// lock of the pool's, so all of it may call the pool.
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
    /// Starts an unbounded pool of `thread_count` workers, or one for each core if that is 0. With
    /// 1 it is a [serial pool](Builder::thread_count).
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
    /// New threads start on the backlog at once. When the count falls, added threads end after
    /// their task. Those that the pool was built with only park, and still run the tasks pinned to
    /// them, within the count.
    ///
    /// The queues and their bounds stay as they were built, and an affinity is taken modulo the
    /// built count. So build a pool with the count that it will usually have.
    ///
    /// # Errors
    ///
    /// More than 4,096 threads, a thread that the system refuses, a pool that has been stopped, or
    /// one built with [`work_sharing(false)`](Builder::work_sharing). The pool is then as it was.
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
///
/// By default it has one worker for each core and unbounded queues, and starts tasks by priority.
/// With the `serde` feature, a builder can be read from a settings file.
///
/// ```
/// use millpond::{RejectionPolicy, ThreadPool};
///
/// let pool = ThreadPool::builder()
///     .thread_count(4)
///     .thread_name("thumbnails")
///     .max_queue_size(32)
///     .rejection_policy(RejectionPolicy::Block) // A full pool slows its producers.
///     .on_panic(|panic| eprintln!("nobody was watching: {panic}"))
///     .build()?;
/// for photo in 0..1000 {
///     pool.post(move || _ = std::hint::black_box(photo))?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use]
#[doc(alias = "ThreadPoolConfig")]
pub struct Builder(Settings);

impl Builder {
    /// Sets the number of workers, at most 4,096. The default, 0, is one for each core.
    ///
    /// An explicit 1 makes a *serial pool*, which runs one task at a time unless a task calls
    /// [`blocking`](crate::blocking). Its tasks never [give way](crate::checkpoint), and while one
    /// waits, only polls and tasks that are waited for can start.
    pub fn thread_count(mut self, count: usize) -> Self {
        self.0.thread_count = (count > 0).then_some(count);
        self
    }

    /// Sets how many tasks may wait **for each worker**. The default, 0, is no limit.
    ///
    /// The bound is exact, and running tasks do not count. Memory is taken only as a queue fills.
    /// An unpinned task is refused only if every queue was seen full during the call, and expired
    /// or cancelled tasks are shed first. [`Worker::set_max_queue_size`] changes a bound later.
    /// Groups have bounds of their own.
    pub fn max_queue_size(mut self, size: usize) -> Self {
        self.0.config.max_queue_size = size;
        self
    }

    /// Sets the order in which tasks leave a queue.
    ///
    /// While a worker is inside a long task, the others serve its queue along with their own, so
    /// only its pinned tasks wait for it. `Lifo` can starve an old task.
    pub fn queue_policy(mut self, policy: QueuePolicy) -> Self {
        self.0.config.policies.order = policy;
        self
    }

    /// Sets which worker's queue a task goes to.
    pub fn scheduling_policy(mut self, policy: SchedulingPolicy) -> Self {
        self.0.config.policies.scheduling = policy;
        self
    }

    /// Sets what happens to a task that cannot be admitted.
    pub fn rejection_policy(mut self, policy: RejectionPolicy) -> Self {
        self.0.config.policies.rejection = policy;
        self
    }

    /// Sets the priority of tasks that name none.
    pub fn default_priority(mut self, priority: Priority) -> Self {
        self.0.config.policies.default_priority = priority;
        self
    }

    /// Sets the [run budget](crate::TaskOptions::run_budget) of tasks that name none. Timed work
    /// has no budget.
    #[doc(alias = "default_timeout")]
    pub fn default_run_budget(mut self, budget: Duration) -> Self {
        self.0.config.policies.set_default_run_budget(budget);
        self
    }

    /// Sets whether workers take unpinned tasks from each other's queues, as they do by default.
    ///
    /// Without it, the worker first chosen for a task is final, even if its queue is full and
    /// another has room. Priority then holds only within a queue, the pool cannot be resized, and
    /// tasks that join other tasks can deadlock.
    pub fn work_sharing(mut self, share: bool) -> Self {
        self.0.config.policies.set_work_sharing(share);
        self
    }

    builder_methods!(ThreadPool);
}

impl Default for Builder {
    fn default() -> Self {
        Self(Settings::new(Policies::DEFAULT))
    }
}
