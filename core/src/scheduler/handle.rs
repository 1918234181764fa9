//! Results without an allocator.

use super::results::shared_result_impls;
use crate::Platform;
use crate::handle::RawHandle;
use crate::task::Slot;

/// Storage for one task's result, to be put in a `static`.
///
/// It can be used again once its [`Handle`] is consumed or dropped, and the task has ended. One that is
/// cancelled or expired but still queued is ended by the next submission that wants the slot, unless
/// that is `try_submit`. A forgotten handle only keeps the slot taken.
pub struct ResultSlot<P: Platform, T>(pub(super) Slot<P, T>);

/// The result of a task on a [`Scheduler`](super::Scheduler), to be joined or awaited.
///
/// Dropping it detaches the task, which still runs.
pub struct Handle<P: Platform, T: 'static>(pub(super) RawHandle<P, T, &'static Slot<P, T>>);

impl<P: Platform, T> Handle<P, T> {
    crate::__handle_methods!();
}

shared_result_impls!();
