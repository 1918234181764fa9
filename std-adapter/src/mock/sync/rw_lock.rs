//! A lock for many readers or one writer.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{self, LockResult, TryLockError, TryLockResult};

use super::claim::{self, Claim, guard_traits, lock_methods};
use crate::platform::simulation::{Access, Effect, Identity, Point};

/// As [`std::sync::RwLock`]. Inside a run, a writer that waits for readers keeps new ones out, as
/// on Linux.
pub struct RwLock<T: ?Sized> {
    identity: Identity,
    inner: sync::RwLock<T>,
}

/// As [`std::sync::RwLockReadGuard`].
#[must_use = "the lock is released as soon as this is dropped"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    _claim: Claim,
    inner: sync::RwLockReadGuard<'a, T>,
}

/// As [`std::sync::RwLockWriteGuard`].
#[must_use = "the lock is released as soon as this is dropped"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    _claim: Claim,
    inner: sync::RwLockWriteGuard<'a, T>,
}

lock_methods!(RwLock);
guard_traits!(RwLockReadGuard);
guard_traits!(RwLockWriteGuard);

impl<T: ?Sized> RwLock<T> {
    /// Blocks until the caller may read.
    ///
    /// # Errors
    ///
    /// If it is poisoned. The error holds the guard.
    #[track_caller]
    pub fn read(&self) -> LockResult<RwLockReadGuard<'_, T>> {
        let _claim = Claim::take(&self.identity, Point::here("read"), Access::Shared);
        claim::map(self.inner.read(), |inner| RwLockReadGuard { _claim, inner })
    }

    /// As [`read`](Self::read), without blocking.
    ///
    /// # Errors
    ///
    /// If that would block, or it is poisoned.
    #[track_caller]
    pub fn try_read(&self) -> TryLockResult<RwLockReadGuard<'_, T>> {
        let claim = Claim::try_take(&self.identity, Point::here("try_read"), Access::Shared);
        let _claim = claim.ok_or(TryLockError::WouldBlock)?;
        let locked = self.inner.try_read();
        claim::try_map(locked, |inner| RwLockReadGuard { _claim, inner })
    }

    /// Blocks until the caller has the value to itself.
    ///
    /// # Errors
    ///
    /// If it is poisoned. The error holds the guard.
    #[track_caller]
    pub fn write(&self) -> LockResult<RwLockWriteGuard<'_, T>> {
        let _claim = Claim::take(&self.identity, Point::here("write"), Access::Exclusive);
        claim::map(self.inner.write(), |inner| RwLockWriteGuard {
            _claim,
            inner,
        })
    }

    /// As [`write`](Self::write), without blocking.
    ///
    /// # Errors
    ///
    /// If that would block, or it is poisoned.
    #[track_caller]
    pub fn try_write(&self) -> TryLockResult<RwLockWriteGuard<'_, T>> {
        let claim = Claim::try_take(&self.identity, Point::here("try_write"), Access::Exclusive);
        let _claim = claim.ok_or(TryLockError::WouldBlock)?;
        let locked = self.inner.try_write();
        claim::try_map(locked, |inner| RwLockWriteGuard { _claim, inner })
    }
}

impl<T: ?Sized> DerefMut for RwLockWriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}
