//! The pool that needs no allocator.

mod closure;
mod config;
mod handle;
mod task_queue;

use core::fmt;
use core::time::Duration;

use sync_wrapper::SyncWrapper;

use self::closure::{Buffer, Closure};
pub use self::config::Config;
use self::config::Hooks;
pub use self::handle::{Handle, ResultSlot, SlotInUse};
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
/// An interrupt handler may call [`try_post`](Self::try_post), if the platform's lock masks
/// interrupts. Everything else is for threads.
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

    /// Queues `f`, with no way to wait for it. The rejection policy may make this block, or run `f`.
    ///
    /// # Errors
    ///
    /// Hands `f` back, with the reason, if it was refused.
    pub fn post<F: FnOnce() + Send + 'static>(&self, f: F) -> Result<(), Rejected<F>> {
        self.post_with(TaskOptions::new(), f)
    }

    /// As [`post`](Self::post), with options.
    ///
    /// # Errors
    ///
    /// Hands `f` back, with the reason, if it was refused, or is already cancelled or expired.
    pub fn post_with<F: FnOnce() + Send + 'static>(
        &self,
        options: impl Into<TaskOptions>,
        f: F,
    ) -> Result<(), Rejected<F>> {
        Closure::<CLOSURE_BYTES>::assert_fits::<F>();
        self.engine.post(Target::POOL, options.into(), f)
    }

    /// Queues `f` if there is room now, whatever the rejection policy. It never blocks, and never
    /// runs or drops a task, so an interrupt handler may call it.
    ///
    /// # Errors
    ///
    /// Hands `f` back, with the reason, if it was not queued.
    pub fn try_post<F: FnOnce() + Send + 'static>(
        &self,
        options: impl Into<TaskOptions>,
        f: F,
    ) -> Result<(), Rejected<F>> {
        Closure::<CLOSURE_BYTES>::assert_fits::<F>();
        self.engine.try_post(Target::POOL, options.into(), f)
    }

    /// Queues `f`, with its result going to `slot`. A refused task gives a finished handle. The
    /// rejection policy may make this block, or run `f`.
    ///
    /// # Errors
    ///
    /// Hands `f` back if `slot` is still in use.
    pub fn submit<T: Send, F>(
        &'static self,
        slot: &'static ResultSlot<P, T>,
        f: F,
    ) -> Result<Handle<P, T>, SlotInUse<F>>
    where
        F: FnOnce() -> T + Send + 'static,
    {
        self.submit_with(TaskOptions::new(), slot, f)
    }

    /// As [`submit`](Self::submit), with options.
    ///
    /// # Errors
    ///
    /// Hands `f` back if `slot` is still in use.
    pub fn submit_with<T: Send, F>(
        &'static self,
        options: impl Into<TaskOptions>,
        slot: &'static ResultSlot<P, T>,
        f: F,
    ) -> Result<Handle<P, T>, SlotInUse<F>>
    where
        F: FnOnce() -> T + Send + 'static,
    {
        self.submit_body(options.into(), slot, f, |f| |_: &TaskContext<'_>| f())
    }

    /// As [`submit`](Self::submit), for a task that watches its context for cancellation.
    ///
    /// # Errors
    ///
    /// Hands `f` back if `slot` is still in use.
    pub fn handle<T: Send, F>(
        &'static self,
        slot: &'static ResultSlot<P, T>,
        f: F,
    ) -> Result<Handle<P, T>, SlotInUse<F>>
    where
        F: FnOnce(&TaskContext<'_>) -> T + Send + 'static,
    {
        self.handle_with(TaskOptions::new(), slot, f)
    }

    /// As [`handle`](Self::handle), with options.
    ///
    /// # Errors
    ///
    /// Hands `f` back if `slot` is still in use.
    pub fn handle_with<T: Send, F>(
        &'static self,
        options: impl Into<TaskOptions>,
        slot: &'static ResultSlot<P, T>,
        f: F,
    ) -> Result<Handle<P, T>, SlotInUse<F>>
    where
        F: FnOnce(&TaskContext<'_>) -> T + Send + 'static,
    {
        self.submit_body(options.into(), slot, f, |f| f)
    }

    fn submit_body<F, T: Send, G: FnOnce(&TaskContext<'_>) -> T + Send + 'static>(
        &'static self,
        options: TaskOptions,
        ResultSlot(slot): &'static ResultSlot<P, T>,
        f: F,
        body: impl FnOnce(F) -> G,
    ) -> Result<Handle<P, T>, SlotInUse<F>> {
        Closure::<CLOSURE_BYTES>::assert_fits::<F>();
        if !slot.claim() {
            return Err(SlotInUse(SyncWrapper::new(f)));
        }
        Ok(Handle(Engine::submit(
            &self.engine,
            Target::POOL,
            options,
            slot,
            body(f),
        )))
    }

    /// Runs `f` once, on the first worker to be free after `delay`. Due work and queued tasks take turns.
    ///
    /// # Errors
    ///
    /// Hands `f` back if the scheduler is not running, or all `TIMERS` slots are taken.
    pub fn post_after<F: FnOnce() + Send + 'static>(
        &'static self,
        delay: Duration,
        f: F,
    ) -> Result<Timer, TimerError<F>> {
        Closure::<CLOSURE_BYTES>::assert_fits::<F>();
        Engine::post_after(&self.engine, (), delay, f)
    }

    /// Runs `f` every `period`, starting one period from now, until it is cancelled or the
    /// scheduler stops. Runs never overlap, and ticks that are missed are skipped.
    ///
    /// # Errors
    ///
    /// As [`post_after`](Self::post_after), and if `period` is zero.
    pub fn post_every<F: FnMut() + Send + 'static>(
        &'static self,
        period: Duration,
        f: F,
    ) -> Result<Timer, TimerError<F>> {
        Closure::<CLOSURE_BYTES>::assert_fits::<F>();
        Engine::post_every(&self.engine, (), period, f)
    }

    /// The platform it runs on.
    pub fn platform(&self) -> &P {
        self.engine.platform()
    }

    /// Reads the platform's clock, which is the one that deadlines use.
    pub fn now(&self) -> Instant {
        self.engine.now()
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

    /// How many tasks are queued.
    pub fn pending(&self) -> usize {
        self.engine.pending()
    }

    /// A snapshot of the counters. It stays readable after shutdown.
    pub fn metrics(&self) -> Metrics {
        self.engine.metrics()
    }

    /// Cancels every queued task, and returns how many. Running tasks and timed work go on.
    pub fn clear(&self) -> usize {
        self.engine.clear()
    }

    /// As [`clear`](Self::clear), and every running task's context reads as cancelled.
    pub fn cancel_all(&self) -> usize {
        self.engine.cancel_all()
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

    /// Whether it has been stopped. It may still be draining.
    pub fn is_stopped(&self) -> bool {
        self.engine.is_stopped()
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
