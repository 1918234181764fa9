//! The pool for async code.

use std::fmt;

use millpond_core::internal::Policies;

use super::builder::builder_methods;
use super::common::{Pool, pool_methods};
use super::settings::{Settings, built};
use crate::platform::checked::Call;
use crate::{BuildError, Platform, StdPlatform};

/// Workers on one shared first-in, first-out queue, for moving work off an async executor.
///
/// It needs no particular runtime, and ignores priority and affinity. A task that cannot be
/// admitted is refused; [`submit_when_ready`](Self::submit_when_ready) awaits room instead.
/// Dropping it [shuts it down](Self::shutdown), which blocks until accepted work has drained.
///
/// ```
/// use millpond::{CpuPool, TaskError};
///
/// async fn sum(pool: &CpuPool, numbers: Vec<u64>) -> Result<u64, TaskError> {
///     pool.submit(move || numbers.iter().sum()).await
/// }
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

    /// Changes how many tasks run at once, to at most 4,096; 0 means 1. It returns without waiting for
    /// any task. New threads start on the backlog at once, and surplus ones end after their task.
    ///
    /// # Errors
    ///
    /// More than 4,096 threads, a thread that the system refuses, or a pool that has been stopped. The
    /// pool is then as it was.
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
#[derive(Debug)]
#[must_use]
pub struct CpuPoolBuilder(Settings);

impl CpuPoolBuilder {
    /// Sets the number of workers, at most 4,096; 0 means 1. The default is one for each core.
    pub fn thread_count(mut self, count: usize) -> Self {
        self.0.thread_count = Some(count.max(1));
        self
    }

    /// Sets how many tasks may wait **in the whole pool**. The default, 0, is no limit.
    pub fn max_queue_size(mut self, size: usize) -> Self {
        self.0.max_queue_size = size;
        self
    }

    builder_methods!(CpuPool);
}

impl Default for CpuPoolBuilder {
    fn default() -> Self {
        Self(Settings::new(Policies::ONE_QUEUE))
    }
}
