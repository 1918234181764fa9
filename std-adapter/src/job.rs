//! How the hosted pools store a task.

/// Room for a closure of 40 bytes and a pointer to its result. With its vtable and sequence
/// number, a queued task is then 64 bytes.
pub(crate) type Buffer = [u64; 6];

pub(crate) type Job = millpond_core::internal::Job<Buffer>;
