//! Taking one of the user's locks: first in the run's records, where a wait can be scheduled, and
//! then std's lock inside it, which is free by then and keeps the data and the poison.

use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};

use crate::platform::simulation::{Access, Effect, Identity, Member, ObjectId, Point};

/// The run's record that this thread holds a lock. It is empty outside a run.
///
/// A guard declares it before std's guard, so that it is dropped first: its switch point comes while
/// the lock is still held, which a `try_lock` can notice, and none comes between the two releases.
pub(super) struct Claim(Option<ObjectId>);

impl Claim {
    pub(super) fn take(lock: &Identity, point: Point, access: Access) -> Self {
        let id = lock.switch(point, Effect::Acquire(access));
        lock.in_run(|me, id| me.expect_not_abandoned(id, access));
        Self(id)
    }

    pub(super) fn try_take(lock: &Identity, point: Point, access: Access) -> Option<Self> {
        let id = lock.switch(point, Effect::Write);
        let is_taken = lock.in_run(|me, id| {
            let threads = &mut me.world().threads;
            let is_free = threads.blockers(id, access).next().is_none();
            if is_free {
                threads.acquire(me.id, id, access, point.site);
            }
            is_free
        });
        (is_taken != Some(false)).then(|| Self(id))
    }

    /// Gives the claim up with no switch point.
    pub(super) fn release(&mut self) {
        if let Some(id) = self.0.take() {
            Member::with(|me| me.world().threads.release(me.id, id));
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.0.is_some() {
            Point::without_site("unlock").switch_on(self.0, Effect::Release);
            self.release();
        }
    }
}

/// Changes the value, and keeps the poison.
pub(super) fn map<A, B>(result: LockResult<A>, f: impl FnOnce(A) -> B) -> LockResult<B> {
    match result {
        Ok(value) => Ok(f(value)),
        Err(error) => Err(PoisonError::new(f(error.into_inner()))),
    }
}

/// As [`map`].
pub(super) fn try_map<A, B>(result: TryLockResult<A>, f: impl FnOnce(A) -> B) -> TryLockResult<B> {
    match result {
        Ok(value) => Ok(f(value)),
        Err(TryLockError::Poisoned(error)) => Ok(map(Err(error), f)?),
        Err(TryLockError::WouldBlock) => Err(TryLockError::WouldBlock),
    }
}

/// What `Mutex` and `RwLock` have in common. Each has an `identity` and an `inner` lock of std's.
macro_rules! lock_methods {
    ($lock:ident) => {
        impl<T> $lock<T> {
            /// A lock that nobody holds. Reports name it by the line of this call.
            #[track_caller]
            pub const fn new(value: T) -> Self {
                Self {
                    identity: Identity::new(stringify!($lock)),
                    inner: std::sync::$lock::new(value),
                }
            }

            /// Gives up the lock for its value.
            ///
            /// # Errors
            ///
            /// If it is poisoned. The error holds the value.
            pub fn into_inner(self) -> LockResult<T> {
                self.inner.into_inner()
            }
        }

        impl<T: ?Sized> $lock<T> {
            /// The value, which needs no locking since nobody else can reach it.
            ///
            /// # Errors
            ///
            /// If it is poisoned. The error holds the reference.
            pub fn get_mut(&mut self) -> LockResult<&mut T> {
                self.inner.get_mut()
            }

            /// Whether a thread has panicked while it had the value to itself.
            #[track_caller]
            pub fn is_poisoned(&self) -> bool {
                self.identity
                    .switch(Point::here("is_poisoned"), Effect::Read);
                self.inner.is_poisoned()
            }

            /// Forgets any such panic.
            #[track_caller]
            pub fn clear_poison(&self) {
                self.identity
                    .switch(Point::here("clear_poison"), Effect::Write);
                self.inner.clear_poison();
            }
        }

        impl<T: Default> Default for $lock<T> {
            #[track_caller]
            fn default() -> Self {
                Self::new(T::default())
            }
        }

        impl<T> From<T> for $lock<T> {
            #[track_caller]
            fn from(value: T) -> Self {
                Self::new(value)
            }
        }

        impl<T: ?Sized + fmt::Debug> fmt::Debug for $lock<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.inner.fmt(f)
            }
        }
    };
}
pub(super) use lock_methods;

/// For a guard with std's as its field `inner`.
macro_rules! guard_traits {
    ($guard:ident) => {
        impl<T: ?Sized> Deref for $guard<'_, T> {
            type Target = T;

            fn deref(&self) -> &T {
                &self.inner
            }
        }

        impl<T: ?Sized + fmt::Debug> fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }

        impl<T: ?Sized + fmt::Display> fmt::Display for $guard<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    };
}
pub(super) use guard_traits;
