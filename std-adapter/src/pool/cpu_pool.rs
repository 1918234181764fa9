//! The pool for async code.

use std::fmt;
use std::time::Duration;

use millpond_core::internal::Policies;

use super::builder::builder_methods;
use super::common::{Pool, pool_methods};
use super::settings::{Settings, built};
use crate::platform::checked::Call;
use crate::{
    BuildError, GroupBuilder, Instant, Metrics, Panic, Pipeline, Platform, Rejected, RunningTask,
    Scope, ShutdownTimeout, Sleep, Spawner, Stats, StdPlatform, TaskContext, TaskError, TaskHandle,
    TaskOptions, Timer, TimerError, WorkerId, WouldDeadlock,
};

/// Workers on one shared first-in, first-out queue, for moving work off an async executor.
///
/// It needs no particular runtime, and an awaiter resumes on its own executor. It starts work in
/// every way that a [`ThreadPool`](crate::ThreadPool) does, but ignores affinity, and ignores
/// priority outside a group that [asks for it](crate::GroupBuilder::queue_policy). A task that
/// cannot be admitted is refused; [`submit_when_ready`](Self::submit_when_ready) awaits a slot
/// instead.
///
/// Dropping it blocks until accepted work has drained, so await
/// [`shutdown_async`](Self::shutdown_async) first.
///
/// ```
/// let pool = millpond::CpuPool::new(2);
/// let executor = millpond::IoContext::new(); // Or tokio, or smol.
/// executor.block_on(async {
///     assert_eq!(pool.submit(|| (1..=100).sum::<u32>()).await, Ok(5050));
///     pool.shutdown_async().await;
/// });
/// ```
#[doc(alias = "cpu_pool", alias = "thread_pool")]
pub struct CpuPool<P: Platform = StdPlatform>(pub(crate) Pool<P>);

impl CpuPool {
    /// Starts an unbounded pool of `thread_count` workers; 0 means 1.
    ///
    /// # Panics
    ///
    /// Where [`CpuPoolBuilder::build`] would fail.
    #[track_caller]
    pub fn new(thread_count: usize) -> Self {
        built(Self::builder().thread_count(thread_count).build())
    }

    /// Begins to configure a pool.
    pub fn builder() -> CpuPoolBuilder {
        CpuPoolBuilder::default()
    }
}

impl<P: Platform> CpuPool<P> {
    pool_methods!();

    /// Changes how many tasks run at once, to at most 4,096; 0 means 1. It returns without waiting
    /// for any task. New threads start on the backlog at once, and surplus ones stop after their
    /// task: added threads end, and those that the pool was built with park.
    ///
    /// # Errors
    ///
    /// More than 4,096 threads, a thread that the system refuses, or a pool that has been stopped.
    /// The pool is then as it was.
    #[doc(alias = "resize")]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn set_thread_count(&self, count: usize) -> Result<(), BuildError> {
        let _call = Call::enter("set_thread_count");
        self.0.set_thread_count(Some(count.max(1)))
    }
}

impl<P: Platform> fmt::Debug for CpuPool<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe("CpuPool", f)
    }
}

/// Configures a [`CpuPool`].
///
/// By default it has one worker for each core and an unbounded queue. With the `serde` feature, a
/// builder can be read from a settings file.
///
/// ```
/// let pool = millpond::CpuPool::builder()
///     .max_queue_size(256)
///     .max_queue_delay(std::time::Duration::from_millis(100))
///     .adaptive_lifo(true)
///     .build()?;
/// # Ok::<(), millpond::BuildError>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct CpuPoolBuilder(Settings);

impl CpuPoolBuilder {
    /// Sets the number of workers, at most 4,096; 0 means 1. The default is one for each core.
    ///
    /// An explicit 1 makes a [serial pool](crate::Builder::thread_count).
    pub fn thread_count(mut self, count: usize) -> Self {
        self.0.thread_count = Some(count.max(1));
        self
    }

    /// Sets how many tasks may wait **in the whole pool**. The default, 0, is no limit.
    pub fn max_queue_size(mut self, size: usize) -> Self {
        self.0.config.max_queue_size = size;
        self
    }

    builder_methods!(CpuPool);
}

impl Default for CpuPoolBuilder {
    fn default() -> Self {
        Self(Settings::new(Policies::ONE_QUEUE))
    }
}
