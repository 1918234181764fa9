//! Polling from a main loop that sleeps in `wfi`.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;

use millpond_core::polled::Platform;
use millpond_core::{CriticalSectionLock, Instant};

use crate::clock;

static WANTS_POLL: AtomicBool = AtomicBool::new(false);

/// For a scheduler whose main loop calls [`poll_or_sleep`].
pub struct MainLoop;

impl Platform for MainLoop {
    type Lock = CriticalSectionLock;

    fn now(&self) -> Instant {
        clock::now()
    }

    #[inline]
    fn request_poll(&self) {
        WANTS_POLL.store(true, SeqCst);
    }
}

/// Polls if that has been asked for, and otherwise sleeps until the next interrupt.
pub fn poll_or_sleep(poll: impl FnOnce() -> Option<Instant>) {
    // A masked interrupt still ends the sleep, so none can slip in between the look and the `wfi`.
    let wants_poll = cortex_m::interrupt::free(|_| {
        let wants_poll = WANTS_POLL.load(SeqCst);
        WANTS_POLL.store(false, SeqCst);
        if !wants_poll {
            cortex_m::asm::wfi();
        }
        wants_poll
    });
    if wants_poll {
        clock::set_alarm(poll(), || MainLoop.request_poll());
    }
}
