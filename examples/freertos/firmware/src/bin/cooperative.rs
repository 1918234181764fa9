//! A test image for a kernel that never preempts a task.
#![no_std]
#![no_main]

#[macro_use]
#[path = "../../../../firmware/cases/harness.rs"]
mod harness;

use firmware::rtos::{self, Task};
use millpond_core::{Config, Priority, Scheduler};
use millpond_freertos::{FreeRtos, Stacks};
use portable_atomic::{AtomicU32, Ordering::SeqCst};

static MAIN: Task<2048> = Task::new();
static STACKS: Stacks<1, 2048> = Stacks::new();
/// Its worker is more urgent than the main task.
static POOL: Scheduler<FreeRtos, 1, 2> = Scheduler::new(rtos::platform(&STACKS, 2), Config::new());

fn a_post_from_an_interrupt_waits_until_the_running_task_yields() {
    static POSTS: AtomicU32 = AtomicU32::new(0);
    static RUNS: AtomicU32 = AtomicU32::new(0);
    board::set_alarm(1_000, || {
        POOL.try_post(Priority::High, || RUNS.add(1, SeqCst))
            .unwrap();
        POSTS.add(1, SeqCst);
    });
    while POSTS.load(SeqCst) == 0 {
        core::hint::spin_loop();
    }
    assert_eq!(RUNS.load(SeqCst), 0);
    rtos::sleep(1);
    assert_eq!(RUNS.load(SeqCst), 1);
}

#[board::entry]
fn main() -> ! {
    POOL.start().unwrap();
    MAIN.start(1, || {
        run! {
            a_post_from_an_interrupt_waits_until_the_running_task_yields,
        }
        harness::finish();
    });
    rtos::start_kernel()
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    harness::fail(panic)
}
