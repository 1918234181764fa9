//! Where a task stands, and why one was refused.

use crate::name::named_enum;

named_enum! {
    /// Where a task stands. Every status after [`Running`](Self::Running) is final.
    pub enum TaskStatus: "task status" {
        /// Not yet handed to a queue.
        Created = "created",
        /// Waiting in a queue.
        Queued = "queued",
        /// Started, and not yet ended.
        Running = "running",
        /// Returned a value.
        Completed = "completed",
        /// Panicked.
        #[doc(alias = "failed")]
        Panicked = "panicked",
        /// Cancelled or cleared before it started.
        Cancelled = "cancelled",
        /// Its deadline passed before it started.
        #[doc(alias = "timed_out")]
        Expired = "expired",
        /// Gave up its slot to a more urgent task.
        Evicted = "evicted",
        /// Dropped by [`RejectionPolicy::Discard`](crate::RejectionPolicy::Discard).
        Discarded = "discarded",
        /// Refused.
        Rejected = "rejected",
    }
}

impl TaskStatus {
    pub(crate) const fn is_final(self) -> bool {
        !matches!(self, Self::Created | Self::Queued | Self::Running)
    }
}

named_enum! {
    /// Why a task was refused.
    pub enum RejectReason: "reject reason" {
        /// There was no slot for it.
        QueueFull = "queue_full",
        /// The pool has been stopped.
        Stopped = "stopped",
        /// The pool has not been started yet.
        NotStarted = "not_started",
        /// Its token was already cancelled. Only a post gives this.
        Cancelled = "cancelled",
        /// Its deadline had passed. Only a post gives this.
        Expired = "expired",
    }
}

impl RejectReason {
    pub(crate) const fn explanation(self) -> &'static str {
        match self {
            Self::QueueFull => "the queue is full",
            Self::Stopped => "the pool is stopped",
            Self::NotStarted => "the pool has not been started",
            Self::Cancelled => "its token is cancelled",
            Self::Expired => "its deadline has passed",
        }
    }
}
