//! On RISC-V the kernel takes every trap, and passes on those that are not its own.
#![allow(unsafe_code)]

use riscv::register::{mcause, mepc, mtvec};

pub(crate) fn give_to_kernel() {
    unsafe extern "C" {
        fn freertos_risc_v_trap_handler();
    }
    let handler = freertos_risc_v_trap_handler as *const () as usize;
    // SAFETY: the kernel's handler deals with every trap, and calls the two functions below.
    unsafe { mtvec::write(mtvec::Mtvec::new(handler, mtvec::TrapMode::Direct)) };
}

#[unsafe(no_mangle)]
extern "C" fn freertos_risc_v_application_interrupt_handler() {
    board::on_timer_interrupt();
}

#[unsafe(no_mangle)]
extern "C" fn freertos_risc_v_application_exception_handler() {
    panic!("exception {} at {:#x}", mcause::read().bits(), mepc::read());
}
