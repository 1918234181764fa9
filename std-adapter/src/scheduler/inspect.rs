//! What can be read off a pool.

use std::sync::Arc;

use millpond_core::internal::{Inspect, worker};

use super::permits::Permits;
use super::{Counts, Home, Scheduler, Stat};
use crate::group::Node;
use crate::queue::Queue;
use crate::{Instant, Metrics, Worker, WorkerId};

impl Scheduler {
    /// The counts of all its threads and queues, added up.
    pub(super) fn total(&self, permits: &Permits) -> Counts {
        let total = Counts::default();
        let workers = permits.seats.iter().map(|seat| &seat.worker.counts);
        let queues = self.queues.iter().map(|queue| &queue.counts);
        for counts in workers.chain(queues).chain(self.outsiders.iter()) {
            total.absorb(counts);
        }
        total
    }

    /// How many tasks wait for their first run. Timed work outside groups is not among them.
    pub(super) fn queued_tasks(&self, total: &Counts) -> usize {
        let (entered, left) = (total.gauge(Stat::GROUPED), total.gauge(Stat::UNGROUPED));
        entered.saturating_sub(left) + self.queues.iter().map(|queue| queue.len()).sum::<usize>()
    }

    /// Outcomes are read before submissions, so that they never add up to more.
    pub(crate) fn metrics(&self) -> Metrics {
        let read_twice = |permits: &mut Permits| (self.total(permits), self.total(permits));
        let (outcomes, total) = self.permits.with(read_twice);
        let mut metrics = outcomes.metrics();
        metrics.pending += self.queued_tasks(&outcomes);
        let queued: u64 = self.queues.iter().map(|queue| queue.admitted()).sum();
        metrics.submitted = total.metrics().submitted
            + total.gauge(Stat::GROUPED) as u64
            + queued
            + self.due.admitted();
        metrics
    }

    pub(crate) fn suspended(&self) -> usize {
        self.total(&self.permits.lock()).gauge(Stat::SUSPENDED)
    }

    /// When the oldest queued task of `node` was submitted, if tasks are timed.
    pub(crate) fn oldest_waiting(&self, node: &Arc<Node>) -> Option<Instant> {
        let groups = node.descendants();
        let homes = self.homes(node, &groups);
        let queues = homes.into_iter().map(|home| self.queue(home));
        let in_use = queues.filter(|queue| !queue.occupied().is_empty());
        in_use.filter_map(Queue::oldest_waiting).min()
    }

    /// The bound of all the workers' queues together, or 0 if any has none.
    pub(crate) fn total_bound(&self) -> usize {
        let add = |sum: usize, bound| (bound > 0).then(|| sum.saturating_add(bound));
        let mut bounds = self.queues.iter().map(|queue| queue.bound());
        bounds.try_fold(0, add).unwrap_or(0)
    }
}

/// A pool's workers, as a [`Worker`] sees them. One past the built count has no queue.
pub(crate) struct Workers(pub(crate) Arc<Scheduler>);

impl Workers {
    pub(crate) fn get(&self, id: WorkerId) -> Option<Worker<'_>> {
        (id.index() < self.0.thread_count().max(self.0.built)).then(|| worker(self, id))
    }
}

impl Inspect for Workers {
    fn len(&self, id: WorkerId) -> usize {
        self.0.queues.get(id.index()).map_or(0, |queue| queue.len())
    }

    fn bound(&self, id: WorkerId) -> usize {
        let queue = self.0.queues.get(id.index());
        queue.map_or(0, |queue| queue.bound())
    }

    fn set_bound(&self, id: WorkerId, bound: usize) {
        if id.index() < self.0.queues.len() {
            self.0.set_bound(Home::Worker(id.index()), bound);
            // A lane copies the pool's bound when it is built. Workers keep idle lanes alive, so a key's
            // next use might otherwise get the old bound.
            let groups = self.0.root.children();
            for lane in groups.iter().filter(|group| group.may_outlast_use()) {
                // Another call may have got to this lane first, with a later total.
                while let total = self.0.total_bound()
                    && lane.queue.bound() != total
                {
                    self.0.set_bound(Home::Group(lane), total);
                }
            }
        }
    }

    fn metrics(&self, id: WorkerId) -> Metrics {
        let (counts, queue) = (Counts::default(), self.0.queues.get(id.index()));
        if let Some(seat) = self.0.permits.lock().seats.get(id.index()) {
            counts.absorb(&seat.worker.counts);
        }
        if let Some(queue) = queue {
            counts.absorb(&queue.counts);
        }
        let mut metrics = counts.metrics();
        metrics.pending = self.len(id);
        metrics.submitted += queue.map_or(0, |queue| queue.admitted());
        metrics
    }
}
