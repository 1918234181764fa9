//! Polling from a main loop that sleeps in `wfi`.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;

use millpond_cortex_m::Trigger;

static WANTS_POLL: AtomicBool = AtomicBool::new(false);

/// For a scheduler whose main loop calls [`poll_or_sleep`].
pub struct MainLoop;

impl Trigger for MainLoop {
    #[inline]
    fn pend() {
        WANTS_POLL.store(true, SeqCst);
    }
}

/// Polls if that has been asked for, and otherwise sleeps until the next interrupt.
///
/// Pass `|| POOL.platform().wake_at(POOL.poll())`.
pub fn poll_or_sleep(poll: impl FnOnce()) {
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
        poll();
    }
}
