//! The core-local interruptor: one clock, and for each hart an alarm and a doorbell.
#![allow(unsafe_code)]

use riscv::register::{mhartid, mie};

const DOORBELLS: *mut u32 = 0x0200_0000 as _;
const ALARMS: *mut [u32; 2] = 0x0200_4000 as _;
const CLOCK: *const [u32; 2] = 0x0200_bff8 as _;

pub(crate) const NANOS_PER_COUNT: u64 = 100;

pub(crate) fn counts() -> u64 {
    // SAFETY: the two halves of the board's clock.
    let read = |half| unsafe { CLOCK.cast::<u32>().add(half).read_volatile() };
    loop {
        let (high, low) = (read(1), read(0));
        if read(1) == high {
            return u64::from(high) << 32 | u64::from(low);
        }
    }
}

/// `hart` must exist.
pub(crate) fn set_doorbell(hart: usize, rings: bool) {
    // A full fence orders this with memory, which Rust's own fences do not do for a device.
    riscv::asm::fence();
    // SAFETY: the board has a doorbell for each hart.
    unsafe { DOORBELLS.add(hart).write_volatile(rings.into()) };
    riscv::asm::fence();
}

/// Sleeps until the doorbell rings, the clock reaches `alarm`, or an interrupt comes. It does not
/// sleep if `is_woken`, which is asked once the doorbell is sure to be heard.
pub(crate) fn sleep(alarm: u64, is_woken: impl FnOnce() -> bool) {
    let hart = mhartid::read();
    // `wfi` ends for a masked interrupt too, so the doorbell and the alarm need no handlers.
    riscv::interrupt::free(|| {
        set_doorbell(hart, false);
        if is_woken() {
            return;
        }
        // SAFETY: the alarm is this hart's own, and both sources are off again before the mask is.
        unsafe {
            let halves = ALARMS.add(hart).cast::<u32>();
            halves.write_volatile(alarm as u32);
            halves.add(1).write_volatile((alarm >> 32) as u32);
            mie::set_msoft();
            mie::set_mtimer();
            riscv::asm::wfi();
            mie::clear_mtimer();
            mie::clear_msoft();
        }
    });
}
