//! Static memory for tasks, and the record of what runs in it.
#![allow(unsafe_code)]

use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;

use critical_section::Mutex;
use millpond_core::Entry;

use crate::kernel::Task;

/// Memory for `THREADS` threads at a time. Each has `BYTES` for its stack and control block.
///
/// Several pools may share it. When a pool has shut down, its stacks are free for the next.
pub struct Stacks<const THREADS: usize, const BYTES: usize> {
    pub(crate) slots: [Slot; THREADS],
    pub(crate) memory: Memory<[[u8; BYTES]; THREADS]>,
}

impl<const THREADS: usize, const BYTES: usize> Stacks<THREADS, BYTES> {
    /// Unused stacks. `BYTES` must be a multiple of 16, or this does not compile.
    pub const fn new() -> Self {
        const { assert!(BYTES.is_multiple_of(16), "BYTES must be a multiple of 16") };
        Self {
            slots: [const { Slot::new() }; THREADS],
            memory: Memory(UnsafeCell::new(MaybeUninit::uninit())),
        }
    }
}

impl<const THREADS: usize, const BYTES: usize> Default for Stacks<THREADS, BYTES> {
    fn default() -> Self {
        Self::new()
    }
}

#[repr(align(16))]
pub(crate) struct Memory<T>(UnsafeCell<MaybeUninit<T>>);

// SAFETY: Rust never reads or writes it. Each part goes to the kernel once, when its slot is first
// claimed.
unsafe impl<T> Sync for Memory<T> {}

impl<T> Memory<T> {
    pub(crate) const fn start(&self) -> *mut u8 {
        self.0.get().cast()
    }
}

/// One kernel task, which runs one thread after another. It is never deleted, so no handle dangles.
pub(crate) struct Slot(Mutex<State>);

struct State {
    /// Created by the first claim.
    task: Cell<Option<Task>>,
    /// How many threads have ended here.
    generation: Cell<u32>,
    claimed: Cell<bool>,
    entry: Cell<Option<Entry>>,
}

impl Slot {
    const fn new() -> Self {
        Self(Mutex::new(State {
            task: Cell::new(None),
            generation: Cell::new(0),
            claimed: Cell::new(false),
            entry: Cell::new(None),
        }))
    }

    fn with<R>(&self, f: impl FnOnce(&State) -> R) -> R {
        critical_section::with(|section| f(self.0.borrow(section)))
    }

    /// Reserves the slot for a new thread, if it is free.
    pub(crate) fn claim(&self) -> bool {
        self.with(|state| !state.claimed.replace(true))
    }

    /// Frees the slot: its thread has ended.
    pub(crate) fn release(&self) {
        self.with(|state| {
            state.generation.set(state.generation.get().wrapping_add(1));
            state.claimed.set(false);
        });
    }

    pub(crate) fn task(&self) -> Option<Task> {
        self.with(|state| state.task.get())
    }

    pub(crate) fn set_task(&self, task: Option<Task>) {
        self.with(|state| state.task.set(task));
    }

    /// The slot's generation, if `task` is the one that runs here.
    pub(crate) fn generation_of(&self, task: Task) -> Option<u32> {
        self.with(|state| (state.task.get() == Some(task)).then(|| state.generation.get()))
    }

    pub(crate) fn replace_entry(&self, entry: Option<Entry>) -> Option<Entry> {
        self.with(|state| state.entry.replace(entry))
    }
}
