//! Running one model on both kinds of pool, through their public API.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use millpond::{
    Group, Metrics, RejectReason, RejectionPolicy, TaskError, TaskHandle, TaskOptions, ThreadPool,
};
use millpond_core::{Config, Scheduler};

use crate::platform::{LoomPlatform, Signal, forget_unpark, on_next_park, spawn};

const CAPACITY: usize = 4;

type Static = Scheduler<LoomPlatform, 2, CAPACITY, 32, 1>;
type Hosted = ThreadPool<LoomPlatform>;

/// A pool to explore. A full queue blocks its producers.
#[derive(Clone, Copy)]
pub struct Model {
    workers: usize,
    bound: Option<usize>,
    /// `LOOM_MAX_PREEMPTIONS` overrides this.
    preemptions: usize,
    kinds: &'static [Kind],
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// With one worker, that is the platform's number of cores, so the pool is not serial.
    Hosted,
    Serial,
    /// Hosted, and refused any thread but its workers.
    WithoutTimerThread,
    Static,
    /// Not yet started, and unable to. A hosted pool in that state is never handed out.
    StaticWithoutThreads,
}

impl Model {
    pub fn new(workers: usize, preemptions: usize) -> Self {
        Self {
            workers,
            bound: None,
            preemptions,
            kinds: &[Kind::Hosted, Kind::Static],
        }
    }

    pub fn hosted(workers: usize, preemptions: usize) -> Self {
        Self::new(workers, preemptions).on(&[Kind::Hosted])
    }

    pub fn bound(self, bound: usize) -> Self {
        Self {
            bound: Some(bound),
            ..self
        }
    }

    pub fn on(self, kinds: &'static [Kind]) -> Self {
        Self { kinds, ..self }
    }

    /// Explores `race`, on a pool whose workers are asleep.
    pub fn check(self, race: fn(&Pool)) {
        self.check_after(|_| (), move |pool, ()| race(pool));
    }

    /// Explores `race`. `prepare` is given a pool whose workers are asleep, and runs under one
    /// schedule only, as does the shutdown afterwards.
    pub fn check_after<S: 'static>(
        self,
        prepare: impl Fn(&Pool) -> S + Copy + Send + Sync + 'static,
        race: impl Fn(&Pool, S) + Copy + Send + Sync + 'static,
    ) {
        for &kind in self.kinds {
            let mut builder = loom::model::Builder::new();
            // The static scheduler takes far fewer steps, so it can afford one more.
            let preemptions = self.preemptions + usize::from(matches!(kind, Kind::Static));
            builder.preemption_bound.get_or_insert(preemptions);
            builder.max_branches = 10_000;
            builder.expect_explicit_explore = true;
            println!("exploring {kind:?}");
            let schedules = Arc::new(AtomicUsize::new(0));
            let count = schedules.clone();
            builder.check(move || {
                count.fetch_add(1, Relaxed);
                self.with_pool(kind, |pool| {
                    let prepared = prepare(pool);
                    loom::explore();
                    race(pool, prepared);
                    loom::skip_branch();
                });
            });
            println!("{schedules:?} schedules passed");
        }
    }

    fn with_pool(self, kind: Kind, f: impl FnOnce(&Pool)) {
        let platform = match kind {
            Kind::StaticWithoutThreads => LoomPlatform::with_thread_limit(0),
            Kind::WithoutTimerThread => LoomPlatform::with_thread_limit(self.workers),
            _ => LoomPlatform::default(),
        };
        let run = |subject| {
            // Dropping a hosted pool waits for its workers, which a failed model cannot do.
            let pool = ManuallyDrop::new(Pool(subject, self));
            if let Kind::Static = kind {
                assert!(pool.try_start());
            }
            pool.settle();
            f(&pool);
            ManuallyDrop::into_inner(pool).finish(&platform);
        };
        if let Kind::Hosted | Kind::Serial | Kind::WithoutTimerThread = kind {
            let mut builder = ThreadPool::builder()
                .max_queue_size(self.bound.unwrap_or(0))
                .rejection_policy(RejectionPolicy::Block);
            if self.workers > 1 || matches!(kind, Kind::Serial) {
                builder = builder.thread_count(self.workers);
            }
            let pool = builder.build_on(platform.clone()).unwrap();
            return run(Subject::Hosted(Arc::new(pool)));
        }
        let scheduler = Box::into_raw(new_scheduler(platform.clone()));
        // SAFETY: it is freed only below. Leaking one for each schedule would take gigabytes.
        run(Subject::Static(unsafe { &*scheduler }));
        // SAFETY: `finish` has joined the workers, and each model joins its own threads.
        drop(unsafe { Box::from_raw(scheduler) });
    }
}

/// Not inlined, since it takes much of a loom thread's small stack.
#[inline(never)]
fn new_scheduler(platform: LoomPlatform) -> Box<Static> {
    let config = Config::new().rejection_policy(RejectionPolicy::Block);
    Box::new(Static::new(platform, config))
}

#[derive(Clone)]
enum Subject {
    Static(&'static Static),
    Hosted(Arc<Hosted>),
}

/// Evaluates one expression for whichever variant `$value` is.
macro_rules! either {
    ($enum:ident, $value:expr, $inner:pat => $body:expr) => {
        match $value {
            $enum::Static($inner) => $body,
            $enum::Hosted($inner) => $body,
        }
    };
}

#[derive(Clone)]
pub struct Pool(Subject, Model);

impl Pool {
    pub fn try_start(&self) -> bool {
        let Subject::Static(pool) = self.0 else {
            panic!("a hosted pool starts as it is built");
        };
        pool.start_with(self.1.workers, self.1.bound.unwrap_or(CAPACITY))
            .is_ok()
    }

    /// Calls `f` on another thread, which the model must join.
    pub fn beside<T: Send + 'static>(
        &self,
        f: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> loom::thread::JoinHandle<T> {
        let pool = self.clone();
        spawn(move || f(&pool))
    }

    /// As [`beside`](Self::beside), but returns only once `f` has blocked in the pool.
    pub fn blocked_in<T: Send + 'static>(
        &self,
        f: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> loom::thread::JoinHandle<T> {
        let parked = Signal::default();
        let signal = parked.clone();
        let thread = self.beside(|pool| {
            on_next_park(signal);
            f(pool)
        });
        parked.wait();
        thread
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
        either!(Subject, &self.0, pool => pool.post_with(options, f))
            .map_err(|rejected| rejected.reason())
    }

    pub fn try_post(&self, f: impl FnOnce() + Send + 'static) -> Result<(), RejectReason> {
        either!(Subject, &self.0, pool => pool.try_post(TaskOptions::new(), f))
            .map_err(|rejected| rejected.reason())
    }

    /// Posts timed work that is already due, and returns whether it was accepted.
    pub fn post_due(&self, f: impl FnOnce() + Send + 'static) -> bool {
        either!(Subject, &self.0, pool => pool.post_after(Duration::ZERO, f)).is_ok()
    }

    pub fn submit<T: Send>(&self, f: impl FnOnce() -> T + Send + 'static) -> Handle<T> {
        self.submit_with(TaskOptions::new(), f)
    }

    pub fn submit_with<T: Send>(
        &self,
        options: impl Into<TaskOptions>,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> Handle<T> {
        match &self.0 {
            Subject::Static(pool) => {
                let slot = Box::leak(Box::default());
                Handle::Static(pool.submit_with(options, slot, f).unwrap())
            }
            Subject::Hosted(pool) => Handle::Hosted(pool.submit_with(options, f)),
        }
    }

    /// A future that has found no room and has taken its place in line. Only for a hosted pool.
    pub fn waiting_future(
        &self,
        options: impl Into<TaskOptions>,
    ) -> Pin<Box<dyn Future<Output = ()>>> {
        let Subject::Hosted(pool) = self.0.clone() else {
            panic!("the static scheduler has no such future");
        };
        let options = options.into();
        let mut future =
            Box::pin(async move { drop(pool.submit_when_ready(options, || ()).await) });
        let polled = future
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()));
        assert!(polled.is_pending());
        future
    }

    /// A group that runs at most `cap` tasks at once. Only for a hosted pool.
    pub fn group(&self, cap: usize) -> Group<LoomPlatform> {
        self.hosted().group().max_running(cap).build().unwrap()
    }

    /// Only for a hosted pool.
    pub fn hosted(&self) -> &Hosted {
        let Subject::Hosted(pool) = &self.0 else {
            panic!("the static scheduler has only closures, and no groups");
        };
        pool
    }

    /// Only for a hosted pool.
    pub fn resize(&self, count: usize) -> Result<(), millpond::BuildError> {
        let Subject::Hosted(pool) = &self.0 else {
            panic!("the static scheduler's threads are fixed");
        };
        pool.set_thread_count(count)
    }

    pub fn metrics(&self) -> Metrics {
        either!(Subject, &self.0, pool => pool.metrics())
    }

    pub fn clear(&self) -> usize {
        either!(Subject, &self.0, pool => pool.clear())
    }

    pub fn wait_idle(&self) {
        either!(Subject, &self.0, pool => pool.wait_idle()).unwrap();
    }

    /// As [`wait_idle`](Self::wait_idle), but leaves no late wake behind to hide one that a model loses.
    pub fn settle(&self) {
        self.wait_idle();
        // This wakes whoever is still listed as waiting for the pool to be idle.
        assert_eq!(self.clear(), 0);
        forget_unpark();
    }

    pub fn stop(&self) {
        either!(Subject, &self.0, pool => pool.stop());
    }

    pub fn shutdown(&self) {
        either!(Subject, &self.0, pool => pool.shutdown());
    }

    /// Shuts down, and checks that every task was counted under one outcome.
    fn finish(self, platform: &LoomPlatform) {
        self.shutdown();
        platform.join_all();
        let metrics = self.metrics();
        let ended = metrics.completed + metrics.cancelled + metrics.rejected;
        assert_eq!(metrics.submitted, ended, "{metrics:?}");
        assert_eq!((metrics.pending, metrics.active), (0, 0));
    }
}

pub enum Handle<T: 'static> {
    Static(millpond_core::Handle<LoomPlatform, T>),
    Hosted(TaskHandle<T, LoomPlatform>),
}

impl<T> Handle<T> {
    pub fn join(self) -> Result<T, TaskError> {
        either!(Handle, self, handle => handle.join())
    }

    pub fn cancel(&self) -> bool {
        either!(Handle, self, handle => handle.cancel())
    }

    /// Polls it whenever it is woken, as an executor would.
    pub fn block_on(mut self) -> Result<T, TaskError> {
        let woken = Signal::default();
        let waker = Waker::from(Arc::new(woken.clone()));
        loop {
            match self.poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(outcome) => return outcome,
                Poll::Pending => woken.wait(),
            }
        }
    }

    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<T, TaskError>> {
        either!(Handle, self, handle => Pin::new(handle).poll(context))
    }
}
