//! QEMU's RISC-V `virt`: the alarm of the Goldfish clock, through the PLIC.

use super::Register;

const TIME_LOW: Register = Register(0x0010_1000);
const TIME_HIGH: Register = Register(0x0010_1004);
const ALARM_LOW: Register = Register(0x0010_1008);
const ALARM_HIGH: Register = Register(0x0010_100c);
const ENABLE_ALARM: Register = Register(0x0010_1010);
const CLEAR_INTERRUPT: Register = Register(0x0010_101c);

const ALARM_LINE: usize = 11;
const PLIC_PRIORITY: Register = Register(0x0c00_0000 + 4 * ALARM_LINE);
const PLIC_ENABLE: Register = Register(0x0c00_2000);
const PLIC_CLAIM: Register = Register(0x0c20_0004);

impl Register {
    fn read(self) -> u32 {
        // SAFETY: as for `write`.
        unsafe { (self.0 as *const u32).read_volatile() }
    }
}

/// Routes the timer's interrupt to hart 0.
pub fn prepare() {
    PLIC_PRIORITY.write(1);
    PLIC_ENABLE.write(1 << ALARM_LINE);
}

pub(super) fn arm_timer(nanos: u32) {
    // Reading the low half latches the high half; writing the low half sets the alarm.
    let (low, carry) = TIME_LOW.read().overflowing_add(nanos);
    ENABLE_ALARM.write(1);
    ALARM_HIGH.write(TIME_HIGH.read() + u32::from(carry));
    ALARM_LOW.write(low);
}

pub(super) fn acknowledge_timer() {
    let line = PLIC_CLAIM.read();
    CLEAR_INTERRUPT.write(1);
    PLIC_CLAIM.write(line);
}
