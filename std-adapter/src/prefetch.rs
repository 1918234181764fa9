//! Asking for a cache line before it is needed.
//!
//! A queue's entries and a task's block were last written by another core, and fetching one costs more
//! than running a tiny task. A lock stops the processor from reading ahead by itself.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// For a line that the caller will soon write. Any address will do, since a hint cannot fault.
#[inline(always)]
pub(crate) fn for_write<T>(address: *const T) {
    // SAFETY: the instruction changes no state that a program can see. Where it is not implemented
    // it is a no-op, as on every x86-64 processor since 2006.
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    _ = address;
}

/// For a line that the caller will only read, and that its writer should keep.
#[inline(always)]
pub(crate) fn for_read<T>(address: *const T) {
    // SAFETY: as for `for_write`.
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    _ = address;
}

/// An address to fetch, which may be stale.
#[derive(Default)]
pub(crate) struct Hint(AtomicUsize);

impl Hint {
    #[inline]
    pub(crate) fn set(&self, address: usize) {
        self.0.store(address, Relaxed);
    }

    #[inline]
    pub(crate) fn for_write(&self) {
        match self.0.load(Relaxed) {
            0 => {}
            address => for_write(ptr::without_provenance::<u8>(address)),
        }
    }
}
