//! The pool that needs no allocator.

mod claim;
mod closure;
mod config;
mod handle;
mod methods;
pub mod polled;
mod refusal;
mod results;
mod task_queue;

use core::fmt;
use core::time::Duration;

use self::claim::Claim;
use self::closure::{Buffer, Closure};
pub use self::config::Config;
use self::config::Hooks;
pub use self::handle::{Handle, ResultSlot};
use self::methods::shared_methods;
pub use self::refusal::{SlotInUse, TrySubmitError};
pub use self::task_queue::{Task, TaskQueue};
use crate::backlog::FixedBacklog;
use crate::engine::{Engine, Seat, Target};
use crate::sync::atomic::AtomicBool;
use crate::sync::{array, const_fn};
use crate::{
    Instant, Metrics, Platform, Rejected, ShutdownTimeout, StartError, TaskContext, TaskOptions,
    ThreadSettings, Timer, TimerError, Worker, WorkerId, WouldDeadlock,
};

/// A thread pool that can live in a `static`, and never allocates.
///
/// It has room for `WORKERS` workers with `CAPACITY` waiting tasks each (at most 65,535), and for
/// `TIMERS` pieces of timed work. Closures are stored inline: one larger than `CLOSURE_BYTES`, or
/// aligned to more than 8 bytes, fails the build (`cargo check` does not go far enough to see it).
///
/// An interrupt handler may call [`try_post`](Self::try_post) and [`try_submit`](Self::try_submit), if
/// the platform's lock masks interrupts. Everything else is for threads. Firmware that has none uses
/// [`polled::Scheduler`].
pub struct Scheduler<
    P: Platform,
    const WORKERS: usize,
    const CAPACITY: usize,
    const CLOSURE_BYTES: usize = 16,
    const TIMERS: usize = 0,
> {
    engine: Engine<FixedBacklog<P, Buffer<CLOSURE_BYTES>, WORKERS, CAPACITY, TIMERS>, Hooks>,
}

impl<
    P: Platform,
    const WORKERS: usize,
    const CAPACITY: usize,
    const CLOSURE_BYTES: usize,
    const TIMERS: usize,
> Scheduler<P, WORKERS, CAPACITY, CLOSURE_BYTES, TIMERS>
{
    const_fn! {
        /// A scheduler that has no threads, and admits nothing, until it is started.
        pub fn new(platform: P, config: Config) -> Self {
            const { assert!(WORKERS > 0 && CAPACITY > 0, "WORKERS and CAPACITY must be at least 1") };
            let backlog = FixedBacklog::new(config.policies);
            let seats = array![Seat::new(); WORKERS];
            let asleep = array![AtomicBool::new(false); WORKERS];
            let linked = Engine::linked_for(&config.policies);
            Self { engine: Engine::new(platform, config.hooks, backlog, seats, asleep, linked) }
        }
    }

    /// Starts all `WORKERS` workers, with `CAPACITY` places each. It does not wait for them.
    ///
    /// # Errors
    ///
    /// If it has been started or stopped before, or the platform refuses a thread.
    pub fn start(&'static self) -> Result<(), StartError<P::SpawnError>> {
        self.start_with(WORKERS, CAPACITY)
    }

    /// Starts `workers` workers, with `max_queue_size` places each, or `CAPACITY` for 0.
    ///
    /// # Errors
    ///
    /// As [`start`](Self::start), and if either figure is more than there is room for.
    pub fn start_with(
        &'static self,
        workers: usize,
        max_queue_size: usize,
    ) -> Result<(), StartError<P::SpawnError>> {
        Engine::start(
            &self.engine,
            workers,
            max_queue_size,
            &ThreadSettings::DEFAULT,
        )
    }

    shared_methods!();

    /// The platform it runs on.
    pub fn platform(&self) -> &P {
        self.engine.platform()
    }

    /// How many workers were started: 0 before the start.
    pub fn thread_count(&self) -> usize {
        self.engine.worker_count()
    }

    /// One worker, or `None` past the last.
    pub fn worker(&self, id: WorkerId) -> Option<Worker<'_>> {
        self.engine.worker(id)
    }

    /// Which of this scheduler's workers is calling, if any.
    #[doc(alias = "this_worker")]
    pub fn current_worker(&self) -> Option<WorkerId> {
        self.engine.current_worker()
    }

    /// Blocks until nothing is queued, running or due.
    ///
    /// # Errors
    ///
    /// If called by one of this scheduler's workers.
    pub fn wait_idle(&self) -> Result<(), WouldDeadlock> {
        self.engine.wait_idle()
    }

    /// Refuses new work from now on, without waiting. Accepted tasks drain, or are cancelled if
    /// the scheduler was configured so, and then the workers leave. It does not restart.
    pub fn stop(&self) {
        self.engine.stop();
    }

    /// Stops, and blocks until the workers have ended. On one of those workers it only stops.
    pub fn shutdown(&self) {
        self.engine.shutdown();
    }

    /// Stops, and blocks until every worker has run its stop hook, for `limit` at most.
    ///
    /// # Errors
    ///
    /// What is left, if time ran out, as it does at once on one of the workers. Draining goes on.
    pub fn shutdown_timeout(&self, limit: Duration) -> Result<(), ShutdownTimeout> {
        self.engine.shutdown_timeout(limit)
    }

    /// Stops, and completes once every worker has run its stop hook, or at once on one of them.
    pub async fn shutdown_async(&self) {
        self.engine.shutdown_async().await;
    }
}

impl<
    P: Platform,
    const WORKERS: usize,
    const CAPACITY: usize,
    const CLOSURE_BYTES: usize,
    const TIMERS: usize,
> fmt::Debug for Scheduler<P, WORKERS, CAPACITY, CLOSURE_BYTES, TIMERS>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.engine.describe("Scheduler", f)
    }
}
