//! Counts instructions on QEMU's Cortex-M3, for a polled scheduler and for embassy's executor.
#![no_std]
#![no_main]

mod every_call;
#[path = "../../../../firmware/measure/mod.rs"]
mod measure;
mod subjects;
mod timed;

use semihosting::println;

use crate::measure::instruments::{self, longest_masked};
use crate::measure::report;
use crate::subjects::{Embassy16, Embassy256, Polled16, Polled256};

#[board::entry]
fn main() -> ! {
    board::lower_pend_sv();
    instruments::install();
    report::<Polled16>("polled, 16 slots");
    report::<Polled256>("polled, 256 slots");
    report::<Embassy16>("embassy spawn, 16 slots");
    report::<Embassy256>("embassy spawn, 256 slots");
    timed::report();
    println!(
        "masked in any other call of a polled scheduler: {} at 16 slots, {} at 256",
        longest_masked(every_call::make::<16>),
        longest_masked(every_call::make::<256>)
    );
    semihosting::process::exit(0)
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    println!("{panic}");
    semihosting::process::exit(1)
}
