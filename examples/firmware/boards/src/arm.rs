//! The interrupt controller of both Cortex-M boards.

use core::cell::Cell;

use critical_section::Mutex;

use super::Register;

/// The first timer has this line on both boards.
const TIMER_LINE: u32 = 8;
/// An interrupt that no peripheral in use raises.
pub const SPARE_LINE: u16 = 11;
const ENABLE: Register = Register(0xe000_e100);
const PRIORITIES_8_TO_11: Register = Register(0xe000_e408);
const PRIORITIES_OF_PEND_SV_AND_SYSTICK: Register = Register(0xe000_ed20);

/// Lower numbers are more urgent. The reset value, 0, is too urgent to call the kernel.
const TIMER_PRIORITY: u8 = 0x80;
const SPARE_PRIORITY: u8 = 0xc0;

// Linked for its implementation of `critical-section`.
use cortex_m as _;

static SPARE_HANDLER: Mutex<Cell<fn()>> = Mutex::new(Cell::new(|| {}));

/// Enables the timer's interrupt.
pub fn prepare() {
    PRIORITIES_8_TO_11.write(u32::from_le_bytes([TIMER_PRIORITY, 0, 0, SPARE_PRIORITY]));
    ENABLE.write(1 << TIMER_LINE);
}

/// Enables the spare interrupt, which is less urgent than the timer's.
pub fn set_spare_handler(handler: fn()) {
    critical_section::with(|section| SPARE_HANDLER.borrow(section).set(handler));
    ENABLE.write(1 << SPARE_LINE);
}

/// Makes PendSV the least urgent of all. SysTick stays the most.
pub fn lower_pend_sv() {
    PRIORITIES_OF_PEND_SV_AND_SYSTICK.write(0xff << 16);
}

#[cortex_m_rt::exception]
unsafe fn DefaultHandler(line: i16) {
    if line == SPARE_LINE as i16 {
        return critical_section::with(|section| SPARE_HANDLER.borrow(section).get())();
    }
    assert!(line == TIMER_LINE as i16, "unexpected exception");
    super::on_timer_interrupt();
}

#[cortex_m_rt::exception]
unsafe fn HardFault(frame: &cortex_m_rt::ExceptionFrame) -> ! {
    panic!("hard fault at {:#x}", frame.pc());
}
