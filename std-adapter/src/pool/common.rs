//! What [`ThreadPool`](super::ThreadPool) and [`CpuPool`](super::CpuPool) share, written once.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use millpond_core::internal::{Hooks, ResizeError};

use crate::error::MAX_THREADS;
use crate::host::{Engine, Host};
use crate::platform::checked::Call;
use crate::{BuildError, Platform, ShutdownTimeout, Spawner};

/// Owns an engine's life: dropping it shuts the engine down.
pub(crate) struct Pool<P: Platform> {
    spawner: Spawner<P>,
    /// Set once a shutdown has timed out: the owner has said how long it is willing to wait.
    timed_out: AtomicBool,
    #[cfg(feature = "prometheus")]
    pub(super) last_page: super::prometheus::LastPage<P>,
}

impl<P: Platform> Deref for Pool<P> {
    type Target = Spawner<P>;

    #[inline]
    fn deref(&self) -> &Spawner<P> {
        &self.spawner
    }
}

impl<P: Platform> Pool<P> {
    pub(super) fn new(engine: Arc<Engine<P>>) -> Self {
        Self {
            spawner: Spawner::new(engine),
            timed_out: AtomicBool::new(false),
            #[cfg(feature = "prometheus")]
            last_page: Default::default(),
        }
    }

    /// `None` asks for one thread for each core.
    pub(super) fn set_thread_count(&self, count: Option<usize>) -> Result<(), BuildError> {
        let engine = &self.engine;
        let count = checked_count(count, engine.platform())?;
        let resized = engine.set_thread_count(count, &engine.hooks().threads.settings());
        resized.map_err(|error| match error {
            ResizeError::Isolated => BuildError::NotResizable,
            ResizeError::Stopped => BuildError::Stopped,
            ResizeError::Spawn(cause) => BuildError::Spawn(cause.into()),
        })
    }

    pub(super) fn shutdown_timeout(&self, limit: Duration) -> Result<(), ShutdownTimeout> {
        self.engine
            .shutdown_timeout(limit)
            .inspect_err(|_| self.timed_out.store(true, Relaxed))
    }
}

/// `None` asks for one thread for each core.
pub(super) fn checked_count(
    count: Option<usize>,
    platform: &impl Platform,
) -> Result<usize, BuildError> {
    match count.unwrap_or_else(|| platform.parallelism().get().min(MAX_THREADS)) {
        count if count > MAX_THREADS => Err(BuildError::TooManyThreads(count)),
        count => Ok(count),
    }
}

impl<P: Platform> Drop for Pool<P> {
    fn drop(&mut self) {
        let _call = Call::from_nowhere("drop(pool)");
        if !*self.timed_out.get_mut() {
            Host::shutdown(&self.engine);
        }
        self.engine.hooks().release();
    }
}

/// The methods of a pool type that wraps a [`Pool`] as `.0`.
macro_rules! pool_methods {
    () => {
        $crate::pool::forward::spawner_methods!();

        /// Begins to configure a [`Group`](crate::Group) that shares this pool's workers.
        pub fn group(&self) -> $crate::GroupBuilder<P> {
            $crate::GroupBuilder::new(self.spawner())
        }

        /// The number of workers, as built or [last set](Self::set_thread_count). Spares are not counted.
        #[doc(alias = "size")]
        pub fn thread_count(&self) -> usize {
            self.0.engine.thread_count()
        }

        /// How many tasks are queued, in its groups too. Running tasks and timed work are not among them.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn pending(&self) -> usize {
            let _call = $crate::platform::checked::Call::enter("pending");
            self.0.engine.pending()
        }

        /// How many futures are waiting for a wake, in its groups too. One that has been woken is
        /// [pending](Self::pending) instead.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn suspended(&self) -> usize {
            let _call = $crate::platform::checked::Call::enter("suspended");
            self.0.engine.hooks().futures.suspended()
        }

        /// A snapshot of the counters. It stays readable after shutdown.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn metrics(&self) -> $crate::Metrics {
            let _call = $crate::platform::checked::Call::enter("metrics");
            self.0.engine.metrics()
        }

        $crate::pool::inspect::inspection_methods!();

        /// Cancels every queued task and waiting future and returns how many, and makes every running
        /// task's context read as cancelled. A running future goes after its poll. The pool stays open.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn cancel_all(&self) -> usize {
            let _call = $crate::platform::checked::Call::enter("cancel_all");
            self.0.engine.cancel_all()
        }

        /// Blocks until nothing is queued, running or due.
        ///
        /// # Errors
        ///
        /// If called by one of this pool's workers.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn wait_idle(&self) -> Result<(), $crate::WouldDeadlock> {
            let _call = $crate::platform::checked::Call::enter("wait_idle");
            self.0.engine.wait_idle()
        }

        /// Refuses new work from now on, without waiting. Accepted tasks drain, or are cancelled
        /// if the pool was built so, and then the workers leave. A pool does not restart.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn stop(&self) {
            let _call = $crate::platform::checked::Call::enter("stop");
            self.0.engine.stop();
        }

        /// Whether the pool has been stopped. It may still be draining.
        #[doc(alias = "stopped")]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn is_stopped(&self) -> bool {
            let _call = $crate::platform::checked::Call::enter("is_stopped");
            self.0.engine.is_stopped()
        }

        /// Stops, and blocks until the workers have ended, as dropping the pool does.
        ///
        /// Any number of threads may call it, any number of times. On one of the pool's own
        /// workers it only stops.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn shutdown(&self) {
            let _call = $crate::platform::checked::Call::enter("shutdown");
            $crate::host::Host::shutdown(&self.0.engine);
        }

        /// Stops, and blocks until every worker has run its stop hook, for `limit` at most.
        ///
        /// # Errors
        ///
        /// What is left, if time ran out, as it does at once on one of the pool's own workers.
        /// Draining goes on, and dropping the pool no longer waits for it.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn shutdown_timeout(
            &self,
            limit: std::time::Duration,
        ) -> Result<(), $crate::ShutdownTimeout> {
            let _call = $crate::platform::checked::Call::enter("shutdown_timeout");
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
