//! A future's waker, which is a [`Task`].

use std::borrow::Cow;
use std::mem::{self, ManuallyDrop};
use std::ptr::{self, NonNull};
use std::task::{RawWaker, RawWakerVTable, Waker};

use super::Task;
use crate::scheduler::{Scheduler, context};

pub(super) static WAKER: RawWakerVTable = RawWakerVTable::new(
    // SAFETY: here and below, the pointer is that of a live waker.
    |task| unsafe {
        mem::forget(Task::clone(&borrow(task)));
        RawWaker::new(task, &WAKER)
    },
    // SAFETY: as above. The waker is consumed.
    |task| wake(Cow::Owned(unsafe { own(task) })),
    // SAFETY: as above.
    |task| wake(Cow::Borrowed(&*unsafe { borrow(task) })),
    // SAFETY: as above. The waker is consumed.
    |task| drop(unsafe { own(task) }),
);

/// # Safety
///
/// `task` is the data of a live waker with the vtable `WAKER`, which gives up its reference.
unsafe fn own(task: *const ()) -> Task {
    // SAFETY: the caller's promise.
    Task(unsafe { NonNull::new_unchecked(task.cast_mut().cast()) })
}

/// # Safety
///
/// As for [`own`], but the waker keeps its reference.
unsafe fn borrow(task: *const ()) -> ManuallyDrop<Task> {
    // SAFETY: the caller's promise, and it is never dropped.
    ManuallyDrop::new(unsafe { own(task) })
}

/// A waker that is consumed gives its reference to the queue.
#[inline(always)]
fn wake(task: Cow<'_, Task>) {
    #[inline(never)]
    fn wake_other(task: Cow<'_, Task>) {
        context::with(|context| {
            // The group is found first, since a future that is queued may end at once, and its group with it.
            if let Some((pool, group)) = task.owner().and_then(|owner| owner.find(context))
                && let Ok(before) = task.header().state.wake()
            {
                pool.queue_woken(task.into_owned(), group.as_ref(), before.has_helper());
            }
        });
    }
    if !context::note_own_wake(&task) {
        wake_other(task);
    }
}

impl Task {
    /// Whether `waker` is that of one of `pool`'s own futures.
    pub(crate) fn is_waker_in(waker: &Waker, pool: &Scheduler) -> bool {
        ptr::eq(waker.vtable(), &WAKER)
            // SAFETY: it has that vtable.
            && unsafe { borrow(waker.data()) }.owner().is_some_and(|owner| owner.is(pool))
    }
}
