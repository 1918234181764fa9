//! Counting the allocations of chosen threads, so that tests can run side by side.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::SeqCst};

thread_local! {
    static LEDGER: Cell<Option<&'static Ledger>> = const { Cell::new(None) };
}

/// What the threads that have [enrolled](Self::enrol) did with the [`CountingAllocator`].
#[derive(Debug, Default)]
pub struct Ledger {
    allocations: AtomicUsize,
    live_bytes: AtomicIsize,
}

impl Ledger {
    /// A ledger at zero.
    pub const fn new() -> Self {
        Self {
            allocations: AtomicUsize::new(0),
            live_bytes: AtomicIsize::new(0),
        }
    }

    /// Counts the calling thread here from now on.
    ///
    /// # Panics
    ///
    /// If [`CountingAllocator`] is not the global allocator, since every count would be zero.
    pub fn enrol(&'static self) {
        LEDGER.set(Some(self));
        let before = self.allocations();
        drop(std::hint::black_box(Box::new(0_u8)));
        assert!(self.allocations() > before, "nothing counts allocations");
    }

    /// Allocations so far. Each reallocation is one.
    pub fn allocations(&self) -> usize {
        self.allocations.load(SeqCst)
    }

    /// Bytes allocated, less bytes freed.
    pub fn live_bytes(&self) -> isize {
        self.live_bytes.load(SeqCst)
    }
}

/// The system allocator, reporting to each thread's [`Ledger`]. Make it the `#[global_allocator]`.
#[derive(Debug)]
pub struct CountingAllocator;

// SAFETY: every request goes to `System` unchanged. Counting neither allocates nor unwinds, since
// the thread-local is constant-initialised and has no destructor.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if let Some(ledger) = LEDGER.get() {
            ledger.allocations.fetch_add(1, SeqCst);
            ledger.live_bytes.fetch_add(layout.size() as isize, SeqCst);
        }
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if let Some(ledger) = LEDGER.get() {
            ledger.live_bytes.fetch_sub(layout.size() as isize, SeqCst);
        }
        // SAFETY: `block` came from `System`, through `alloc`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}
