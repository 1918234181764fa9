//! The engine's memory when all of it is fixed at compile time.

use core::marker::PhantomData;

use super::config::Hooks;
use crate::engine::{Engine, FixedAgenda, Host, WorkerState};
use crate::queue::FixedHeap;
use crate::task::{Job, Limits};
use crate::{Panic, Platform, WorkerId};

/// The layout of a closure of `BYTES` bytes.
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

/// What a task may need beside its closure: limits, a reference to its result slot, and up to a
/// word that aligns them.
const EXTRAS: usize = size_of::<Limits>() + 2 * size_of::<usize>();

/// Room for the largest task. It is all bytes, since a move need not copy padding.
#[repr(C)]
pub(super) struct Buffer<const BYTES: usize>([u8; BYTES], [u8; EXTRAS]);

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
