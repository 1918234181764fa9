//! Settings that cannot be used.

use std::error::Error;

use crate::group::{MAX_DEPTH, Weight};

pub(crate) const MAX_THREADS: usize = 4096;
/// A panic in a debug build can take three quarters of this, and an overflow aborts the process.
pub(crate) const MIN_STACK_SIZE: usize = 64 << 10;

/// Why a pool or a group could not be built, or changed. No thread is left behind.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// More than 4,096 threads were asked for: this many.
    #[error("too many threads: {0} were asked for, and the most is {MAX_THREADS}")]
    TooManyThreads(usize),
    /// The thread name, given here, holds a NUL character.
    #[error("invalid thread name {0:?}: it holds a NUL character")]
    InvalidThreadName(String),
    /// The platform refused to start a thread.
    #[error("could not spawn a worker thread: {0}")]
    Spawn(#[source] Box<dyn Error + Send + Sync>),
    /// A group's weight, given here, is not from 1 to 10,000.
    #[error("invalid weight {0}: it must be from {least} to {most}", least = Weight::RANGE.start(), most = Weight::RANGE.end())]
    InvalidWeight(u32),
    /// A group would have been more than 8 levels inside its pool.
    #[error("groups are nested too deeply: the most is {MAX_DEPTH} levels")]
    TooDeep,
    /// The pool was built with `work_sharing(false)`, so each of its queues needs its own worker.
    #[error("the thread count cannot change: the pool was built without work sharing")]
    NotResizable,
    /// The pool has been stopped.
    #[error("the thread count cannot change: the pool has been stopped")]
    Stopped,
    /// The stack size, given here in bytes, is under 64 KiB.
    #[error("stack_size is too small: {0} bytes were asked for, and the least is {MIN_STACK_SIZE} ({kib} KiB)", kib = MIN_STACK_SIZE >> 10)]
    StackTooSmall(usize),
}
