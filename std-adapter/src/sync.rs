//! The atomics and thread-locals that the pools are built from, switched so that loom can model them.

#[cfg(loom)]
pub(crate) use loom::sync::atomic;
#[cfg(not(loom))]
pub(crate) use std::sync::atomic;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A thread-local with a constant initial value.
macro_rules! local {
    ($($(#[$attr:meta])* static $name:ident: $type:ty = $value:expr;)+) => {$(
        #[cfg(not(loom))]
        std::thread_local!($(#[$attr])* static $name: $type = const { $value });
        #[cfg(loom)]
        loom::thread_local!(static $name: $type = $value);
    )+};
}
pub(crate) use local;

/// For a mutex that is not the platform's. No schedule can depend on one that is held across no
/// call to the platform, and nothing is left half-changed by a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
