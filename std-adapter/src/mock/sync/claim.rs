//! Taking one of the user's locks: first in the run's records, where a wait can be scheduled, and
//! then std's lock inside it, which is free by then and keeps the data and the poison.

use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};

use crate::mock::switch::{Identity, Point};
use crate::platform::simulation::{Access, Effect, Fault, Member, ObjectId, is_abandoned};

/// One way of taking one lock.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub(super) identity: &'a Identity,
    pub(super) kind: &'static str,
    pub(super) access: Access,
}

/// std's guard, and the run's record of it. The fields are dropped in order, with no switch between.
pub(super) struct Held<G> {
    last_chance: LastChance,
    pub(super) guard: G,
    _record: Record,
}

/// A switch point while the lock is still held, which a `try_lock` can notice.
struct LastChance(Option<ObjectId>);

struct Record(Option<ObjectId>);

impl Request<'_> {
    pub(super) fn take<G>(
        self,
        point: Point,
        try_lock: impl FnOnce() -> TryLockResult<G>,
        lock: impl FnOnce() -> LockResult<G>,
    ) -> LockResult<Held<G>> {
        let in_run = Member::with(|me| {
            let id = self.identity.id(me, self.kind);
            point.step(me, Some(id), Effect::Acquire(self.access));
            id
        });
        let Some(id) = in_run else {
            return map(lock(), |guard| Held::new(guard, None));
        };
        let locked = match try_lock() {
            Ok(guard) => Ok(guard),
            Err(TryLockError::Poisoned(error)) => Err(error),
            // It is in a static, and another run has it.
            Err(TryLockError::WouldBlock) => {
                Member::with(|me| {
                    let object = me.world().objects[id];
                    if is_abandoned(object) {
                        me.fail(Fault::AbandonedLock(id));
                    }
                });
                lock()
            }
        };
        map(locked, |guard| Held::new(guard, in_run))
    }

    pub(super) fn try_take<G>(
        self,
        point: Point,
        try_lock: impl FnOnce() -> TryLockResult<G>,
    ) -> TryLockResult<Held<G>> {
        let in_run = Member::with(|me| {
            let id = self.identity.id(me, self.kind);
            point.step(me, Some(id), Effect::Write);
            let is_free = me.world().try_acquire(id, self.access, point.site);
            is_free.then_some(id).ok_or(TryLockError::WouldBlock)
        });
        let id = in_run.transpose()?;
        match try_lock() {
            Ok(guard) => Ok(Held::new(guard, id)),
            Err(TryLockError::Poisoned(error)) => {
                Err(PoisonError::new(Held::new(error.into_inner(), id)).into())
            }
            Err(TryLockError::WouldBlock) => {
                drop(Record(id));
                Err(TryLockError::WouldBlock)
            }
        }
    }
}

impl<G> Held<G> {
    pub(super) fn new(guard: G, id: Option<ObjectId>) -> Self {
        Self {
            last_chance: LastChance(id),
            guard,
            _record: Record(id),
        }
    }

    /// Gives up the run's record, with no switch point.
    pub(super) fn into_guard(mut self) -> G {
        self.last_chance.0 = None;
        self.guard
    }
}

impl Drop for LastChance {
    fn drop(&mut self) {
        if self.0.is_some() {
            Member::with(|me| Point::in_destructor("unlock").step(me, self.0, Effect::Release));
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if let Some(id) = self.0 {
            Member::with(|me| me.world().release(id));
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
                    identity: Identity::new(),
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
                let point = Point::here("is_poisoned");
                (self.identity).touch(stringify!($lock), point, Effect::Read);
                self.inner.is_poisoned()
            }

            /// Forgets any such panic.
            #[track_caller]
            pub fn clear_poison(&self) {
                let point = Point::here("clear_poison");
                (self.identity).touch(stringify!($lock), point, Effect::Write);
                self.inner.clear_poison();
            }

            fn request(&self, access: Access) -> Request<'_> {
                Request {
                    identity: &self.identity,
                    kind: stringify!($lock),
                    access,
                }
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

/// For a guard with a field `held`.
macro_rules! guard_traits {
    ($guard:ident) => {
        impl<T: ?Sized> Deref for $guard<'_, T> {
            type Target = T;

            fn deref(&self) -> &T {
                &self.held.guard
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
