//! The lock a platform chooses, and two ready-made ones.
#![allow(unsafe_code)]

use core::cell::Cell;

/// Mutual exclusion for the short sections in which a pool changes its own state.
///
/// No user code runs under it, and nothing sleeps. A thread holds at most two locks at once, and
/// never takes the same one twice.
///
/// # Safety
///
/// Calls of [`with`](Self::with) on one lock from different threads, or from a thread and an
/// interrupt handler, never overlap, and the end of each happens before the start of the next.
/// Taking and releasing the lock never unwinds.
pub unsafe trait Lock: Send + Sync + 'static {
    /// A lock that nobody holds.
    const UNLOCKED: Self;

    /// Calls `f` with the lock held.
    fn with<R>(&self, f: impl FnOnce() -> R) -> R;
}

/// Locks by entering a [`critical_section`]: the choice where interrupt handlers submit tasks.
///
/// The application selects the implementation, as for any user of that crate. If that leaves some
/// interrupts unmasked, as an RTOS or a radio stack may, their handlers must not call the pool. A
/// panic in the implementation aborts.
#[derive(Debug)]
#[non_exhaustive]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct CriticalSectionLock;

// SAFETY: an implementation of `critical-section` must keep every other thread, core and handler
// that may enter a section out of this one, and order sections by an acquire and a release on one
// location that they all share. Sections nest, but only within one thread or handler, which `Lock`
// does not ask to exclude. That contract does not forbid `acquire` or `release` to unwind, so
// `NoUnwind` is armed round both.
unsafe impl Lock for CriticalSectionLock {
    const UNLOCKED: Self = Self;

    #[inline]
    fn with<R>(&self, f: impl FnOnce() -> R) -> R {
        let guard = NoUnwind {
            is_armed: Cell::new(true),
        };
        let result = critical_section::with(|_| {
            // If `f` unwinds, a panic in `release` is a second one, and aborts by itself.
            guard.is_armed.set(false);
            let result = f();
            guard.is_armed.set(true);
            result
        });
        core::mem::forget(guard);
        result
    }
}

/// Turns unwinding into an abort. Where panics abort anyway, it is never dropped.
struct NoUnwind {
    is_armed: Cell<bool>,
}

impl Drop for NoUnwind {
    fn drop(&mut self) {
        assert!(!self.is_armed.get(), "a critical section must not unwind");
    }
}

/// Locks by spinning: for multi-core ports whose threads are never preempted.
///
/// Where an interrupt or a more urgent thread can preempt the holder and then ask for the lock,
/// it spins for ever.
#[derive(Debug)]
pub struct SpinLock(spin::mutex::SpinMutex<()>);

// SAFETY: the mutex's guard is held throughout `f`.
unsafe impl Lock for SpinLock {
    const UNLOCKED: Self = Self(spin::mutex::SpinMutex::new(()));

    #[inline]
    fn with<R>(&self, f: impl FnOnce() -> R) -> R {
        let _guard = self.0.lock();
        f()
    }
}
