//! Whether a source is cancelled.

use core::fmt;

// Not loom's: these live in statics, and no sleep depends on them.
use portable_atomic::{AtomicBool, Ordering::Acquire, Ordering::Release};

#[derive(Default)]
pub(super) struct Flag(AtomicBool);

impl Flag {
    pub(super) const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    pub(super) fn cancel(&self) {
        self.0.store(true, Release);
    }

    #[inline]
    pub(super) fn is_cancelled(&self) -> bool {
        self.0.load(Acquire)
    }
}

impl fmt::Debug for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_cancelled() {
            "cancelled"
        } else {
            "live"
        })
    }
}
