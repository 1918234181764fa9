//! How the shared cases start, hold and wait for a scheduler that has no threads.

use core::pin::pin;

use millpond_core::{Instant, TaskError, polled};
use portable_atomic::{AtomicBool, Ordering::SeqCst};

use crate::cases::fixture::{CAPACITY, block_on, gate_is_open, millis, pool, wait_for};
use crate::port::{PLATFORM, Platform, now};

pub type Pool = polled::Scheduler<Platform, CAPACITY, 16, 2>;
pub type ResultSlot<T> = polled::ResultSlot<Platform, T>;
pub type Handle<T> = polled::Handle<Platform, T>;

static IS_RUNNING: AtomicBool = AtomicBool::new(false);
static WAITS_FOR_GATE: AtomicBool = AtomicBool::new(false);

pub fn start(pool: &'static Pool, _workers: usize, bound: usize) {
    WAITS_FOR_GATE.store(false, SeqCst);
    IS_RUNNING.store(true, SeqCst);
    pool.start_with(bound).unwrap();
}

/// Puts off every poll until the gate opens.
pub fn occupy(_worker: usize) {
    WAITS_FOR_GATE.store(true, SeqCst);
}

pub fn unless_held(poll: fn(&Pool) -> Option<Instant>) {
    /// Its alarm outlives the pools, which are made anew for each case.
    static PORT: Platform = PLATFORM;
    PORT.wake_at(if !IS_RUNNING.load(SeqCst) {
        None
    } else if WAITS_FOR_GATE.load(SeqCst) && !gate_is_open() {
        Some(now() + millis(1))
    } else {
        poll(pool())
    });
}

pub fn join<T>(handle: Handle<T>) -> Result<T, TaskError> {
    block_on(pin!(handle))
}

pub fn wait_idle(pool: &Pool) {
    wait_for(|| pool.pending() == 0);
}

pub fn shutdown(pool: &Pool) {
    block_on(pin!(pool.shutdown_async()));
    IS_RUNNING.store(false, SeqCst);
}
