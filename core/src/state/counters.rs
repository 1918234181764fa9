//! Counting what happens to tasks.

use crate::{Metrics, TaskStatus};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Counter {
    Completed,
    Panicked,
    Cancelled,
    Expired,
    Evicted,
    Discarded,
    Rejected,
    CallerRuns,
    Stolen,
    Overran,
    /// Submissions, except any that their queue counts for itself.
    Unqueued,
}

impl Counter {
    pub const COUNT: usize = Self::Unqueued as usize + 1;

    pub fn of_outcome(status: TaskStatus) -> Self {
        match status {
            TaskStatus::Panicked => Self::Panicked,
            TaskStatus::Cancelled => Self::Cancelled,
            TaskStatus::Expired => Self::Expired,
            TaskStatus::Evicted => Self::Evicted,
            TaskStatus::Discarded => Self::Discarded,
            TaskStatus::Rejected => Self::Rejected,
            _ => Self::Completed,
        }
    }
}

/// `counts` is indexed by [`Counter`].
pub fn add_counts(counts: &[u64; Counter::COUNT], metrics: &mut Metrics) {
    let count = |counter: Counter| counts[counter as usize];
    metrics.completed += count(Counter::Completed);
    metrics.panicked += count(Counter::Panicked);
    metrics.cancelled += count(Counter::Cancelled);
    metrics.expired += count(Counter::Expired);
    metrics.evicted += count(Counter::Evicted);
    metrics.discarded += count(Counter::Discarded);
    metrics.rejected += count(Counter::Rejected);
    metrics.caller_runs += count(Counter::CallerRuns);
    metrics.stolen += count(Counter::Stolen);
    metrics.overran += count(Counter::Overran);
    metrics.submitted += count(Counter::Unqueued);
}
