//! Futures for the tests to run.

use std::future::{pending, poll_fn};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use millpond::TaskOptions;
use millpond_tests::millis;

pub const SEEDS: u64 = 20;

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

/// Keeps `value`, and never finishes.
pub async fn hold<T>(value: T) {
    let _value = value;
    pending().await
}

pub fn deadline(time: u64) -> TaskOptions {
    TaskOptions::new().deadline_in(millis(time))
}

/// Lets futures through once it has been rung. Clones are the same bell.
#[derive(Clone, Default)]
pub struct Bell(Arc<Mutex<(bool, Vec<Waker>)>>);

impl Bell {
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

    pub fn ring(&self) {
        self.0.lock().unwrap().0 = true;
        self.wakers().into_iter().for_each(Waker::wake);
    }
}
