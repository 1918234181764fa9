//! Cancelling any number of tasks with one call.

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
use alloc::sync::Arc;
use core::fmt;

// Not loom's: these live in statics, and no sleep depends on them.
use portable_atomic::{AtomicUsize, Ordering::AcqRel, Ordering::Acquire};

use crate::sync::Shared;

/// Moves whenever a token that some task carries is cancelled. While it stands still, a full queue
/// knows without looking that no token has killed any of its tasks.
static CANCELLATIONS: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn cancellations() -> usize {
    CANCELLATIONS.load(Acquire)
}

const CANCELLED: usize = 1;
const ONE_TASK: usize = 2;

/// A source of cancellation that lives in a `static` and needs no allocator.
#[derive(Default)]
pub struct StaticCancelSource {
    /// `CANCELLED`, plus `ONE_TASK` for each task that carries a token.
    state: AtomicUsize,
}

impl StaticCancelSource {
    /// A source that is not yet cancelled.
    pub const fn new() -> Self {
        let state = AtomicUsize::new(0);
        Self { state }
    }

    /// A token to give to tasks.
    pub fn token(&'static self) -> CancelToken {
        CancelToken(Shared::Static(self))
    }

    /// Cancels every token, for good. Waiting tasks will not start, and running ones can see it.
    pub fn cancel(&self) {
        if self.state.fetch_or(CANCELLED, AcqRel) >= ONE_TASK {
            CANCELLATIONS.fetch_add(1, AcqRel);
        }
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.state.load(Acquire) & CANCELLED != 0
    }
}

impl fmt::Debug for StaticCancelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_cancelled() {
            "cancelled"
        } else {
            "live"
        })
    }
}

/// Cancels every task that carries one of its tokens. Dropping it cancels nothing.
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
#[derive(Clone, Debug, Default)]
#[doc(alias = "CancellationSource", alias = "cancel_source")]
pub struct CancelSource(Arc<StaticCancelSource>);

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
impl CancelSource {
    /// A source that is not yet cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// A token to give to tasks.
    pub fn token(&self) -> CancelToken {
        CancelToken(Shared::Counted(self.0.clone()))
    }

    /// Cancels every token, for good. Waiting tasks will not start, and running ones can see it.
    #[doc(alias = "request_cancel")]
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

/// Tells whether its source has been cancelled.
#[derive(Clone)]
#[doc(alias = "CancellationToken")]
pub struct CancelToken(Shared<StaticCancelSource>);

impl CancelToken {
    /// Whether the source has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CancelToken").field(&*self.0).finish()
    }
}

/// A token that a task carries, counted in its source.
pub(crate) struct CarriedToken(CancelToken);

impl CarriedToken {
    pub(crate) fn new(token: CancelToken) -> Self {
        token.0.state.fetch_add(ONE_TASK, AcqRel);
        Self(token)
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

impl Drop for CarriedToken {
    fn drop(&mut self) {
        self.0.0.state.fetch_sub(ONE_TASK, AcqRel);
    }
}
