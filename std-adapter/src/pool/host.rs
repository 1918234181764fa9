//! The engine's memory and hooks on a host with an allocator and thread-local storage.

use std::marker::PhantomData;

use millpond_core::internal::{Engine, Host, Job, WorkerIndex, WorkerState};

use super::favourite;
use crate::observe::{self, TimedPool, Timings};
use crate::storage::{GrowableAgenda, GrowableHeap};
use crate::this_worker::{self, PoolId};
use crate::{Instant, Panic, Platform, Priority, WorkerId};

/// Room for a closure of 40 bytes and a pointer to its result. With its vtable and sequence
/// number, a queued task is then 64 bytes.
pub(crate) type Buffer = [u64; 6];

type Hook<A> = Option<Box<dyn Fn(A) + Send + Sync>>;

#[derive(Default)]
pub(crate) struct Hooks {
    pub(super) on_thread_start: Hook<WorkerId>,
    pub(super) on_thread_stop: Hook<WorkerId>,
    pub(super) on_panic: Hook<Panic>,
}

pub(crate) struct Hosted<P> {
    id: PoolId,
    hooks: Hooks,
    pub(super) timings: Option<Timings>,
    platform: PhantomData<P>,
}

impl<P> Hosted<P> {
    pub(super) fn new(hooks: Hooks, timings: Option<Timings>) -> Self {
        Self {
            id: PoolId::new(),
            hooks,
            timings,
            platform: PhantomData,
        }
    }
}

fn call<A>(hook: &Hook<A>, argument: A) {
    if let Some(hook) = hook {
        hook(argument);
    }
}

impl<P: Platform> Host for Hosted<P> {
    type Platform = P;
    type Buffer = Buffer;
    type Storage = GrowableHeap<Job<Buffer>>;
    type Agenda = GrowableAgenda<Job<Buffer>>;
    type Workers = Box<[WorkerState<Self>]>;
    type Bin<T> = Vec<T>;

    fn on_thread_start(&self, worker: WorkerId) {
        this_worker::become_worker(self.id, worker);
        call(&self.hooks.on_thread_start, worker);
    }

    fn on_thread_stop(&self, worker: WorkerId) {
        call(&self.hooks.on_thread_stop, worker);
    }

    fn on_panic(&self, panic: Panic) {
        call(&self.hooks.on_panic, panic);
    }

    #[inline]
    fn current_worker(engine: &Engine<Self>) -> Option<WorkerId> {
        this_worker::id_in(engine.host().id)
    }

    #[inline]
    fn suggest_queue(
        &self,
        shortest: impl FnOnce(Option<WorkerIndex>) -> WorkerIndex,
    ) -> WorkerIndex {
        favourite::next(self.id, shortest)
    }

    #[inline]
    fn wrap(engine: &Engine<Self>, job: &mut Option<Job<Buffer>>, priority: Priority) {
        observe::wrap(job, engine.timings().map(|timings| (timings, priority)));
    }

    fn wrap_timed(_: &Engine<Self>, job: &mut Option<Job<Buffer>>) {
        observe::wrap(job, None);
    }

    fn unwrap(job: Job<Buffer>) -> Job<Buffer> {
        observe::unwrap(job)
    }

    fn spilled_to(&self, queue: WorkerIndex) {
        favourite::adopt(self.id, queue);
    }
}

impl<P: Platform> TimedPool for Engine<Hosted<P>> {
    fn now(&self) -> Instant {
        self.platform().now()
    }

    #[inline]
    fn timings(&self) -> Option<&Timings> {
        self.host().timings.as_ref()
    }
}
