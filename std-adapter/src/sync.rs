//! The atomics, cells, lock and thread-locals that the pools are built from, switched so that loom
//! can model them.

use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;
#[cfg(not(loom))]
pub(crate) use std::sync::{OnceLock, atomic};

#[cfg(loom)]
pub(crate) use loom::{cell::UnsafeCell, sync::atomic};

#[cfg(loom)]
use loom::sync::{Mutex as Modelled, MutexGuard as ModelledGuard};
#[cfg(not(loom))]
use spin::mutex::{SpinMutex as Modelled, SpinMutexGuard as ModelledGuard};

use self::atomic::Ordering::{self, Relaxed, SeqCst};
use crate::Instant;
use crate::platform::checked::Locking;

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

/// A lock for short sections, which run no user code and make no call to the platform.
///
/// It is released by a plain store, where a futex needs a swap that costs a tiny task a fifth of its
/// time. So nobody is told when it is free: a contender spins briefly, and then sleeps between tries.
///
/// `mock::explore` may switch threads before one is taken, but never while one is held.
#[derive(Default)]
pub(crate) struct Mutex<T>(Modelled<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Modelled::new(value))
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        let _locking = Locking::begin();
        #[cfg(loom)]
        let guard = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        #[cfg(not(loom))]
        let guard = self.0.try_lock().unwrap_or_else(|| self.contend());
        Guard { guard, _locking }
    }

    #[inline(always)]
    pub(crate) fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        change(&mut self.lock())
    }

    /// It sleeps rather than yields, so that a preempted holder runs even if its priority is lower.
    #[cfg(not(loom))]
    #[cold]
    fn contend(&self) -> ModelledGuard<'_, T> {
        /// About 10 µs in all.
        const SPINS: u32 = 16;
        let (backoff, mut spins) = (crossbeam_utils::Backoff::new(), 0..SPINS);
        loop {
            match spins.next() {
                Some(_) => backoff.spin(),
                None => std::thread::sleep(std::time::Duration::from_micros(20)),
            }
            if !self.0.is_locked()
                && let Some(guard) = self.0.try_lock()
            {
                return guard;
            }
        }
    }

    pub(crate) fn replace(&self, value: T) -> T {
        self.with(|held| std::mem::replace(held, value))
    }

    pub(crate) fn into_inner(self) -> T {
        let value = self.0.into_inner();
        #[cfg(loom)]
        let value = value.unwrap_or_else(PoisonError::into_inner);
        value
    }
}

pub(crate) struct Guard<'a, T> {
    guard: ModelledGuard<'a, T>,
    _locking: Locking,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

/// An instant that threads share. The default is `NEVER`.
pub(crate) struct AtomicInstant(atomic::AtomicU64);

impl Default for AtomicInstant {
    fn default() -> Self {
        Self::new(Instant::NEVER)
    }
}

impl AtomicInstant {
    #[inline]
    pub(crate) fn new(at: Instant) -> Self {
        Self(atomic::AtomicU64::new(at.as_nanos()))
    }

    #[inline]
    pub(crate) fn load(&self, order: Ordering) -> Instant {
        Instant::from_nanos(self.0.load(order))
    }

    #[inline]
    pub(crate) fn store(&self, at: Instant, order: Ordering) {
        self.0.store(at.as_nanos(), order);
    }

    /// Returns whether `at` is earlier than what it held.
    pub(crate) fn bring_forward(&self, at: Instant, order: Ordering) -> bool {
        at.as_nanos() < self.0.fetch_min(at.as_nanos(), order)
    }

    /// Sets it to `NEVER` if it is due by `now`, and returns whether it was.
    pub(crate) fn take_if_due(&self, now: Instant) -> bool {
        let take = |at| (at <= now.as_nanos()).then_some(Instant::NEVER.as_nanos());
        self.0.fetch_update(SeqCst, Relaxed, take).is_ok()
    }
}

/// Takes a mutex that neither the mock nor loom sees, so nothing of theirs may be touched under it.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The standard cell, with the methods of loom's.
#[cfg(not(loom))]
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    #[inline(always)]
    pub(crate) fn new(value: T) -> Self {
        Self(value.into())
    }

    #[inline(always)]
    pub(crate) fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

/// The standard `OnceLock`, with its ordering shown to loom.
#[cfg(loom)]
pub(crate) struct OnceLock<T> {
    value: std::sync::OnceLock<T>,
    is_set: atomic::AtomicBool,
    setting: Mutex<()>,
}

#[cfg(loom)]
impl<T> Default for OnceLock<T> {
    fn default() -> Self {
        Self {
            value: Default::default(),
            is_set: Default::default(),
            setting: Default::default(),
        }
    }
}

#[cfg(loom)]
impl<T> OnceLock<T> {
    pub(crate) fn get(&self) -> Option<&T> {
        self.is_set
            .load(Ordering::Acquire)
            .then(|| self.value.get())?
    }

    pub(crate) fn get_or_init(&self, new: impl FnOnce() -> T) -> &T {
        self.get().unwrap_or_else(|| {
            self.setting.with(|()| {
                let value = self.value.get_or_init(new);
                self.is_set.store(true, Ordering::Release);
                value
            })
        })
    }
}
