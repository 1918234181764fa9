//! Polling from a task of embassy, or of any other executor.

use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::signal::Signal;
use millpond_core::polled::Platform;
use millpond_core::{CriticalSectionLock, Instant};

use crate::clock;

static WANTS_POLL: Signal<CriticalSectionRawMutex, ()> = Signal::new();

/// For a scheduler that one task [serves](serve).
pub struct AsyncTask;

impl Platform for AsyncTask {
    type Lock = CriticalSectionLock;

    fn now(&self) -> Instant {
        clock::now()
    }

    #[inline]
    fn request_poll(&self) {
        WANTS_POLL.signal(());
    }
}

/// The body of the task. Pass `|| POOL.poll_once()`, and other tasks get a turn between the pool's.
pub async fn serve(poll: impl Fn() -> Option<Instant>) -> ! {
    loop {
        WANTS_POLL.wait().await;
        clock::set_alarm(poll(), || AsyncTask.request_poll());
        embassy_futures::yield_now().await;
    }
}
