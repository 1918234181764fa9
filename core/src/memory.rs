//! Where an engine keeps what grows with its workers and its timed work.

use crate::state::TimerStore;

pub trait Memory: 'static {
    /// One `T` for each worker, or for each queue.
    type Table<T: Send + Sync>: AsRef<[T]> + Send + Sync;
    type Timers<J: Send>: TimerStore<J>;

    /// Whether flash counts for more than a call through a pointer, so code is linked only if used.
    const IS_SCARCE: bool;
}

/// On the heap.
#[cfg(feature = "alloc")]
pub struct Growable;

#[cfg(feature = "alloc")]
impl Memory for Growable {
    type Table<T: Send + Sync> = alloc::boxed::Box<[T]>;
    type Timers<J: Send> = crate::state::GrowableTimers<J>;

    const IS_SCARCE: bool = false;
}
