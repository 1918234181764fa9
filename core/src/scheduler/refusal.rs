//! Why a task with a result was not submitted.

use core::fmt;

use sync_wrapper::SyncWrapper;

use crate::Rejected;

/// A [`ResultSlot`](crate::ResultSlot) still belonged to an earlier task. Nothing was submitted or counted.
#[derive(thiserror::Error)]
#[error("the result slot is still in use by an earlier task or its handle")]
pub struct SlotInUse<F>(SyncWrapper<F>);

impl<F> SlotInUse<F> {
    pub(super) fn new(f: F) -> Self {
        Self(SyncWrapper::new(f))
    }

    /// Takes the closure back.
    pub fn into_inner(self) -> F {
        self.0.into_inner()
    }
}

impl<F> fmt::Debug for SlotInUse<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SlotInUse").finish_non_exhaustive()
    }
}

/// Why `try_submit` did not queue a task. It holds the closure.
#[derive(thiserror::Error)]
#[error("{}", self.cause())]
#[non_exhaustive]
pub enum TrySubmitError<F> {
    /// The result slot was not free.
    SlotInUse(SlotInUse<F>),
    /// The scheduler refused the task.
    Rejected(Rejected<F>),
}

impl<F> TrySubmitError<F> {
    /// Takes the closure back.
    pub fn into_inner(self) -> F {
        match self {
            Self::SlotInUse(cause) => cause.into_inner(),
            Self::Rejected(cause) => cause.into_inner(),
        }
    }

    fn cause(&self) -> &dyn core::error::Error {
        match self {
            Self::SlotInUse(cause) => cause,
            Self::Rejected(cause) => cause,
        }
    }
}

impl<F> fmt::Debug for TrySubmitError<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.cause(), f)
    }
}
