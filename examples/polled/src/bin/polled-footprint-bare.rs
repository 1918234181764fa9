//! A main loop and one interrupt, with no pool: what `polled-footprint-pool` is compared with.
#![no_std]
#![no_main]

use portable_atomic::{AtomicU32, Ordering::Relaxed};
use semihosting::process::exit;

static TOTAL: AtomicU32 = AtomicU32::new(0);

#[board::entry]
fn main() -> ! {
    board::prepare();
    board::set_alarm(1_000, || add(1));
    add(2);
    while TOTAL.load(Relaxed) != 3 {
        core::hint::spin_loop();
    }
    exit(0)
}

fn add(amount: u32) {
    TOTAL.add(amount, Relaxed);
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    exit(1)
}
