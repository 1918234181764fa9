//! A lock for one thread at a time.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{self, LockResult, TryLockError, TryLockResult};

use super::claim::{self, Claim, guard_traits, lock_methods};
use crate::platform::simulation::{Access, Effect, Identity, Point};

/// As [`std::sync::Mutex`].
pub struct Mutex<T: ?Sized> {
    identity: Identity,
    inner: sync::Mutex<T>,
}

/// As [`std::sync::MutexGuard`].
#[must_use = "the lock is released as soon as this is dropped"]
pub struct MutexGuard<'a, T: ?Sized> {
    pub(super) mutex: &'a Mutex<T>,
    pub(super) claim: Claim,
    pub(super) inner: sync::MutexGuard<'a, T>,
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
        let claim = Claim::try_take(&self.identity, Point::here("try_lock"), Access::Exclusive);
        let claim = claim.ok_or(TryLockError::WouldBlock)?;
        claim::try_map(self.inner.try_lock(), |inner| self.guard(claim, inner))
    }

    pub(super) fn lock_at(&self, point: Point) -> LockResult<MutexGuard<'_, T>> {
        let claim = Claim::take(&self.identity, point, Access::Exclusive);
        claim::map(self.inner.lock(), |inner| self.guard(claim, inner))
    }

    pub(super) fn guard<'a>(
        &'a self,
        claim: Claim,
        inner: sync::MutexGuard<'a, T>,
    ) -> MutexGuard<'a, T> {
        MutexGuard {
            mutex: self,
            claim,
            inner,
        }
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}
