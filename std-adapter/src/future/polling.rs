//! Which future this thread is polling.

use std::cell::Cell;
use std::ptr;

use crate::current::{self, Frame};
use crate::sync::local;
use crate::this_worker::PoolId;

/// The addresses are only compared, and each is in use for as long as it is here.
#[derive(Clone, Copy)]
struct Polling {
    task: usize,
    frame: usize,
    has_woken_itself: bool,
}

local! {
    static POLLING: Cell<Polling> = Cell::new(Polling { task: 0, frame: 0, has_woken_itself: false });
}

fn address_of<T>(value: &T) -> usize {
    ptr::from_ref(value).addr()
}

/// Calls `poll`, which must not unwind. Also returns whether it woke `task`.
#[inline]
pub(super) fn enter<T, R>(task: &T, poll: impl FnOnce() -> R) -> (R, bool) {
    let polling = Polling {
        task: address_of(task),
        frame: current::with(|frame| frame.map_or(0, address_of)),
        has_woken_itself: false,
    };
    let outer = POLLING.with(|cell| cell.replace(polling));
    let polled = poll();
    let polling = POLLING.with(|cell| cell.replace(outer));
    (polled, polling.has_woken_itself)
}

/// Notes a wake, with no lock, if this thread is polling `task`. Returns whether it is.
#[inline]
pub(super) fn wake_own<T>(task: &T) -> bool {
    POLLING.with(|cell| {
        let mut polling = cell.get();
        let is_own = polling.task == address_of(task);
        polling.has_woken_itself |= is_own;
        cell.set(polling);
        is_own
    })
}

/// Whether the innermost task on this thread is a future of `pool`.
pub(super) fn is_in_future_of(pool: PoolId) -> bool {
    let polled_in = POLLING.with(Cell::get).frame;
    let is_it = |frame: &Frame<'_>| frame.pool == pool && address_of(frame) == polled_in;
    current::with(|frame| frame.is_some_and(is_it))
}
