//! A test image for a kernel whose tick stops while it is idle.
#![no_std]
#![no_main]

#[macro_use]
#[path = "../../../../firmware/cases/harness.rs"]
mod harness;

use core::time::Duration;

use firmware::rtos::{self, Task};
use millpond_core::{Config, Scheduler, TaskOptions};
use millpond_freertos::{FreeRtos, Stacks};
use portable_atomic::{AtomicU32, Ordering::SeqCst};

static MAIN: Task<2048> = Task::new();
static STACKS: Stacks<1, 2048> = Stacks::new();
static POOL: Scheduler<FreeRtos, 1, 2> = Scheduler::new(rtos::platform(&STACKS, 2), Config::new());

fn a_deadline_set_by_the_interrupt_that_ends_a_sleep_counts_from_then() {
    static RUNS: AtomicU32 = AtomicU32::new(0);
    for round in 1..=4 {
        board::set_alarm(round * 40_300_000, || {
            let soon = TaskOptions::new().deadline_in(Duration::from_millis(5));
            POOL.try_post(soon, || RUNS.add(1, SeqCst)).unwrap();
        });
        rtos::sleep(200);
        assert_eq!((RUNS.load(SeqCst), POOL.metrics().expired), (round, 0));
    }
}

#[board::entry]
fn main() -> ! {
    POOL.start().unwrap();
    MAIN.start(1, || {
        run! {
            a_deadline_set_by_the_interrupt_that_ends_a_sleep_counts_from_then,
        }
        harness::finish();
    });
    rtos::start_kernel()
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    harness::fail(panic)
}
