//! Where a result waits for its handle.

use core::mem;
use core::ops::Deref;
use core::task::{Poll, Waker};

use super::ending::{Notice, Progress, Recipient, Supervisor, Waiters};
use super::work::Receipt;
use crate::shared::{Shared, erase};
use crate::sync::atomic::{AtomicBool, Ordering::Relaxed};
use crate::sync::{Mutex, WaitList, const_fn};
use crate::{Instant, Platform, RejectReason, TaskError, TaskStatus};

/// The meeting point of one task and one handle.
///
/// The status turns final under the lock, so whoever finds it unfinished there can rely on being
/// woken.
#[repr(C)] // What every task touches comes first, on as few cache lines as can be.
pub struct Slot<P: Platform, T> {
    progress: Progress,
    // These two are used under the lock. Out here they take no room, which keeps a small result in
    // one of the allocator's fast size classes.
    has_handle: AtomicBool,
    had_sleeper: AtomicBool,
    state: Mutex<P::Lock, State<T>>,
    sleepers: WaitList<P>,
}

struct State<T> {
    outcome: Option<Result<T, TaskError>>,
    waker: Option<Waker>,
}

impl<P: Platform, T> Slot<P, T> {
    /// A slot for a task that is about to be submitted.
    #[inline]
    pub fn claimed() -> Self {
        Self::new(TaskStatus::Queued, true)
    }

    const_fn! {
        #[inline]
        fn new(status: TaskStatus, has_handle: bool) -> Self {
            Self {
                progress: Progress::new(status),
                has_handle: AtomicBool::new(has_handle),
                had_sleeper: AtomicBool::new(false),
                state: Mutex::new(State { outcome: None, waker: None }),
                sleepers: WaitList::new(),
            }
        }
    }

    pub(crate) fn progress(&self) -> &Progress {
        &self.progress
    }

    pub fn status(&self) -> TaskStatus {
        self.progress.status()
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.progress.status().is_final()
    }

    pub(crate) fn reject_reason(&self) -> Option<RejectReason> {
        self.state.with(|state| match state.outcome {
            Some(Err(TaskError::Rejected(reason))) => Some(reason),
            _ => None,
        })
    }

    /// Sleeps until the task has ended or `deadline` has come, and returns whether it has ended.
    /// Each time it wakes it calls `end_it`, which returns whether it did.
    pub(crate) fn sleep(&self, platform: &P, deadline: Instant, end_it: impl Fn() -> bool) -> bool {
        let finished = || {
            self.state.with(|_| {
                self.had_sleeper.store(true, Relaxed);
                self.is_finished()
            })
        };
        (self.sleepers).wait_until(platform, deadline, || finished() || end_it())
    }

    /// Leaves `waker` to be woken when the task ends, unless it already has.
    pub(crate) fn poll_finished(&self, waker: &Waker) -> Poll<()> {
        if self.is_finished() {
            return Poll::Ready(());
        }
        // Cloning and dropping a waker is user code, so both happen outside the lock.
        let mut waker = Some(waker.clone());
        self.state.with(|state| {
            if self.is_finished() {
                return Poll::Ready(());
            }
            mem::swap(&mut state.waker, &mut waker);
            Poll::Pending
        })
    }

    /// As [`release`](Self::release), but only if the task has ended. Looking at the status first
    /// would fetch the worker's cache line twice: once to read, and once to lock.
    #[inline]
    pub(crate) fn release_if_finished(&self) -> Option<Result<T, TaskError>> {
        self.state.with(|state| {
            self.has_handle.store(state.outcome.is_none(), Relaxed);
            state.outcome.take()
        })
    }

    /// Ends the handle's use of the slot, and returns the outcome if there is one yet.
    pub(crate) fn release(&self) -> Option<Result<T, TaskError>> {
        let (outcome, _waker) = self.state.with(|state| {
            self.has_handle.store(false, Relaxed);
            (state.outcome.take(), state.waker.take())
        });
        outcome
    }

    #[inline(always)]
    pub(crate) fn resolve(&self, outcome: Result<T, TaskError>, supervisor: &dyn Supervisor) {
        let status = TaskError::status_of(&outcome);
        if status == TaskStatus::Panicked {
            supervisor.retain_hooks();
        }
        let (mut unread, mut waker) = (Some(outcome), None);
        let is_awaited = self.state.with(
            #[inline(always)]
            |state| {
                if self.has_handle.load(Relaxed) {
                    // The slot is empty, and this spares every task the code to drop an outcome.
                    mem::forget(mem::replace(&mut state.outcome, unread.take()));
                }
                self.progress.set_status(status);
                if state.waker.is_some() {
                    waker = state.waker.take();
                }
                waker.is_some() || self.had_sleeper.load(Relaxed)
            },
        );
        if is_awaited {
            self.wake(waker, supervisor);
        }
        if let Some(unread) = unread {
            Self::discard(unread, supervisor);
        }
    }

    #[inline(never)]
    fn wake(&self, mut waker: Option<Waker>, supervisor: &dyn Supervisor) {
        if self.had_sleeper.load(Relaxed) {
            self.sleepers.wake_threads();
        }
        if waker.is_some() {
            supervisor.contain(&mut || waker.take().into_iter().for_each(Waker::wake));
        }
    }

    #[inline(never)]
    fn discard(unread: Result<T, TaskError>, supervisor: &dyn Supervisor) {
        match Some(unread) {
            Some(Err(TaskError::Panicked(panic))) => {
                supervisor.report(panic);
                supervisor.release_hooks();
            }
            mut value @ Some(Ok(_)) => supervisor.contain(&mut || drop(value.take())),
            _ => {}
        }
    }
}

impl<P: Platform, T: Send> Waiters for Slot<P, T> {
    fn rouse(&self) -> Option<Waker> {
        let waker = self.state.with(|state| state.waker.take());
        if self.had_sleeper.load(Relaxed) {
            self.sleepers.wake_threads();
        }
        waker
    }
}

/// A pointer to a [`Slot`]: a `&'static` or an `Arc`.
pub trait SlotRef<P: Platform, T: Send + 'static>:
    Deref<Target = Slot<P, T>> + Into<Shared<Slot<P, T>>> + Clone + Send + 'static
{
    fn notice(&self) -> Notice {
        Notice(Recipient::Waiters(erase!(self.clone().into())))
    }
}

impl<P: Platform, T: Send + 'static, S> SlotRef<P, T> for S where
    S: Deref<Target = Slot<P, T>> + Into<Shared<Slot<P, T>>> + Clone + Send + 'static
{
}

/// Sends a task's outcome to the slot that `S` points at.
pub(crate) struct ToSlot<S>(pub(crate) S);

impl<P: Platform, T: Send + 'static, S> Receipt<T> for ToSlot<S>
where
    S: Deref<Target = Slot<P, T>> + SlotRef<P, T>,
{
    fn progress(&self) -> Option<&Progress> {
        Some(&self.0.progress)
    }

    fn notice(&self) -> Option<Notice> {
        Some(self.0.notice())
    }

    #[inline(always)]
    fn resolve(self, outcome: Result<T, TaskError>, supervisor: &dyn Supervisor) {
        self.0.resolve(outcome, supervisor);
    }
}
