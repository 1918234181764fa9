//! What a thread knows about itself: its pool, its worker, and the tasks on its stack.
//!
//! The two pointers are null, or lead to values that a call further up this thread's stack has lent.
//! A thread that carries on a [deep chain](super::stack) borrows those of the thread that waits for it.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;
use std::{iter, ptr};

use super::placement::{Favourite, Favourites};
use super::signal::Reading;
use super::stack::Allowance;
use super::worker::Local;
use super::{PoolId, Scheduler};
use crate::contain::on_drop;
use crate::group::Node;
use crate::sync::local;
use crate::task::Task;
use crate::{CancelToken, Priority, TaskError, WorkerId};

local! {
    /// It has no destructor, so it holds for the thread's own thread-local destructors too.
    static CELLS: Cells = Cells {
        role: Cell::new(None),
        local: Cell::new(ptr::null()),
        frame: Cell::new(ptr::null()),
        allowance: Cell::new(Allowance::OUTSIDER),
        favourites: [const { Cell::new(Favourite::NONE) }; 8],
        is_ending: Cell::new(false),
        waits_in_a_row: Cell::new(0),
    };
}

pub(crate) struct Cells {
    /// The pool that started this thread, and its id there if it is a worker. It is never unset.
    pub(crate) role: Cell<Option<(PoolId, Option<WorkerId>)>>,
    local: Cell<*const Local>,
    frame: Cell<*const Frame<'static>>,
    pub(super) allowance: Cell<Allowance>,
    pub(super) favourites: Favourites,
    /// Whether it is dropping the closure of a task that will not run.
    pub(super) is_ending: Cell<bool>,
    /// How many results it has had to wait for since it last asked for one.
    pub(super) waits_in_a_row: Cell<u32>,
}

/// A thread's context, as [`with`] found it.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    cells: &'a Cells,
    /// The worker that it is, in any pool, from its start hook until its stop hook.
    pub(crate) local: Option<&'a Local>,
    /// Its innermost task.
    pub(crate) frame: Option<&'a Frame<'a>>,
}

/// What a task passes on to the forks and chunks that other threads run for it.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub(crate) pool: &'a Arc<Scheduler>,
    pub(crate) group: Option<&'a Arc<Node>>,
    /// `None` if its queue ignores priority.
    pub(crate) priority: Option<Priority>,
    /// How urgent it counts as, against waiting work.
    pub(crate) rank: Priority,
    pub(crate) task: Option<&'a Task>,
    pub(crate) token: Option<&'a CancelToken>,
    /// The pool's generation when it left its queue.
    pub(crate) generation: u64,
}

impl<'a> Origin<'a> {
    /// Its group, or else the root.
    #[inline]
    pub(crate) fn node(&self) -> &'a Arc<Node> {
        self.group.unwrap_or(&self.pool.root)
    }

    /// Fails if the task should stop.
    pub(crate) fn check(&self) -> Result<(), TaskError> {
        let terms = self.task.and_then(Task::terms);
        if self.task.is_some_and(Task::is_cancel_requested)
            || terms.is_some_and(|terms| terms.is_cancelled())
            || self.token.is_some_and(CancelToken::is_cancelled)
            || self.node().is_cancelled_since(self.generation)
        {
            return Err(TaskError::Cancelled);
        }
        let Some(terms) = terms else { return Ok(()) };
        terms.check(true, || self.pool.now())?;
        match &terms.budget {
            Some(budget) if budget.is_spent(self.pool.now()) => Err(TaskError::Expired),
            _ => Ok(()),
        }
    }

    /// The task whose handle cancels this one's loops, scopes and pipelines.
    pub(crate) fn cancelled_with(&self) -> Option<&'a Task> {
        let task = self.task?;
        let own = task.owner().map(|_| task);
        own.or_else(|| task.terms()?.parent.as_ref())
    }
}

/// One of the nested tasks on this thread's stack.
pub(crate) struct Frame<'a> {
    pub(crate) origin: Origin<'a>,
    /// Whether the task itself runs here, and not only one of its forks.
    pub(super) is_own: bool,
    /// The pool's signal, as the last yield point that had nothing to do found it.
    pub(super) seen: Cell<Reading>,
    pub(super) woke_itself: Cell<bool>,
    outer: Option<&'a Frame<'a>>,
}

impl Deref for Context<'_> {
    type Target = Cells;

    #[inline]
    fn deref(&self) -> &Cells {
        self.cells
    }
}

impl<'a> Context<'a> {
    #[inline]
    pub(crate) fn worker_of(self, pool: &Scheduler) -> Option<&'a Local> {
        self.local.filter(|me| ptr::eq(&*me.pool, pool))
    }

    /// The tasks of `pool` on this stack, the innermost first.
    pub(crate) fn frames_of(self, pool: &Scheduler) -> impl Iterator<Item = &'a Frame<'a>> {
        let frames = iter::successors(self.frame, |frame| frame.outer);
        frames.filter(move |frame| ptr::eq(&**frame.origin.pool, pool))
    }
}

/// Calls `look` with this thread's context.
#[inline(always)]
pub(crate) fn with<R>(look: impl FnOnce(Context<'_>) -> R) -> R {
    // `look` is kept out of `LocalKey::with`, which is inlined only if its closure is tiny.
    // SAFETY: the cells have no destructor, so they last as long as this thread.
    let cells = unsafe { &*CELLS.with(ptr::from_ref) };
    // SAFETY: the calls that lent these cannot return before this one does. `look` works for any
    // lifetime, so it cannot keep a reference, and a frame has nothing that it could write one to.
    let (local, frame) = unsafe { (cells.local.get().as_ref(), cells.frame.get().as_ref()) };
    look(Context {
        cells,
        local,
        frame,
    })
}

/// Whether this thread is a worker, or is inside a task, of any pool.
#[inline]
pub(crate) fn is_in_a_pool() -> bool {
    with(|cx| cx.local.is_some() || cx.frame.is_some())
}

/// This thread has made a task that it may wait for. Its next wait is then not one of a series through
/// a batch of results, which would [hold it back](Scheduler::drop_back).
#[inline]
pub(crate) fn note_submission() {
    with(|cx| cx.waits_in_a_row.set(0));
}

/// Calls `run` with a frame for `origin` as the innermost.
#[inline(always)]
pub(crate) fn enter<R>(origin: Origin<'_>, is_own: bool, run: impl FnOnce(&Frame<'_>) -> R) -> R {
    with(
        #[inline(always)]
        |cx| {
            let frame = Frame {
                origin,
                is_own,
                seen: Cell::new(Reading::NONE),
                woke_itself: Cell::new(false),
                outer: cx.frame,
            };
            let outer = cx.cells.frame.replace(ptr::from_ref(&frame).cast());
            let _leave = on_drop(|| cx.cells.frame.set(outer));
            run(&frame)
        },
    )
}

/// Calls `run` as the worker that `local` describes.
pub(super) fn be_worker(local: &Local, run: impl FnOnce()) {
    with(|cx| {
        let outer = cx.cells.local.replace(local);
        let _leave = on_drop(|| cx.cells.local.set(outer));
        run();
    });
}

/// Notes a wake, with no atomic operation, if this thread is polling `task`. Returns whether it is.
#[inline]
pub(crate) fn note_own_wake(task: &Task) -> bool {
    let is_it = |own: &Task| own.address() == task.address();
    with(|cx| {
        let is_polling = |frame: &&Frame<'_>| frame.is_own && frame.origin.task.is_some_and(is_it);
        let frame = cx.frame.filter(is_polling);
        frame.inspect(|frame| frame.woke_itself.set(true)).is_some()
    })
}

/// A thread's context, for another to carry on with.
pub(super) struct Loan {
    local: *const Local,
    frame: *const Frame<'static>,
    is_ending: bool,
}

impl Loan {
    pub(super) fn new() -> Self {
        CELLS.with(|cells| Self {
            local: cells.local.get(),
            frame: cells.frame.get(),
            is_ending: cells.is_ending.get(),
        })
    }

    /// # Safety
    ///
    /// The lender waits, and touches nothing of its context, until this call has returned.
    pub(super) unsafe fn enter(&self, run: &mut dyn FnMut()) {
        let own = Self::new();
        let _restore = on_drop(|| own.install());
        self.install();
        run();
    }

    fn install(&self) {
        CELLS.with(|cells| {
            cells.local.set(self.local);
            cells.frame.set(self.frame);
            cells.is_ending.set(self.is_ending);
        });
    }
}

/// The address of this thread's context, which identifies it among the live threads.
#[inline]
pub(super) fn address() -> usize {
    CELLS.with(|cells| ptr::from_ref(cells).addr())
}
