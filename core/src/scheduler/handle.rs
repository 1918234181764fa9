//! Results without an allocator.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};

use sync_wrapper::SyncWrapper;

use crate::handle::RawHandle;
use crate::sync::const_fn;
use crate::task::Slot;
use crate::{Platform, TaskError};

/// Storage for one task's result, to be put in a `static`.
///
/// It can be used again once the task has ended and its [`Handle`] is consumed or dropped. A
/// forgotten handle only keeps the slot taken.
pub struct ResultSlot<P: Platform, T>(pub(super) Slot<P, T>);

impl<P: Platform, T> ResultSlot<P, T> {
    const_fn! {
        /// A free slot.
        pub fn new() -> Self {
            Self(Slot::vacant())
        }
    }
}

impl<P: Platform, T> Default for ResultSlot<P, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<P: Platform, T> fmt::Debug for ResultSlot<P, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ResultSlot")
            .field(&self.0.progress().status())
            .finish()
    }
}

/// A [`ResultSlot`] still belonged to an earlier task. Nothing was submitted or counted.
pub struct SlotInUse<F>(pub(super) SyncWrapper<F>);

impl<F> SlotInUse<F> {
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

impl<F> fmt::Display for SlotInUse<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the result slot is still in use by an earlier task or its handle")
    }
}

impl<F> core::error::Error for SlotInUse<F> {}

/// The result of a task on a [`Scheduler`](super::Scheduler), to be joined or awaited.
///
/// Dropping it detaches the task, which still runs.
pub struct Handle<P: Platform, T: 'static>(pub(super) RawHandle<P, T, &'static Slot<P, T>>);

impl<P: Platform, T> Handle<P, T> {
    crate::__handle_methods!();
}

impl<P: Platform, T> Future for Handle<P, T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll(context)
    }
}

impl<P: Platform, T> fmt::Debug for Handle<P, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
