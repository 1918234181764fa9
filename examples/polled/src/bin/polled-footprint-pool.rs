//! `polled-footprint-bare`, with its work posted to a pool. The difference in size is the pool's cost.
#![no_std]
#![no_main]

use millpond_core::polled::Scheduler;
use millpond_core::{Config, Priority};
use millpond_polled::main_loop::{self, MainLoop};
use portable_atomic::{AtomicU32, Ordering::Relaxed};
use semihosting::process::exit;

static TOTAL: AtomicU32 = AtomicU32::new(0);
static POOL: Scheduler<MainLoop, 16> = Scheduler::new(MainLoop, Config::new());

#[board::entry]
fn main() -> ! {
    if POOL.start().is_err() {
        exit(1);
    }
    board::prepare();
    board::set_alarm(1_000, || post(Priority::High, 1));
    post(Priority::Normal, 2);
    while TOTAL.load(Relaxed) != 3 {
        main_loop::poll_or_sleep(|| POOL.poll());
    }
    exit(0)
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
