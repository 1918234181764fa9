//! The kernel has no wake token for a task, so each is given a binary semaphore when it first asks.
#![allow(unsafe_code)]

use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32};

use rt::sync::Sem;

/// How many tasks may call pools, workers included. One more panics.
pub const MAX_TASKS: usize = 16;

unsafe extern "C" {
    /// Changes only in a switch, so a task always reads itself. Null before the kernel starts.
    static mut rt_active_task: *mut c_void;
    safe fn rt_interrupt_is_active() -> bool;
}

/// The task that has each token. Tasks are static, so none is ever given back.
static OWNERS: [AtomicPtr<c_void>; MAX_TASKS] =
    [const { AtomicPtr::new(ptr::null_mut()) }; MAX_TASKS];
/// How many threads have ended on each of those tasks.
static GENERATIONS: [AtomicU32; MAX_TASKS] = [const { AtomicU32::new(0) }; MAX_TASKS];
static TOKENS: [Sem; MAX_TASKS] = {
    let mut tokens = [const { MaybeUninit::uninit() }; MAX_TASKS];
    let mut index = 0;
    while index < MAX_TASKS {
        let home = (&raw const TOKENS).cast::<Sem>().wrapping_add(index);
        // SAFETY: `home` is where this semaphore will be.
        tokens[index].write(unsafe { Sem::init(home, 0, 1) });
        index += 1;
    }
    // SAFETY: the loop has written every element.
    unsafe { core::mem::transmute::<[MaybeUninit<Sem>; MAX_TASKS], _>(tokens) }
};

/// Names a thread of [`Rt`](crate::Rt).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    /// [`MAX_TASKS`] in an interrupt handler, or before the kernel starts.
    index: usize,
    generation: u32,
}

impl Thread {
    pub(crate) fn current() -> Self {
        // SAFETY: a read of one aligned word, which no switch can be half-way through.
        let task = unsafe { (&raw const rt_active_task).read_volatile() };
        if task.is_null() || rt_interrupt_is_active() {
            return Self {
                index: MAX_TASKS,
                generation: 0,
            };
        }
        // Tokens are claimed in order, so a task meets its own before any that is free.
        let is_mine = |owner: &AtomicPtr<_>| {
            let claim = owner.compare_exchange(ptr::null_mut(), task, Relaxed, Relaxed);
            claim.is_ok() || claim == Err(task)
        };
        let index = OWNERS
            .iter()
            .position(is_mine)
            .expect("at most MAX_TASKS tasks call pools");
        Self {
            index,
            generation: GENERATIONS[index].load(Relaxed),
        }
    }

    /// Takes the token of this thread, which is the caller, waiting for `ticks` at most.
    pub(crate) fn wait(self, ticks: Option<u32>) {
        let token = TOKENS
            .get(self.index)
            .expect("a pool cannot wait in an interrupt handler, or before the kernel starts");
        match ticks {
            Some(ticks) => _ = token.timed_wait(ticks),
            None => token.wait(),
        }
    }

    pub(crate) fn wake(self) {
        if let Some(token) = TOKENS.get(self.index) {
            token.post();
        }
    }

    /// From now on its task is another thread.
    pub(crate) fn end(self) {
        GENERATIONS[self.index].fetch_add(1, Release);
    }

    pub(crate) fn has_ended(self) -> bool {
        GENERATIONS[self.index].load(Acquire) != self.generation
    }
}
