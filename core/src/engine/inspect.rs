//! What can be read off an engine: its counters, and the ids of its tasks.
//!
//! A shared counter of ids would halve throughput. Instead ids form a table, with a column for each
//! counter that a task has just moved anyway: a queue's, a queue's refusals, the pool's, and the groups'.

use core::fmt;

use super::hooks::Hooks;
use super::parts::Engine;
use crate::backlog::{Backlog, Lane, Queue, QueueId, Ticket};
use crate::{Metrics, RejectReason, TaskId, WorkerId};

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Outcomes are read before submissions, so that they never add up to more.
    pub fn metrics(&self) -> Metrics {
        let mut metrics = Metrics {
            pending: self.pending(),
            ..Metrics::default()
        };
        self.counters.add_to(&mut metrics);
        (self.seats.as_ref().iter()).for_each(|seat| seat.counters.add_to(&mut metrics));
        #[cfg(feature = "std")]
        (self.added_seats.iter()).for_each(|seat| seat.counters.add_to(&mut metrics));
        metrics.submitted += self.accepted();
        metrics
    }

    pub(super) fn metrics_of(&self, worker: WorkerId) -> Metrics {
        if self.is_added(worker) {
            let mut metrics = Metrics::default();
            self.seat(worker).counters.add_to(&mut metrics);
            return metrics;
        }
        let queue = self.queue_of(worker);
        let mut metrics = Metrics {
            pending: queue.len(),
            ..Metrics::default()
        };
        self.seat(worker).counters.add_to(&mut metrics);
        metrics.submitted += queue.accepted();
        metrics
    }

    pub(super) fn queue_of(&self, worker: WorkerId) -> &B::Queue {
        self.queues().get(self.queues().home(worker))
    }

    pub fn pending(&self) -> usize {
        let queued: usize = self.queues().every().map(Queue::len).sum();
        queued + self.pending_in_groups() + self.backlog.pending_polls()
    }

    pub(super) fn pending_in_groups(&self) -> usize {
        self.backlog.groups().map_or(0, |groups| groups.pending())
    }

    /// How many tasks have ever been queued. It takes every queue's locks.
    pub(super) fn accepted(&self) -> u64 {
        let in_groups = self.backlog.groups().map_or(0, |groups| groups.accepted());
        self.queues().every().map(Queue::accepted).sum::<u64>() + in_groups
    }

    pub fn is_stopped(&self) -> bool {
        self.gate.check(false) == Err(RejectReason::Stopped)
    }

    /// The `Debug` output of a pool called `name`.
    pub fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("thread_count", &self.thread_count())
            .field("pending", &self.pending())
            .field("is_stopped", &self.is_stopped())
            .finish_non_exhaustive()
    }

    /// A ticket that finds nothing, and only gives an id. `earlier` tasks like it have been counted
    /// for `queue`, or else for the pool.
    pub(super) fn unqueued_ticket(&self, queue: Option<QueueId>, earlier: u64) -> Ticket {
        let queues = self.seats.as_ref().len();
        let column = queues + queue.map_or(queues, QueueId::index);
        Ticket::new(QueueId::new(column), Lane::from_index(0), earlier)
    }

    #[inline]
    pub(super) fn task_id(&self, queue: QueueId, sequence: u64) -> TaskId {
        let last = QueueId::first_group(self.seats.as_ref().len());
        let row = sequence.wrapping_mul(last.index() as u64 + 1);
        TaskId::from_index(row.wrapping_add(queue.min(last).index() as u64))
    }
}
