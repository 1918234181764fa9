//! Data behind a platform's lock.
#![allow(unsafe_code)]

use core::cell::RefCell;

use crate::Lock;

/// A value that can be reached only with its lock held.
#[repr(C)] // The lock shares a cache line with the first fields of the value.
pub struct Mutex<L, T> {
    lock: L,
    // A critical section can be re-entered; the `RefCell` keeps that from aliasing the value.
    value: RefCell<T>,
}

// SAFETY: the `RefCell` is touched only inside `Lock::with`, which admits one thread at a time.
unsafe impl<L: Lock, T: Send> Sync for Mutex<L, T> {}

impl<L: Lock, T> Mutex<L, T> {
    pub const fn new(value: T) -> Self {
        Self {
            lock: L::UNLOCKED,
            value: RefCell::new(value),
        }
    }

    /// Calls `f` with the lock held. `f` must not run user code, nor call the platform.
    #[inline(always)]
    pub fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        self.lock.with(
            #[inline(always)]
            || f(&mut self.value.borrow_mut()),
        )
    }
}
