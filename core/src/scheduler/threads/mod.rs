//! The static scheduler that has a thread for each worker.

mod driver;
mod handle;
mod workers;

use core::fmt;
use core::time::Duration;

use self::driver::Threads;
pub use self::handle::{Handle, ResultSlot};
use self::workers::Workers;
use super::engine::{Engine, Shared, StaticScheduler, TimerSlot};
use super::handle::RawHandle;
use super::methods::shared_methods;
use super::{Config, SlotInUse, TrySubmitError, calls};
use crate::error::shutdown_timeout;
use crate::platform::Runnable;
use crate::sync::const_fn;
use crate::time::Nanos;
use crate::worker::Inspect;
use crate::{
    Instant, Metrics, Platform, Priority, Rejected, ShutdownTimeout, StartError, TaskContext,
    TaskOptions, Timer, TimerError, Worker, WorkerId, WouldDeadlock,
};

/// A thread pool that can live in a `static`, and never allocates.
///
/// It has room for `WORKERS` workers with `CAPACITY` waiting tasks each (at most 65,535), and for
/// `TIMERS` pieces of timed work. Closures are stored inline: one larger than `CLOSURE_BYTES`, or
/// aligned to more than 8 bytes, fails the build (`cargo check` does not go far enough to see it).
///
/// An interrupt handler may call [`try_post`](Self::try_post) and [`try_submit`](Self::try_submit), and
/// use a [`WorkItem`](crate::WorkItem), if the platform's lock masks interrupts. Everything else is for
/// threads. Firmware that has none uses [`polled::Scheduler`](crate::polled::Scheduler).
pub struct Scheduler<
    P: Platform,
    const WORKERS: usize,
    const CAPACITY: usize,
    const CLOSURE_BYTES: usize = 16,
    const TIMERS: usize = 0,
> {
    shared: Shared<Threads<P, WORKERS, CAPACITY, CLOSURE_BYTES>>,
    threads: Threads<P, WORKERS, CAPACITY, CLOSURE_BYTES>,
    timers: [TimerSlot<Threads<P, WORKERS, CAPACITY, CLOSURE_BYTES>>; TIMERS],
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
            const { assert!(WORKERS > 0, "WORKERS must be at least 1") };
            Self {
                shared: Shared::new(config, Workers::new(), Some(Threads::BLOCK)),
                threads: Threads::new(platform),
                timers: [const { TimerSlot::new() }; TIMERS],
            }
        }
    }

    /// Starts all `WORKERS` workers, with `CAPACITY` slots each. It does not wait for them.
    ///
    /// # Errors
    ///
    /// If it has been started or stopped before, or the platform refuses a thread.
    pub fn start(&'static self) -> Result<(), StartError<P::SpawnError>> {
        self.start_with(WORKERS, CAPACITY)
    }

    /// Starts `workers` workers, with `max_queue_size` slots each, or `CAPACITY` for 0.
    ///
    /// # Errors
    ///
    /// As [`start`](Self::start), and if either figure is more than there is room for.
    pub fn start_with(
        &'static self,
        workers: usize,
        max_queue_size: usize,
    ) -> Result<(), StartError<P::SpawnError>> {
        self.engine().start_workers(self, workers, max_queue_size)
    }

    shared_methods!();

    /// The platform it runs on.
    pub fn platform(&self) -> &P {
        &self.threads.platform
    }

    /// How many workers were started: 0 before the start.
    pub fn thread_count(&self) -> usize {
        self.engine().lock(|state| state.queues.started)
    }

    /// One worker, or `None` past the last.
    pub fn worker(&self, id: WorkerId) -> Option<Worker<'_>> {
        (id.index() < self.thread_count()).then_some(Worker { pool: self, id })
    }

    /// Which of this scheduler's workers is calling, if any.
    #[doc(alias = "this_worker")]
    pub fn current_worker(&self) -> Option<WorkerId> {
        self.engine().current_worker().map(WorkerId::from_index)
    }

    /// Blocks until nothing is queued, running or due.
    ///
    /// # Errors
    ///
    /// If called by one of this scheduler's workers.
    pub fn wait_idle(&self) -> Result<(), WouldDeadlock> {
        self.engine().wait_idle()
    }

    /// Refuses new work from now on, without waiting. Accepted tasks drain, or are cancelled if
    /// the scheduler was configured so, and then the workers leave. It does not restart.
    pub fn stop(&self) {
        self.engine().stop(&self.timers);
    }

    /// Stops, and blocks until the workers have ended. On one of those workers it only stops.
    pub fn shutdown(&self) {
        self.stop();
        let engine = self.engine();
        if engine.current_worker().is_none() {
            engine.wait(Instant::NEVER, || engine.has_ended());
            for thread in engine.threads() {
                self.platform().join(&thread);
            }
        }
    }

    /// Stops, and blocks until every worker has run its stop hook, for `limit` at most.
    ///
    /// # Errors
    ///
    /// What is left, if time ran out, as it does at once on one of the workers. Draining goes on.
    pub fn shutdown_timeout(&self, limit: Duration) -> Result<(), ShutdownTimeout> {
        let engine = self.engine();
        let deadline = engine.after(Nanos::new(limit));
        self.stop();
        // A worker would be waiting for itself.
        let deadline = engine.current_worker().map_or(deadline, |_| Instant::ZERO);
        if engine.wait(deadline, || engine.has_ended()) {
            return Ok(());
        }
        let metrics = engine.metrics();
        Err(shutdown_timeout(metrics.pending, metrics.active))
    }

    /// Stops, and completes once every worker has run its stop hook, or at once on one of them.
    pub async fn shutdown_async(&self) {
        self.stop();
        let engine = self.engine();
        let is_done = || engine.has_ended() || engine.current_worker().is_some();
        engine.shared.watchers.until(is_done).await;
    }
}

impl<P: Platform, const W: usize, const C: usize, const B: usize, const T: usize> StaticScheduler
    for Scheduler<P, W, C, B, T>
{
    type Driver = Threads<P, W, C, B>;

    #[inline(always)]
    fn engine(&self) -> Engine<'_, Self::Driver> {
        Engine {
            shared: &self.shared,
            driver: &self.threads,
        }
    }

    fn timer_slots(&self) -> &[TimerSlot<Self::Driver>] {
        &self.timers
    }
}

#[doc(hidden)]
impl<P: Platform, const W: usize, const C: usize, const B: usize, const T: usize> Runnable
    for Scheduler<P, W, C, B, T>
{
    fn run(&self, worker: WorkerId) {
        self.engine().work(worker.index());
    }
}

#[doc(hidden)]
impl<P: Platform, const W: usize, const C: usize, const B: usize, const T: usize> Inspect
    for Scheduler<P, W, C, B, T>
{
    fn len(&self, worker: WorkerId) -> usize {
        self.engine()
            .with_queue(worker.index(), |queue| queue.pending())
    }

    fn bound(&self, worker: WorkerId) -> usize {
        self.engine()
            .with_queue(worker.index(), |queue| queue.tasks.bound())
    }

    fn set_bound(&self, worker: WorkerId, bound: usize) {
        self.engine().set_bound(worker.index(), bound);
    }

    fn metrics(&self, worker: WorkerId) -> Metrics {
        self.engine().metrics_of(worker.index()..worker.index() + 1)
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
        f.debug_struct("Scheduler")
            .field("thread_count", &self.thread_count())
            .field("pending", &self.pending())
            .field("is_stopped", &self.is_stopped())
            .finish_non_exhaustive()
    }
}
