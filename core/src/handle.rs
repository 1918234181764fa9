//! Waiting for one task, and cancelling it: what both public handles are made of.

use core::fmt;
use core::marker::PhantomData;
use core::ops::Deref;
use core::task::{Context, Poll, Waker, ready};
use core::time::Duration;

use crate::backlog::{Help, Ticket};
use crate::shared::Shared;
use crate::task::{Notice, Slot};
use crate::{CancelToken, Instant, Panic, Platform, RejectReason, TaskError, TaskId, TaskStatus};

/// A task that has been handed over: how to find it, and what may kill it while it waits.
#[derive(Clone)]
pub struct Submitted {
    pub ticket: Ticket,
    pub deadline: Instant,
    pub token: Option<CancelToken>,
}

/// Wakes a waiter at a deadline or a cancellation, until it is dropped.
#[cfg(feature = "alloc")]
pub type Watch = Option<alloc::boxed::Box<dyn Send + Sync>>;
#[cfg(not(feature = "alloc"))]
pub type Watch = Option<core::convert::Infallible>;

/// An engine, or a task that runs in turns, as a handle sees it.
pub trait Owner<P: Platform>: Send + Sync {
    fn platform(&self) -> &P;
    fn id_of(&self, ticket: Ticket) -> TaskId;
    fn cancel(&self, ticket: Ticket) -> bool;
    fn end_if_dead(&self, task: &Submitted) -> bool;
    fn help(&self, ticket: Ticket) -> Help;
    #[cfg(feature = "std")]
    fn make_way(&self, ticket: Ticket, wait: &mut dyn FnMut()) -> bool;
    #[cfg(feature = "std")]
    fn stand_by(&self, wait: &mut dyn FnMut());
    fn watch(&self, notice: Notice, deadline: Instant, token: Option<&CancelToken>) -> Watch;
    fn report(&self, panic: Panic);
    /// As `release_hooks`, for a panic that has been read.
    fn hand_over(&self, panic: &Panic);
    fn release_hooks(&self);
    fn contain(&self, f: &mut dyn FnMut());

    /// `Some` if the task can wait again after it has started, with the deadline that holds then.
    #[cfg(feature = "alloc")]
    fn lasting_deadline(&self) -> Option<Instant> {
        None
    }

    /// Has the caller, who waits to help, ring the wakeups that are due. Returns when the next is,
    /// and has the caller unparked if that comes forward.
    #[cfg(feature = "alloc")]
    fn keep_time(&self) -> Instant {
        Instant::NEVER
    }
}

pub struct RawHandle<P: Platform, T, S: Deref<Target = Slot<P, T>>> {
    engine: Shared<dyn Owner<P>>,
    slot: S,
    task: Submitted,
    /// How the task ended, once its outcome has been taken. The slot is then no longer ours.
    taken: Option<TaskStatus>,
    cancel_on_drop: bool,
    /// A field, since only its maker knows that `T` can be shared with another thread.
    notice: fn(&S) -> Notice,
    /// Set by the first poll that finds the task waiting.
    watch: Watch,
    _value: PhantomData<fn() -> T>,
}

impl<P: Platform, T, S: Deref<Target = Slot<P, T>>> RawHandle<P, T, S> {
    #[inline]
    pub fn new(
        engine: Shared<dyn Owner<P>>,
        slot: S,
        task: Submitted,
        notice: fn(&S) -> Notice,
    ) -> Self {
        Self {
            engine,
            slot,
            task,
            taken: None,
            cancel_on_drop: false,
            notice,
            watch: None,
            _value: PhantomData,
        }
    }

    pub fn id(&self) -> TaskId {
        self.engine.id_of(self.task.ticket)
    }

    /// See [`Notice::address`].
    pub fn address(&self) -> usize {
        core::ptr::from_ref(&*self.slot).addr()
    }

    pub fn status(&self) -> TaskStatus {
        self.taken.unwrap_or_else(|| self.slot.progress().status())
    }

    pub fn is_finished(&self) -> bool {
        self.status().is_final()
    }

    pub fn reject_reason(&self) -> Option<RejectReason> {
        if self.taken.is_some() {
            None
        } else {
            self.slot.reject_reason()
        }
    }

    pub fn cancel(&self) -> bool {
        if self.is_finished() {
            return false;
        }
        self.slot.progress().set_cancel_requested(true);
        self.is_waiting() && self.engine.cancel(self.task.ticket)
    }

    pub fn set_cancel_on_drop(&mut self) {
        self.cancel_on_drop = true;
    }

    #[inline(always)]
    pub fn join(mut self) -> Result<T, TaskError> {
        loop {
            if let Some(outcome) = self.take() {
                return outcome;
            }
            self.help_or_wait();
        }
    }

    #[inline(never)]
    fn help_or_wait(&self) {
        match self.help() {
            // In a serial group it may have gone to a task ahead, and ours may have died meanwhile.
            Help::Given => _ = self.end_if_dead(),
            Help::Impossible => {
                if !self.linger(Instant::NEVER) {
                    self.stand_aside(|| _ = self.sleep(Instant::NEVER, || false));
                }
            }
            Help::Later => {
                let until = self.keep_time();
                let has_news = || self.help() == Help::Given || self.keep_time() != until;
                self.stand_aside(|| _ = self.sleep(until, has_news));
            }
        }
    }

    #[inline(always)]
    fn stand_aside(&self, wait: impl Fn()) {
        #[cfg(feature = "std")]
        if !self.make_way(&mut &wait) {
            self.engine.stand_by(&mut &wait);
        }
        #[cfg(not(feature = "std"))]
        wait();
    }

    /// For a caller who could not [`help`](Self::help). See `Engine::make_way`.
    #[cfg(feature = "std")]
    pub fn make_way(&self, wait: &mut dyn FnMut()) -> bool {
        self.is_waiting() && self.engine.make_way(self.task.ticket, wait)
    }

    fn keep_time(&self) -> Instant {
        #[cfg(feature = "alloc")]
        return self.engine.keep_time();
        #[cfg(not(feature = "alloc"))]
        Instant::NEVER
    }

    pub fn help(&self) -> Help {
        if self.is_waiting() {
            self.engine.help(self.task.ticket)
        } else {
            Help::Impossible
        }
    }

    pub fn wait_timeout(&self, limit: Duration) -> bool {
        self.is_finished() || {
            let limit = self.engine.platform().now() + limit;
            self.linger(limit) || self.sleep(limit, || false)
        }
    }

    #[inline]
    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<T, TaskError>> {
        loop {
            if let Some(outcome) = self.take() {
                self.watch = None;
                return Poll::Ready(outcome);
            }
            if self.slot.poll_finished(context.waker()).is_pending() {
                ready!(self.poll_death());
            }
        }
    }

    /// Every worker may be busy, so a task that dies while it waits is ours to end.
    fn poll_death(&mut self) -> Poll<()> {
        if self.end_if_dead() {
            return Poll::Ready(());
        }
        if self.watch.is_none() {
            self.watch = self.watch(self.task.deadline);
        }
        Poll::Pending
    }

    /// Has the task's waiters roused at `deadline`, and when its token is cancelled.
    pub fn watch(&self, deadline: Instant) -> Watch {
        let token = self.task.token.as_ref();
        let may_die = (deadline != Instant::NEVER || token.is_some()) && self.is_waiting();
        may_die.then(|| {
            self.engine
                .watch((self.notice)(&self.slot), deadline, token)
        })?
    }

    /// Returns whether the task has ended.
    fn linger(&self, limit: Instant) -> bool {
        let platform = self.engine.platform();
        self.is_finished()
            || (!limit.has_passed(|| platform.now()) && platform.linger(|| self.is_finished()))
    }

    /// Returns whether the task has ended, or `give_up`, which is asked at each wake, has said so.
    fn sleep(&self, limit: Instant, give_up: impl Fn() -> bool) -> bool {
        let platform = self.engine.platform();
        let _watch = self.watch(Instant::NEVER);
        let sleep = |until| {
            self.slot
                .sleep(platform, until, || self.end_if_dead() || give_up())
        };
        let sleep_to =
            |deadline| deadline != Instant::NEVER && deadline <= limit && sleep(deadline);
        sleep_to(self.task.deadline)
            || self.lasting_deadline().is_some_and(sleep_to)
            || sleep(limit)
    }

    fn lasting_deadline(&self) -> Option<Instant> {
        #[cfg(feature = "alloc")]
        return self.engine.lasting_deadline();
        #[cfg(not(feature = "alloc"))]
        None
    }

    /// When the task may die: if it has not started, and at all.
    pub fn deadlines(&self) -> [Instant; 2] {
        let first = self.task.deadline;
        [first, self.lasting_deadline().unwrap_or(first)]
    }

    pub fn owner(&self) -> Shared<dyn Owner<P>> {
        self.engine.clone()
    }

    /// Leaves `waker` to be woken when the task ends or its waiters are roused, unless it has ended.
    pub fn poll_finished(&self, waker: &Waker) -> Poll<()> {
        self.slot.poll_finished(waker)
    }

    /// Whether it may be in a queue, or suspended.
    fn is_waiting(&self) -> bool {
        let status = self.status();
        status == TaskStatus::Queued
            || (status == TaskStatus::Running && self.lasting_deadline().is_some())
    }

    /// Returns whether that has given the task its outcome.
    pub fn end_if_dead(&self) -> bool {
        self.is_waiting() && self.engine.end_if_dead(&self.task)
    }

    /// Takes the outcome, if the task has ended.
    #[inline(always)]
    fn take(&mut self) -> Option<Result<T, TaskError>> {
        assert!(
            self.taken.is_none(),
            "the handle has already given its result"
        );
        let outcome = self.slot.release_if_finished()?;
        self.taken = Some(TaskError::status_of(&outcome));
        if let Err(TaskError::Panicked(panic)) = &outcome {
            self.engine.hand_over(panic);
        }
        Some(outcome)
    }

    /// Gives up an outcome that has not been taken.
    fn abandon(&self) {
        if self.cancel_on_drop {
            self.cancel();
        }
        match self.slot.release() {
            Some(Err(TaskError::Panicked(panic))) => {
                self.engine.report(panic);
                self.engine.release_hooks();
            }
            // As it would have been had the task ended a moment later.
            mut unread @ Some(Ok(_)) => self.engine.contain(&mut || drop(unread.take())),
            _ => {}
        }
    }
}

impl<P: Platform, T, S: Deref<Target = Slot<P, T>>> Drop for RawHandle<P, T, S> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.taken.is_none() {
            self.abandon();
        }
    }
}

impl<P: Platform, T, S: Deref<Target = Slot<P, T>>> fmt::Debug for RawHandle<P, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("id", &self.id())
            .field("status", &self.status())
            .finish_non_exhaustive()
    }
}

/// Gives a handle type, which wraps a [`RawHandle`] as `.0`, its methods and their docs.
///
/// If given, `enter` names a method that is told of each call, and `attribute` goes on the callers.
#[doc(hidden)]
#[macro_export]
macro_rules! __handle_methods {
    ($(#[$attribute:meta] $enter:ident)?) => {
        /// Blocks until the task has ended, and gives its value.
        ///
        /// A worker that joins a waiting task of its own pool runs it on the spot, unless it is
        /// pinned elsewhere, so tasks can wait for tasks even on one thread.
        ///
        /// # Errors
        ///
        /// Why the task gave no value. One that is still waiting at its deadline expires then,
        /// even if no worker is free.
        ///
        /// # Panics
        ///
        /// If the handle has already been awaited to the end.
        #[doc(alias = "get")]
        #[inline]
        $(#[$attribute])?
        pub fn join(self) -> Result<T, $crate::TaskError> {
            $(let _call = self.$enter("join");)?
            self.0.join()
        }

        /// Blocks until the task has ended, for `limit` at most, and returns whether it has.
        /// Unlike [`join`](Self::join), it never runs the task.
        #[doc(alias = "wait_for")]
        $(#[$attribute])?
        pub fn wait_timeout(&self, limit: ::core::time::Duration) -> bool {
            $(let _call = self.$enter("wait_timeout");)?
            self.0.wait_timeout(limit)
        }

        $crate::__handle_methods!(never_blocking: $(#[$attribute] $enter)?);
    };
    (never_blocking: $(#[$attribute:meta] $enter:ident)?) => {
        /// Whether the task has ended, in any way.
        #[doc(alias = "ready")]
        $(#[$attribute])?
        pub fn is_finished(&self) -> bool {
            $(let _call = self.$enter("is_finished");)?
            self.0.is_finished()
        }

        /// Where the task stands.
        $(#[$attribute])?
        pub fn status(&self) -> $crate::TaskStatus {
            $(let _call = self.$enter("status");)?
            self.0.status()
        }

        /// Why the task was refused, if it was and the result has not been taken.
        pub fn reject_reason(&self) -> Option<$crate::RejectReason> {
            self.0.reject_reason()
        }

        /// The task's id, unique in its pool.
        pub fn id(&self) -> $crate::TaskId {
            self.0.id()
        }

        /// Cancels the task, and returns whether that kept it from starting.
        ///
        /// A waiting task is resolved, dropped and out of its queue before this returns. A running
        /// one is only told, through its context. The task's token is not affected.
        ///
        /// A future is waiting between any two polls. One that is being polled is dropped afterwards,
        /// unless that poll finishes it.
        $(#[$attribute])?
        pub fn cancel(&self) -> bool {
            $(let _call = self.$enter("cancel");)?
            self.0.cancel()
        }

        /// Makes dropping this handle [`cancel`](Self::cancel) the task instead of detaching it.
        #[must_use = "dropping the handle cancels the task at once"]
        pub fn cancel_on_drop(mut self) -> Self {
            self.0.set_cancel_on_drop();
            self
        }
    };
}
