//! Being woken when a token is cancelled.

use alloc::sync::Arc;
use core::task::Waker;

use portable_atomic::Ordering::Acquire;

use super::counted::Source;
use super::flag::UNHEARD_CANCELLATIONS;
use super::token::{CancelToken, Kind};

/// Has a waker woken when a token is cancelled, until it is dropped.
pub struct Listener {
    source: Arc<Source>,
    key: usize,
}

impl Listener {
    /// `None` if the token is cancelled already, or is static: an interrupt cannot call a waker.
    pub fn new(token: &CancelToken, waker: Waker) -> Option<Self> {
        let Kind::Counted(source) = &token.0 else {
            return None;
        };
        let mut listeners = source.listeners();
        if source.flag.is_cancelled() {
            drop(listeners); // Before the waker, whose drop is user code.
            return None;
        }
        let key = listeners.get_or_insert_default().insert(waker);
        Some(Self {
            source: Arc::clone(source),
            key,
        })
    }

    /// Tells the sources that have listeners apart, for as long as they live. `None` if it is static.
    #[inline]
    pub fn source_id(token: &CancelToken) -> Option<usize> {
        match &token.0 {
            Kind::Static(_) => None,
            Kind::Counted(source) => Some(Arc::as_ptr(source).addr()),
        }
    }

    /// Moves whenever a static token that some task carries is cancelled.
    pub fn unheard_cancellations() -> usize {
        UNHEARD_CANCELLATIONS.load(Acquire)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let waker = (self.source.listeners().as_mut()).and_then(|all| all.try_remove(self.key));
        drop(waker); // User code, so outside the lock.
    }
}
