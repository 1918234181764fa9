//! A task's state word: its flags, its outcome and its count of references.
//!
//! ```text
//!            start              finish
//!   QUEUED --------> RUNNING ------------> DONE
//!    | ^              |   ^                 ^
//!    | | wake         |   '--- reap ---.    | finish
//!    | |      suspend |                |    |
//!    | suspended <----'             doomed -'  (by way of RUNNING)
//!    |     '---------- doom ---------^
//!    '---------------- doom ---------'
//! ```
//!
//! *Suspended* is none of `QUEUED`, `RUNNING` and `DONE`, and *doomed* is the same with an outcome.
//!
//! 1. Whoever sets `RUNNING` owns the closure, the future or the result, until it clears that flag.
//! 2. Once `DONE` is set, the result belongs to the handle if `HANDLE` was set at that moment, and
//!    otherwise to the thread that set `DONE`. Where a `Shared` and an `Unread` stand for the handle, it
//!    belongs to whichever takes it first.
//! 3. Whoever clears `QUEUED` takes the task off its queue's counts. A queue's entry for a task
//!    that is not `QUEUED` is a *tombstone*, which whoever pops it drops.
//! 4. The last reference frees the block, and runs no user code: by then rules 1 and 2 have
//!    emptied it.

use crate::platform::checked::switch_point;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::{RejectReason, TaskError, TaskStatus};

/// Waiting for a worker.
const QUEUED: u64 = 1;
const RUNNING: u64 = 1 << 1;
const DONE: u64 = 1 << 2;
/// A future that has returned `Pending` at least once. It no longer takes a slot.
const BEGUN: u64 = 1 << 3;
/// Woken while `RUNNING`, so it is queued again instead of suspended.
const NOTIFIED: u64 = 1 << 4;
/// Somebody will read or drop the result.
const HANDLE: u64 = 1 << 5;
/// Its list of waiters may hold wakers.
const WAITED: u64 = 1 << 6;
/// A waiter might poll it, and so is also woken each time it is queued.
const HELPED: u64 = 1 << 7;
/// It has a second entry, among its queue's begun work.
const PROMOTED: u64 = 1 << 8;
/// It has been asked to stop.
const CANCEL: u64 = 1 << 9;
/// Its handle is `cancel_on_drop`.
const ATTACHED: u64 = 1 << 10;

const OUTCOME_SHIFT: u32 = 12;
const OUTCOME: u64 = 0xF << OUTCOME_SHIFT;
const REFERENCE: u64 = 1 << 16;

/// How a task ended, or is doomed to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Completed = 1,
    Panicked,
    Cancelled,
    Expired,
    Evicted,
    Discarded,
    QueueFull,
    Stopped,
}

impl Outcome {
    pub(crate) fn of_refusal(reason: RejectReason) -> Self {
        match reason {
            RejectReason::Cancelled => Self::Cancelled,
            RejectReason::Expired => Self::Expired,
            RejectReason::QueueFull => Self::QueueFull,
            _ => Self::Stopped,
        }
    }

    /// `None` for a task that ran.
    pub(crate) fn error(self) -> Option<TaskError> {
        Some(match self {
            Self::Completed | Self::Panicked => return None,
            Self::Cancelled => TaskError::Cancelled,
            Self::Expired => TaskError::Expired,
            Self::Evicted => TaskError::Evicted,
            Self::Discarded => TaskError::Discarded,
            Self::QueueFull => TaskError::Rejected(RejectReason::QueueFull),
            Self::Stopped => TaskError::Rejected(RejectReason::Stopped),
        })
    }

    #[inline]
    pub(crate) fn status(self) -> TaskStatus {
        match self {
            Self::Completed => TaskStatus::Completed,
            Self::Panicked => TaskStatus::Panicked,
            Self::Cancelled => TaskStatus::Cancelled,
            Self::Expired => TaskStatus::Expired,
            Self::Evicted => TaskStatus::Evicted,
            Self::Discarded => TaskStatus::Discarded,
            Self::QueueFull | Self::Stopped => TaskStatus::Rejected,
        }
    }

    fn bits(self) -> u64 {
        (self as u64) << OUTCOME_SHIFT
    }
}

/// One value of the word.
#[derive(Clone, Copy)]
pub(crate) struct Snapshot(u64);

impl Snapshot {
    #[inline]
    fn has(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    #[inline]
    pub(crate) fn is_queued(self) -> bool {
        self.has(QUEUED)
    }

    /// Whether it is queued for its first run.
    #[inline]
    pub(crate) fn takes_slot(self) -> bool {
        self.0 & (QUEUED | BEGUN) == QUEUED
    }

    #[inline]
    pub(crate) fn has_begun(self) -> bool {
        self.has(BEGUN)
    }

    /// Whether it is queued or suspended.
    #[inline]
    pub(crate) fn is_waiting(self) -> bool {
        !self.has(RUNNING | DONE | OUTCOME)
    }

    /// Whether it will not run, and nobody has begun to end it.
    #[inline]
    pub(crate) fn is_doomed(self) -> bool {
        self.has(OUTCOME) && !self.has(RUNNING | DONE)
    }

    #[inline]
    pub(crate) fn is_done(self) -> bool {
        self.has(DONE)
    }

    #[inline]
    pub(super) fn is_attached(self) -> bool {
        self.has(ATTACHED)
    }

    #[inline]
    pub(super) fn is_cancel_requested(self) -> bool {
        self.has(CANCEL)
    }

    #[inline]
    pub(super) fn has_handle(self) -> bool {
        self.has(HANDLE)
    }

    #[inline]
    pub(crate) fn has_waiters(self) -> bool {
        self.has(WAITED)
    }

    #[inline]
    pub(crate) fn has_helper(self) -> bool {
        self.has(HELPED)
    }

    #[inline]
    pub(super) fn has_one_reference(self) -> bool {
        self.0 / REFERENCE == 1
    }

    #[inline]
    pub(crate) fn outcome(self) -> Option<Outcome> {
        use Outcome::*;
        let all = [
            Completed, Panicked, Cancelled, Expired, Evicted, Discarded, QueueFull, Stopped,
        ];
        let code = ((self.0 & OUTCOME) >> OUTCOME_SHIFT) as usize;
        all.get(code.wrapping_sub(1)).copied()
    }

    pub(crate) fn status(self) -> TaskStatus {
        match self.outcome() {
            Some(outcome) if self.is_done() => outcome.status(),
            None if self.has(RUNNING) => TaskStatus::Running,
            _ if self.has_begun() => TaskStatus::Running,
            _ => TaskStatus::Queued,
        }
    }
}

/// Each change returns the word as it was before: in `Ok` if it was made.
pub(super) struct State(AtomicU64);

type Change = Result<Snapshot, Snapshot>;

impl State {
    /// Queued, with a reference for the queue and one for any handle.
    #[inline]
    pub(super) fn new(has_handle: bool) -> Self {
        let handle = if has_handle { HANDLE + REFERENCE } else { 0 };
        Self(AtomicU64::new(QUEUED + REFERENCE + handle))
    }

    #[inline]
    pub(super) fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Acquire))
    }

    #[inline(always)]
    fn change(&self, mut change: impl FnMut(Snapshot) -> Option<u64>) -> Change {
        switch_point();
        let changed = (self.0).fetch_update(AcqRel, Acquire, |word| change(Snapshot(word)));
        changed.map(Snapshot).map_err(Snapshot)
    }

    #[inline]
    pub(super) fn start(&self) -> Change {
        self.change(|state| state.is_queued().then_some(state.0 & !QUEUED | RUNNING))
    }

    /// With `first_run_only`, a future that has begun is left alone.
    pub(super) fn doom(&self, outcome: Outcome, first_run_only: bool) -> Change {
        self.change(|state| {
            let may_doom = state.is_waiting() && !(first_run_only && state.has_begun());
            may_doom.then_some(state.0 & !QUEUED | outcome.bits())
        })
    }

    /// Takes a doomed task, to drop its closure.
    pub(super) fn reap(&self) -> Change {
        self.change(|state| state.is_doomed().then_some(state.0 | RUNNING))
    }

    /// Ends a poll that gave `Pending`, unless the future has been cancelled meanwhile. Unlike the
    /// others, it gives the word as it is afterwards.
    #[inline]
    pub(super) fn suspend(&self, woke_itself: bool) -> Change {
        let after = |state: Snapshot| {
            let is_woken = woke_itself || state.has(NOTIFIED);
            let queued = if is_woken { QUEUED } else { 0 };
            state.0 & !(RUNNING | NOTIFIED) | BEGUN | queued
        };
        self.change(|state| (!state.is_cancel_requested()).then(|| after(state)))
            .map(|before| Snapshot(after(before)))
    }

    /// `Ok` if the caller must now queue the future. The word is written even if that changes
    /// nothing, so that the next poll sees what the waker wrote before.
    #[inline]
    pub(super) fn wake(&self) -> Change {
        let is_suspended = |state: Snapshot| state.is_waiting() && !state.is_queued();
        let before = self.change(|state| {
            Some(match state {
                _ if state.has(RUNNING) => state.0 | NOTIFIED,
                _ if is_suspended(state) => state.0 | QUEUED,
                _ => state.0,
            })
        })?;
        is_suspended(before).then_some(before).ok_or(before)
    }

    /// `Ok` if it has also given up the caller's reference, which it does if there is a handle and
    /// nobody to wake. The handle's thread is then the one that frees the block.
    #[inline]
    pub(super) fn finish(&self, outcome: Outcome) -> Change {
        let is_over = |state: Snapshot| state.has_handle() && !state.has_waiters();
        let before = self.change(|state| {
            let word = state.0 & !(RUNNING | OUTCOME) | DONE | outcome.bits();
            Some(word - if is_over(state) { REFERENCE } else { 0 })
        })?;
        is_over(before).then_some(before).ok_or(before)
    }

    /// Fails once the task is done: the handle then has the result to drop.
    #[inline]
    pub(super) fn detach(&self) -> Change {
        self.change(|state| (!state.is_done()).then_some(state.0 & !HANDLE))
    }

    pub(super) fn request_cancel(&self) -> Change {
        self.change(|state| (!state.is_done()).then_some(state.0 | CANCEL))
    }

    pub(super) fn attach(&self) {
        self.0.fetch_or(ATTACHED, Relaxed);
    }

    pub(super) fn promote(&self) -> Change {
        self.change(|state| {
            (state.takes_slot() && !state.has(PROMOTED)).then_some(state.0 | PROMOTED)
        })
    }

    /// Follows the storing of a waker.
    pub(super) fn add_waiter(&self, helps: bool) -> Snapshot {
        switch_point();
        let flags = if helps { WAITED | HELPED } else { WAITED };
        Snapshot(self.0.fetch_or(flags, AcqRel))
    }

    #[inline]
    pub(super) fn add_reference(&self) {
        // 48 bits do not overflow: at one a nanosecond, leaked references would take days.
        if self.0.fetch_add(REFERENCE, Relaxed) > u64::MAX / 2 {
            std::process::abort();
        }
    }

    /// Returns whether it was the last.
    #[inline]
    pub(super) fn drop_reference(&self) -> bool {
        // The only holder cannot be raced, and so needs no write.
        self.load().has_one_reference()
            || Snapshot(self.0.fetch_sub(REFERENCE, AcqRel)).has_one_reference()
    }
}
