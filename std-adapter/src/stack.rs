//! How much of its stack a worker has given to the tasks that it runs inside others.

use std::cell::Cell;
use std::ptr;

use crate::sync::local;

/// What the standard library gives a thread, unless it is told otherwise.
const USUAL_SIZE: usize = 2 << 20;

local! {
    /// How many bytes nested tasks may take. There is no limit off a worker.
    static ALLOWANCE: Cell<usize> = Cell::new(usize::MAX);
    /// Where the outermost of them began.
    static BASE: Cell<Option<usize>> = Cell::new(None);
}

/// The caller is a worker, whose stack has `size` bytes.
pub(crate) fn set_size(size: Option<usize>) {
    // Under Miri, addresses say nothing about depth.
    if !cfg!(miri) {
        ALLOWANCE.with(|cell| cell.set(size.unwrap_or(USUAL_SIZE) / 2));
    }
}

/// Calls `run`, which runs a task inside another.
#[inline]
pub(crate) fn nested(run: impl FnOnce()) {
    struct Restore(Option<usize>);

    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            BASE.with(|cell| cell.set(self.0));
        }
    }

    let outer = Restore(BASE.with(Cell::get));
    BASE.with(|cell| cell.set(outer.0.or(Some(here()))));
    run();
}

#[inline]
pub(crate) fn is_short() -> bool {
    let is_far = |base: usize| base.abs_diff(here()) > ALLOWANCE.with(Cell::get);
    BASE.with(Cell::get).is_some_and(is_far)
}

#[inline]
fn here() -> usize {
    let mark = 0_u8;
    ptr::from_ref(&mark).addr()
}
