//! The ways a call on a pool can fail.

use core::fmt;

use sync_wrapper::SyncWrapper;

use crate::{Panic, RejectReason, TaskStatus};

/// Why a task gave no value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum TaskError {
    /// The pool refused it.
    #[error("task rejected: {}", .0.explanation())]
    Rejected(RejectReason),
    /// [`RejectionPolicy::Discard`](crate::RejectionPolicy::Discard) dropped it.
    #[error("task discarded: the pool could not admit it")]
    Discarded,
    /// A more urgent task took its slot.
    #[error("task evicted by one of higher priority")]
    Evicted,
    /// It was cancelled or cleared before it started, or, for a future, between two polls.
    #[error("task cancelled before it started")]
    Cancelled,
    /// Its deadline or `max_queue_delay` passed before it started, or a future's deadline passed
    /// between two polls.
    #[error("task expired: its deadline passed before it started")]
    Expired,
    /// It panicked.
    #[error("{0}")]
    Panicked(Panic),
}

impl TaskError {
    #[inline]
    pub(crate) fn status_of<T>(outcome: &Result<T, Self>) -> TaskStatus {
        outcome
            .as_ref()
            .map_or_else(Self::status, |_| TaskStatus::Completed)
    }

    pub(crate) const fn status(&self) -> TaskStatus {
        match self {
            Self::Rejected(_) => TaskStatus::Rejected,
            Self::Discarded => TaskStatus::Discarded,
            Self::Evicted => TaskStatus::Evicted,
            Self::Cancelled => TaskStatus::Cancelled,
            Self::Expired => TaskStatus::Expired,
            Self::Panicked(_) => TaskStatus::Panicked,
        }
    }
}

impl From<RejectReason> for TaskError {
    fn from(reason: RejectReason) -> Self {
        match reason {
            RejectReason::Cancelled => Self::Cancelled,
            RejectReason::Expired => Self::Expired,
            _ => Self::Rejected(reason),
        }
    }
}

impl<F> From<Rejected<F>> for TaskError {
    fn from(rejected: Rejected<F>) -> Self {
        rejected.reason.into()
    }
}

/// A refusal, holding the closure that was refused.
///
/// It is `Debug` and `Sync` whatever `F` is, so `?` turns it into any boxed error.
#[derive(thiserror::Error)]
#[error("{}", TaskError::Rejected(self.reason))]
pub struct Rejected<F> {
    reason: RejectReason,
    refused: SyncWrapper<F>,
}

/// Makes a [`Rejected`]. It is not a method, so that it stays out of the public API.
pub fn rejected<F>(reason: RejectReason, refused: F) -> Rejected<F> {
    let refused = SyncWrapper::new(refused);
    Rejected { reason, refused }
}

impl<F> Rejected<F> {
    /// Why it was refused.
    pub fn reason(&self) -> RejectReason {
        self.reason
    }

    /// Takes the closure back, to retry it or run it elsewhere.
    pub fn into_inner(self) -> F {
        self.refused.into_inner()
    }
}

impl<F> fmt::Debug for Rejected<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejected")
            .field("reason", &self.reason)
            .finish_non_exhaustive()
    }
}

/// A worker asked to wait until its own pool is idle, which it never is while that worker waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[error("a worker cannot wait for its own pool to be idle")]
pub struct WouldDeadlock;

/// A shutdown ran out of time. The pool goes on draining.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[error("shutdown timed out with {pending} queued and {active} running")]
#[non_exhaustive]
pub struct ShutdownTimeout {
    /// Tasks that were still queued, and futures that were still suspended.
    pub pending: usize,
    /// Tasks that were still running.
    pub active: usize,
}

/// Makes a [`ShutdownTimeout`], which other crates cannot write out.
pub fn shutdown_timeout(pending: usize, active: usize) -> ShutdownTimeout {
    ShutdownTimeout { pending, active }
}

/// Timed work that was not accepted, with its closure.
#[derive(thiserror::Error)]
#[error("{kind}")]
pub struct TimerError<F> {
    kind: TimerErrorKind,
    refused: SyncWrapper<F>,
}

/// Why timed work was not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum TimerErrorKind {
    /// The period was zero.
    #[error("the period of repeating work must be above zero")]
    ZeroPeriod,
    /// Every slot for timed work is taken. Only fixed storage gives this.
    #[error("every slot for timed work is taken")]
    Full,
    /// The pool has been stopped.
    #[error("the pool is stopped")]
    Stopped,
    /// The pool has not been started yet.
    #[error("the pool has not been started")]
    NotStarted,
}

/// Makes a [`TimerError`]. It is not a method, so that it stays out of the public API.
pub fn timer_error<F>(kind: TimerErrorKind, refused: F) -> TimerError<F> {
    let refused = SyncWrapper::new(refused);
    TimerError { kind, refused }
}

impl<F> TimerError<F> {
    /// Why it was not accepted.
    pub fn kind(&self) -> TimerErrorKind {
        self.kind
    }

    /// Takes the closure back.
    pub fn into_inner(self) -> F {
        self.refused.into_inner()
    }
}

impl<F> fmt::Debug for TimerError<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TimerError").field(&self.kind).finish()
    }
}

/// Why a pool did not start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum StartError<E> {
    /// It has been started or stopped before. A pool does not restart.
    #[error("the pool has already been started or stopped")]
    AlreadyStarted,
    /// The number of workers was 0, or more than it has room for.
    #[error("the number of workers must be from 1 to {max}")]
    #[non_exhaustive]
    WorkerCount {
        /// The most it has room for.
        max: usize,
    },
    /// The bound was more than its queues have room for.
    #[error("the queue size must be at most {max}")]
    #[non_exhaustive]
    QueueSize {
        /// The most they have room for.
        max: usize,
    },
    /// The platform refused a thread. The pool is stopped, and those it did start are leaving.
    #[error("could not start a worker thread: {0}")]
    Spawn(E),
}
