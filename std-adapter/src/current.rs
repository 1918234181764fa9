//! What the running task's own tasks inherit from it.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::{iter, ptr};

use millpond_core::internal::QueueId;
use millpond_core::{CancelToken, Priority};

use crate::sync::local;
use crate::this_worker::PoolId;

/// See [`groups_are_deep`].
const DEEP: usize = 32;

local! {
    /// Null, or a frame that a call of `enter` further up this stack is borrowing.
    static FRAME: Cell<*const Frame<'static>> = Cell::new(ptr::null());
    /// Apart from the frame, since a worker sets it for each streak and not for each task.
    static PRIORITY: Cell<Option<Priority>> = Cell::new(None);
    static IS_DISMISSING: Cell<bool> = Cell::new(false);
}

/// A pool's host, of whichever platform.
pub(crate) trait AnyHost: Any {
    /// Calls `run`, whose forks belong to the running `task`.
    fn forking(&self, task: &Frame<'_>, run: &mut dyn FnMut());
}

/// One of the nested tasks on this thread's stack.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub(crate) pool: PoolId,
    pub(crate) host: &'a dyn AnyHost,
    pub(crate) group: Option<QueueId>,
    pub(crate) token: Option<&'a CancelToken>,
    outer: Option<&'a Frame<'a>>,
}

/// Calls `run` with `frame`, if there is one, as the innermost.
#[inline(always)]
fn enter<R>(frame: Option<&Frame<'_>>, run: impl FnOnce() -> R) -> R {
    struct Restore(*const Frame<'static>);

    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            FRAME.with(|cell| cell.set(self.0));
        }
    }

    let _restore =
        frame.map(|frame| Restore(FRAME.with(|cell| cell.replace(ptr::from_ref(frame).cast()))));
    run()
}

#[inline(always)]
fn at_priority(priority: Option<Priority>, run: impl FnOnce()) {
    struct Restore(Option<Priority>);

    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            set_priority(self.0);
        }
    }

    let _restore = Restore(PRIORITY.with(|cell| cell.replace(priority)));
    run();
}

/// Calls `look` with the innermost frame.
#[inline(always)]
pub(crate) fn with<R>(look: impl FnOnce(Option<&Frame<'_>>) -> R) -> R {
    // SAFETY: the `enter` that set the pointer cannot return before this does. `look` works for any
    // lifetime, so it cannot keep a reference, and a frame has nothing that it could write one to.
    look(unsafe { FRAME.with(Cell::get).as_ref() })
}

#[inline]
pub(crate) fn priority() -> Option<Priority> {
    PRIORITY.with(Cell::get)
}

#[inline]
pub(crate) fn set_priority(priority: Option<Priority>) {
    PRIORITY.with(|cell| cell.set(priority));
}

/// Calls `run`, which runs tasks of `pool` that inherit nothing from the caller.
#[inline(always)]
pub(crate) fn in_pool(
    pool: PoolId,
    host: &dyn AnyHost,
    priority: Option<Priority>,
    run: impl FnOnce(),
) {
    with(
        #[inline(always)]
        |outer| {
            let frame = Frame {
                pool,
                host,
                group: None,
                token: None,
                outer,
            };
            enter(
                Some(&frame),
                #[inline(always)]
                || at_priority(priority, run),
            );
        },
    );
}

/// Calls `run`, which runs a task of `group`, in the pool that this thread has entered.
#[inline]
pub(crate) fn in_group(group: QueueId, priority: Priority, run: impl FnOnce()) {
    with(|outer| {
        let frame = outer.map(|&frame| Frame {
            group: Some(group),
            token: None,
            outer,
            ..frame
        });
        enter(frame.as_ref(), || at_priority(Some(priority), run));
    });
}

#[inline(always)]
pub(crate) fn with_token<R>(token: Option<&CancelToken>, run: impl FnOnce() -> R) -> R {
    with(
        #[inline(always)]
        |frame| {
            let frame = frame
                .filter(|_| token.is_some())
                .map(|&frame| Frame { token, ..frame });
            enter(frame.as_ref(), run)
        },
    )
}

/// Calls `run` in the running task's pool and group, but with these options in place of that task's.
pub(crate) fn with_options(
    priority: Option<Priority>,
    token: Option<&CancelToken>,
    run: impl FnOnce(),
) {
    with(|frame| {
        let frame = frame.map(|&frame| Frame { token, ..frame });
        enter(frame.as_ref(), || at_priority(priority, run));
    });
}

/// Whether a task of `group` is anywhere on this thread's stack.
pub(crate) fn is_within(pool: PoolId, group: QueueId) -> bool {
    with(|frame| {
        let mut frames = iter::successors(frame, |frame| frame.outer);
        frames.any(|frame| frame.pool == pool && frame.group == Some(group))
    })
}

/// The groups of `pool` that have a task on this thread's stack. One is repeated, so that a thread that
/// enters them all is as [deep](groups_are_deep) as this.
pub(crate) fn groups_of(pool: PoolId) -> Vec<QueueId> {
    let mut groups: Vec<_> = with(|frame| {
        let frames = iter::successors(frame, |frame| frame.outer);
        let own = frames.filter(|frame| frame.pool == pool);
        own.filter_map(|frame| frame.group).collect()
    });
    let depth = groups.len().min(DEEP);
    groups.sort_unstable();
    groups.dedup();
    if let Some(&first) = groups.first() {
        groups.resize(depth.max(groups.len()), first);
    }
    groups
}

/// Whether a task of any group is anywhere on this thread's stack.
pub(crate) fn is_in_any_group() -> bool {
    with(|frame| iter::successors(frame, |frame| frame.outer).any(|frame| frame.group.is_some()))
}

/// Whether the innermost task is one of `group`.
pub(crate) fn is_in(pool: PoolId, group: QueueId) -> bool {
    with(|frame| frame.is_some_and(|frame| frame.pool == pool && frame.group == Some(group)))
}

/// Whether so many tasks of groups are on this thread's stack that a lender must not run those ahead.
pub(crate) fn groups_are_deep() -> bool {
    with(|frame| {
        let frames = iter::successors(frame, |frame| frame.outer);
        frames
            .filter(|frame| frame.group.is_some())
            .nth(DEEP - 1)
            .is_some()
    })
}

/// Calls `end`, which drops the closure of a task that will not run.
pub(crate) fn dismissing(end: impl FnOnce()) {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_DISMISSING.with(|cell| cell.set(self.0));
        }
    }

    let _restore = Restore(IS_DISMISSING.with(|cell| cell.replace(true)));
    end();
}

pub(crate) fn is_dismissing() -> bool {
    IS_DISMISSING.with(Cell::get)
}
