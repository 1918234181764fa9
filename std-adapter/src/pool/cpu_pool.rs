//! The pool for async code.

use std::fmt;

use super::common::{Pool, pool_methods};
use crate::{CpuPoolBuilder, Platform, StdPlatform};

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
        super::built(Self::builder().thread_count(thread_count).build())
    }

    /// Begins to configure a pool.
    pub fn builder() -> CpuPoolBuilder {
        CpuPoolBuilder::default()
    }
}

impl<P: Platform> CpuPool<P> {
    pool_methods!();
}

impl<P: Platform> fmt::Debug for CpuPool<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.engine.describe("CpuPool", f)
    }
}
