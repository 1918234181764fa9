//! The atomics and thread-locals that the pools are built from, switched so that loom can model them.

#[cfg(loom)]
use loom::sync::Mutex as Modelled;
#[cfg(loom)]
pub(crate) use loom::sync::atomic;
#[cfg(not(loom))]
use std::sync::Mutex as Modelled;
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

/// A value behind such a mutex, which loom can see.
pub(crate) struct Brief<T>(Modelled<T>);

impl<T> Brief<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Modelled::new(value))
    }

    #[inline]
    pub(crate) fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    #[inline]
    pub(crate) fn replace(&self, value: T) -> T {
        self.with(|held| std::mem::replace(held, value))
    }

    pub(crate) fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}
