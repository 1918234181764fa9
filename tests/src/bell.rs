//! Futures that wait for a wake, and for nothing else.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

/// Wakes itself, and is ready at its second poll.
pub fn yield_now() -> impl Future<Output = ()> {
    let mut has_yielded = false;
    poll_fn(move |context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

/// Lets futures through once it has been rung. Clones are the same bell.
#[derive(Clone, Default)]
pub struct Bell(Arc<Mutex<(bool, Vec<Waker>)>>);

impl Bell {
    /// Ready once it has been rung.
    pub fn heard(&self) -> impl Future<Output = ()> + Send + use<> {
        let bell = self.clone();
        poll_fn(move |context| {
            let (has_rung, wakers) = &mut *bell.0.lock().unwrap();
            if *has_rung {
                return Poll::Ready(());
            }
            wakers.push(context.waker().clone());
            Poll::Pending
        })
    }

    /// Those that it has been given so far.
    pub fn wakers(&self) -> Vec<Waker> {
        self.0.lock().unwrap().1.clone()
    }

    /// Calls every waker, with no lock held.
    pub fn ring(&self) {
        self.0.lock().unwrap().0 = true;
        self.wakers().into_iter().for_each(Waker::wake);
    }
}
