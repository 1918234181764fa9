//! Recycled memory for tasks, which `malloc` would make three times as slow.
//!
//! Each thread caches free blocks by size. One thread often allocates what another frees, so they
//! trade batches through their pool's [`Depot`]. Every block comes from the global allocator with the
//! layout of its size class, so any thread may free any of them.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::{RefCell, RefMut};
use std::mem;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, Weak};

use crate::prefetch;
use crate::sync::lock;

/// Sizes are multiples of a cache line, and blocks are aligned to one, so that no two share it.
const LINE: usize = 64;
const CLASSES: usize = 8;
const BATCH: usize = 64;

/// The bytes that a depot keeps while its pool is busy, and while it is idle.
const BUSY_LIMIT: usize = 32 << 20;
const IDLE_LIMIT: usize = 160 << 10;

thread_local! {
    static CACHE: RefCell<Cache> = const { RefCell::new(Cache::new()) };
}

/// `None` for a value that goes straight to the allocator. So does every value under a tool that
/// watches the allocator for use after free.
const fn class_of(layout: Layout) -> Option<usize> {
    let class = layout.size().saturating_sub(1) / LINE;
    let is_watched = cfg!(any(loom, miri, millpond_sanitize));
    if class < CLASSES && layout.align() <= LINE && !is_watched {
        Some(class)
    } else {
        None
    }
}

/// It has a line to spare. Aligning the block within that is several times as fast as asking the
/// allocator to.
fn layout_of(class: usize) -> Layout {
    Layout::array::<u8>(LINE * (class + 2)).expect("a class is small")
}

/// The byte before the block says how far it is from the start of its allocation.
fn allocate_block(class: usize) -> NonNull<u8> {
    let start = allocate_fresh(layout_of(class));
    let offset = LINE - start.as_ptr().addr() % LINE;
    // SAFETY: the offset is from 1 to `LINE`, so the byte and the block are both in the allocation.
    unsafe {
        start.add(offset - 1).write(offset as u8);
        start.add(offset)
    }
}

/// # Safety
///
/// `block` came from [`allocate_block`] with this `class`, and is not used again.
unsafe fn free_block(block: NonNull<u8>, class: usize) {
    // SAFETY: the caller's promise. Nothing else writes the byte before a block.
    unsafe {
        let start = block.sub(block.sub(1).read().into());
        alloc::dealloc(start.as_ptr(), layout_of(class));
    }
}

fn allocate_fresh(layout: Layout) -> NonNull<u8> {
    assert!(layout.size() > 0);
    // SAFETY: the size is not zero.
    NonNull::new(unsafe { alloc::alloc(layout) })
        .unwrap_or_else(|| alloc::handle_alloc_error(layout))
}

/// Uninitialised memory for a `T`.
#[inline]
pub(super) fn allocate<T>(depot: &Arc<Depot>) -> NonNull<T> {
    let Some(class) = (const { class_of(Layout::new::<T>()) }) else {
        return allocate_fresh(Layout::new::<T>()).cast();
    };
    let cached = CACHE.try_with(|cache| cache.borrow_mut().take(class, depot));
    cached.unwrap_or_else(|_| allocate_block(class)).cast()
}

/// Drops the `T` in `block`, and frees the block.
///
/// # Safety
///
/// `block` came from [`allocate::<T>`](allocate), holds a `T`, and is not used again.
#[inline]
pub(super) unsafe fn free<T>(block: NonNull<T>) {
    // SAFETY: the caller's promise.
    unsafe { block.drop_in_place() };
    let Some(class) = (const { class_of(Layout::new::<T>()) }) else {
        // SAFETY: `allocate` used this layout.
        return unsafe { alloc::dealloc(block.as_ptr().cast(), Layout::new::<T>()) };
    };
    let cached = CACHE.try_with(|cache| cache.borrow_mut().put(class, block.cast()));
    if cached.is_err() {
        // SAFETY: `allocate` used this class.
        unsafe { free_block(block.cast(), class) };
    }
}

/// A `Box` in recycled memory.
pub(crate) struct Block<T>(NonNull<T>);

// SAFETY: it owns its value, as a `Box` does.
unsafe impl<T: Send> Send for Block<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for Block<T> {}

impl<T> Block<T> {
    #[inline]
    pub(crate) fn new(depot: &Arc<Depot>, value: T) -> Self {
        let block = allocate(depot);
        // SAFETY: the memory is fresh, and fits a `T`.
        unsafe { block.write(value) };
        Self(block)
    }
}

impl<T> Deref for Block<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: it holds a `T` until it is dropped.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Drop for Block<T> {
    /// It passes the pointer by value, so that whatever holds a block can stay in registers.
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        unsafe fn release<T>(block: NonNull<T>) {
            // SAFETY: the caller's promise, which is that of `free`.
            unsafe { free(block) };
        }
        // SAFETY: `new` allocated and filled it.
        unsafe { release(self.0) };
    }
}

/// Free blocks of one class, which it owns.
struct Batch {
    class: usize,
    blocks: Vec<NonNull<u8>>,
}

// SAFETY: the blocks hold nothing.
unsafe impl Send for Batch {}

impl Batch {
    const fn new(class: usize) -> Self {
        let blocks = Vec::new();
        Self { class, blocks }
    }

    fn bytes(&self) -> usize {
        self.blocks.len() * layout_of(self.class).size()
    }

    /// Moves up to `count` of the blocks that were freed last.
    fn move_to(&mut self, other: &mut Self, count: usize) {
        let kept = self.blocks.len().saturating_sub(count);
        other.blocks.extend(self.blocks.drain(kept..));
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        for block in self.blocks.drain(..) {
            // SAFETY: a batch holds only free blocks of its class.
            unsafe { free_block(block, self.class) };
        }
    }
}

const fn empty_classes() -> [Batch; CLASSES] {
    let mut classes = [const { Batch::new(0) }; CLASSES];
    let mut class = 0;
    while class < CLASSES {
        classes[class].class = class;
        class += 1;
    }
    classes
}

struct Cache {
    classes: [Batch; CLASSES],
    /// That of the pool which this thread last allocated or worked for.
    depot: Weak<Depot>,
}

impl Cache {
    const fn new() -> Self {
        Self {
            classes: empty_classes(),
            depot: Weak::new(),
        }
    }

    #[inline]
    fn take(&mut self, class: usize, depot: &Arc<Depot>) -> NonNull<u8> {
        let blocks = &mut self.classes[class].blocks;
        if let Some(soon) = blocks.get(blocks.len().wrapping_sub(4)) {
            (0..=class)
                .for_each(|line| prefetch::for_write(soon.as_ptr().wrapping_add(LINE * line)));
        }
        blocks.pop().unwrap_or_else(|| self.refill(class, depot))
    }

    #[cold]
    fn refill(&mut self, class: usize, depot: &Arc<Depot>) -> NonNull<u8> {
        if self.depot.as_ptr() != Arc::as_ptr(depot) {
            self.depot = Arc::downgrade(depot);
        }
        let own = &mut self.classes[class];
        let mut stock = lock(&depot.0);
        stock.limit = BUSY_LIMIT;
        stock.classes[class].move_to(own, BATCH);
        drop(stock);
        (own.blocks.pop()).unwrap_or_else(|| allocate_block(class))
    }

    #[inline]
    fn put(&mut self, class: usize, block: NonNull<u8>) {
        self.classes[class].blocks.push(block);
        if self.classes[class].blocks.len() == 2 * BATCH {
            self.spill(class);
        }
    }

    #[cold]
    fn spill(&mut self, class: usize) {
        let own = &mut self.classes[class];
        if let Some(depot) = self.depot.upgrade()
            && let mut stock = lock(&depot.0)
            && stock.bytes() < stock.limit
        {
            return own.move_to(&mut stock.classes[class], BATCH);
        }
        own.move_to(&mut Batch::new(class), BATCH);
    }
}

/// The free blocks that one pool's threads share.
pub(crate) struct Depot(Mutex<Stock>);

struct Stock {
    classes: [Batch; CLASSES],
    limit: usize,
}

impl Stock {
    fn bytes(&self) -> usize {
        self.classes.iter().map(Batch::bytes).sum()
    }
}

impl Depot {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(Stock {
            classes: empty_classes(),
            limit: IDLE_LIMIT,
        })))
    }

    /// Has the calling thread leave its surplus here.
    pub(crate) fn adopt(self: &Arc<Self>) {
        _ = CACHE.try_with(|cache| cache.borrow_mut().depot = Arc::downgrade(self));
    }

    /// The pool has gone idle.
    pub(crate) fn trim(&self) {
        let (mut stock, mut surplus) = (lock(&self.0), empty_classes());
        stock.limit = IDLE_LIMIT;
        let bytes = stock.bytes();
        if bytes > IDLE_LIMIT {
            for (own, surplus) in stock.classes.iter_mut().zip(&mut surplus) {
                let len = own.blocks.len();
                own.move_to(surplus, len - len * (IDLE_LIMIT / LINE) / (bytes / LINE));
                own.blocks.shrink_to_fit();
            }
        }
        drop(stock); // Before the surplus is freed.
    }
}

/// A thread that drops a pool keeps nothing of it.
impl Drop for Depot {
    fn drop(&mut self) {
        let empty = |mut cache: RefMut<'_, Cache>| mem::replace(&mut *cache, Cache::new());
        _ = CACHE.try_with(|cache| cache.try_borrow_mut().map(empty));
    }
}
