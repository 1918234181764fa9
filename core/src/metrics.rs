//! A snapshot of a pool's counters.

/// The counters of a pool, a group or one worker.
///
/// Once a pool is idle and nobody is submitting, its `submitted` is the sum of the seven outcomes,
/// `completed` to `rejected`, and of any suspended futures. A worker's need not be: a task is
/// submitted to one worker, and its outcome is counted for the one that took it. While a pool is
/// busy, the fields are read one after another, not at one instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(default)
)]
#[non_exhaustive]
pub struct Metrics {
    /// Tasks handed over, whether accepted or not.
    pub submitted: u64,
    /// Tasks that ran and returned.
    pub completed: u64,
    /// Tasks that ran and panicked.
    pub panicked: u64,
    /// Tasks cancelled or cleared before they started, and futures cancelled between two polls.
    pub cancelled: u64,
    /// Tasks whose deadline or `max_queue_delay` passed while they waited.
    pub expired: u64,
    /// Tasks that gave up their slot to a more urgent one.
    pub evicted: u64,
    /// Tasks dropped by the `Discard` policy.
    pub discarded: u64,
    /// Tasks refused.
    pub rejected: u64,
    /// Tasks run on the submitting thread. Each also counts under its outcome.
    pub caller_runs: u64,
    /// Tasks that a worker took from another's queue.
    pub stolen: u64,
    /// Tasks that ran past their run budget.
    pub overran: u64,
    /// Tasks waiting now.
    pub pending: usize,
    /// Tasks running on workers now. It can pass the thread count, since tasks that wait are among
    /// them.
    pub active: usize,
}
