//! Numbering the threads that compute, for a [layer](crate::layer) whose users index buffers by thread.
//!
//! A number belongs to a permit, from when it is first asked for until the permit is given up. While a
//! thread is *numbered* it computes only with a number: if it comes back from a wait and none is free,
//! it parks as if it were outranked.

use std::sync::Arc;

use super::context::{self, Context};
use super::permits::{Kind, Permit};
use super::{Local, Scheduler};
use crate::contain::{call_through, on_drop};

/// A task that has been parked too long may hold a lock that the holder of the last number is waiting
/// for. So after this many turns in vain, which take a second or more, it shares that number.
const TURNS_IN_VAIN: usize = 100;

impl Scheduler {
    /// Every number is below this. The last is for a task that runs with no permit of the count's.
    #[inline]
    pub(crate) fn number_count(&self) -> usize {
        self.thread_count() + usize::from(!self.is_fixed())
    }

    /// Calls `wait`, and tells it whether the caller keeps its permit, and so its number, as a numbered
    /// thread does. The task that it waits for may need a permit, so the last is never kept, nor any while
    /// a task is parked.
    pub(crate) fn keeping_number(&self, wait: impl FnOnce(bool)) {
        context::with(|cx| match cx.worker_of(self) {
            Some(me) if me.keeps_permit() => wait(true),
            Some(me) if me.is_numbered.get() && self.try_add_keeper() => {
                me.keeps_number.set(true);
                wait(true);
                me.keeps_number.set(false);
                self.permits.with(|permits| permits.keepers -= 1);
            }
            _ => wait(false),
        });
    }

    fn try_add_keeper(&self) -> bool {
        self.tree.look(|tree| tree.parked_since()).is_none()
            && self.permits.with(|permits| {
                let may = permits.keepers + 1 < permits.count;
                permits.keepers += usize::from(may);
                may
            })
    }
}

impl Local {
    /// `None` if it has no permit, or is not numbered and no number is free.
    pub(crate) fn number(&self) -> Option<usize> {
        let held = self.permit.get()?.number;
        if !self.is_numbered.get() {
            return self.try_number();
        }
        // With none free it shares the last: see `TURNS_IN_VAIN`.
        (held.or_else(|| self.try_number())).or_else(|| Some(self.pool.number_count() - 1))
    }

    fn try_number(&self) -> Option<usize> {
        let (permit, limit) = (self.permit.get()?, self.pool.number_count());
        if permit.number.is_some_and(|number| number < limit) {
            return permit.number;
        }
        let number = self.pool.permits.with(|permits| {
            let range = match permit.kind {
                Kind::Extra => permits.count..limit,
                _ => 0..permits.count,
            };
            permits.renumber(permit, range, self.worker.id.index())
        });
        self.permit.set(Some(Permit { number, ..permit }));
        number
    }

    /// For a thread that has just been given a permit in the middle of a task.
    pub(super) fn regain_number(&self, cx: Context<'_>) {
        let Some(frame) = cx.frames_of(&self.pool).next() else {
            return;
        };
        for _ in 0..TURNS_IN_VAIN {
            if !self.is_numbered.get() || self.try_number().is_some() {
                return;
            }
            self.pool.give_way(cx, self, frame, true);
        }
    }

    pub(super) fn keeps_permit(&self) -> bool {
        self.keeps_number.get() || (self.is_numbered.get() && self.pool.is_fixed())
    }
}

/// Whether the caller is numbered, in the pool of its innermost task.
#[inline]
pub(crate) fn is_numbered() -> bool {
    context::with(|cx| {
        (cx.local.zip(cx.frame)).is_some_and(|(me, frame)| {
            me.is_numbered.get()
                && me.permit.get().is_some()
                && Arc::ptr_eq(&me.pool, frame.origin.pool)
        })
    })
}

/// Calls `run` numbered, if the caller is a worker. Inside `blocking`, it takes a permit for that long.
pub(crate) fn numbered<T>(run: impl FnOnce() -> T) -> T {
    call_through(call_numbered, run)
}

fn call_numbered(run: &mut dyn FnMut()) {
    context::with(|cx| {
        let Some(me) = cx.local else {
            return run();
        };
        let (pool, is_aside) = (&me.pool, me.permit.get().is_none());
        if is_aside {
            let permit = pool.change_permits(|permits| permits.acquire(Kind::Full));
            me.permit.set(Some(permit));
        }
        let was_numbered = me.is_numbered.replace(true);
        let _leave = on_drop(|| {
            me.is_numbered.set(was_numbered);
            if is_aside && let Some(permit) = me.permit.take() {
                pool.change_permits(|permits| permits.release(permit));
                pool.announce(None);
            }
        });
        if is_aside || !was_numbered {
            me.regain_number(cx);
        }
        run();
    });
}
