//! The part of a context that other threads may use.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use millpond_core::{Platform, Rejected};

use super::lazy_pool::LazyPool;
use super::ready_queue::ReadyQueue;
use super::task::{self, JoinHandle, Spawned};
use crate::platform::checked::Call;
use crate::{CpuPool, Sleep, StdPlatform};

/// Reaches an [`IoContext`](crate::IoContext) from any thread.
///
/// It does not keep the context running or alive. Once that has shut down, work is refused.
///
/// ```
/// use millpond::IoContext;
///
/// let context = IoContext::new();
/// let handle = context.handle();
/// let task = std::thread::spawn(move || handle.spawn(async { 6 * 7 })).join().unwrap();
/// assert_eq!(context.block_on(task), Ok(42));
/// ```
#[derive(Clone)]
pub struct ContextHandle<P: Platform + Clone = StdPlatform> {
    pub(super) queue: Arc<ReadyQueue<P>>,
    pub(super) pool: Arc<LazyPool<P>>,
}

impl<P: Platform + Clone> ContextHandle<P> {
    /// The context's pool. See [`IoContext::cpu_pool`](crate::IoContext::cpu_pool).
    ///
    /// # Panics
    ///
    /// If the system refuses to start a worker. A later call tries again.
    pub fn cpu_pool(&self) -> &CpuPool<P> {
        self.pool.get()
    }

    /// Queues `future` to run on the context's thread.
    /// See [`IoContext::spawn`](crate::IoContext::spawn).
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn spawn<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T, P> {
        let _call = Call::enter("spawn");
        task::spawn(&self.queue, future, task::sendable)
    }

    /// Queues `callback` to run on the context's thread.
    /// See [`IoContext::post`](crate::IoContext::post).
    ///
    /// # Errors
    ///
    /// After shutdown, [`RejectReason::Stopped`](crate::RejectReason::Stopped) and the callback.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn post<F: FnOnce() + Send + 'static>(&self, callback: F) -> Result<(), Rejected<F>> {
        let _call = Call::enter("post");
        self.queue.admit(callback, |callback, registration| {
            task::sendable(Spawned::new(async { callback() }, registration))
        })
    }

    /// Completes once `duration` has passed. See [`IoContext::sleep`](crate::IoContext::sleep).
    pub fn sleep(&self, duration: Duration) -> Sleep<P> {
        Sleep::on_context(Arc::clone(&self.queue) as _, duration)
    }

    /// Ends the context's current or next `run`. See [`IoContext::stop`](crate::IoContext::stop).
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn stop(&self) {
        let _call = Call::enter("stop");
        self.queue.request_stop();
    }
}

impl<P: Platform + Clone> fmt::Debug for ContextHandle<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ContextHandle").finish_non_exhaustive()
    }
}
