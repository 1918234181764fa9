//! The engine over the adapter's two-sided storage.
//!
//! The adapter's own host cannot be used: loom's threads would share its thread-locals.

use std::cell::Cell;

use millpond_core::internal::{Engine, Host, Job, WorkerIndex, WorkerState};
use millpond_core::{Panic, WorkerId};

use crate::platform::LoomPlatform;
use crate::storage::{GrowableAgenda, GrowableHeap};

loom::thread_local!(static WORKER: Cell<Option<WorkerId>> = Cell::new(None));

pub(crate) struct Hosted;

impl Host for Hosted {
    type Platform = LoomPlatform;
    type Buffer = [u64; 6];
    type Storage = GrowableHeap<Job<Self::Buffer>>;
    type Agenda = GrowableAgenda<Job<Self::Buffer>>;
    type Workers = Vec<WorkerState<Self>>;
    type Bin<T> = Vec<T>;

    fn on_thread_start(&self, worker: WorkerId) {
        WORKER.with(|current| current.set(Some(worker)));
    }

    fn on_thread_stop(&self, _: WorkerId) {}

    fn on_panic(&self, _: Panic) {
        unreachable!("this platform catches no panic");
    }

    fn current_worker(_: &Engine<Self>) -> Option<WorkerId> {
        WORKER.with(Cell::get)
    }

    /// Like a producer in the middle of a streak.
    fn suggest_queue(&self, _: impl FnOnce(Option<WorkerIndex>) -> WorkerIndex) -> WorkerIndex {
        WorkerIndex::FIRST
    }
}
