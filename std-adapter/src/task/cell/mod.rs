//! A task's block of memory, and the ways to point at it.
//!
//! A [`Task`] is a plain counted reference. A [`Claim`] is one that has set `RUNNING`, and an
//! [`Output`] one that stands for `HANDLE`. A scope splits that into a [`Shared`] and an [`Unread`].
//! The rules that the safety comments cite are in [`state`](super::state).
#![allow(unsafe_code)]

mod output;
mod waker;

use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::task::{Context, Poll, Waker};

pub(crate) use self::output::{Output, Shared, Unread};
use self::waker::WAKER;
use super::block::{self, Block, Depot};
use super::owner::{Anchor, Owner};
use super::route::Route;
use super::state::{Outcome, Snapshot, State};
use super::terms::Terms;
use super::waiters::{Waiter, Waiters};
use crate::contain::contain_panic;
use crate::group::Node;
use crate::scheduler::{Callbacks, Scheduler, context};
use crate::sync::{Mutex, UnsafeCell};
use crate::{CancelToken, Panic, TaskId};

/// What a task is made from, beside its body.
pub(crate) type Parts = (Route, Option<Block<Terms>>);

/// A panic that waits to be read, with the hook that gets it if it never is.
pub(crate) struct StoredPanic {
    pub(crate) panic: Panic,
    pub(crate) callbacks: Option<Arc<Callbacks>>,
}

/// The first cache line holds what a worker seldom touches, so it stays with the submitter's core.
#[repr(C)]
struct Header {
    waiters: Mutex<Waiters>,
    owner: Option<Owner>,
    /// 0 until somebody asks.
    id: AtomicU64,
    panic: UnsafeCell<Option<Box<StoredPanic>>>,
    state: State,
    vtable: &'static Vtable,
    terms: Option<Block<Terms>>,
    /// For a future that has begun, its key among its queue's futures. For a scoped task that has
    /// failed, its place in the order of failures.
    number: AtomicU32,
    route: Route,
    /// Only [`output`] uses these. They are here so that a handle fits in two registers.
    is_taken: AtomicBool,
    is_shared: AtomicBool,
    cancels_on_drop: AtomicBool,
}

#[repr(C)]
struct Cell<F: Future> {
    header: Header,
    stage: UnsafeCell<Stage<F>>,
}

enum Stage<F: Future> {
    Body(F),
    Value(F::Output),
    Empty,
}

/// Each function takes the header of a `Cell<F>`. All but `free` need the right to its stage.
struct Vtable {
    /// Once the body is ready, drops it and keeps its value.
    poll: unsafe fn(NonNull<Header>, &mut Context<'_>) -> Poll<()>,
    /// Drops the body or the value. The stage is empty afterwards, even if that panics.
    clear: unsafe fn(NonNull<Header>),
    /// Moves the value, if there is one, to an `Option<F::Output>`.
    take: unsafe fn(NonNull<Header>, *mut ()),
    free: unsafe fn(NonNull<Header>),
    size: usize,
}

impl<F: Future> Cell<F> {
    const VTABLE: &Vtable = &Vtable {
        // SAFETY: the caller has the right to the stage. The body is never moved out of it.
        poll: |header, context| unsafe {
            Self::with_stage(header, |stage| {
                let Stage::Body(body) = stage else {
                    unreachable!("only a task that has not ended is polled")
                };
                let value = std::task::ready!(Pin::new_unchecked(body).poll(context));
                // The future has finished, whatever its destructor does.
                contain_panic(|| *stage = Stage::Empty);
                *stage = Stage::Value(value);
                Poll::Ready(())
            })
        },
        // SAFETY: as for `poll`. An assignment drops in place, and writes even if that unwinds.
        clear: |header| unsafe { Self::with_stage(header, |stage| *stage = Stage::Empty) },
        // SAFETY: as for `poll`, and the caller passes an `Option<F::Output>`.
        take: |header, into| unsafe {
            Self::with_stage(header, |stage| {
                if matches!(stage, Stage::Value(_))
                    && let Stage::Value(value) = mem::replace(stage, Stage::Empty)
                {
                    into.cast::<Option<F::Output>>().write(Some(value));
                }
            });
        },
        // SAFETY: the caller had the last reference, and `Task::allocate` made the block.
        free: |header| unsafe { block::free(header.cast::<Self>()) },
        size: size_of::<Self>(),
    };

    /// # Safety
    ///
    /// `header` is that of a `Cell<F>`, and rule 1 or 2 gives the caller its stage.
    #[inline(always)]
    unsafe fn with_stage<R>(header: NonNull<Header>, access: impl FnOnce(&mut Stage<F>) -> R) -> R {
        // SAFETY: the caller's promise.
        unsafe {
            let stage = &(*header.cast::<Self>().as_ptr()).stage;
            stage.with_mut(|stage| access(&mut *stage))
        }
    }
}

/// A counted reference to a task.
pub(crate) struct Task(NonNull<Header>);

// SAFETY: the body and the value are `Send`, and rules 1 and 2 give them to one thread at a time.
unsafe impl Send for Task {}
// SAFETY: as for `Send`. The rest of the header is `Sync`.
unsafe impl Sync for Task {}

impl Task {
    /// A queued task whose result nobody reads.
    #[inline]
    pub(crate) fn detached<F: Future<Output = ()> + Send + 'static>(
        depot: &Arc<Depot>,
        (route, terms): Parts,
        body: F,
    ) -> Self {
        assert!(!route.is_future, "a waker needs an owner");
        Self(Self::allocate(depot, (route, terms), None, false, body))
    }

    /// A queued task, and the right to its result.
    #[inline]
    pub(crate) fn new<F: Future<Output: Send> + Send + 'static>(
        depot: &Arc<Depot>,
        parts: Parts,
        owner: Owner,
        body: F,
    ) -> (Self, Output<F::Output>) {
        // SAFETY: the body borrows nothing.
        unsafe { Self::borrowing(depot, parts, Some(owner), body) }
    }

    /// As [`new`](Self::new), for a body that may borrow.
    ///
    /// # Safety
    ///
    /// The task is done, and its output has been dropped or discarded, before any borrow in `F` ends.
    #[inline]
    pub(crate) unsafe fn borrowing<F: Future<Output: Send> + Send>(
        depot: &Arc<Depot>,
        parts: Parts,
        owner: Option<Owner>,
        body: F,
    ) -> (Self, Output<F::Output>) {
        let header = Self::allocate(depot, parts, owner, true, body);
        context::note_submission();
        let output = Output {
            task: Self(header),
            value: PhantomData,
        };
        (Self(header), output)
    }

    #[inline(always)]
    fn allocate<F: Future>(
        depot: &Arc<Depot>,
        (route, terms): Parts,
        owner: Option<Owner>,
        has_handle: bool,
        body: F,
    ) -> NonNull<Header> {
        let cell = block::allocate::<Cell<F>>(depot);
        let header = Header {
            waiters: Mutex::default(),
            owner,
            id: AtomicU64::new(0),
            panic: UnsafeCell::new(None),
            state: State::new(has_handle),
            vtable: Cell::<F>::VTABLE,
            terms,
            number: AtomicU32::new(0),
            route,
            is_taken: AtomicBool::new(false),
            is_shared: AtomicBool::new(false),
            cancels_on_drop: AtomicBool::new(false),
        };
        let stage = UnsafeCell::new(Stage::Body(body));
        // SAFETY: the memory is fresh, and fits a `Cell<F>`.
        unsafe { cell.write(Cell { header, stage }) };
        cell.cast()
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: this reference keeps the block alive.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(crate) fn state(&self) -> Snapshot {
        self.header().state.load()
    }

    #[inline]
    pub(crate) fn route(&self) -> Route {
        self.header().route
    }

    #[inline]
    pub(crate) fn terms(&self) -> Option<&Terms> {
        self.header().terms.as_deref()
    }

    #[inline]
    pub(crate) fn token(&self) -> Option<&CancelToken> {
        self.terms()?.token.as_ref()
    }

    #[inline]
    pub(crate) fn owner(&self) -> Option<&Owner> {
        self.header().owner.as_ref()
    }

    /// Calls `act` with its pool and its group. `None` if it has no owner, or is done and its pool has gone.
    #[inline]
    pub(crate) fn with_owner<R>(
        &self,
        act: impl FnOnce(&Arc<Scheduler>, Option<&Arc<Node>>) -> R,
    ) -> Option<R> {
        context::with(|context| {
            let (pool, group) = self.owner()?.find(context)?;
            Some(act(&pool, group.as_ref()))
        })
    }

    #[inline]
    pub(crate) fn number(&self) -> &AtomicU32 {
        &self.header().number
    }

    #[inline]
    pub(crate) fn state_address(&self) -> usize {
        self.address() + mem::offset_of!(Header, state)
    }

    /// Fetches the part that a worker needs to run it.
    #[inline]
    pub(crate) fn prefetch(&self) {
        let state = std::ptr::from_ref(&self.header().state);
        crate::prefetch::for_write(state);
    }

    /// Fetches its terms and a large body, once [`prefetch`](Self::prefetch) has had time.
    #[inline]
    pub(crate) fn prefetch_rest(&self) {
        if let Some(terms) = self.terms() {
            crate::prefetch::for_read(terms);
        }
        if self.header().vtable.size > 128 {
            crate::prefetch::for_write(self.0.as_ptr().wrapping_byte_add(128));
        }
    }

    /// No other task has it while this one is referred to.
    #[inline]
    pub(crate) fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    /// Ids are given on request, since a shared counter would slow every task down.
    pub(crate) fn id(&self, anchor: &Anchor) -> TaskId {
        let id = &self.header().id;
        TaskId::new(id.load(Relaxed)).unwrap_or_else(|| {
            let new = anchor.next_id();
            let other = id.compare_exchange(0, new.get(), Relaxed, Relaxed).err();
            other.and_then(TaskId::new).unwrap_or(new)
        })
    }

    /// Claims a queued task to run it, and says how it was. The caller has rule 3 to follow.
    #[inline]
    pub(crate) fn start(self) -> Option<(Claim, Snapshot)> {
        let before = self.header().state.start().ok()?;
        Some((Claim(self), before))
    }

    /// Keeps a waiting task from running, and says how it was. The caller has rule 3 to follow, and
    /// must see to it that somebody [reaps](Self::reap) the task.
    pub(crate) fn doom(&self, outcome: Outcome, first_run_only: bool) -> Option<Snapshot> {
        self.header().state.doom(outcome, first_run_only).ok()
    }

    /// Claims a doomed task, to end it.
    pub(crate) fn reap(&self) -> Option<(Claim, Outcome)> {
        let outcome = self.header().state.reap().ok()?.outcome()?;
        Some((Claim(self.clone()), outcome))
    }

    /// Returns false if it is done.
    pub(crate) fn request_cancel(&self) -> bool {
        let is_flagged = self.header().state.request_cancel().is_ok();
        if is_flagged && let Some(watchers) = self.header().waiters.with(Waiters::take_behind) {
            watchers.wake();
        }
        is_flagged
    }

    /// Whether it has been asked to stop, through its handle.
    #[inline]
    pub(crate) fn is_cancel_requested(&self) -> bool {
        let state = self.state();
        state.is_cancel_requested() || (state.is_attached() && self.pool_cancels_attached())
    }

    #[cold]
    fn pool_cancels_attached(&self) -> bool {
        self.with_owner(|pool, _| pool.cancels_attached()) == Some(true)
    }

    /// Its handle now cancels it when dropped.
    pub(crate) fn attach(&self) {
        self.header().state.attach();
    }

    /// Returns whether the caller must now give it an entry among the begun work.
    pub(crate) fn promote(&self) -> bool {
        self.header().state.promote().is_ok()
    }

    /// Has `waiter` woken once, when the task is doomed or done, or also when it is queued if the waiter
    /// `helps`. The caller must look at the state that this returns, and not at an earlier one.
    pub(crate) fn add_waiter(&self, waiter: Waiter<'_>, helps: bool) -> Snapshot {
        let header = self.header();
        // A waker is cloned and dropped outside the lock.
        let (Waiter::Thread(waker) | Waiter::Awaiter(waker)) = waiter;
        let waker = waker.clone();
        match waiter {
            Waiter::Thread(_) => header.waiters.lock().add(waker),
            Waiter::Awaiter(_) => drop(header.waiters.with(|waiters| waiters.replace(waker))),
        }
        let state = header.state.add_waiter(helps);
        if state.is_done() {
            // Nobody else will take the waker out, and by rule 4 it must not stay.
            self.wake_waiters();
        }
        state
    }

    /// Has `thread` woken if this task, which is running, is asked to stop. The caller then looks.
    pub(crate) fn watch_cancel(&self, thread: &Waker) {
        let thread = thread.clone();
        self.header().waiters.lock().add_behind(thread);
    }

    pub(crate) fn remove_waiter(&self, thread: &Waker) {
        self.header().waiters.with(|waiters| waiters.remove(thread));
    }

    #[inline]
    pub(crate) fn forget_waiters(&self) {
        if self.state().has_waiters() {
            drop(self.header().waiters.with(mem::take));
        }
    }

    pub(crate) fn wake_waiters(&self) {
        self.header().waiters.with(mem::take).wake();
    }

    /// # Safety
    ///
    /// Rule 2 gives the caller the result.
    unsafe fn take_panic(&self) -> Option<Box<StoredPanic>> {
        let panic = &self.header().panic;
        // SAFETY: the caller's promise.
        panic.with_mut(|panic| unsafe { (*panic).take() })
    }

    /// # Safety
    ///
    /// Rule 2 gives the caller the result.
    unsafe fn drop_result(&self) {
        // SAFETY: the caller's promise.
        contain_panic(|| unsafe { (self.header().vtable.clear)(self.0) });
        // SAFETY: likewise.
        if let Some(stored) = unsafe { self.take_panic() } {
            Callbacks::report(stored.callbacks.as_deref(), stored.panic);
        }
    }
}

impl Clone for Task {
    #[inline]
    fn clone(&self) -> Self {
        self.header().state.add_reference();
        Self(self.0)
    }
}

impl Drop for Task {
    #[inline]
    fn drop(&mut self) {
        if self.header().state.drop_reference() {
            // SAFETY: that was the last reference.
            unsafe { (self.header().vtable.free)(self.0) };
        }
    }
}

/// The right to run or drop a task's body. It must end in `finish` or `suspend`.
#[must_use]
pub(crate) struct Claim(Task);

impl Deref for Claim {
    type Target = Task;

    #[inline]
    fn deref(&self) -> &Task {
        &self.0
    }
}

/// A claim that is borrowed exclusively, so that the task can be read while its body runs.
pub(crate) struct BodyMut<'a>(&'a Task);

impl<'a> BodyMut<'a> {
    #[inline]
    pub(crate) fn task(&self) -> &'a Task {
        self.0
    }

    /// It may unwind.
    #[inline]
    pub(crate) fn poll(&mut self) -> Poll<()> {
        let task = self.0;
        // SAFETY: the waker borrows this reference, and so is not dropped.
        let waker = ManuallyDrop::new(unsafe { Waker::new(task.0.as_ptr().cast(), &WAKER) });
        // SAFETY: rule 1.
        unsafe { (task.header().vtable.poll)(task.0, &mut Context::from_waker(&waker)) }
    }

    /// Drops the body, if that is still there.
    pub(crate) fn clear(&mut self) {
        // SAFETY: rule 1.
        contain_panic(|| unsafe { (self.0.header().vtable.clear)(self.0.0) });
    }

    pub(crate) fn store_panic(&mut self, stored: StoredPanic) {
        let panic = &self.0.header().panic;
        // SAFETY: rule 1.
        panic.with_mut(|panic| unsafe { *panic = Some(Box::new(stored)) });
    }
}

impl Claim {
    #[inline]
    pub(crate) fn body(&mut self) -> BodyMut<'_> {
        BodyMut(&self.0)
    }

    /// Gives the task up after a `Pending`, with its new state. Fails if it has been cancelled.
    #[inline]
    pub(crate) fn suspend(self, woke_itself: bool) -> Result<(Task, Snapshot), Self> {
        match self.header().state.suspend(woke_itself) {
            Ok(state) => Ok((self.0, state)),
            Err(_) => Err(self),
        }
    }

    /// Resolves the handle. The body must have gone.
    #[inline]
    pub(crate) fn finish(self, outcome: Outcome) {
        let task = ManuallyDrop::new(self.0);
        // Through a raw pointer: the handle may free the block before this call has returned.
        // SAFETY: the reference keeps it alive until then.
        let Err(before) = unsafe { &(*task.0.as_ptr()).state }.finish(outcome) else {
            return;
        };
        let task = ManuallyDrop::into_inner(task);
        if !before.has_handle() {
            // SAFETY: rule 2.
            unsafe { task.drop_result() };
        }
        if before.has_waiters() {
            task.wake_waiters();
        }
    }
}
