//! A timer interrupt takes samples faster than a worker can process them.
//!
//! Routine samples queue up, and are refused once the backlog is full. A sample over the limit is
//! urgent, and overtakes them.
#![no_std]
#![no_main]

use firmware::rtos::{self, Task};
use millpond_core::{Config, Priority, Scheduler};
use millpond_freertos::{FreeRtos, Stacks};
use portable_atomic::{AtomicU32, Ordering::Relaxed};
use semihosting::println;

const SAMPLES: u32 = 24;
const SAMPLE_PERIOD_NANOS: u32 = 1_000_000;
const PROCESSING_MILLIS: u32 = 3;
const LIMIT_MILLIVOLTS: u32 = 3_000;

const WORKER_PRIORITY: u32 = 2;
static STACKS: Stacks<1, 2048> = Stacks::new();
/// One worker, with room for eight waiting tasks.
static POOL: Scheduler<FreeRtos, 1, 8> =
    Scheduler::new(rtos::platform(&STACKS, WORKER_PRIORITY), Config::new());

static MAIN: Task<2048> = Task::new();
static SAMPLES_TAKEN: AtomicU32 = AtomicU32::new(0);

#[board::entry]
fn main() -> ! {
    POOL.start().expect("a stack for the worker");
    MAIN.start(1, supervise);
    rtos::start_kernel()
}

/// The interrupt handler. `try_post` never blocks, and never runs the task here.
fn on_timer() {
    let number = SAMPLES_TAKEN.fetch_add(1, Relaxed) + 1;
    if number < SAMPLES {
        board::set_alarm(SAMPLE_PERIOD_NANOS, on_timer);
    }
    let millivolts = read_sensor(number);
    let priority = if millivolts > LIMIT_MILLIVOLTS {
        Priority::High
    } else {
        Priority::Normal
    };
    // A sample that is refused is lost. The pool counts it.
    let _ = POOL.try_post(priority, move || process(number, millivolts, priority));
}

/// Stands in for a converter: a slow ramp, with a spike at every ninth sample.
fn read_sensor(number: u32) -> u32 {
    let spike = if number.is_multiple_of(9) { 2_000 } else { 0 };
    1_200 + 5 * number + spike
}

fn process(number: u32, millivolts: u32, priority: Priority) {
    println!("sample {number:2}: {millivolts} mV, {priority} priority");
    // As if it were sent over a slow bus.
    rtos::sleep(PROCESSING_MILLIS);
}

fn supervise() {
    board::set_alarm(SAMPLE_PERIOD_NANOS, on_timer);
    while SAMPLES_TAKEN.load(Relaxed) < SAMPLES {
        rtos::sleep(10);
    }
    POOL.shutdown();

    let metrics = POOL.metrics();
    println!(
        "{} submitted, {} completed, {} rejected",
        metrics.submitted, metrics.completed, metrics.rejected
    );
    semihosting::process::exit(0);
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    firmware::report_panic(panic)
}
