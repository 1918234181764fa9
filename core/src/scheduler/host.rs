//! The engine's memory when all of it is fixed at compile time.

use core::marker::PhantomData;

use super::config::Hooks;
use crate::engine::{Engine, FixedAgenda, Host, WorkerState};
use crate::queue::FixedHeap;
use crate::task::{Job, Limits};
use crate::{Panic, Platform, WorkerId};

/// The layout of a closure of `BYTES` bytes.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub(super) struct Closure<const BYTES: usize>([u8; BYTES]);

impl<const BYTES: usize> Closure<BYTES> {
    /// Fails the build unless an `F` fits.
    pub(super) fn assert_fits<F>() {
        const {
            assert!(
                size_of::<F>() <= BYTES,
                "this closure is too large to store inline: capture less, or raise CLOSURE_BYTES"
            );
            assert!(
                align_of::<F>() <= align_of::<Self>(),
                "this closure is too strictly aligned to store inline: the most is 8 bytes"
            );
        }
    }
}

/// What a task may need beside its closure: a reference to its result slot, and limits.
type Extras = [u8; size_of::<((Closure<0>, usize), Limits)>()];

/// The layout of the largest task. It has no padding, which a move need not copy: the second field
/// covers any that follows the closure in the first.
#[repr(C)]
pub(super) union Buffer<const BYTES: usize> {
    _closure_first: InOrder<Closure<BYTES>, Extras>,
    _closure_last: InOrder<Extras, Closure<BYTES>>,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct InOrder<A, B>(A, B);

pub(super) struct Fixed<
    P,
    const WORKERS: usize,
    const CAPACITY: usize,
    const BYTES: usize,
    const TIMERS: usize,
> {
    pub(super) hooks: Hooks,
    pub(super) platform: PhantomData<P>,
}

impl<
    P: Platform,
    const WORKERS: usize,
    const CAPACITY: usize,
    const BYTES: usize,
    const TIMERS: usize,
> Host for Fixed<P, WORKERS, CAPACITY, BYTES, TIMERS>
{
    type Platform = P;
    type Buffer = Buffer<BYTES>;
    type Storage = FixedHeap<Job<Self::Buffer>, CAPACITY>;
    type Agenda = FixedAgenda<Job<Self::Buffer>, TIMERS>;
    type Workers = [WorkerState<Self>; WORKERS];
    /// One task for each critical section.
    type Bin<T> = Option<T>;

    fn on_thread_start(&self, worker: WorkerId) {
        (self.hooks.on_thread_start)(worker);
    }

    fn on_thread_stop(&self, worker: WorkerId) {
        (self.hooks.on_thread_stop)(worker);
    }

    fn on_panic(&self, panic: Panic) {
        (self.hooks.on_panic)(panic);
    }

    fn current_worker(engine: &Engine<Self>) -> Option<WorkerId> {
        engine.find_current_worker()
    }
}
