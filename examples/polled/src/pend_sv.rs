//! Polling from the least urgent exception.

use cortex_m::peripheral::SCB;
use cortex_m::peripheral::scb::SystemHandler;
use millpond_core::polled::Platform;
use millpond_core::{CriticalSectionLock, Instant};

use crate::clock;

/// For a scheduler whose PendSV handler calls [`handle`].
pub struct PendSv;

impl Platform for PendSv {
    type Lock = CriticalSectionLock;

    fn now(&self) -> Instant {
        clock::now()
    }

    #[inline]
    fn request_poll(&self) {
        SCB::set_pendsv();
    }
}

/// Lets every interrupt preempt the tasks. Call it before the first post.
#[allow(unsafe_code)]
pub fn prepare(control: &mut SCB) {
    // SAFETY: critical sections mask every priority, so lowering this one breaks none.
    unsafe { control.set_priority(SystemHandler::PendSV, u8::MAX) };
}

/// The body of the handler.
pub fn handle(poll: impl FnOnce() -> Option<Instant>) {
    clock::set_alarm(poll(), SCB::set_pendsv);
}
