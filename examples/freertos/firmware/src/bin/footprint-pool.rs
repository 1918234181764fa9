//! `footprint-bare`, with its work posted to a pool. The difference in size is the pool's cost.
#![no_std]
#![no_main]

use firmware::rtos::{self, Task};
use millpond_core::{Config, Priority, Scheduler};
use millpond_freertos::{Fixed, FreeRtos, Settings, Stacks};
use portable_atomic::{AtomicU32, Ordering::Relaxed};
use semihosting::process::exit;

static MAIN: Task<1024> = Task::new();
static TOTAL: AtomicU32 = AtomicU32::new(0);

// `budget` takes these stacks, but not their control blocks, out of the RAM figure.
static STACKS: Stacks<2, 1024> = Stacks::new();
static POOL: Scheduler<Fixed<Workers>, 2, 16, 16> = Scheduler::new(Fixed::PLATFORM, Config::new());

struct Workers;

impl Settings for Workers {
    const PLATFORM: FreeRtos = rtos::platform(&STACKS, 2);
}

#[board::entry]
fn main() -> ! {
    if POOL.start().is_err() {
        exit(1);
    }
    MAIN.start(1, || {
        board::set_alarm(1_000, || post(Priority::High, 1));
        post(Priority::Normal, 2);
        rtos::sleep(2);
        exit(i32::from(TOTAL.load(Relaxed) != 3));
    });
    rtos::start_kernel()
}

fn post(priority: Priority, amount: u32) {
    let add = move || TOTAL.add(amount, Relaxed);
    if POOL.try_post(priority, add).is_err() {
        exit(1);
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    exit(1)
}
