//! The interrupt controller of both Cortex-M boards.

use super::Register;

/// The first timer has this line on both boards.
const TIMER_LINE: u32 = 8;
const ENABLE: Register = Register(0xe000_e100);
const PRIORITIES_8_TO_11: Register = Register(0xe000_e408);

/// Lower numbers are more urgent. The reset value, 0, is too urgent to call the kernel.
const TIMER_PRIORITY: u32 = 0x80;

// Linked for its implementation of `critical-section`.
use cortex_m as _;

/// Enables the timer's interrupt.
pub fn prepare() {
    PRIORITIES_8_TO_11.write(TIMER_PRIORITY);
    ENABLE.write(1 << TIMER_LINE);
}

#[cortex_m_rt::exception]
unsafe fn DefaultHandler(line: i16) {
    assert!(line == TIMER_LINE as i16, "unexpected exception");
    super::on_timer_interrupt();
}

#[cortex_m_rt::exception]
unsafe fn HardFault(frame: &cortex_m_rt::ExceptionFrame) -> ! {
    panic!("hard fault at {:#x}", frame.pc());
}
