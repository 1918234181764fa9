//! A closure as a future, so that a cell holds one kind of thing.

use std::pin::Pin;
use std::task::{Context, Poll};

/// Calls its closure at the first poll.
pub(crate) struct Once<F>(Option<F>);

impl<F> Once<F> {
    #[inline]
    pub(crate) fn new(f: F) -> Self {
        Self(Some(f))
    }
}

impl<F> Unpin for Once<F> {}

impl<T, F: FnOnce() -> T> Future for Once<F> {
    type Output = T;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<T> {
        Poll::Ready(self.0.take().expect("it is polled once")())
    }
}
