//! Which future this thread is polling.

use std::cell::Cell;
use std::ptr;

use crate::current::{self, Frame};
use crate::sync::local;
use crate::this_worker::PoolId;

local! {
    /// The addresses of its task and its frame. They are only compared, and each is in use for as long
    /// as it is here.
    static TASK: Cell<usize> = Cell::new(0);
    static FRAME: Cell<usize> = Cell::new(0);
    static HAS_WOKEN_ITSELF: Cell<bool> = Cell::new(false);
}

fn address_of<T>(value: &T) -> usize {
    ptr::from_ref(value).addr()
}

/// Calls `poll`, which must not unwind. Returns whether it woke `task`.
#[inline(always)]
pub(super) fn enter<T>(task: &T, poll: impl FnOnce()) -> bool {
    let frame = current::with(|frame| frame.map_or(0, address_of));
    let outer_task = TASK.with(|cell| cell.replace(address_of(task)));
    let outer_frame = FRAME.with(|cell| cell.replace(frame));
    let outer_wake = HAS_WOKEN_ITSELF.with(Cell::take);
    poll();
    TASK.with(|cell| cell.set(outer_task));
    FRAME.with(|cell| cell.set(outer_frame));
    HAS_WOKEN_ITSELF.with(|cell| cell.replace(outer_wake))
}

/// Notes a wake, with no lock, if this thread is polling `task`. Returns whether it is.
#[inline]
pub(super) fn wake_own<T>(task: &T) -> bool {
    let is_own = TASK.with(Cell::get) == address_of(task);
    if is_own {
        HAS_WOKEN_ITSELF.with(|cell| cell.set(true));
    }
    is_own
}

/// Whether the innermost task on this thread is a future of `pool`.
pub(super) fn is_in_future_of(pool: PoolId) -> bool {
    let polled_in = FRAME.with(Cell::get);
    let is_it = |frame: &Frame<'_>| frame.pool == pool && address_of(frame) == polled_in;
    current::with(|frame| frame.is_some_and(is_it))
}
