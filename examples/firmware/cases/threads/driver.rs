//! How the shared cases start, hold and wait for a pool that has threads.

use millpond_core::{Scheduler, TaskError, TaskOptions, WorkerId};
use portable_atomic::{AtomicU32, Ordering::SeqCst};

use crate::cases::fixture::{CAPACITY, gate_is_open, pool, wait_for};
use crate::port::Platform;

pub type Pool = Scheduler<Platform, 2, CAPACITY, 16, 2>;
pub type ResultSlot<T> = millpond_core::ResultSlot<Platform, T>;
pub type Handle<T> = millpond_core::Handle<Platform, T>;

pub fn start(pool: &'static Pool, workers: usize, bound: usize) {
    pool.start_with(workers, bound).unwrap();
}

/// Keeps the worker at `index` in a task until the gate opens.
pub fn occupy(index: usize) {
    static AT_GATE: AtomicU32 = AtomicU32::new(0);
    let before = AT_GATE.load(SeqCst);
    let hold = || {
        AT_GATE.add(1, SeqCst);
        wait_for(gate_is_open);
    };
    pool().post_with(pinned_to(index), hold).unwrap();
    wait_for(|| AT_GATE.load(SeqCst) > before);
}

pub fn pinned_to(index: usize) -> TaskOptions {
    TaskOptions::new().affinity(WorkerId::from_index(index))
}

pub fn join<T>(handle: Handle<T>) -> Result<T, TaskError> {
    handle.join()
}

pub fn wait_idle(pool: &Pool) {
    pool.wait_idle().unwrap();
}

pub fn shutdown(pool: &Pool) {
    pool.shutdown();
}
