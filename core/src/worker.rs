//! What users can see of one worker.

use crate::{Metrics, WorkerId};

/// A pool, as a [`Worker`] sees it.
#[allow(missing_docs, reason = "internal")]
pub trait Inspect: Sync {
    fn len(&self, worker: WorkerId) -> usize;
    fn bound(&self, worker: WorkerId) -> usize;
    fn set_bound(&self, worker: WorkerId, bound: usize);
    fn metrics(&self, worker: WorkerId) -> Metrics;
}

/// One worker of a pool, and its queue.
#[derive(Clone, Copy)]
pub struct Worker<'a> {
    pub(crate) pool: &'a dyn Inspect,
    pub(crate) id: WorkerId,
}

impl Worker<'_> {
    /// The worker's id.
    pub fn id(&self) -> WorkerId {
        self.id
    }

    /// How many tasks wait in its queue. A running task is not among them.
    #[doc(alias = "size")]
    pub fn len(&self) -> usize {
        self.pool.len(self.id)
    }

    /// Whether no task waits in its queue.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether its queue would refuse a task.
    pub fn is_full(&self) -> bool {
        (1..=self.len()).contains(&self.max_queue_size())
    }

    /// The bound of its queue, or 0 if it has none.
    pub fn max_queue_size(&self) -> usize {
        self.pool.bound(self.id)
    }

    /// Changes the bound. Shrinking keeps what is queued, and refuses more until the length is
    /// below the new bound. 0 lifts the bound; fixed storage never holds more than its capacity.
    pub fn set_max_queue_size(&self, max_queue_size: usize) {
        self.pool.set_bound(self.id, max_queue_size);
    }

    /// The worker's own counters.
    pub fn metrics(&self) -> Metrics {
        self.pool.metrics(self.id)
    }
}

impl core::fmt::Debug for Worker<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Worker")
            .field("id", &self.id)
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
