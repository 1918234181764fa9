//! What the images share: QEMU's boards, and the application's side of FreeRTOS.
#![no_std]

pub mod board;
pub mod rtos;

use core::panic::PanicInfo;

/// Prints a panic and ends the emulator with a failure.
pub fn report_panic(panic: &PanicInfo<'_>) -> ! {
    critical_section::with(|_| {
        semihosting::println!("{panic}");
        semihosting::process::exit(1)
    })
}
