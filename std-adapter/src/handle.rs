//! The result of a submitted task.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use millpond_core::internal::{RawHandle, Slot};

use crate::platform::checked::Call;
use crate::{Platform, StdPlatform, TaskError};

/// The result of a task, to be joined, polled for its status, or awaited on any executor.
///
/// It always resolves, whatever happens to the task or its pool. Dropping it detaches the task,
/// which still runs.
///
/// ```
/// use millpond::{TaskStatus, ThreadPool};
///
/// let pool = ThreadPool::new(1);
/// let handle = pool.submit(|| 6 * 7);
/// pool.wait_idle()?;
/// assert_eq!(handle.status(), TaskStatus::Completed);
/// assert_eq!(handle.join()?, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "Future")]
pub struct TaskHandle<T, P: Platform = StdPlatform>(pub(crate) RawHandle<P, T, Arc<Slot<P, T>>>);

impl<T, P: Platform> TaskHandle<T, P> {
    millpond_core::__handle_methods!(
        #[cfg_attr(feature = "mock", track_caller)]
        enter
    );

    #[inline]
    #[cfg_attr(feature = "mock", track_caller)]
    fn enter(&self, method: &'static str) -> Call {
        Call::on_handle(method, || Some(self.0.address()))
    }
}

/// Awaiting never runs the task. One that is still waiting at its deadline, or when its token is
/// cancelled, is ended by the poll that this wakes, even if no worker is free.
impl<T, P: Platform> Future for TaskHandle<T, P> {
    type Output = Result<T, TaskError>;

    #[cfg_attr(feature = "mock", track_caller)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let call = self.enter("await");
        let outcome = self.0.poll(context);
        if outcome.is_pending() {
            call.suspends();
        }
        outcome
    }
}

impl<T, P: Platform> fmt::Debug for TaskHandle<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
