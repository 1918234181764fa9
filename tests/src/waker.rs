//! Polling a future by hand.

use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use millpond::Platform;
use millpond::mock::MockPlatform;

/// A waker that calls `f`.
pub fn waker_from(f: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Call<F>(F);

    impl<F: Fn()> Wake for Call<F> {
        fn wake(self: Arc<Self>) {
            (self.0)();
        }
    }

    Arc::new(Call(f)).into()
}

/// Polls `future` once.
pub fn poll_with<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(waker))
}

/// Polls only after a wake, and with a new waker each time, so that a lost or stale one deadlocks.
pub fn block_on<F: Future>(mock: &MockPlatform, future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        let woken = Arc::new(Mutex::new(false));
        let (flag, me) = (Arc::clone(&woken), mock.current());
        let waker = waker_from(move || {
            *flag.lock().unwrap() = true;
            MockPlatform::unpark(&me);
        });
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        while !*woken.lock().unwrap() {
            mock.park(&mock.current(), None);
        }
    }
}
