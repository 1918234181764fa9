//! The system allocator, with a meter that is off while anything is timed.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

static METERING: CachePadded<AtomicBool> = CachePadded::new(AtomicBool::new(false));
static GROWTH: AtomicIsize = AtomicIsize::new(0);

/// Calls `f`, and gives the bytes that were requested and not freed meanwhile, on any thread.
pub fn growth<T>(f: impl FnOnce() -> T) -> (isize, T) {
    GROWTH.store(0, Relaxed);
    METERING.store(true, Relaxed);
    let value = f();
    METERING.store(false, Relaxed);
    (GROWTH.load(Relaxed), value)
}

fn meter(bytes: isize) {
    if METERING.load(Relaxed) {
        GROWTH.fetch_add(bytes, Relaxed);
    }
}

struct Metered;

#[global_allocator]
static ALLOCATOR: Metered = Metered;

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        meter(layout.size() as isize);
        // SAFETY: our caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        meter(-(layout.size() as isize));
        // SAFETY: our caller keeps the same contract, and the block came from `System`.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        meter(size as isize - layout.size() as isize);
        // SAFETY: our caller keeps the same contract, and the block came from `System`.
        unsafe { System.realloc(block, layout, size) }
    }
}
