//! What a reference-counted source and its tokens share.

#[cfg(feature = "std")]
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::flag::Flag;

#[derive(Default)]
pub(super) struct Source {
    pub(super) flag: Flag,
    /// `None` until the first comes, and again once they have been woken.
    #[cfg(feature = "std")]
    listeners: Mutex<Option<slab::Slab<core::task::Waker>>>,
}

impl Source {
    pub(super) fn cancel(&self) {
        self.flag.cancel();
        #[cfg(feature = "std")]
        self.wake_listeners();
    }
}

#[cfg(feature = "std")]
impl Source {
    pub(super) fn listeners(&self) -> MutexGuard<'_, Option<slab::Slab<core::task::Waker>>> {
        self.listeners
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// One waker's panic must neither strand the others nor reach the caller.
    fn wake_listeners(&self) {
        let listeners = self.listeners().take();
        for (_, waker) in listeners.into_iter().flatten() {
            if let Err(payload) = std::panic::catch_unwind(|| waker.wake()) {
                let dropped =
                    std::panic::catch_unwind(core::panic::AssertUnwindSafe(|| drop(payload)));
                dropped.unwrap_or_else(core::mem::forget);
            }
        }
    }
}
