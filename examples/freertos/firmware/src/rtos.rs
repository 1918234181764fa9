//! The application's own FreeRTOS tasks, which the port knows nothing about, and the kernel's hooks.
#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_void};
use core::mem::{self, MaybeUninit};
use core::ptr;

use millpond_freertos::{FreeRtos, Stacks};
use portable_atomic::{AtomicBool, Ordering::Relaxed};

/// A `TaskHandle_t`.
type Handle = *mut c_void;

/// More than a `StaticTask_t` needs with this firmware's configuration.
type ControlBlock = [u64; 12];

/// `eSuspended`.
const SUSPENDED: u8 = 3;

unsafe extern "C" {
    fn eTaskGetState(task: Handle) -> u8;
    fn vTaskDelay(ticks: u32);
    fn vTaskDelete(task: Handle);
    fn vTaskStartScheduler();
    fn vTaskSuspend(task: Handle);
    fn vTaskSuspendAll();
    fn xTaskResumeAll() -> i32;
    fn xTaskCreateStatic(
        body: unsafe extern "C" fn(*const ()) -> !,
        name: *const c_char,
        stack_words: usize,
        argument: *const (),
        priority: u32,
        stack: *mut c_void,
        control_block: *mut c_void,
    ) -> Handle;
    safe fn xTaskGetTickCount() -> u32;
}

/// The platform for a pool whose workers run on `stacks` at `priority`.
pub const fn platform<const THREADS: usize, const BYTES: usize>(
    stacks: &'static Stacks<THREADS, BYTES>,
    priority: u32,
) -> FreeRtos {
    // SAFETY: no image calls a pool in a critical section. The board's timer runs at a priority
    // that the kernel allows, every control block is static, and the kernel checks the stacks.
    unsafe { FreeRtos::new(stacks, priority) }
}

/// A task with a stack of `BYTES`.
#[repr(C, align(16))]
pub struct Task<const BYTES: usize> {
    stack: UnsafeCell<MaybeUninit<[u8; BYTES]>>,
    control_block: UnsafeCell<MaybeUninit<ControlBlock>>,
    in_use: AtomicBool,
}

// SAFETY: only the kernel touches the memory, and `in_use` gives it to one task at a time.
unsafe impl<const BYTES: usize> Sync for Task<BYTES> {}

/// A task that has been started.
pub struct Started {
    handle: Handle,
    in_use: &'static AtomicBool,
}

impl<const BYTES: usize> Task<BYTES> {
    /// A task that has not been started.
    #[expect(clippy::new_without_default, reason = "of use only in a static")]
    pub const fn new() -> Self {
        Self {
            stack: UnsafeCell::new(MaybeUninit::uninit()),
            control_block: UnsafeCell::new(MaybeUninit::uninit()),
            in_use: AtomicBool::new(false),
        }
    }

    /// Runs `body` at `priority`. Panics if the last run has not been joined.
    pub fn start(&'static self, priority: u32, body: fn()) -> Started {
        unsafe extern "C" fn run(body: *const ()) -> ! {
            // SAFETY: `start` made the pointer from a `fn()`.
            unsafe { mem::transmute::<*const (), fn()>(body)() };
            loop {
                // SAFETY: a task may suspend itself.
                unsafe { vTaskSuspend(ptr::null_mut()) };
            }
        }

        let in_use = &self.in_use;
        assert!(!in_use.swap(true, Relaxed), "the task is running");
        // SAFETY: the memory is static, and no other task has it.
        let handle = unsafe {
            xTaskCreateStatic(
                run,
                c"application".as_ptr(),
                BYTES / size_of::<usize>(),
                body as *const (),
                priority,
                self.stack.get().cast(),
                self.control_block.get().cast(),
            )
        };
        Started { handle, in_use }
    }
}

impl Started {
    /// Sleeps until the task's body has returned.
    pub fn join(self) {
        // SAFETY: only this call deletes the task, and only once it has suspended itself.
        unsafe {
            while eTaskGetState(self.handle) != SUSPENDED {
                sleep(1);
            }
            vTaskDelete(self.handle);
        }
        self.in_use.store(false, Relaxed);
    }
}

/// Hands the processor to the kernel.
pub fn start_kernel() -> ! {
    #[cfg(target_arch = "riscv32")]
    crate::traps::give_to_kernel();
    board::prepare();
    // SAFETY: the board routes the kernel's interrupts to it.
    unsafe { vTaskStartScheduler() };
    panic!("the kernel did not start");
}

/// Puts the calling task to sleep for `ticks`, which are milliseconds here.
pub fn sleep(ticks: u32) {
    // SAFETY: the images call this from tasks only.
    unsafe { vTaskDelay(ticks) };
}

/// Calls `f` with the scheduler suspended. Handlers still run, but `f` must not call a pool.
pub fn without_switching(f: impl FnOnce()) {
    // SAFETY: the images call this from tasks only, and `f` does not block.
    unsafe {
        vTaskSuspendAll();
        f();
        xTaskResumeAll();
    }
}

/// The kernel's tick count, which wraps.
pub fn tick_count() -> u32 {
    xTaskGetTickCount()
}

#[unsafe(no_mangle)]
extern "C" fn firmware_assertion_failed(line: u32) {
    panic!("configASSERT failed at line {line} of a kernel file");
}

#[unsafe(no_mangle)]
unsafe extern "C" fn vApplicationStackOverflowHook(_: Handle, name: *const c_char) {
    // SAFETY: the kernel passes the task's name, which ends in a NUL.
    panic!("stack overflow in {:?}", unsafe { CStr::from_ptr(name) });
}
