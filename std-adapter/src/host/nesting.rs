//! Keeping a chain that is flat in the user's code flat on the stack too.
//!
//! A scoped task that is run inline may spawn the next, and a closure that is cancelled may cancel
//! the next as it is dropped. Past [`MAX_DEPTH`] such calls, the next is left to the outermost.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use crate::sync::local;

const MAX_DEPTH: u32 = 128;

local! {
    static DEPTH: Cell<u32> = Cell::new(0);
    /// How long `DEFERRED` is. It has no destructor, so a thread that defers nothing registers none.
    static COUNT: Cell<usize> = Cell::new(0);
    static DEFERRED: RefCell<VecDeque<Box<dyn FnOnce()>>> = RefCell::new(VecDeque::new());
}

/// One nested call. The outermost runs what was deferred as it is dropped.
pub(crate) struct Frame(());

impl Frame {
    /// `None` if calls are nested too deeply, and the caller must [`defer`] its own.
    #[inline]
    pub(crate) fn enter() -> Option<Self> {
        let depth = DEPTH.with(Cell::get);
        // A thread whose thread-locals are being dropped can only go on.
        (depth < MAX_DEPTH || DEFERRED.try_with(|_| ()).is_err()).then(|| {
            DEPTH.with(|cell| cell.set(depth + 1));
            Self(())
        })
    }
}

impl Drop for Frame {
    #[inline]
    fn drop(&mut self) {
        /// A deferred call may unwind.
        struct Leave(u32);

        impl Drop for Leave {
            #[inline]
            fn drop(&mut self) {
                DEPTH.with(|cell| cell.set(self.0));
            }
        }

        let leave = Leave(DEPTH.with(Cell::get) - 1);
        if leave.0 == 0 {
            Mark(0).run_deferred();
        }
    }
}

pub(crate) fn defer(call: impl FnOnce() + 'static) {
    DEFERRED.with(|deferred| deferred.borrow_mut().push_back(Box::new(call)));
    COUNT.with(|count| count.set(count.get() + 1));
}

/// Tells the calls that this thread defers from now on from those it has deferred already.
#[derive(Clone, Copy)]
pub(crate) struct Mark(usize);

impl Mark {
    pub(crate) fn here() -> Self {
        Self(COUNT.with(Cell::get))
    }

    pub(crate) fn has_deferred(self) -> bool {
        COUNT.with(Cell::get) > self.0
    }

    /// Runs the later calls, and those that they defer in turn.
    #[inline]
    pub(crate) fn run_deferred(self) {
        while let count = COUNT.with(Cell::get)
            && count > self.0
        {
            COUNT.with(|cell| cell.set(count - 1));
            let call = DEFERRED.with(|deferred| {
                let mut deferred = deferred.borrow_mut();
                let call = deferred.remove(self.0);
                deferred.shrink_to(2 * count.next_power_of_two());
                call
            });
            call.into_iter().for_each(|call| call());
        }
    }
}
