//! The BBC micro:bit, with a Cortex-M0: the nRF51's `TIMER0`, at 16 MHz.

use super::Register;

const START: Register = Register(0x4000_8000);
const STOP: Register = Register(0x4000_8004);
const CLEAR: Register = Register(0x4000_800c);
const COMPARE_EVENT: Register = Register(0x4000_8140);
const ENABLE_INTERRUPTS: Register = Register(0x4000_8304);
const WIDTH: Register = Register(0x4000_8508);
const PRESCALER: Register = Register(0x4000_8510);
const COMPARE: Register = Register(0x4000_8540);

const ON_COMPARE: u32 = 1 << 16;
const WIDTH_32_BITS: u32 = 3;
const NANOS_PER_TWO_COUNTS: u32 = 125;

pub(super) fn arm_timer(nanos: u32) {
    WIDTH.write(WIDTH_32_BITS);
    PRESCALER.write(0);
    CLEAR.write(1);
    COMPARE.write(nanos.div_ceil(NANOS_PER_TWO_COUNTS) * 2);
    ENABLE_INTERRUPTS.write(ON_COMPARE);
    START.write(1);
}

pub(super) fn acknowledge_timer() {
    STOP.write(1);
    COMPARE_EVENT.write(0);
}
