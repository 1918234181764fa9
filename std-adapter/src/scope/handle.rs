//! The result of a task that borrows.

use std::fmt;

use crate::platform::checked::{self, Call};
use crate::scheduler::Wait;
use crate::task::Shared;
use crate::{Platform, Spawner, StdPlatform, TaskError};

/// The result of a task from [`Scope::submit`](crate::Scope::submit).
///
/// Dropping it leaves the task to run, and its failure to the scope. It cannot leave the scope:
///
/// ```compile_fail
/// let pool = millpond::ThreadPool::new(1);
/// let handle = pool.scope(|scope| scope.submit(|| 42));
/// ```
///
/// ```compile_fail,E0521
/// let (pool, mut kept) = (millpond::ThreadPool::new(1), None);
/// pool.scope(|scope| kept = Some(scope.submit(|| 42)));
/// ```
pub struct ScopedHandle<'scope, T, P: Platform = StdPlatform> {
    pub(super) spawner: &'scope Spawner<P>,
    pub(super) output: Shared<T>,
}

impl<T, P: Platform> ScopedHandle<'_, T, P> {
    /// Blocks until the task has ended. A worker of the pool runs it if it may, as for
    /// [`TaskHandle::join`](crate::TaskHandle::join).
    ///
    /// # Errors
    ///
    /// If the task panicked or did not run. That failure then does not fail the scope.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn join(self) -> Result<T, TaskError> {
        let _call = Call::enter("join");
        self.spawner
            .pool
            .wait(&self.output, self.spawner.group.as_ref(), Wait::JOIN);
        // Only the destructor of a result that nobody read can come after the scope has taken it.
        let result = self.output.take().unwrap_or(Err(TaskError::Cancelled));
        if let Err(TaskError::Panicked(panic)) = &result {
            checked::panic_read(panic);
        }
        result
    }

    /// Whether the task has ended, in any way.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn is_finished(&self) -> bool {
        let _call = Call::enter("is_finished");
        self.output.state().is_done()
    }
}

impl<T, P: Platform> fmt::Debug for ScopedHandle<'_, T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedHandle")
            .field("is_finished", &self.is_finished())
            .finish_non_exhaustive()
    }
}
