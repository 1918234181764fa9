//! Results that nobody blocks for.

use super::platform::{Platform, Threadless};
use crate::handle::RawHandle;
use crate::scheduler::results::shared_result_impls;
use crate::task::Slot;

/// Storage for one task's result, to be put in a `static`. It can be used again
/// [as the threaded one can](crate::ResultSlot).
pub struct ResultSlot<P: Platform, T>(pub(super) Slot<Threadless<P>, T>);

/// The result of a task on a polled [`Scheduler`](super::Scheduler), to be awaited or taken with
/// [`try_join`](Self::try_join).
///
/// Dropping it detaches the task, which still runs.
pub struct Handle<P: Platform, T: 'static>(
    pub(super) RawHandle<Threadless<P>, T, &'static Slot<Threadless<P>, T>>,
);

impl<P: Platform, T> Handle<P, T> {
    crate::__handle_methods!(never_blocking:);
}

shared_result_impls!();
