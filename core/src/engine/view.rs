//! What users can see of one worker.

use super::counters::metrics_of;
use super::{Engine, Host, WorkerIndex};
use crate::{Metrics, WorkerId};

impl<H: Host> Engine<H> {
    pub fn worker(&self, id: WorkerId) -> Option<Worker<'_>> {
        (id.index() < self.worker_count()).then_some(Worker {
            engine: self,
            id,
            index: WorkerIndex::of(id),
        })
    }
}

/// An engine, without its type.
trait Inspect: Sync {
    fn len(&self, worker: WorkerIndex) -> usize;
    fn bound(&self, worker: WorkerIndex) -> usize;
    fn set_bound(&self, worker: WorkerIndex, bound: usize);
    fn metrics(&self, worker: WorkerIndex) -> Metrics;
}

impl<H: Host> Inspect for Engine<H> {
    fn len(&self, worker: WorkerIndex) -> usize {
        self.worker_at(worker).queue.len()
    }

    fn bound(&self, worker: WorkerIndex) -> usize {
        self.worker_at(worker).queue.bound()
    }

    fn set_bound(&self, worker: WorkerIndex, bound: usize) {
        self.worker_at(worker).queue.set_bound(bound);
        self.wake_all_producers();
    }

    fn metrics(&self, worker: WorkerIndex) -> Metrics {
        metrics_of(
            core::slice::from_ref(self.worker_at(worker)),
            Metrics::default(),
        )
    }
}

/// One worker of a pool, and its queue.
#[derive(Clone, Copy)]
pub struct Worker<'a> {
    engine: &'a dyn Inspect,
    id: WorkerId,
    index: WorkerIndex,
}

impl Worker<'_> {
    /// The worker's id.
    pub fn id(&self) -> WorkerId {
        self.id
    }

    /// How many tasks wait in its queue. A running task is not among them.
    #[doc(alias = "size")]
    pub fn len(&self) -> usize {
        self.engine.len(self.index)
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
        self.engine.bound(self.index)
    }

    /// Changes the bound. Shrinking keeps what is queued, and refuses more until the length is
    /// below the new bound. 0 lifts the bound; fixed storage never holds more than its capacity.
    pub fn set_max_queue_size(&self, max_queue_size: usize) {
        self.engine.set_bound(self.index, max_queue_size);
    }

    /// The worker's own counters.
    pub fn metrics(&self) -> Metrics {
        self.engine.metrics(self.index)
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
