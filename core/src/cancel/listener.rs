//! What tokens can do where there is `std`: tell listeners, have children, and be awaited.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::future::poll_fn;
use core::task::{Poll, Waker};

use portable_atomic::{AtomicUsize, Ordering::Acquire};

use super::token::{CancelSource, CancelToken, Kind};
use super::tree::{Listener, OnCancel, Source};

/// How many times a static source, which has no listeners, has been cancelled.
pub(super) static STATIC_CANCELLATIONS: AtomicUsize = AtomicUsize::new(0);

impl CancelSource {
    /// A source that is cancelled when this one is, and whose own cancellation leaves this one alone.
    ///
    /// It stays attached for as long as it, or any of its tokens or children, is alive.
    ///
    /// ```
    /// let service = millpond_core::CancelSource::new();
    /// let (first, second) = (service.child(), service.child().token());
    /// first.cancel();
    /// assert!(!service.is_cancelled() && !second.is_cancelled());
    /// service.cancel();
    /// assert!(second.is_cancelled());
    /// ```
    pub fn child(&self) -> Self {
        Self(Source::child_of(&[&self.0], Vec::new()))
    }
}

impl CancelToken {
    /// Completes once the source has been cancelled. It can be awaited on any executor.
    ///
    /// A [`StaticCancelSource`](super::StaticCancelSource) wakes nobody. With one of its tokens, this
    /// completes only when something else has it polled after the cancellation.
    pub fn cancelled(&self) -> impl Future<Output = ()> + Send + '_ {
        let mut _listener = None;
        poll_fn(move |context| {
            _listener = Listener::new(self, context.waker().clone());
            if self.is_cancelled() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
    }

    /// A token that is cancelled with either.
    pub(crate) fn or(self, other: &Self) -> Self {
        let is_same = match (&self.0, &other.0) {
            (Kind::Static(own), Kind::Static(other)) => core::ptr::eq(*own, *other),
            (Kind::Counted(own), Kind::Counted(other)) => Arc::ptr_eq(own, other),
            _ => false,
        };
        if is_same {
            return self;
        }
        let (mut parents, mut statics) = (Vec::new(), Vec::new());
        for token in [&self, other] {
            match &token.0 {
                Kind::Static(flag) => statics.push(*flag),
                Kind::Counted(source) => parents.push(source),
            }
        }
        Self(Kind::Counted(Source::child_of(&parents, statics)))
    }
}

impl Listener {
    /// `None` if the token is cancelled already, or is static: an interrupt cannot call a waker.
    pub fn new(token: &CancelToken, waker: Waker) -> Option<Self> {
        match &token.0 {
            Kind::Static(_) => None,
            Kind::Counted(source) => source.listen(OnCancel::Wake(waker)),
        }
    }

    /// As [`new`](Self::new). `record` is woken first, before anybody who waits for the token, and
    /// must run no user code.
    pub fn reporting(token: &CancelToken, record: Waker, waker: Waker) -> Option<Self> {
        match &token.0 {
            Kind::Static(_) => None,
            Kind::Counted(source) => source.listen(OnCancel::Report { record, waker }),
        }
    }

    /// Whether the token can be cancelled without its listeners being told.
    #[inline]
    pub fn may_miss(token: &CancelToken) -> bool {
        !matches!(&token.0, Kind::Counted(source) if source.static_ancestors().is_empty())
    }

    /// Changes whenever any token is cancelled without its listeners being told.
    pub fn unheard_cancellations() -> usize {
        STATIC_CANCELLATIONS.load(Acquire)
    }
}
