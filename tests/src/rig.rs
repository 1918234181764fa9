//! Running one scenario on each kind of pool, on the mock.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use millpond::mock::{MockPlatform, MockThread, Runner};
use millpond::{
    CancelSource, CpuPool, Metrics, QueuePolicy, RejectReason, RejectionPolicy, TaskError,
    TaskHandle, TaskOptions, TaskStatus, ThreadPool, Timer, WorkerId,
};
use millpond_core::{Config, Scheduler};

use crate::{assert_balanced, block_on};

/// One second.
pub const SECOND: Duration = Duration::from_secs(1);
/// Longer than anything that a scenario waits for.
pub const HOUR: Duration = Duration::from_secs(3_600);

/// `n` milliseconds.
pub const fn millis(n: u64) -> Duration {
    Duration::from_millis(n)
}

/// A kind of pool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// [`ThreadPool`].
    Thread,
    /// [`CpuPool`].
    Cpu,
    /// [`Scheduler`], with room for 4 workers, 64 tasks in each queue and 4 timers.
    Static,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Thread, Self::Cpu, Self::Static];
    /// Those that have an allocator.
    pub const HOSTED: [Self; 2] = [Self::Thread, Self::Cpu];
    /// Those that have a queue for each worker, priorities and timers.
    pub const PER_WORKER: [Self; 2] = [Self::Thread, Self::Static];
}

/// A way to wait for a task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// `join`.
    Join,
    /// `wait_timeout`, with a limit that is never reached.
    Timeout,
    /// `await`.
    Await,
}

impl Wait {
    /// Every way.
    pub const ALL: [Self; 3] = [Self::Join, Self::Timeout, Self::Await];
}

/// A way to wait for room.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Producer {
    /// Under [`RejectionPolicy::Block`].
    Blocks,
    /// In `submit_when_ready`.
    Awaits,
}

impl Producer {
    /// Each way, with each kind of pool that offers it.
    pub const ALL: [(Kind, Self); 4] = [
        (Kind::Thread, Self::Blocks),
        (Kind::Thread, Self::Awaits),
        (Kind::Cpu, Self::Awaits),
        (Kind::Static, Self::Blocks),
    ];
}

/// A way for a waiting task to die.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Death {
    /// Its deadline passes.
    Deadline,
    /// Its token is cancelled.
    Token,
}

impl Death {
    /// Both ways.
    pub const ALL: [Self; 2] = [Self::Deadline, Self::Token];

    /// What the task's handle gives.
    pub fn error(self) -> TaskError {
        match self {
            Self::Deadline => TaskError::Expired,
            Self::Token => TaskError::Cancelled,
        }
    }
}

/// The pool that a scenario needs. A [`CpuPool`] ignores the policies.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// Which pool.
    pub kind: Kind,
    /// Its thread count.
    pub workers: usize,
    /// Its `max_queue_size`.
    pub bound: usize,
    /// Its queue policy.
    pub queue: QueuePolicy,
    /// Its `drain_on_shutdown`.
    pub drain: bool,
    /// Whether the platform refuses it threads beyond its workers.
    pub refuses_threads: bool,
    /// How many schedules to try.
    pub seeds: u64,
}

impl Plan {
    /// One worker with no bound. Where there is a choice, a full queue blocks.
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            workers: 1,
            bound: 0,
            queue: QueuePolicy::Priority,
            drain: true,
            refuses_threads: false,
            seeds: 8,
        }
    }

    /// Sets the thread count.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// Sets the bound.
    pub fn bound(self, bound: usize) -> Self {
        Self { bound, ..self }
    }

    /// Sets the number of schedules.
    pub fn seeds(self, seeds: u64) -> Self {
        Self { seeds, ..self }
    }

    /// Runs `scenario` with `case` under each seed, then shuts the pool down and checks its counters.
    #[track_caller]
    pub fn explore<C>(self, case: C, scenario: fn(&Rig, C))
    where
        C: Copy + std::fmt::Debug + Send + Sync + 'static,
    {
        // The harness shows this only on a failure, and the last line is the case that failed.
        println!("{case:?} on {self:?}");
        let refused = (self.workers..).take(if self.refuses_threads { 1_000 } else { 0 });
        let runner = refused.fold(Runner::new(), Runner::fail_spawn);
        runner.explore(0..self.seeds, move |mock| {
            let (mock, plan) = (mock.clone(), self);
            let pool = plan.build(&mock);
            let rig = Rig { mock, plan, pool };
            scenario(&rig, case);
            rig.shutdown();
            assert_balanced(&rig.metrics());
        });
    }

    fn build(self, mock: &MockPlatform) -> AnyPool {
        macro_rules! with_policies {
            ($settings:expr) => {
                $settings
                    .queue_policy(self.queue)
                    .rejection_policy(RejectionPolicy::Block)
            };
        }
        macro_rules! hosted {
            ($builder:expr) => {{
                let builder = $builder.thread_count(self.workers);
                let builder = builder.max_queue_size(self.bound);
                let pool = builder.drain_on_shutdown(self.drain).build_on(mock.clone());
                Arc::new(pool.unwrap())
            }};
        }
        match self.kind {
            Kind::Thread => AnyPool::Thread(hosted!(with_policies!(ThreadPool::builder()))),
            Kind::Cpu => AnyPool::Cpu(hosted!(CpuPool::builder())),
            Kind::Static => {
                let config = with_policies!(Config::new()).drain_on_shutdown(self.drain);
                let pool = &*Box::leak(Box::new(Scheduler::new(mock.clone(), config)));
                pool.start_with(self.workers, self.bound).unwrap();
                AnyPool::Static(pool)
            }
        }
    }
}

#[derive(Clone)]
enum AnyPool {
    Thread(Arc<ThreadPool<MockPlatform>>),
    Cpu(Arc<CpuPool<MockPlatform>>),
    Static(&'static Scheduler<MockPlatform, 4, 64, 16, 4>),
}

/// Evaluates `$call` on the rig's pool, which must be of one of the kinds listed, if any are.
macro_rules! on_pool {
    ($rig:expr, |$pool:ident| $call:expr) => {
        on_pool!($rig, Thread | Cpu | Static, |$pool| $call)
    };
    ($rig:expr, $($kind:ident)|+, |$pool:ident| $call:expr) => {
        match &$rig.pool {
            $(AnyPool::$kind($pool) => $call,)+
            #[allow(unreachable_patterns)]
            _ => panic!("a {:?} pool cannot do that", $rig.plan.kind),
        }
    };
}

/// A pool of any kind, and its mock. Methods that the pool's kind lacks panic.
#[derive(Clone)]
pub struct Rig {
    /// The platform.
    pub mock: MockPlatform,
    /// What was built.
    pub plan: Plan,
    pool: AnyPool,
}

impl Rig {
    /// Submits `f`, under the pool's policy.
    pub fn submit(
        &self,
        options: impl Into<TaskOptions>,
        f: impl FnOnce() + Send + 'static,
    ) -> AnyHandle {
        if let AnyPool::Static(pool) = self.pool {
            let slot = Box::leak(Box::default());
            return AnyHandle::Static(pool.submit_with(options, slot, Box::new(f)).unwrap());
        }
        on_pool!(self, Thread | Cpu, |pool| AnyHandle::Hosted(
            pool.submit_with(options, f)
        ))
    }

    /// Posts `f` if there is room, and otherwise drops it.
    ///
    /// # Errors
    ///
    /// Why it was refused.
    pub fn try_post(
        &self,
        options: impl Into<TaskOptions>,
        f: impl FnOnce() + Send + 'static,
    ) -> Result<(), RejectReason> {
        on_pool!(self, |pool| pool.try_post(options, Box::new(f))).map_err(|no| no.reason())
    }

    /// The pool's `submit_when_ready`.
    pub fn when_ready(
        &self,
        options: impl Into<TaskOptions>,
        f: impl FnOnce() + Send + 'static,
    ) -> Pin<Box<dyn Future<Output = TaskHandle<(), MockPlatform>> + '_>> {
        let options: TaskOptions = options.into();
        on_pool!(self, Thread | Cpu, |pool| Box::pin(
            pool.submit_when_ready(options, f)
        ))
    }

    /// Waits for room in the given way, and submits `f`.
    pub fn produce(
        &self,
        producer: Producer,
        options: impl Into<TaskOptions>,
        f: impl FnOnce() + Send + 'static,
    ) -> AnyHandle {
        match producer {
            Producer::Blocks => self.submit(options, f),
            Producer::Awaits => {
                AnyHandle::Hosted(block_on(&self.mock, self.when_ready(options, f)))
            }
        }
    }

    /// Waits for a task in the given way.
    ///
    /// # Errors
    ///
    /// What its handle gives.
    pub fn wait(&self, wait: Wait, handle: AnyHandle) -> Result<(), TaskError> {
        match wait {
            Wait::Join => {}
            Wait::Timeout => assert!(handle.wait_timeout(100 * HOUR)),
            Wait::Await => return block_on(&self.mock, handle),
        }
        handle.join()
    }

    /// The pool's `post_after`.
    pub fn post_after(&self, delay: Duration, f: impl FnOnce() + Send + 'static) -> Timer {
        on_pool!(self, Thread | Static, |pool| pool
            .post_after(delay, Box::new(f)))
        .unwrap()
    }

    /// The pool's `post_every`.
    pub fn post_every(&self, period: Duration, f: impl FnMut() + Send + 'static) -> Timer {
        on_pool!(self, Thread | Static, |pool| pool
            .post_every(period, Box::new(f)))
        .unwrap()
    }

    /// The pool itself, for scopes.
    pub fn thread_pool(&self) -> &ThreadPool<MockPlatform> {
        on_pool!(self, Thread, |pool| pool)
    }

    /// The length of one worker's queue.
    pub fn queue_length(&self, worker: WorkerId) -> usize {
        on_pool!(self, Thread | Static, |pool| pool.worker(worker)).map_or(0, |it| it.len())
    }

    /// The pool's `clear`.
    pub fn clear(&self) -> usize {
        on_pool!(self, Thread | Static, |pool| pool.clear())
    }

    /// The pool's `cancel_all`.
    pub fn cancel_all(&self) -> usize {
        on_pool!(self, |pool| pool.cancel_all())
    }

    /// The pool's `stop`.
    pub fn stop(&self) {
        on_pool!(self, |pool| pool.stop());
    }

    /// The pool's `shutdown`.
    pub fn shutdown(&self) {
        on_pool!(self, |pool| pool.shutdown());
    }

    /// The pool's `metrics`.
    pub fn metrics(&self) -> Metrics {
        on_pool!(self, |pool| pool.metrics())
    }

    /// The virtual time since the scenario began.
    pub fn now(&self) -> Duration {
        self.mock.elapsed()
    }

    /// Sleeps until `time` after the scenario began.
    pub fn sleep_until(&self, time: Duration) {
        self.mock.sleep(time.saturating_sub(self.now()));
    }

    /// Lets every other thread do all that it can. It takes a microsecond.
    pub fn settle(&self) {
        self.mock.sleep(Duration::from_micros(1));
    }

    /// A task that takes `duration`.
    pub fn lasting(&self, duration: Duration) -> impl Fn() + Send + use<> {
        let mock = self.mock.clone();
        move || mock.sleep(duration)
    }

    /// Keeps the worker at `index` inside one task until `time`.
    pub fn occupy_worker(&self, index: usize, time: Duration) {
        let rig = self.clone();
        let task = move || rig.sleep_until(time);
        self.try_post(WorkerId::from_index(index), task).unwrap();
        self.settle();
    }

    /// Keeps every worker inside one task until `time`.
    pub fn occupy(&self, time: Duration) {
        (0..self.plan.workers).for_each(|index| self.occupy_worker(index, time));
    }

    /// Takes every free place in a bounded pool, with tasks that last `duration`.
    pub fn fill(&self, duration: Duration) {
        while (self.try_post(TaskOptions::new(), self.lasting(duration))).is_ok() {}
    }

    /// Starts a thread, and lets it run until it waits.
    pub fn spawn<T: Send + 'static>(
        &self,
        f: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> MockThread<T> {
        let rig = self.clone();
        let thread = self.mock.spawn_thread(move || f(&rig));
        self.settle();
        thread
    }

    /// Options for tasks that die at `time`.
    pub fn dying(&self, death: Death, time: Duration) -> TaskOptions {
        if death == Death::Deadline {
            let now = on_pool!(self, |pool| pool.now());
            return TaskOptions::new().deadline_at(now + (time - self.now()));
        }
        let source = CancelSource::new();
        let token = source.token();
        self.spawn(move |rig| {
            rig.sleep_until(time);
            source.cancel();
        });
        token.into()
    }

    /// How often the clock has been read.
    pub fn clock_readings(&self) -> usize {
        self.mock.trace().matches(" reads the clock").count()
    }

    /// How often any thread has parked.
    pub fn parks(&self) -> usize {
        self.mock.trace().matches(" parks").count()
    }
}

/// The handle of a task on a [`Rig`].
#[derive(Debug)]
pub enum AnyHandle {
    /// Of a hosted pool.
    Hosted(TaskHandle<(), MockPlatform>),
    /// Of a static scheduler.
    Static(millpond_core::Handle<MockPlatform, ()>),
}

macro_rules! on_handle {
    ($any:expr, |$handle:ident| $call:expr) => {
        match $any {
            AnyHandle::Hosted($handle) => $call,
            AnyHandle::Static($handle) => $call,
        }
    };
}

impl AnyHandle {
    /// The handle's `join`.
    ///
    /// # Errors
    ///
    /// Why the task did not complete.
    pub fn join(self) -> Result<(), TaskError> {
        on_handle!(self, |handle| handle.join())
    }

    /// The handle's `wait_timeout`.
    pub fn wait_timeout(&self, limit: Duration) -> bool {
        on_handle!(self, |handle| handle.wait_timeout(limit))
    }

    /// The handle's `status`.
    pub fn status(&self) -> TaskStatus {
        on_handle!(self, |handle| handle.status())
    }

    /// The handle's `cancel`.
    pub fn cancel(&self) -> bool {
        on_handle!(self, |handle| handle.cancel())
    }
}

impl Future for AnyHandle {
    type Output = Result<(), TaskError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        on_handle!(self.get_mut(), |handle| Pin::new(handle).poll(context))
    }
}
