//! Results that nobody blocks for.

use super::Platform;
use super::driver::Threadless;
use crate::scheduler::handle::{Owner, RawHandle, shared_handle_impls};
use crate::scheduler::result_slot::Slot;

/// Storage for one task's result, to be put in a `static`. It can be used again
/// [as the threaded one can](crate::ResultSlot).
pub struct ResultSlot<P: Platform, T>(pub(super) Slot<Threadless<P::Lock>, T>);

/// The result of a task on a polled [`Scheduler`](super::Scheduler), to be awaited or taken with
/// [`try_join`](Self::try_join).
///
/// Dropping it detaches the task, which still runs.
pub struct Handle<P: Platform, T: 'static>(pub(super) RawHandle<Threadless<P::Lock>, T, dyn Owner>);

shared_handle_impls!();
