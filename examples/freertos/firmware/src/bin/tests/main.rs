//! The test image.
#![no_std]
#![no_main]

#[macro_use]
#[path = "../../../../../firmware/cases/harness.rs"]
mod harness;
#[path = "../../../../../firmware/cases/mod.rs"]
mod cases;
mod platform;
mod port;
mod preemption;
#[path = "../../../../../firmware/cases/threads/mod.rs"]
mod threads;
mod ticks;

use firmware::rtos::{self, Task};

use crate::threads::driver;

static MAIN: Task<4096> = Task::new();

fn run_all() {
    run! {
        platform::runs_work_posted_before_the_kernel_started,
        // Early, since the tick count wraps soon after the start.
        ticks::deadlines_hold_across_a_tick_wrap,
        platform::passes_the_conformance_suite,
        platform::says_why_a_thread_cannot_start,
        ticks::a_wait_is_rounded_up_to_whole_ticks,
        ticks::a_deadline_of_one_tick_is_a_whole_tick,
        ticks::the_clock_runs_while_the_scheduler_is_suspended,
        ticks::delayed_work_runs_when_due_unless_cancelled,
        ticks::periodic_work_keeps_its_rate_and_skips_missed_ticks,
        preemption::an_urgent_thread_submits_while_another_is_preempted,
        preemption::an_interrupts_task_never_waits_for_a_preempted_thread,
    }
    cases::run_all();
    threads::run_all();
    harness::finish();
}

#[board::entry]
fn main() -> ! {
    platform::post_before_the_kernel_starts();
    MAIN.start(port::MAIN_PRIORITY, run_all);
    rtos::start_kernel()
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    harness::fail(panic)
}
