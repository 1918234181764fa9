//! Arm's MPS2, with a Cortex-M3 or M4F: the first CMSDK timer and the dual one, at 25 MHz.

use super::Register;

/// The rate of the core, and of its timers.
pub const CORE_HERTZ: u32 = 25_000_000;

const CONTROL: Register = Register(0x4000_0000);
const VALUE: Register = Register(0x4000_0004);
const RELOAD: Register = Register(0x4000_0008);
const CLEAR_INTERRUPT: Register = Register(0x4000_000c);

const STOPWATCH_VALUE: *const u32 = 0x4000_2004 as _;
const STOPWATCH_CONTROL: Register = Register(0x4000_2008);

const FREE_RUNNING_32_BITS: u32 = 0x82;
const RUN_AND_INTERRUPT: u32 = 0b1001;
const NANOS_PER_COUNT: u32 = 40;

pub(super) fn arm_timer(nanos: u32) {
    RELOAD.write(u32::MAX);
    VALUE.write(nanos.div_ceil(NANOS_PER_COUNT));
    CONTROL.write(RUN_AND_INTERRUPT);
}

pub(super) fn acknowledge_timer() {
    CONTROL.write(0);
    CLEAR_INTERRUPT.write(1);
}

#[inline]
pub(super) fn read_stopwatch() -> u32 {
    STOPWATCH_CONTROL.write(FREE_RUNNING_32_BITS);
    // SAFETY: it is a register of this board. The timer counts down.
    (!unsafe { STOPWATCH_VALUE.read_volatile() }).wrapping_mul(NANOS_PER_COUNT)
}
