//! Running one model on both storages.
#![allow(unsafe_code)]

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use millpond_core::internal::{
    Call, Engine, OnRefusal, Plain, Policies, RawHandle, Shared, Slot, ToSlot, WorkerState,
};
use millpond_core::{
    Config, Metrics, RejectReason, RejectionPolicy, Scheduler, TaskError, TaskOptions,
};

use crate::hosted::Hosted;
use crate::platform::LoomPlatform;

type Fixed = Scheduler<LoomPlatform, 2, 4, 32, 1>;

/// A pool to explore. A full queue blocks its producers.
#[derive(Clone, Copy)]
pub struct Model {
    pub workers: usize,
    pub bound: usize,
    /// `LOOM_MAX_PREEMPTIONS` overrides this.
    pub preemptions: usize,
    pub platform: fn() -> LoomPlatform,
}

impl Model {
    pub fn new(workers: usize, preemptions: usize) -> Self {
        Self {
            workers,
            bound: 4,
            preemptions,
            platform: LoomPlatform::default,
        }
    }

    pub fn bound(self, bound: usize) -> Self {
        Self { bound, ..self }
    }

    /// Explores `race`, on a pool whose workers are asleep.
    pub fn check(self, race: fn(&Pool)) {
        self.check_after(Pool::start, move |pool, ()| race(pool));
    }

    /// Explores `race`. The pool is not started, and `prepare` runs under one schedule only, as
    /// does the shutdown afterwards.
    pub fn check_after<S: 'static>(
        self,
        prepare: fn(&Pool) -> S,
        race: impl Fn(&Pool, S) + Copy + Send + Sync + 'static,
    ) {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound.get_or_insert(self.preemptions);
        builder.max_branches = 10_000;
        builder.expect_explicit_explore = true;
        let run = move |storage| {
            let pool = Pool(storage, self);
            let prepared = prepare(&pool);
            loom::explore();
            race(&pool, prepared);
            loom::skip_branch();
            pool.finish();
        };
        builder.check(move || run(Storage::TwoSided(Arc::new(self.engine()))));
        builder.check(move || {
            let config = Config::new().rejection_policy(RejectionPolicy::Block);
            let scheduler = Box::into_raw(Box::new(Fixed::new((self.platform)(), config)));
            // SAFETY: it is freed only below. Leaking one for each schedule would take gigabytes.
            run(Storage::Fixed(unsafe { &*scheduler }));
            // SAFETY: `finish` has joined the workers, and each model joins its own threads.
            drop(unsafe { Box::from_raw(scheduler) });
        });
    }

    fn engine(self) -> Engine<Hosted> {
        let mut policies = Policies::DEFAULT;
        policies.rejection = RejectionPolicy::Block;
        let workers = (0..self.workers).map(|_| WorkerState::default()).collect();
        Engine::new((self.platform)(), Hosted, workers, policies)
    }
}

#[derive(Clone)]
enum Storage {
    Fixed(&'static Fixed),
    TwoSided(Arc<Engine<Hosted>>),
}

/// Evaluates one expression for whichever variant `$value` is.
macro_rules! either {
    ($enum:ident, $value:expr, $inner:pat => $body:expr) => {
        match $value {
            $enum::Fixed($inner) => $body,
            $enum::TwoSided($inner) => $body,
        }
    };
}

#[derive(Clone)]
pub struct Pool(Storage, Model);

impl Pool {
    pub fn try_start(&self) -> bool {
        let Model { workers, bound, .. } = self.1;
        match &self.0 {
            Storage::Fixed(pool) => pool.start_with(workers, bound),
            Storage::TwoSided(engine) => {
                let this = Shared::Counted(engine.clone() as _);
                engine.start(&this, workers, bound, &Default::default())
            }
        }
        .is_ok()
    }

    /// Starts the workers, and lets them fall asleep.
    pub fn start(&self) {
        assert!(self.try_start());
        self.wait_idle();
    }

    /// Calls `f` on another thread, which the model must join.
    pub fn beside<T: 'static>(
        &self,
        f: impl FnOnce(&Self) -> T + 'static,
    ) -> loom::thread::JoinHandle<T> {
        let pool = self.clone();
        loom::thread::spawn(move || f(&pool))
    }

    #[track_caller]
    pub fn post(&self, f: impl FnOnce() + Send + 'static) {
        self.post_with(TaskOptions::new(), f).unwrap();
    }

    pub fn post_with(
        &self,
        options: impl Into<TaskOptions>,
        f: impl FnOnce() + Send + 'static,
    ) -> Result<(), RejectReason> {
        let f: Box<dyn FnOnce() + Send> = Box::new(f);
        match &self.0 {
            Storage::Fixed(pool) => pool.post_with(options, f),
            Storage::TwoSided(engine) => engine.post(options.into(), f),
        }
        .map_err(|rejected| rejected.reason())
    }

    pub fn try_post(&self, f: impl FnOnce() + Send + 'static) -> Result<(), RejectReason> {
        either!(Storage, &self.0, pool => pool.try_post(TaskOptions::new(), f))
            .map_err(|rejected| rejected.reason())
    }

    /// Posts timed work that is already due, and returns whether it was accepted.
    pub fn post_due(&self, f: impl FnOnce() + Send + 'static) -> bool {
        match &self.0 {
            Storage::Fixed(pool) => pool.post_after(Duration::ZERO, f),
            Storage::TwoSided(engine) => {
                engine.post_after(Shared::Counted(engine.clone() as _), Duration::ZERO, f)
            }
        }
        .is_ok()
    }

    pub fn submit<T: Send>(&self, f: impl FnOnce() -> T + Send + 'static) -> Handle<T> {
        match &self.0 {
            Storage::Fixed(pool) => {
                Handle::Fixed(pool.submit(Box::leak(Box::default()), f).unwrap())
            }
            Storage::TwoSided(engine) => {
                let slot = Arc::new(Slot::claimed());
                let call = Call {
                    body: Plain(f),
                    receipt: ToSlot(slot.clone()),
                };
                let task = engine.submit(TaskOptions::new(), call, OnRefusal::FollowPolicy);
                let owner = Shared::Counted(engine.clone() as _);
                Handle::TwoSided(RawHandle::new(owner, slot, task))
            }
        }
    }

    pub fn metrics(&self) -> Metrics {
        either!(Storage, &self.0, pool => pool.metrics())
    }

    pub fn clear(&self) -> usize {
        either!(Storage, &self.0, pool => pool.clear())
    }

    pub fn wait_idle(&self) {
        either!(Storage, &self.0, pool => pool.wait_idle()).unwrap();
    }

    pub fn stop(&self) {
        either!(Storage, &self.0, pool => pool.stop());
    }

    pub fn shutdown(&self) {
        either!(Storage, &self.0, pool => pool.shutdown());
    }

    /// Shuts down, and checks that every task was counted under one outcome.
    fn finish(self) {
        self.shutdown();
        either!(Storage, &self.0, pool => pool.platform().join_all());
        let metrics = self.metrics();
        let ended = metrics.completed + metrics.cancelled + metrics.rejected;
        assert_eq!(metrics.submitted, ended, "{metrics:?}");
        assert_eq!((metrics.pending, metrics.active), (0, 0));
    }
}

pub enum Handle<T: 'static> {
    Fixed(millpond_core::Handle<LoomPlatform, T>),
    TwoSided(RawHandle<LoomPlatform, T, Arc<Slot<LoomPlatform, T>>>),
}

impl<T> Handle<T> {
    pub fn join(self) -> Result<T, TaskError> {
        either!(Handle, self, handle => handle.join())
    }

    pub fn cancel(&self) -> bool {
        either!(Handle, self, handle => handle.cancel())
    }

    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<T, TaskError>> {
        match self {
            Self::Fixed(handle) => Pin::new(handle).poll(context),
            Self::TwoSided(handle) => handle.poll(context),
        }
    }
}
