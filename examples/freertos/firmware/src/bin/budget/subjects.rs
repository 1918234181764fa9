//! What is measured: a pool, and the usual alternative of a kernel queue that feeds one task.
#![allow(unsafe_code)]

use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::ptr;
use core::time::Duration;

use firmware::rtos::{self, Task};
use millpond_core::{Config, Priority, Scheduler, TaskOptions};
use millpond_freertos::{FreeRtos, Stacks};
use portable_atomic::{AtomicPtr, Ordering::Relaxed};

use crate::measure::Subject;
use crate::measure::instruments::in_interrupt;
use crate::measure::item::Item;

const WORKER_PRIORITY: u32 = 2;

unsafe extern "C" {
    fn xTaskCatchUpTicks(ticks: u32) -> i32;
    fn vTaskResume(task: *mut c_void);
    fn vTaskSuspend(task: *mut c_void);
    safe fn xTaskGetCurrentTaskHandle() -> *mut c_void;
    fn xQueueGenericCreateStatic(
        slots: u32,
        item_bytes: usize,
        storage: *mut c_void,
        control_block: *mut c_void,
        kind: u8,
    ) -> *mut c_void;
    fn xQueueGenericSendFromISR(
        queue: *mut c_void,
        item: *const c_void,
        more_urgent: &mut i32,
        position: i32,
    ) -> i32;
    fn xQueueReceive(queue: *mut c_void, item: *mut c_void, ticks: u32) -> i32;
}

static STACKS: Stacks<4, 2048> = Stacks::new();

macro_rules! pool {
    ($name:ident, $pool:ident, $slots:literal) => {
        pub struct $name;

        static $pool: Scheduler<FreeRtos, 2, $slots, 16> =
            Scheduler::new(rtos::platform(&STACKS, WORKER_PRIORITY), Config::new());

        impl Subject for $name {
            const SLOTS: u32 = 2 * $slots;

            fn start() {
                $pool.start().unwrap();
            }

            fn post<F: FnOnce() + Send + 'static>(priority: Priority, task: F) -> bool {
                $pool.try_post(priority, task).is_ok()
            }

            fn while_busy(f: impl FnOnce()) {
                while_suspended::<Self>(2, f);
            }
        }

        impl $name {
            /// The longest scan: each task in a full queue has a deadline, and only the last is due.
            pub fn shed() {
                Self::while_busy(|| {
                    for left in (0..Self::SLOTS).rev() {
                        let limit = Duration::from_millis(if left < 2 { 1 } else { 1_000 });
                        let options = TaskOptions::new().deadline_in(limit);
                        $pool.try_post(options, || {}).unwrap();
                    }
                    // SAFETY: the caller is a task, and the scheduler is not suspended.
                    unsafe { xTaskCatchUpTicks(2) };
                    $pool.post(|| {}).expect("an expired task makes room");
                });
            }
        }
    };
}

pool!(Pool16, POOL_16, 16);
pool!(Pool256, POOL_256, 256);

/// A kernel queue of 16 or 256 items. It has no priorities, and each item is copied in and out.
pub struct Queue<const SLOTS: u32>;

static QUEUES: [AtomicPtr<c_void>; 2] = [const { AtomicPtr::new(ptr::null_mut()) }; 2];
static CONSUMERS: [Task<8192>; 2] = [const { Task::new() }; 2];

impl<const SLOTS: u32> Queue<SLOTS> {
    const INDEX: usize = (SLOTS > 16) as usize;

    fn consume() {
        let mut storage = MaybeUninit::<[Item; 256]>::uninit();
        // More than a `StaticQueue_t` needs.
        let mut control_block = MaybeUninit::<[u64; 16]>::uninit();
        let mut item = MaybeUninit::<Item>::uninit();
        // SAFETY: the queue's memory is on a stack that is never left. A receive that succeeds has
        // written the one copy of an item that is ever run.
        unsafe {
            let (storage, control_block) = (storage.as_mut_ptr(), control_block.as_mut_ptr());
            let bytes = size_of::<Item>();
            let queue =
                xQueueGenericCreateStatic(SLOTS, bytes, storage.cast(), control_block.cast(), 0);
            QUEUES[Self::INDEX].store(queue, Relaxed);
            while xQueueReceive(queue, item.as_mut_ptr().cast(), u32::MAX) != 0 {
                item.assume_init_ref().run();
            }
        }
    }
}

impl<const SLOTS: u32> Subject for Queue<SLOTS> {
    const SLOTS: u32 = SLOTS;

    fn start() {
        const { assert!(SLOTS == 16 || SLOTS == 256) };
        CONSUMERS[Self::INDEX].start(WORKER_PRIORITY, Self::consume);
    }

    fn post<F: FnOnce() + Send + 'static>(_: Priority, task: F) -> bool {
        let item = Item::new(task);
        let queue = QUEUES[Self::INDEX].load(Relaxed);
        let mut more_urgent = 0;
        // SAFETY: `start` has made the queue, and only handlers call this.
        let sent = unsafe {
            xQueueGenericSendFromISR(queue, ptr::from_ref(&item).cast(), &mut more_urgent, 0)
        };
        if more_urgent != 0 {
            cortex_m::peripheral::SCB::set_pendsv();
        }
        sent != 0
    }

    fn while_busy(f: impl FnOnce()) {
        while_suspended::<Self>(1, f);
    }
}

/// Calls `f` while `workers` are each suspended in the middle of a task.
fn while_suspended<S: Subject>(workers: usize, f: impl FnOnce()) {
    static SUSPENDED: [AtomicPtr<c_void>; 2] = [const { AtomicPtr::new(ptr::null_mut()) }; 2];
    for suspended in &SUSPENDED[..workers] {
        let suspend = || {
            suspended.store(xTaskGetCurrentTaskHandle(), Relaxed);
            // SAFETY: a task may suspend itself.
            unsafe { vTaskSuspend(ptr::null_mut()) };
        };
        assert!(in_interrupt(|| S::post(Priority::Normal, suspend)));
    }
    f();
    for suspended in &SUSPENDED[..workers] {
        // SAFETY: the task is a worker, and none is ever deleted.
        unsafe { vTaskResume(suspended.load(Relaxed)) };
    }
}
