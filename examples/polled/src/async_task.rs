//! Polling from a task of embassy, or of any other executor.

use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::signal::Signal;
use millpond_cortex_m::Trigger;

static WANTS_POLL: Signal<CriticalSectionRawMutex, ()> = Signal::new();

/// For a scheduler that one task [serves](serve).
pub struct AsyncTask;

impl Trigger for AsyncTask {
    #[inline]
    fn pend() {
        WANTS_POLL.signal(());
    }
}

/// The body of the task.
///
/// Pass `|| POOL.platform().wake_at(POOL.poll_once())`, and other tasks get a turn between the pool's.
pub async fn serve(poll: impl Fn()) -> ! {
    loop {
        WANTS_POLL.wait().await;
        poll();
        embassy_futures::yield_now().await;
    }
}
