//! A lock for one thread at a time.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{self, LockResult, TryLockResult};

use super::claim::{self, Held, Request, guard_traits, lock_methods};
use crate::mock::switch::{Identity, Point};
use crate::platform::simulation::{Access, Effect};

/// As [`std::sync::Mutex`].
pub struct Mutex<T: ?Sized> {
    identity: Identity,
    inner: sync::Mutex<T>,
}

/// As [`std::sync::MutexGuard`].
#[must_use = "the lock is released as soon as this is dropped"]
pub struct MutexGuard<'a, T: ?Sized> {
    pub(super) mutex: &'a Mutex<T>,
    pub(super) held: Held<sync::MutexGuard<'a, T>>,
}

lock_methods!(Mutex);
guard_traits!(MutexGuard);

impl<T: ?Sized> Mutex<T> {
    /// Blocks until the caller has the lock.
    ///
    /// # Errors
    ///
    /// If it is poisoned. The error holds the guard.
    #[track_caller]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        self.lock_at(Point::here("lock"))
    }

    /// Takes the lock if it is free.
    ///
    /// # Errors
    ///
    /// If it is held, or poisoned.
    #[track_caller]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        let request = self.request(Access::Exclusive);
        let held = request.try_take(Point::here("try_lock"), || self.inner.try_lock());
        claim::try_map(held, |held| MutexGuard { mutex: self, held })
    }

    pub(super) fn lock_at(&self, point: Point) -> LockResult<MutexGuard<'_, T>> {
        let request = self.request(Access::Exclusive);
        let held = request.take(point, || self.inner.try_lock(), || self.inner.lock());
        claim::map(held, |held| MutexGuard { mutex: self, held })
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.held.guard
    }
}
