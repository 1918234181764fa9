//! [`Platform`] for FreeRTOS.
#![allow(unsafe_code)]

use core::ffi::c_void;
use core::ptr;
use core::time::Duration;

use millpond_core::{CriticalSectionLock, Entry, Instant, Platform, ThreadSettings};

use crate::kernel::{self, FOR_EVER, Task};
use crate::stacks::{Slot, Stacks};

/// FreeRTOS on one core. Interrupt handlers may call `try_post` on its pools.
///
/// A pool may be started, and posted to, before the kernel is. A call that has to wait panics
/// there, as it does in an interrupt handler. The clock advances a tick at a time, so a delay
/// or deadline may end up to a tick late, and never early.
///
/// Do not suspend a worker from outside. The pool may have chosen it to find the next task, and then
/// wakes no other: all work waits until it is resumed.
#[derive(Clone, Copy)]
pub struct FreeRtos {
    slots: &'static [Slot],
    memory: *mut u8,
    bytes_each: usize,
    priority: u32,
}

// SAFETY: `memory` points into a static, and only the thread that claims a slot uses its part.
unsafe impl Send for FreeRtos {}
// SAFETY: as for `Send`.
unsafe impl Sync for FreeRtos {}

impl FreeRtos {
    /// A platform whose threads run on `stacks`, at the FreeRTOS priority `priority`.
    ///
    /// # Safety
    ///
    /// The kernel's own rules hold for every call on this platform and its pools:
    ///
    /// - None is made inside a critical section, or with the scheduler suspended.
    /// - A handler that makes one runs at a priority that may use the kernel's `FromISR` calls.
    /// - A task is not deleted during one. After one that can block, the task's control block is
    ///   never freed, since a wake may still be on its way.
    /// - The stacks are large enough for what runs on them.
    pub const unsafe fn new<const THREADS: usize, const BYTES: usize>(
        stacks: &'static Stacks<THREADS, BYTES>,
        priority: u32,
    ) -> Self {
        Self {
            slots: &stacks.slots,
            memory: stacks.memory.start(),
            bytes_each: BYTES,
            priority,
        }
    }

    fn generation_of(&self, task: Task) -> Option<u32> {
        self.slots.iter().find_map(|slot| slot.generation_of(task))
    }
}

/// Names a thread of [`FreeRtos`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    /// `None` in an interrupt handler, or before the kernel starts.
    task: Option<Task>,
    /// Tells apart the threads that have used one stack.
    generation: u32,
}

/// Why [`FreeRtos`] could not start a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum SpawnError {
    /// As many threads are running as the [`Stacks`] have room for.
    #[error("every stack is in use")]
    NoFreeStack,
    /// The [`Stacks`] cannot hold a control block and `configMINIMAL_STACK_SIZE` words.
    #[error("the stacks are too small")]
    StackTooSmall,
    /// The priority is not below `configMAX_PRIORITIES`.
    #[error("the priority is not below configMAX_PRIORITIES")]
    PriorityTooHigh,
}

// SAFETY: panics abort on bare metal, so nothing unwinds. Our own tasks are never deleted, and the
// caller of `new` promised not to free any other that `unpark` can be given. An entry reaches its
// thread through a critical section, which orders it after all that came before `spawn`.
unsafe impl Platform for FreeRtos {
    type Lock = CriticalSectionLock;
    type Thread = Thread;
    type SpawnError = SpawnError;

    fn spawn(&self, _: &ThreadSettings<'_>, entry: Entry) -> Result<(), SpawnError> {
        if self.priority >= kernel::PRIORITIES {
            return Err(SpawnError::PriorityTooHigh);
        }
        if self.bytes_each < kernel::SMALLEST_TASK {
            return Err(SpawnError::StackTooSmall);
        }
        let mut slots = self.slots.iter().enumerate();
        let (index, slot) = slots
            .find(|(_, slot)| slot.claim())
            .ok_or(SpawnError::NoFreeStack)?;

        if let Some(task) = slot.task() {
            // SAFETY: a slot's task is never deleted.
            unsafe { kernel::set_priority(task, self.priority) };
            slot.replace_entry(Some(entry));
            // SAFETY: as above.
            unsafe { kernel::give(task) };
        } else {
            slot.replace_entry(Some(entry));
            // SAFETY: this is the slot's first claim, so its memory is unused. That memory and the
            // slot are static, and the size and priority were checked above.
            unsafe {
                kernel::create(
                    run_threads,
                    ptr::from_ref(slot).cast(),
                    c"millpond".as_ptr(),
                    self.priority,
                    self.memory.add(index * self.bytes_each),
                    self.bytes_each,
                );
            }
        }
        Ok(())
    }

    fn current(&self) -> Thread {
        let task = kernel::current();
        let generation = task.and_then(|task| self.generation_of(task)).unwrap_or(0);
        Thread { task, generation }
    }

    fn park(&self, _: &Thread, timeout: Option<Duration>) {
        assert_in_task();
        // SAFETY: the caller is a task.
        unsafe { kernel::take(timeout.map_or(FOR_EVER, ticks_rounded_up)) };
    }

    #[inline]
    fn unpark(thread: &Thread) {
        if let Some(task) = thread.task {
            // SAFETY: see the argument on this `impl`.
            unsafe { kernel::give(task) };
        }
    }

    fn now(&self) -> Instant {
        // SAFETY: the critical section masks the tick interrupt.
        let ticks = critical_section::with(|_| unsafe { kernel::ticks() });
        Instant::from_nanos(ticks * u64::from(kernel::NANOS_PER_TICK))
    }

    fn resolution(&self) -> Duration {
        Duration::new(0, kernel::NANOS_PER_TICK)
    }

    /// Waits until the thread's stack is free for another.
    fn join(&self, thread: &Thread) {
        // The kernel has no join. Sleeping lets a less urgent thread take its last few steps.
        while thread.task.and_then(|task| self.generation_of(task)) == Some(thread.generation) {
            assert_in_task();
            // SAFETY: the caller is a task.
            unsafe { kernel::delay(1) };
        }
    }
}

/// The body of a slot's task.
///
/// # Safety
///
/// `slot` is a `&'static Slot`, and the caller is the task created for it.
unsafe extern "C" fn run_threads(slot: *const c_void) -> ! {
    // SAFETY: the caller's promise.
    let slot = unsafe { &*slot.cast::<Slot>() };
    // Recorded here because an urgent task runs before the call that creates it has returned.
    slot.set_task(kernel::current());
    loop {
        match slot.replace_entry(None) {
            Some(entry) => {
                entry.run();
                slot.release();
            }
            // SAFETY: the caller is a task.
            None => unsafe { kernel::take(FOR_EVER) },
        }
    }
}

fn assert_in_task() {
    assert!(
        kernel::current().is_some(),
        "a pool cannot wait in an interrupt handler, or before the kernel starts"
    );
}

/// Works in 32 bits, which spares a small chip the routine for 64-bit division.
fn ticks_rounded_up(timeout: Duration) -> u32 {
    u32::try_from(timeout.as_secs())
        .unwrap_or(u32::MAX)
        .saturating_mul(kernel::TICKS_PER_SECOND)
        .saturating_add(timeout.subsec_nanos().div_ceil(kernel::NANOS_PER_TICK))
        .min(FOR_EVER - 1)
}
