//! What the staff lets threads read without the lock.

use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicU8, AtomicUsize};
use crate::sync::const_fn;

/// All clear in a pool that has never been resized, and has no spare.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Notices(u8);

impl Notices {
    const MUST_REPORT: u8 = 1;
    const CALLS: u8 = 2;
    const OWNERLESS: u8 = 4;

    #[inline]
    pub(super) fn new(must_report: bool, has_calls: bool, has_ownerless: bool) -> Self {
        Self(
            (u8::from(must_report) * Self::MUST_REPORT)
                | (u8::from(has_calls) * Self::CALLS)
                | (u8::from(has_ownerless) * Self::OWNERLESS),
        )
    }

    /// Whether a worker must ask before it starts a task.
    #[inline]
    pub(crate) fn must_report(self) -> bool {
        self.0 & Self::MUST_REPORT != 0
    }

    /// Whether some queue wants a visit. That is work which any worker may do.
    #[inline]
    pub(crate) fn has_calls(self) -> bool {
        self.0 & Self::CALLS != 0
    }

    /// Whether some queue is not kept by its own worker.
    #[inline]
    pub(crate) fn has_ownerless(self) -> bool {
        self.0 & Self::OWNERLESS != 0
    }

    /// Whether a worker has more to do between tasks than to take the next.
    #[inline]
    pub(crate) fn divert(self) -> bool {
        self.must_report() || self.has_calls()
    }
}

/// Written under the lock, and only when it changes.
pub(crate) struct Bulletin {
    notices: AtomicU8,
    /// 0 until the first resize.
    count: AtomicUsize,
}

impl Bulletin {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { notices: AtomicU8::new(0), count: AtomicUsize::new(0) }
        }
    }

    #[inline]
    pub(crate) fn notices(&self) -> Notices {
        Notices(self.notices.load(Acquire))
    }

    /// Calls `before` first, if they have changed.
    #[inline]
    pub(crate) fn post(&self, notices: Notices, before: impl FnOnce()) {
        if self.notices.load(Relaxed) != notices.0 {
            before();
            self.notices.store(notices.0, Release);
        }
    }

    #[inline]
    pub(crate) fn count(&self) -> Option<usize> {
        Some(self.count.load(Acquire)).filter(|&count| count > 0)
    }

    pub(crate) fn set_count(&self, count: usize) {
        self.count.store(count, Release);
    }
}
