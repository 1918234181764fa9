//! The three pools behind one interface.

use std::pin::Pin;
use std::time::Duration;

use futures::FutureExt;
use millpond::mock::MockPlatform;
use millpond::{
    CancelSource, CpuPool, Metrics, RejectReason, TaskError, TaskHandle, TaskOptions, ThreadPool,
    Timer, WorkerId, this_worker,
};
use millpond_core::{Config, ResultSlot, Scheduler};

use crate::interpreter::{Job, Tick, on_panic};
use crate::program::{Call, FIXED_CAPACITY, Kind, MAX_TIMERS, MAX_WORKERS, Program, Task, Timed};

pub trait Handle: Future<Output = Result<usize, TaskError>> + Send + Unpin {
    fn join(self: Box<Self>) -> Result<usize, TaskError>;
    fn wait_timeout(&self, limit: Duration) -> bool;
    fn is_finished(&self) -> bool;
    fn reject_reason(&self) -> Option<RejectReason>;
    fn cancel(&self) -> bool;
}

macro_rules! impl_handle {
    ($Handle:ty) => {
        impl Handle for $Handle {
            fn join(self: Box<Self>) -> Result<usize, TaskError> {
                Self::join(*self)
            }
            fn wait_timeout(&self, limit: Duration) -> bool {
                self.wait_timeout(limit)
            }
            fn is_finished(&self) -> bool {
                self.is_finished()
            }
            fn reject_reason(&self) -> Option<RejectReason> {
                self.reject_reason()
            }
            fn cancel(&self) -> bool {
                self.cancel()
            }
        }
    };
}

impl_handle!(TaskHandle<usize, MockPlatform>);
impl_handle!(millpond_core::Handle<MockPlatform, usize>);

pub type Admission<'a> = Pin<Box<dyn Future<Output = Box<dyn Handle>> + 'a>>;

/// What the body of a scope can do.
pub struct Scope<'a> {
    pub spawn: &'a dyn Fn(&Task, Job),
    pub cancel: &'a dyn Fn(),
}

pub trait Pool: Send + Sync {
    fn post(&self, task: &Task, job: Job) -> Result<(), RejectReason>;
    fn submit(&self, task: &Task, job: Job) -> Box<dyn Handle>;
    fn current_worker(&self) -> Option<usize>;
    fn cancel_token(&self);
    fn cancel_all(&self);
    fn wait_idle(&self);
    fn stop(&self);
    fn shutdown(&self);
    fn shutdown_timeout(&self, limit: Duration) -> bool;
    fn metrics(&self) -> Metrics;

    fn clear(&self) {
        unreachable!("no program clears a pool that cannot be cleared");
    }

    fn resize(&self, _worker: usize, _bound: usize) {
        unreachable!("no program resizes a pool that cannot be resized");
    }

    fn submit_when_ready(&self, _task: &Task, _job: Job) -> Admission<'_> {
        unreachable!("no program awaits room in a pool that has no way to");
    }

    /// Gives `None` if the pool refuses it.
    fn schedule(&self, _timed: &Timed, _tick: Tick) -> Option<Timer> {
        unreachable!("no program schedules work on a pool that has no timers");
    }

    fn scope(&self, _body: &mut dyn FnMut(Scope<'_>)) -> Result<(), TaskError> {
        unreachable!("no program opens a scope on a pool that has none");
    }

    /// Frees the pool. It must have shut down, and no handle or timer may be left.
    fn dispose(self: Box<Self>) {}
}

struct Subject<T> {
    pool: T,
    source: CancelSource,
    slots: &'static [ResultSlot<MockPlatform, usize>],
}

impl<T> Subject<T> {
    fn new(pool: T) -> Self {
        Self {
            pool,
            source: CancelSource::new(),
            slots: &[],
        }
    }

    fn options(&self, task: &Task) -> TaskOptions {
        let mut options = TaskOptions::from(task.priority).allow_after_stop(task.allow_after_stop);
        if let Some(index) = task.affinity {
            options = options.affinity(WorkerId::from_index(index));
        }
        if let Some(duration) = task.deadline_in {
            options = options.deadline_in(duration);
        }
        if let Some(budget) = task.run_budget {
            options = options.run_budget(budget);
        }
        if task.token {
            options = options.cancel_token(self.source.token());
        }
        options
    }
}

macro_rules! common_methods {
    () => {
        fn post(&self, task: &Task, job: Job) -> Result<(), RejectReason> {
            let closure = move || _ = job.run();
            let posted = match task.call {
                Call::TryPost => self.pool.try_post(self.options(task), closure),
                _ => self.pool.post_with(self.options(task), closure),
            };
            posted.map_err(|rejected| rejected.reason())
        }
        fn cancel_token(&self) {
            self.source.cancel();
        }
        fn cancel_all(&self) {
            self.pool.cancel_all();
        }
        fn wait_idle(&self) {
            self.pool.wait_idle().unwrap();
        }
        fn stop(&self) {
            self.pool.stop();
        }
        fn shutdown(&self) {
            self.pool.shutdown();
        }
        fn shutdown_timeout(&self, limit: Duration) -> bool {
            self.pool.shutdown_timeout(limit).is_ok()
        }
        fn metrics(&self) -> Metrics {
            self.pool.metrics()
        }
    };
}

macro_rules! hosted_methods {
    () => {
        fn submit(&self, task: &Task, job: Job) -> Box<dyn Handle> {
            let options = self.options(task);
            Box::new(match task.run_budget {
                Some(_) => self.pool.handle_with(options, |it| job.run_in(it)),
                None => self.pool.submit_with(options, || job.run()),
            })
        }
        fn submit_when_ready(&self, task: &Task, job: Job) -> Admission<'_> {
            let room = self
                .pool
                .submit_when_ready(self.options(task), || job.run());
            Box::pin(room.map(|handle| Box::new(handle) as Box<dyn Handle>))
        }
        fn current_worker(&self) -> Option<usize> {
            this_worker::id().map(WorkerId::index)
        }
    };
}

macro_rules! per_worker_methods {
    () => {
        fn clear(&self) {
            self.pool.clear();
        }
        fn resize(&self, worker: usize, bound: usize) {
            let worker = self.pool.worker(WorkerId::from_index(worker)).unwrap();
            worker.set_max_queue_size(bound);
        }
        fn schedule(&self, timed: &Timed, tick: Tick) -> Option<Timer> {
            let run = move || tick.run();
            match timed.periodic {
                true => self.pool.post_every(timed.delay, run).ok(),
                false => self.pool.post_after(timed.delay, run).ok(),
            }
        }
    };
}

impl Pool for Subject<ThreadPool<MockPlatform>> {
    common_methods!();
    hosted_methods!();
    per_worker_methods!();

    fn scope(&self, body: &mut dyn FnMut(Scope<'_>)) -> Result<(), TaskError> {
        self.pool.scope(|scope| {
            body(Scope {
                spawn: &|task, job| scope.spawn_with(self.options(task), || _ = job.run()),
                cancel: &|| scope.cancel(),
            });
        })
    }
}

impl Pool for Subject<CpuPool<MockPlatform>> {
    common_methods!();
    hosted_methods!();
}

type StaticPool = Scheduler<MockPlatform, MAX_WORKERS, FIXED_CAPACITY, 16, MAX_TIMERS>;

impl Pool for Subject<&'static StaticPool> {
    common_methods!();
    per_worker_methods!();

    fn submit(&self, task: &Task, job: Job) -> Box<dyn Handle> {
        let (options, slot) = (self.options(task), &self.slots[job.id()]);
        let handle = match task.run_budget {
            Some(_) => self
                .pool
                .handle_with(options, slot, |it| job.run_in(it))
                .ok(),
            None => self.pool.submit_with(options, slot, || job.run()).ok(),
        };
        Box::new(handle.unwrap())
    }

    fn current_worker(&self) -> Option<usize> {
        self.pool.current_worker().map(WorkerId::index)
    }

    /// Thousands of leaked schedulers would each keep a run's whole trace alive.
    #[allow(unsafe_code)]
    fn dispose(self: Box<Self>) {
        let (pool, slots) = (&raw const *self.pool, &raw const *self.slots);
        drop(self);
        // SAFETY: both came from `Box::leak`. The only other references were those of the workers,
        // which shutdown has joined, and of the handles and timers, which are gone.
        unsafe {
            drop(Box::from_raw(pool.cast_mut()));
            drop(Box::from_raw(slots.cast_mut()));
        }
    }
}

pub fn build(mock: &MockPlatform, program: &Program) -> Box<dyn Pool> {
    let setup = program.setup;
    macro_rules! with_policies {
        ($settings:expr) => {
            $settings
                .queue_policy(setup.queue)
                .scheduling_policy(setup.scheduling)
                .rejection_policy(setup.rejection)
                .work_sharing(setup.sharing)
                .drain_on_shutdown(setup.drain)
                .on_panic(on_panic)
        };
    }
    match setup.kind {
        Kind::Hosted => {
            let builder = with_policies!(ThreadPool::builder())
                .thread_count(setup.workers)
                .max_queue_size(setup.max_queue_size);
            Box::new(Subject::new(builder.build_on(mock.clone()).unwrap()))
        }
        Kind::Cpu => {
            let builder = CpuPool::builder()
                .thread_count(setup.workers)
                .max_queue_size(setup.max_queue_size)
                .drain_on_shutdown(setup.drain)
                .on_panic(on_panic);
            Box::new(Subject::new(builder.build_on(mock.clone()).unwrap()))
        }
        Kind::Static => {
            let pool = StaticPool::new(mock.clone(), with_policies!(Config::new()));
            let pool: &'static StaticPool = Box::leak(Box::new(pool));
            pool.start_with(setup.workers, setup.max_queue_size)
                .unwrap();
            let slots = program.tasks.iter().map(|_| ResultSlot::new());
            Box::new(Subject {
                slots: Box::leak(slots.collect()),
                ..Subject::new(pool)
            })
        }
    }
}
