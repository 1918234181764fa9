//! Whether a source is cancelled, and how many tasks that would kill.

use core::fmt;

// Not loom's: these live in statics, and no sleep depends on them.
use portable_atomic::{AtomicUsize, Ordering::AcqRel, Ordering::Acquire};

/// Moves whenever a static source, which has no listeners, is cancelled while a task carries its token.
pub(super) static UNHEARD_CANCELLATIONS: AtomicUsize = AtomicUsize::new(0);

const CANCELLED: usize = 1;
const ONE_TASK: usize = 2;

/// `CANCELLED`, plus `ONE_TASK` for each task that carries a token.
#[derive(Default)]
pub(super) struct Flag(AtomicUsize);

impl Flag {
    pub(super) const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// Returns whether any task carries a token.
    pub(super) fn cancel(&self) -> bool {
        self.0.fetch_or(CANCELLED, AcqRel) >= ONE_TASK
    }

    #[inline]
    pub(super) fn is_cancelled(&self) -> bool {
        self.0.load(Acquire) & CANCELLED != 0
    }

    #[inline]
    pub(super) fn add_task(&self) {
        self.0.fetch_add(ONE_TASK, AcqRel);
    }

    #[inline]
    pub(super) fn remove_task(&self) {
        self.0.fetch_sub(ONE_TASK, AcqRel);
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
