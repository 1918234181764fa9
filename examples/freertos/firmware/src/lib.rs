//! What the images share: the application's side of FreeRTOS.
#![no_std]

pub mod rtos;
#[cfg(target_arch = "riscv32")]
mod traps;

use core::panic::PanicInfo;

/// Prints a panic and ends the emulator with a failure.
pub fn report_panic(panic: &PanicInfo<'_>) -> ! {
    critical_section::with(|_| {
        semihosting::println!("{panic}");
        semihosting::process::exit(1)
    })
}
