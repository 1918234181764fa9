//! The lock for several cores and interrupts.
#![allow(unsafe_code)]

use millpond_core::{Lock, SpinLock};

/// Masks this hart's interrupts, and then spins for the other harts.
///
/// In that order: a handler that interrupted the holder would otherwise spin for ever.
pub struct MaskingSpinLock(SpinLock);

// SAFETY: the spin lock is held throughout `f`.
unsafe impl Lock for MaskingSpinLock {
    const UNLOCKED: Self = Self(SpinLock::UNLOCKED);

    fn with<R>(&self, f: impl FnOnce() -> R) -> R {
        riscv::interrupt::free(|| self.0.with(f))
    }
}
