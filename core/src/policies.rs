//! The choices that are fixed for a pool's life.

use core::time::Duration;

use crate::time::Nanos;
use crate::{Priority, QueuePolicy, RejectReason, RejectionPolicy, SchedulingPolicy, WorkerId};

/// How queues and workers are related.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum Topology {
    /// A queue for each worker, and any worker may take an unpinned task.
    Sharing,
    /// A queue for each worker, and every task stays where it was put.
    Isolated,
    /// All workers take from one queue.
    OneQueue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Policies {
    pub order: QueuePolicy,
    pub scheduling: SchedulingPolicy,
    pub rejection: RejectionPolicy,
    pub default_priority: Priority,
    pub drain_on_shutdown: bool,
    pub(crate) topology: Topology,
    pub(crate) default_run_budget: Nanos,
    pub adaptive_lifo: bool,
}

impl Policies {
    pub const DEFAULT: Self = Self {
        order: QueuePolicy::Priority,
        scheduling: SchedulingPolicy::AffinityThenLeastLoaded,
        rejection: RejectionPolicy::Reject,
        default_priority: Priority::Normal,
        drain_on_shutdown: true,
        topology: Topology::Sharing,
        default_run_budget: Nanos::FOR_EVER,
        adaptive_lifo: false,
    };

    /// Every byte is zero. It stands in for the defaults in a `static`, which then takes no flash.
    /// Its order and topology are the defaults, and are read as they are.
    pub(crate) const BLANK: Self = Self {
        scheduling: SchedulingPolicy::RoundRobin,
        default_priority: Priority::Lowest,
        drain_on_shutdown: false,
        default_run_budget: Nanos(0),
        ..Self::DEFAULT
    };

    /// One first-in, first-out queue for all workers.
    pub const ONE_QUEUE: Self = Self {
        order: QueuePolicy::Fifo,
        scheduling: SchedulingPolicy::LeastLoaded,
        topology: Topology::OneQueue,
        ..Self::DEFAULT
    };

    /// `==` is not `const`.
    pub(crate) const fn is_default(&self) -> bool {
        matches!(*self, Self::DEFAULT)
    }

    pub const fn set_default_run_budget(&mut self, budget: Duration) {
        self.default_run_budget = Nanos::new(budget);
    }

    pub const fn set_work_sharing(&mut self, share: bool) {
        self.topology = if share {
            Topology::Sharing
        } else {
            Topology::Isolated
        };
    }

    #[cfg(feature = "std")]
    pub fn default_run_budget(&self) -> Option<Duration> {
        let budget = self.default_run_budget;
        (budget != Nanos::FOR_EVER).then(|| Duration::from_nanos(budget.0))
    }

    /// Which queue a task with this `affinity` goes to first.
    #[inline]
    pub fn placement(&self, affinity: Option<WorkerId>) -> Placement {
        use SchedulingPolicy::{Affinity, AffinityThenLeastLoaded, LeastLoaded, RoundRobin};
        match (self.scheduling, affinity) {
            (Affinity | AffinityThenLeastLoaded, Some(worker)) => Placement::Worker(worker),
            (Affinity | RoundRobin, _) => Placement::InTurn,
            (AffinityThenLeastLoaded | LeastLoaded, _) => Placement::Shortest,
        }
    }

    /// Whether a task that is placed so must stay in that queue, for its owner alone to run.
    #[inline]
    pub fn pins(&self, placement: Placement) -> bool {
        matches!(placement, Placement::Worker(_)) || self.topology == Topology::Isolated
    }

    /// Whether every task stays with the worker that was chosen for it.
    #[cfg(feature = "std")]
    pub fn isolates_workers(&self) -> bool {
        self.topology == Topology::Isolated
    }

    /// How many queues a pool of `workers` has.
    pub fn queue_count(&self, workers: usize) -> usize {
        if self.topology == Topology::OneQueue {
            1
        } else {
            workers
        }
    }
}

/// Which worker's queue a task tries first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// Its affinity, which wraps round the number of queues.
    Worker(WorkerId),
    InTurn,
    Shortest,
}

/// What the rejection policy does with a task that was not admitted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Refuse,
    Discard,
    /// Run it on the submitting thread, or else refuse it if it is pinned or capped.
    RunInline,
    WaitForRoom,
    /// Replace a task of lower priority, or else refuse it.
    Evict,
}

impl Verdict {
    /// A thread that might be the only one able to make room, such as a worker, must not `may_wait`.
    #[inline]
    pub const fn of(policy: RejectionPolicy, reason: RejectReason, may_wait: bool) -> Self {
        match (policy, reason) {
            (_, RejectReason::Cancelled | RejectReason::Expired) => Self::Refuse,
            (RejectionPolicy::Block, RejectReason::QueueFull) if may_wait => Self::WaitForRoom,
            (RejectionPolicy::Block, RejectReason::QueueFull)
            | (RejectionPolicy::CallerRuns, _) => Self::RunInline,
            (RejectionPolicy::Discard, _) => Self::Discard,
            (RejectionPolicy::EvictLowest, RejectReason::QueueFull) => Self::Evict,
            _ => Self::Refuse,
        }
    }
}
