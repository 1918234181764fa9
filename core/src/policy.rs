//! Priorities, and the three policies of a pool.

use crate::name::named_enum;

named_enum! {
    /// How urgent a task is.
    ///
    /// Priority is strict: a steady stream of higher tasks starves lower ones. It never interrupts
    /// a running task, though on a hosted pool a long one gives way at its yield points. It does
    /// not get a task into a full queue, except under [`RejectionPolicy::EvictLowest`].
    ///
    /// Like the policies, it parses from its name in any letter case, with `-`, `_`, spaces or
    /// none.
    #[derive(Default, PartialOrd, Ord)]
    #[doc(alias = "TaskPriority")]
    pub enum Priority: "priority" {
        /// Runs when nothing else waits.
        Lowest = "lowest",
        /// Below the default.
        Low = "low",
        /// The default.
        #[default]
        Normal = "normal",
        /// Above the default.
        High = "high",
        /// Overtakes everything else.
        Highest = "highest",
    }
}

named_enum! {
    /// The order in which tasks leave a queue.
    #[derive(Default)]
    pub enum QueuePolicy: "queue policy" {
        /// Higher priority first, then the oldest. The default.
        #[default]
        Priority = "priority",
        /// The oldest first, whatever its priority.
        Fifo = "fifo",
        /// The newest first, whatever its priority.
        Lifo = "lifo",
    }
}

impl QueuePolicy {
    /// Whether this is [`Priority`](Self::Priority).
    pub const fn uses_priority(self) -> bool {
        matches!(self, Self::Priority)
    }

    /// Whether this is [`Fifo`](Self::Fifo).
    pub const fn is_fifo(self) -> bool {
        matches!(self, Self::Fifo)
    }

    /// Whether this is [`Lifo`](Self::Lifo).
    pub const fn is_lifo(self) -> bool {
        matches!(self, Self::Lifo)
    }
}

named_enum! {
    /// Which worker's queue a task goes to.
    ///
    /// A task whose affinity is honoured is *pinned*: it runs on that worker or not at all. For
    /// any other task, with work sharing on, the choice is only a hint.
    #[derive(Default)]
    pub enum SchedulingPolicy: "scheduling policy" {
        /// Each worker in turn. Ignores affinity.
        RoundRobin = "round_robin",
        /// The shortest queue. Ignores affinity.
        LeastLoaded = "least_loaded",
        /// The task's affinity, or else each worker in turn.
        Affinity = "affinity",
        /// The task's affinity, or else the shortest queue. The default.
        #[default]
        AffinityThenLeastLoaded = "affinity_then_least_loaded",
    }
}

named_enum! {
    /// What happens to a task that finds the queue full, or the pool stopped or not yet started.
    #[derive(Default)]
    pub enum RejectionPolicy: "rejection policy" {
        /// Refuses it: `post` hands the closure back, and a handle resolves as rejected. The
        /// default.
        #[default]
        Reject = "reject",
        /// Runs it on the submitting thread, before the call returns. A pinned task is refused.
        ///
        /// It runs under whatever locks the submitter holds. Inline runs nest: a task that submits
        /// its successor to a full pool recurses. A hosted pool moves a deep chain to a fresh
        /// thread, but on a static scheduler it can overflow the stack.
        CallerRuns = "caller_runs",
        /// Drops it: `post` returns `Ok`, and a handle resolves as discarded.
        Discard = "discard",
        /// Blocks the submitting thread until there is a slot, the task's deadline passes, its
        /// token is cancelled or the pool stops. Waiters are served by priority and then by
        /// arrival, though one can be overtaken by a bounded number of its equals.
        ///
        /// The pool's own workers never wait: they run the task inline, as for
        /// [`CallerRuns`](Self::CallerRuns).
        Block = "block",
        /// Admits it in place of the newest waiting task of the lowest priority, if that priority
        /// is strictly lower. Otherwise, and under a queue policy that ignores priority, refuses.
        EvictLowest = "evict_lowest",
    }
}

impl RejectionPolicy {
    /// Whether this is [`Reject`](Self::Reject).
    pub const fn reports_rejection(self) -> bool {
        matches!(self, Self::Reject)
    }

    /// Whether this is [`CallerRuns`](Self::CallerRuns).
    pub const fn runs_on_caller(self) -> bool {
        matches!(self, Self::CallerRuns)
    }

    /// Whether this is [`Discard`](Self::Discard).
    pub const fn discards_task(self) -> bool {
        matches!(self, Self::Discard)
    }
}
