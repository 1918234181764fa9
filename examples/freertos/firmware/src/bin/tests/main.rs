//! The test image. Panics abort, so it stops at the first failure.
#![no_std]
#![no_main]

mod clock;
mod contention;
mod fixture;
mod life_cycle;
mod port;
mod queues;
mod rejection;
mod results;

use firmware::board;
use firmware::rtos::{self, Task};
use portable_atomic::{AtomicU32, Ordering::Relaxed};
use semihosting::process::exit;
use semihosting::{print, println};

static MAIN: Task<4608> = Task::new();
static PASSED: AtomicU32 = AtomicU32::new(0);

macro_rules! run {
    ($($module:ident::$case:ident,)*) => {
        $(case(concat!(stringify!($module), "::", stringify!($case)), $module::$case);)*
    };
}

fn run_all() {
    run! {
        port::runs_work_posted_before_the_kernel_started,
        // Early, since the tick count wraps soon after the start.
        clock::deadlines_hold_across_a_tick_wrap,
        port::passes_the_conformance_suite,
        port::says_why_a_thread_cannot_start,
        port::a_reused_stack_is_a_new_thread,
        clock::a_wait_is_rounded_up_to_whole_ticks,
        clock::delayed_work_runs_when_due_unless_cancelled,
        clock::periodic_work_keeps_its_rate_and_skips_missed_ticks,
        queues::higher_priority_runs_first_then_arrival_order,
        queues::fifo_and_lifo_ignore_priority,
        queues::the_bound_is_exact_for_each_worker,
        queues::a_pinned_task_runs_on_its_worker_or_not_at_all,
        rejection::reject_hands_the_closure_back,
        rejection::caller_runs_on_the_submitting_task,
        rejection::discard_drops_the_task,
        rejection::block_waits_for_room,
        rejection::evict_lowest_makes_room_for_more_urgent_work,
        rejection::an_interrupt_is_refused_whatever_the_policy,
        results::join_gives_the_value_and_frees_the_slot,
        results::the_largest_task_fits_a_slot,
        results::a_handle_can_be_awaited,
        results::cancelling_a_waiting_task_frees_its_place,
        results::a_token_cancels_waiting_and_running_tasks,
        life_cycle::shutdown_drains_accepted_work,
        life_cycle::shutdown_without_draining_cancels_it,
        life_cycle::a_shutdown_timeout_says_what_is_left,
        contention::every_task_from_an_interrupt_is_run_or_handed_back,
        contention::an_urgent_thread_submits_while_another_is_preempted,
    }
    println!("{} passed, 0 failed", PASSED.load(Relaxed));
    exit(0);
}

fn case(name: &str, body: fn()) {
    print!("{name} ... ");
    // Through a pointer, or every case's locals would share one stack frame.
    core::hint::black_box(body)();
    println!("ok");
    PASSED.add(1, Relaxed);
}

#[board::entry]
fn main() -> ! {
    port::post_before_the_kernel_starts();
    MAIN.start(fixture::MAIN_PRIORITY, run_all);
    rtos::start_kernel()
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    critical_section::with(|_| {
        println!("FAILED\n{panic}");
        println!("{} passed, 1 failed", PASSED.load(Relaxed));
        exit(1)
    })
}
