//! What can be read off a scheduler.

use super::room::RoomEvent;
use super::state::{Queues, TaskSlot, WorkerQueue};
use super::{Driver, Engine};
use crate::Metrics;
use crate::state::add_counts;

impl<D: Driver + ?Sized> Engine<'_, D> {
    /// Enters one critical section, for the queue of `worker`.
    #[inline(always)]
    pub(crate) fn with_queue<R>(
        &self,
        worker: usize,
        f: impl FnOnce(&mut WorkerQueue<[TaskSlot<D::Buffer>]>) -> R,
    ) -> R {
        self.lock(|state| f(state.queues.get(worker)))
    }

    pub(crate) fn metrics(&self) -> Metrics {
        self.metrics_of(0..D::Queues::COUNT)
    }

    pub(crate) fn metrics_of(&self, workers: core::ops::Range<usize>) -> Metrics {
        let mut metrics = Metrics::default();
        for worker in workers {
            // Copying the counters masks interrupts for less time than adding them up.
            let (counts, pending, active) = self.with_queue(worker, |queue| {
                (queue.counts, queue.pending(), queue.active)
            });
            add_counts(&counts, &mut metrics);
            metrics.pending += pending;
            metrics.active += active;
        }
        metrics
    }

    pub(crate) fn pending(&self) -> usize {
        let pending = |worker| self.with_queue(worker, |queue| queue.pending());
        (0..D::Queues::COUNT).map(pending).sum()
    }

    pub(crate) fn peak_queue_size(&self) -> usize {
        let peak = |worker| self.with_queue(worker, |queue| queue.tasks.peak_len());
        (0..D::Queues::COUNT).map(peak).fold(0, usize::max)
    }

    pub(crate) fn set_bound(&self, worker: usize, bound: usize) {
        self.with_queue(worker, |queue| queue.tasks.set_bound(bound));
        self.tell_producers(RoomEvent::SlotFreed);
    }
}
