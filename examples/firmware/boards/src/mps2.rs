//! Arm's MPS2, with a Cortex-M3 or M4F: the first CMSDK timer, at 25 MHz.

use super::Register;

const CONTROL: Register = Register(0x4000_0000);
const VALUE: Register = Register(0x4000_0004);
const RELOAD: Register = Register(0x4000_0008);
const CLEAR_INTERRUPT: Register = Register(0x4000_000c);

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
