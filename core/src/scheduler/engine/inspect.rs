//! What can be read off a scheduler.

use super::room::RoomEvent;
use super::state::Queues;
use super::{Driver, Engine};
use crate::{Metrics, Priority};

impl<D: Driver + ?Sized> Engine<'_, D> {
    fn workers(&self) -> core::ops::Range<usize> {
        0..self.lock(|state| state.queues.count())
    }

    fn add_metrics(&self, worker: usize, metrics: &mut Metrics) {
        let snapshot = self.lock(|state| state.queues.get(worker).snapshot());
        snapshot.add_to(metrics);
    }

    pub(crate) fn metrics(&self) -> Metrics {
        let mut metrics = Metrics::default();
        (self.workers()).for_each(|worker| self.add_metrics(worker, &mut metrics));
        metrics
    }

    pub(crate) fn metrics_of(&self, worker: usize) -> Metrics {
        let mut metrics = Metrics::default();
        self.add_metrics(worker, &mut metrics);
        metrics
    }

    pub(crate) fn pending(&self) -> usize {
        self.workers().map(|worker| self.len(worker)).sum()
    }

    pub(crate) fn len(&self, worker: usize) -> usize {
        self.lock(|state| state.queues.get(worker).pending())
    }

    pub(crate) fn peak_queue_size(&self) -> usize {
        let peak = |worker| self.lock(|state| state.queues.get(worker).tasks.peak_len());
        self.workers().map(peak).fold(0, usize::max)
    }

    pub(crate) fn refusals(&self, priority: Priority) -> u32 {
        self.lock(|state| state.refusals[priority as usize])
    }

    pub(crate) fn bound(&self, worker: usize) -> usize {
        self.lock(|state| state.queues.get(worker).tasks.bound())
    }

    pub(crate) fn set_bound(&self, worker: usize, bound: usize) {
        self.lock(|state| state.queues.get(worker).tasks.set_bound(bound));
        self.tell_producers(RoomEvent::SlotFreed);
    }
}
