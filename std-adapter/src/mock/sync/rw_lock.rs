//! A lock for many readers or one writer.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{self, LockResult, TryLockResult};

use super::claim::{self, Held, Request, guard_traits, lock_methods};
use crate::mock::switch::{Identity, Point};
use crate::platform::simulation::{Access, Effect};

/// As [`std::sync::RwLock`]. Inside a run, a writer that waits for readers keeps new ones out, as
/// on Linux.
pub struct RwLock<T: ?Sized> {
    identity: Identity,
    inner: sync::RwLock<T>,
}

/// As [`std::sync::RwLockReadGuard`].
#[must_use = "the lock is released as soon as this is dropped"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    held: Held<sync::RwLockReadGuard<'a, T>>,
}

/// As [`std::sync::RwLockWriteGuard`].
#[must_use = "the lock is released as soon as this is dropped"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    held: Held<sync::RwLockWriteGuard<'a, T>>,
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
        let (request, point) = (self.request(Access::Shared), Point::here("read"));
        let held = request.take(point, || self.inner.try_read(), || self.inner.read());
        claim::map(held, |held| RwLockReadGuard { held })
    }

    /// As [`read`](Self::read), without blocking.
    ///
    /// # Errors
    ///
    /// If that would block, or it is poisoned.
    #[track_caller]
    pub fn try_read(&self) -> TryLockResult<RwLockReadGuard<'_, T>> {
        let (request, point) = (self.request(Access::Shared), Point::here("try_read"));
        let held = request.try_take(point, || self.inner.try_read());
        claim::try_map(held, |held| RwLockReadGuard { held })
    }

    /// Blocks until the caller has the value to itself.
    ///
    /// # Errors
    ///
    /// If it is poisoned. The error holds the guard.
    #[track_caller]
    pub fn write(&self) -> LockResult<RwLockWriteGuard<'_, T>> {
        let (request, point) = (self.request(Access::Exclusive), Point::here("write"));
        let held = request.take(point, || self.inner.try_write(), || self.inner.write());
        claim::map(held, |held| RwLockWriteGuard { held })
    }

    /// As [`write`](Self::write), without blocking.
    ///
    /// # Errors
    ///
    /// If that would block, or it is poisoned.
    #[track_caller]
    pub fn try_write(&self) -> TryLockResult<RwLockWriteGuard<'_, T>> {
        let (request, point) = (self.request(Access::Exclusive), Point::here("try_write"));
        let held = request.try_take(point, || self.inner.try_write());
        claim::try_map(held, |held| RwLockWriteGuard { held })
    }
}

impl<T: ?Sized> DerefMut for RwLockWriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.held.guard
    }
}
