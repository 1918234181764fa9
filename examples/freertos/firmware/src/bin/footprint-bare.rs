//! The kernel, one task and one interrupt, with no pool: what `footprint-pool` is compared with.
#![no_std]
#![no_main]

use firmware::rtos::{self, Task};
use portable_atomic::{AtomicU32, Ordering::Relaxed};
use semihosting::process::exit;

static MAIN: Task<1024> = Task::new();
static TOTAL: AtomicU32 = AtomicU32::new(0);

#[board::entry]
fn main() -> ! {
    MAIN.start(1, || {
        board::set_alarm(1_000, || add(1));
        add(2);
        rtos::sleep(2);
        exit(i32::from(TOTAL.load(Relaxed) != 3));
    });
    rtos::start_kernel()
}

fn add(amount: u32) {
    TOTAL.add(amount, Relaxed);
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    exit(1)
}
