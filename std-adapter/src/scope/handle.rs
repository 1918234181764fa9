//! The result of a task that borrows.

use std::fmt;
use std::sync::{Arc, Mutex};

use super::ledger::Serial;
use super::roster::Roster;
use crate::host::{Engine, nesting};
use crate::platform::checked::Call;
use crate::sync::lock;
use crate::{Platform, StdPlatform, TaskError};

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
    pub(super) engine: &'scope Engine<P>,
    pub(super) roster: &'scope Roster<P>,
    pub(super) serial: Serial,
    pub(super) deferred: nesting::Mark,
    pub(super) value: Arc<Mutex<Option<T>>>,
}

impl<T, P: Platform> ScopedHandle<'_, T, P> {
    /// Blocks until the task has ended. A worker of the pool runs it, if it is still waiting.
    ///
    /// # Errors
    ///
    /// If the task panicked or did not run. That failure then does not fail the scope.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn join(self) -> Result<T, TaskError> {
        let _call = Call::enter("join");
        match self.roster.join(self.engine, self.serial, self.deferred) {
            Some(error) => Err(error),
            None => Ok((lock(&self.value).take()).expect("a task that completed has a value")),
        }
    }

    /// Whether the task has ended, in any way.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn is_finished(&self) -> bool {
        let _call = Call::enter("is_finished");
        self.roster.has_ended(self.serial)
    }
}

impl<T, P: Platform> fmt::Debug for ScopedHandle<'_, T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedHandle")
            .field("is_finished", &self.is_finished())
            .finish_non_exhaustive()
    }
}
