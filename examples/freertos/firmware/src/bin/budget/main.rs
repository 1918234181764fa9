//! Counts instructions on QEMU's Cortex-M3, for a pool and for a plain FreeRTOS queue.
//!
//! The measuring task is the least urgent, so it runs only while every worker is blocked.
#![no_std]
#![no_main]

#[path = "../../../../../firmware/measure/mod.rs"]
mod measure;
mod subjects;

use firmware::rtos::{self, Task};
use semihosting::println;

use crate::measure::instruments::{self, longest_masked};
use crate::measure::report;
use crate::subjects::{Pool16, Pool256, Queue};

static MAIN: Task<8192> = Task::new();

#[board::entry]
fn main() -> ! {
    MAIN.start(1, || {
        instruments::install();
        report::<Pool16>("pool, 2 x 16 slots");
        report::<Pool256>("pool, 2 x 256 slots");
        report::<Queue<16>>("FreeRTOS queue, 16 slots");
        report::<Queue<256>>("FreeRTOS queue, 256 slots");
        println!(
            "masked while `post` sheds from a full queue: {} at 16 slots, {} at 256",
            longest_masked(Pool16::shed),
            longest_masked(Pool256::shed)
        );
        semihosting::process::exit(0);
    });
    rtos::start_kernel()
}

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo<'_>) -> ! {
    firmware::report_panic(panic)
}
