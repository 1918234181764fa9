//! The kernel calls that the port makes, most of them through `c/shim.c`.
#![allow(unsafe_code)]

use core::ffi::{c_char, c_void};
use core::ptr::NonNull;

/// A `TaskHandle_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Task(NonNull<c_void>);

// SAFETY: only the kernel follows the pointer, and any task or handler may pass it there.
unsafe impl Send for Task {}
// SAFETY: as for `Send`.
unsafe impl Sync for Task {}

/// `portMAX_DELAY`.
pub(crate) const FOR_EVER: u32 = u32::MAX;

unsafe extern "C" {
    #[link_name = "MILLPOND_TICKS_PER_SECOND"]
    pub(crate) safe static TICKS_PER_SECOND: u32;
    #[link_name = "MILLPOND_NANOS_PER_TICK"]
    pub(crate) safe static NANOS_PER_TICK: u32;
    #[link_name = "MILLPOND_PRIORITIES"]
    pub(crate) safe static PRIORITIES: u32;
    /// The bytes in a control block and the smallest stack.
    #[link_name = "MILLPOND_SMALLEST_TASK"]
    pub(crate) safe static SMALLEST_TASK: usize;

    /// Creates a task that owns `memory`, at least `SMALLEST_TASK` bytes, for good.
    #[link_name = "millpond_create"]
    pub(crate) fn create(
        body: unsafe extern "C" fn(*const c_void) -> !,
        argument: *const c_void,
        name: *const c_char,
        priority: u32,
        memory: *mut u8,
        bytes: usize,
    ) -> Task;

    /// The calling task: `None` in an interrupt handler, or before the kernel starts.
    #[link_name = "millpond_current"]
    pub(crate) safe fn current() -> Option<Task>;

    /// Waits for the caller's notification, and clears it. Only a task may call this.
    #[link_name = "millpond_take"]
    pub(crate) fn take(ticks: u32);

    /// Notifies a task that has not been freed, from a task or an interrupt handler.
    #[link_name = "millpond_give"]
    pub(crate) fn give(task: Task);

    /// The tick count, widened. The tick interrupt must be masked.
    #[link_name = "millpond_ticks"]
    pub(crate) fn ticks() -> u64;

    /// Sleeps. Only a task may call this.
    #[link_name = "vTaskDelay"]
    pub(crate) fn delay(ticks: u32);

    /// Changes the priority of a task that has not been freed.
    #[link_name = "vTaskPrioritySet"]
    pub(crate) fn set_priority(task: Task, priority: u32);
}
