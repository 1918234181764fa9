//! Data behind a platform's lock.
#![allow(unsafe_code)]

use core::cell::{Cell, UnsafeCell};

use crate::Lock;

/// A value that can be reached only with its lock held.
#[repr(C)] // The lock shares a cache line with the first fields of the value.
pub struct Mutex<L, T: ?Sized> {
    lock: L,
    /// A critical section can be re-entered, and this keeps that from aliasing the value.
    is_borrowed: Cell<bool>,
    value: UnsafeCell<T>,
}

// SAFETY: the cells are touched only inside `Lock::with`, which admits one thread at a time.
unsafe impl<L: Lock, T: Send + ?Sized> Sync for Mutex<L, T> {}

/// Ends a borrow, even by unwinding.
struct Borrow<'a>(&'a Cell<bool>);

impl Drop for Borrow<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.set(false);
    }
}

impl<L: Lock, T> Mutex<L, T> {
    pub const fn new(value: T) -> Self {
        Self {
            lock: L::UNLOCKED,
            is_borrowed: Cell::new(false),
            value: UnsafeCell::new(value),
        }
    }
}

impl<L: Lock, T: ?Sized> Mutex<L, T> {
    /// Calls `f` with the lock held. `f` must not run user code, nor call the platform.
    #[inline(always)]
    pub fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        self.lock.with(
            #[inline(always)]
            || {
                assert!(!self.is_borrowed.replace(true), "a lock was re-entered");
                let _borrow = Borrow(&self.is_borrowed);
                // SAFETY: the lock keeps other threads out, and the flag keeps this one from
                // coming in again until the reference has gone.
                f(unsafe { &mut *self.value.get() })
            },
        )
    }
}
