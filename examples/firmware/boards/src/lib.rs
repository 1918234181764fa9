//! One hardware timer, and its interrupt, on each of QEMU's boards.
#![no_std]
#![allow(unsafe_code)]

#[cfg(target_arch = "arm")]
mod arm;
#[cfg_attr(board = "microbit", path = "microbit.rs")]
#[cfg_attr(board = "mps2", path = "mps2.rs")]
#[cfg_attr(board = "virt", path = "virt.rs")]
mod chip;

use core::cell::Cell;

#[cfg(target_arch = "arm")]
pub use cortex_m_rt::entry;
use critical_section::Mutex;
#[cfg(target_arch = "riscv32")]
pub use riscv_rt::entry;

#[cfg(target_arch = "arm")]
pub use self::arm::{SPARE_LINE, lower_pend_sv, prepare, set_spare_handler};
#[cfg(board = "mps2")]
pub use self::chip::CORE_HERTZ;
#[cfg(target_arch = "riscv32")]
pub use self::chip::prepare;

static HANDLER: Mutex<Cell<fn()>> = Mutex::new(Cell::new(|| {}));

/// Calls `handler` from a hardware interrupt, once, `nanos` from now. It may set the next alarm.
pub fn set_alarm(nanos: u32, handler: fn()) {
    critical_section::with(|section| {
        HANDLER.borrow(section).set(handler);
        chip::arm_timer(nanos);
    });
}

/// Whether this board has a [`stopwatch`].
pub const HAS_STOPWATCH: bool = cfg!(board = "mps2");

/// Nanoseconds since the first call, with wrapping. Without a stopwatch it is always 0.
#[inline]
pub fn stopwatch() -> u32 {
    #[cfg(board = "mps2")]
    return chip::read_stopwatch();
    #[cfg(not(board = "mps2"))]
    0
}

/// Serves the timer's interrupt. On RISC-V, whoever owns the traps calls it for an external one.
pub fn on_timer_interrupt() {
    chip::acknowledge_timer();
    critical_section::with(|section| HANDLER.borrow(section).get())();
}

/// A memory-mapped register of the board.
#[derive(Clone, Copy)]
struct Register(usize);

impl Register {
    fn write(self, value: u32) {
        // SAFETY: the chip modules name only registers of their own board.
        unsafe { (self.0 as *mut u32).write_volatile(value) };
    }
}
