//! Embassy's executor, turned by hand, so that a case can go on between its turns.
#![allow(unsafe_code)]

use embassy_executor::raw::Executor;
use embassy_executor::{SendSpawner, task};
use millpond_polled::async_task;
use portable_atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};

use crate::driver::{Pool, unless_held};

static EXECUTOR: AtomicPtr<Executor> = AtomicPtr::new(core::ptr::null_mut());
static IS_PENDED: AtomicBool = AtomicBool::new(false);

#[unsafe(export_name = "__pender")]
fn pend(_: *mut ()) {
    IS_PENDED.store(true, SeqCst);
}

#[task]
async fn serve() {
    async_task::serve(|| unless_held(Pool::poll_once)).await
}

pub fn start() {
    let executor = cortex_m::singleton!(: Executor = Executor::new(core::ptr::null_mut()));
    EXECUTOR.store(executor.unwrap(), SeqCst);
    spawner().spawn(serve().unwrap());
}

fn executor() -> &'static Executor {
    // SAFETY: it is null or points at the singleton, and only the main thread asks.
    unsafe { EXECUTOR.load(SeqCst).as_ref() }.expect("the executor has been started")
}

pub fn spawner() -> SendSpawner {
    executor().spawner().make_send()
}

pub fn run_or_sleep() {
    if IS_PENDED.swap(false, SeqCst) {
        // SAFETY: no task calls this, so it is not re-entered.
        unsafe { executor().poll() };
    } else {
        // A wake that comes just before this waits for the next tick.
        cortex_m::asm::wfi();
    }
}
