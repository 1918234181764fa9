//! What [`ThreadPool`](super::ThreadPool) and [`CpuPool`](super::CpuPool) share, written once.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use millpond_core::internal::{Hooks, Slot};

use crate::host::{Engine, Host};
use crate::{Platform, ShutdownTimeout, TaskContext, TaskHandle, TaskOptions};

/// Owns an engine's life: dropping it shuts the engine down.
pub(crate) struct Pool<P: Platform> {
    pub(crate) engine: Arc<Engine<P>>,
    /// Set once a shutdown has timed out: the owner has said how long it is willing to wait.
    timed_out: AtomicBool,
}

// No user code runs while a pool's state is half-changed.
impl<P: Platform> UnwindSafe for Pool<P> {}
impl<P: Platform> RefUnwindSafe for Pool<P> {}

impl<P: Platform> Pool<P> {
    pub(super) fn new(engine: Arc<Engine<P>>) -> Self {
        Self {
            engine,
            timed_out: AtomicBool::new(false),
        }
    }

    #[inline(always)]
    pub(super) fn submit<T: Send + 'static>(
        &self,
        options: impl FnOnce() -> TaskOptions,
        f: impl FnOnce(&TaskContext<'_>) -> T + Send + 'static,
    ) -> TaskHandle<T, P> {
        // Options that are made last need no clean-up, and so fold away if they are constant.
        let (engine, slot) = (self.engine.clone(), Arc::new(Slot::claimed()));
        TaskHandle(Engine::submit(engine, options(), slot, f))
    }

    pub(super) fn submit_when_ready<T: Send + 'static>(
        &self,
        options: TaskOptions,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = TaskHandle<T, P>> + Send {
        let slot = Arc::new(Slot::claimed());
        Engine::submit_when_ready(self.engine.clone(), options, slot, |_| f()).map(TaskHandle)
    }

    pub(super) fn shutdown_timeout(&self, limit: Duration) -> Result<(), ShutdownTimeout> {
        self.engine
            .shutdown_timeout(limit)
            .inspect_err(|_| self.timed_out.store(true, Relaxed))
    }
}

impl<P: Platform> Drop for Pool<P> {
    fn drop(&mut self) {
        if !*self.timed_out.get_mut() {
            Host::shutdown(&self.engine);
        }
        self.engine.hooks().release();
    }
}

/// The methods of a pool type that wraps a [`Pool`] as `.0`.
macro_rules! pool_methods {
    () => {
        /// Queues `f`, with no way to wait for it.
        ///
        /// If it cannot be admitted, the rejection policy decides, and may make this call block or
        /// run `f`. A closure of up to 48 bytes, aligned to at most 8, is not allocated.
        ///
        /// # Errors
        ///
        /// Hands `f` back, with the reason, if it was refused.
        #[inline]
        pub fn post<F>(&self, f: F) -> Result<(), $crate::Rejected<F>>
        where
            F: FnOnce() + Send + 'static,
        {
            self.0.engine.post($crate::TaskOptions::new(), f)
        }

        /// As [`post`](Self::post), with options.
        ///
        /// # Errors
        ///
        /// Hands `f` back, with the reason, if it was refused, or is already cancelled or expired.
        #[inline]
        pub fn post_with<F>(
            &self,
            options: impl Into<$crate::TaskOptions>,
            f: F,
        ) -> Result<(), $crate::Rejected<F>>
        where
            F: FnOnce() + Send + 'static,
        {
            self.0.engine.post(options.into(), f)
        }

        /// Queues `f` if there is room now, whatever the rejection policy. It never blocks, and
        /// never runs or drops a task.
        ///
        /// # Errors
        ///
        /// Hands `f` back, with the reason, if it was not queued.
        #[inline]
        pub fn try_post<F>(
            &self,
            options: impl Into<$crate::TaskOptions>,
            f: F,
        ) -> Result<(), $crate::Rejected<F>>
        where
            F: FnOnce() + Send + 'static,
        {
            self.0.engine.try_post(options.into(), f)
        }

        /// Queues `f` at once, and returns a handle to its result.
        ///
        /// If it cannot be admitted, the rejection policy decides, and may make this call block or
        /// run `f`. A refused task gives a handle that is already finished.
        #[inline]
        pub fn submit<T: Send + 'static>(
            &self,
            f: impl FnOnce() -> T + Send + 'static,
        ) -> $crate::TaskHandle<T, P> {
            self.0.submit($crate::TaskOptions::new, |_| f())
        }

        /// As [`submit`](Self::submit), with options.
        #[inline]
        pub fn submit_with<T: Send + 'static>(
            &self,
            options: impl Into<$crate::TaskOptions>,
            f: impl FnOnce() -> T + Send + 'static,
        ) -> $crate::TaskHandle<T, P> {
            self.0.submit(|| options.into(), |_| f())
        }

        /// As [`submit`](Self::submit), for a task that watches its context for cancellation.
        pub fn handle<T: Send + 'static>(
            &self,
            f: impl FnOnce(&$crate::TaskContext<'_>) -> T + Send + 'static,
        ) -> $crate::TaskHandle<T, P> {
            self.handle_with($crate::TaskOptions::new(), f)
        }

        /// As [`handle`](Self::handle), with options.
        pub fn handle_with<T: Send + 'static>(
            &self,
            options: impl Into<$crate::TaskOptions>,
            f: impl FnOnce(&$crate::TaskContext<'_>) -> T + Send + 'static,
        ) -> $crate::TaskHandle<T, P> {
            self.0.submit(|| options.into(), f)
        }

        /// Awaits room, whatever the rejection policy and without blocking a thread, then queues
        /// `f` and gives its handle. A stopped pool gives a rejected handle.
        ///
        /// Callers get room in order of priority, and then of arrival. A deadline counts from this
        /// call, and it or a cancelled token ends the wait. Dropping the future drops `f`, and counts
        /// nowhere.
        #[must_use = "nothing is submitted until the future is awaited"]
        pub fn submit_when_ready<T: Send + 'static>(
            &self,
            options: impl Into<$crate::TaskOptions>,
            f: impl FnOnce() -> T + Send + 'static,
        ) -> impl Future<Output = $crate::TaskHandle<T, P>> + Send {
            self.0.submit_when_ready(options.into(), f)
        }

        /// The number of workers.
        #[doc(alias = "size")]
        pub fn thread_count(&self) -> usize {
            self.0.engine.worker_count()
        }

        /// How many tasks are queued. Running tasks and timed work are not among them.
        pub fn pending(&self) -> usize {
            self.0.engine.pending()
        }

        /// Reads the platform's clock, which is the one that deadlines use.
        pub fn now(&self) -> $crate::Instant {
            self.0.engine.now()
        }

        /// A snapshot of the counters. It stays readable after shutdown.
        pub fn metrics(&self) -> $crate::Metrics {
            self.0.engine.metrics()
        }

        /// A snapshot of how long tasks have waited and run. It is empty unless the pool was built
        /// with `collect_timings(true)`, and stays readable after shutdown.
        pub fn stats(&self) -> $crate::Stats {
            let timings = self.0.engine.hooks().timings.as_ref();
            timings.map_or_else(Default::default, |timings| timings.snapshot())
        }

        /// Cancels every queued task and returns how many, and makes every running task's context
        /// read as cancelled. The pool stays open.
        pub fn cancel_all(&self) -> usize {
            self.0.engine.cancel_all()
        }

        /// Blocks until nothing is queued, running or due.
        ///
        /// # Errors
        ///
        /// If called by one of this pool's workers.
        pub fn wait_idle(&self) -> Result<(), $crate::WouldDeadlock> {
            self.0.engine.wait_idle()
        }

        /// Refuses new work from now on, without waiting. Accepted tasks drain, or are cancelled
        /// if the pool was built so, and then the workers leave. A pool does not restart.
        pub fn stop(&self) {
            self.0.engine.stop();
        }

        /// Whether the pool has been stopped. It may still be draining.
        #[doc(alias = "stopped")]
        pub fn is_stopped(&self) -> bool {
            self.0.engine.is_stopped()
        }

        /// Stops, and blocks until the workers have ended, as dropping the pool does.
        ///
        /// Any number of threads may call it, any number of times. On one of the pool's own
        /// workers it only stops.
        pub fn shutdown(&self) {
            $crate::host::Host::shutdown(&self.0.engine);
        }

        /// Stops, and blocks until every worker has run its stop hook, for `limit` at most.
        ///
        /// # Errors
        ///
        /// What is left, if time ran out, as it does at once on one of the pool's own workers.
        /// Draining goes on, and dropping the pool no longer waits for it.
        pub fn shutdown_timeout(
            &self,
            limit: std::time::Duration,
        ) -> Result<(), $crate::ShutdownTimeout> {
            self.0.shutdown_timeout(limit)
        }

        /// Stops, and completes once every worker has run its stop hook, without blocking a
        /// thread. On one of the pool's own workers it only stops.
        pub async fn shutdown_async(&self) {
            self.0.engine.shutdown_async().await;
        }
    };
}
pub(super) use pool_methods;
