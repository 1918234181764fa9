//! What [`ThreadPool`](super::ThreadPool) and [`CpuPool`](super::CpuPool) share, written once.

use std::fmt;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::settings::Settings;
use crate::error::{MAX_THREADS, MIN_STACK_SIZE};
use crate::observe::Monitor;
use crate::platform::ErasedPlatform;
use crate::platform::checked::Call;
use crate::scheduler::{Callbacks, Scheduler, Workers};
use crate::{BuildError, Platform, ShutdownTimeout, Spawner};

/// Owns a scheduler's life: dropping it shuts the scheduler down.
pub(crate) struct Pool<P: Platform> {
    spawner: Spawner<P>,
    pub(super) workers: Workers,
    os: Arc<ErasedPlatform<P>>,
    _callbacks: Arc<Callbacks>,
    /// Set once a shutdown has timed out: the owner has said how long it is willing to wait.
    timed_out: AtomicBool,
}

// No user code runs while a pool's state is half-changed.
impl<P: Platform> UnwindSafe for Pool<P> {}
impl<P: Platform> RefUnwindSafe for Pool<P> {}

impl<P: Platform> Deref for Pool<P> {
    type Target = Spawner<P>;

    #[inline]
    fn deref(&self) -> &Spawner<P> {
        &self.spawner
    }
}

impl<P: Platform> Pool<P> {
    pub(super) fn start(settings: Settings, platform: P) -> Result<Self, BuildError> {
        let thread_count = checked_count(settings.thread_count, &platform)?;
        let mut config = settings.config;
        if config.threads.name.contains('\0') {
            return Err(BuildError::InvalidThreadName(config.threads.name));
        }
        if let Some(bytes @ ..MIN_STACK_SIZE) = config.threads.stack_size {
            return Err(BuildError::StackTooSmall(bytes));
        }
        config.thread_count = thread_count;
        config.is_serial = settings.thread_count == Some(1);
        config.max_spare_threads = config.max_spare_threads.min(MAX_THREADS);
        config.monitor = Monitor::new(settings.monitoring);
        let (os, callbacks) = (ErasedPlatform::new(platform), Arc::new(settings.callbacks));
        let scheduler = Scheduler::new(Arc::clone(&os) as _, config, &callbacks);
        let pool = Self {
            workers: Workers(Arc::clone(&scheduler)),
            spawner: Spawner::new(scheduler),
            os,
            _callbacks: callbacks,
            timed_out: AtomicBool::new(false),
        };
        // On failure, dropping the pool joins the threads that did start.
        pool.pool.start().map_err(BuildError::Spawn)?;
        Ok(pool)
    }

    /// `None` asks for one thread for each core.
    pub(super) fn set_thread_count(&self, count: Option<usize>) -> Result<(), BuildError> {
        let count = checked_count(count, &self.os.platform)?;
        self.pool.set_thread_count(count)
    }

    pub(super) fn shutdown_timeout(&self, limit: Duration) -> Result<(), ShutdownTimeout> {
        let result = self.pool.shutdown_timeout(limit);
        self.timed_out.fetch_or(result.is_err(), Relaxed);
        result
    }

    /// The `Debug` output of a pool called `name`.
    pub(super) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("thread_count", &self.pool.thread_count())
            .field("pending", &self.pool.metrics().pending)
            .field("is_stopped", &self.pool.is_stopped())
            .finish_non_exhaustive()
    }
}

/// `None` asks for one thread for each core.
fn checked_count(count: Option<usize>, platform: &impl Platform) -> Result<usize, BuildError> {
    match count.unwrap_or_else(|| platform.parallelism().get().min(MAX_THREADS)) {
        count if count > MAX_THREADS => Err(BuildError::TooManyThreads(count)),
        count => Ok(count),
    }
}

impl<P: Platform> Drop for Pool<P> {
    fn drop(&mut self) {
        let _call = Call::from_nowhere("drop(pool)");
        if !*self.timed_out.get_mut() {
            self.pool.shutdown();
        }
    }
}

/// The methods of a pool type that wraps a [`Pool`] as `.0`. The types that they name must be in
/// scope.
macro_rules! pool_methods {
    () => {
        $crate::pool::forward::spawner_methods!();

        /// Begins to configure a [`Group`](crate::Group): a queue of its own on this pool's
        /// workers, which can have a weight, a cap and a bound.
        pub fn group(&self) -> GroupBuilder<P> {
            self.0.group()
        }

        /// The number of workers, as built or [last set](Self::set_thread_count). Spares are not counted.
        #[doc(alias = "size")]
        pub fn thread_count(&self) -> usize {
            self.0.pool.thread_count()
        }

        /// How many tasks are queued, in its groups too. Running tasks and timed work are not among them.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn pending(&self) -> usize {
            let _call = Call::enter("pending");
            self.0.pool.metrics().pending
        }

        /// How many futures are waiting for a wake, in its groups too. One that has been woken is
        /// [pending](Self::pending) instead.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn suspended(&self) -> usize {
            let _call = Call::enter("suspended");
            self.0.pool.suspended()
        }

        /// A snapshot of the counters. It stays readable after shutdown.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn metrics(&self) -> Metrics {
            let _call = Call::enter("metrics");
            self.0.pool.metrics()
        }

        $crate::pool::inspect::inspection_methods!();

        /// Cancels every queued task and waiting future and returns how many, and makes every running
        /// task's context read as cancelled. A running future goes after its poll. The pool stays open.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn cancel_all(&self) -> usize {
            let _call = Call::enter("cancel_all");
            self.0.pool.cancel_all(&self.0.pool.root)
        }

        /// Blocks until nothing is queued, running or due. It does not wait for suspended futures,
        /// and the pool stays open.
        ///
        /// # Errors
        ///
        /// If called by one of this pool's workers.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn wait_idle(&self) -> Result<(), WouldDeadlock> {
            let _call = Call::enter("wait_idle");
            self.0.pool.wait_idle(&self.0.pool.root)
        }

        /// Refuses new work from now on, without waiting. Accepted tasks drain, or are cancelled if
        /// the pool was built so, and then the workers leave. A pool does not restart.
        ///
        /// While the pool drains, its own running tasks can still start work that gives a handle.
        /// Timed work that is not yet due never runs. Futures that are suspended once nothing else
        /// is left are cancelled.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn stop(&self) {
            let _call = Call::enter("stop");
            self.0.pool.stop();
        }

        /// Whether the pool has been stopped. It may still be draining.
        #[doc(alias = "stopped")]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn is_stopped(&self) -> bool {
            let _call = Call::enter("is_stopped");
            self.0.pool.is_stopped()
        }

        /// [Stops](Self::stop), and blocks until the workers have ended, as dropping the pool does.
        ///
        /// Any number of threads may call it, any number of times. On one of the pool's own workers
        /// it only stops.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn shutdown(&self) {
            let _call = Call::enter("shutdown");
            self.0.pool.shutdown();
        }

        /// [Stops](Self::stop), and blocks until the pool has drained and every worker has run its
        /// stop hook, for `limit` at most. Unlike the other ways to stop, it waits for suspended
        /// futures too.
        ///
        /// # Errors
        ///
        /// What is left, if time ran out, as it does at once on one of the pool's own workers.
        /// Draining goes on, and dropping the pool no longer waits for it.
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn shutdown_timeout(&self, limit: Duration) -> Result<(), ShutdownTimeout> {
            let _call = Call::enter("shutdown_timeout");
            self.0.shutdown_timeout(limit)
        }

        /// [Stops](Self::stop), and completes once every worker has run its stop hook, without
        /// blocking a thread. On one of the pool's own workers it only stops.
        ///
        /// It does nothing until it is polled. Dropping it after that leaves the pool draining.
        pub async fn shutdown_async(&self) {
            self.0.pool.shutdown_async().await;
        }
    };
}
pub(super) use pool_methods;
