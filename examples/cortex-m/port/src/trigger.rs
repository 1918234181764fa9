//! The interrupts in which a scheduler can run.

use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::{NVIC, SCB};

/// A way to have a scheduler polled.
pub trait Trigger: 'static {
    /// Sees that a poll begins soon. Any handler may call it.
    fn pend();
}

/// The PendSV exception, for firmware that has no RTOS to use it.
#[derive(Clone, Copy, Debug)]
pub struct PendSv;

impl Trigger for PendSv {
    #[inline]
    fn pend() {
        SCB::set_pendsv();
    }
}

/// An interrupt whose peripheral the firmware does not use, such as `Irq<{ Interrupt::UART3 as u16 }>`.
#[derive(Clone, Copy, Debug)]
pub struct Irq<const NUMBER: u16>;

// SAFETY: the type has one value, whose number never changes.
#[allow(unsafe_code)]
unsafe impl<const NUMBER: u16> InterruptNumber for Irq<NUMBER> {
    #[inline]
    fn number(self) -> u16 {
        const { assert!(NUMBER < 496, "no Cortex-M has such an interrupt") };
        NUMBER
    }
}

impl<const NUMBER: u16> Trigger for Irq<NUMBER> {
    #[inline]
    fn pend() {
        NVIC::pend(Self);
    }
}
