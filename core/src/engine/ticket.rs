//! Naming a task: to find it in its queue, and to its owner.
//!
//! A shared counter of ids would halve throughput. Instead ids form a table, with a column for each
//! counter that a task has just moved anyway: a queue's, a worker's refusals, and the pool's.

use core::num::NonZeroUsize;

use super::{Engine, Host, WorkerIndex};
use crate::TaskId;
use crate::queue::Lane;

/// Finds a task while it waits. Tasks never move between queues, so it stays good.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub(super) sequence: u64,
    /// Its queue and lane, counting from 1. As two numbers, a ticket is returned in registers.
    place: NonZeroUsize,
}

impl Ticket {
    const LANES: usize = Lane::COUNT.next_power_of_two();

    #[inline]
    pub(super) fn new(queue: WorkerIndex, lane: Lane, sequence: u64) -> Self {
        let place = NonZeroUsize::MIN.saturating_add(queue.0 * Self::LANES + lane.index());
        Self { sequence, place }
    }

    /// Past the last, for a task that was never queued.
    #[inline]
    pub(super) fn queue(self) -> WorkerIndex {
        WorkerIndex((self.place.get() - 1) / Self::LANES)
    }

    pub(super) fn lane(self) -> Lane {
        Lane::from_index((self.place.get() - 1) % Self::LANES)
    }
}

impl<H: Host> Engine<H> {
    /// A ticket that finds nothing, and only gives an id. `earlier` tasks like it have been counted
    /// for `worker`, or else for the pool.
    pub(super) fn unqueued_ticket(&self, worker: Option<WorkerIndex>, earlier: u64) -> Ticket {
        let workers = self.workers.as_ref().len();
        let column = workers + worker.map_or(workers, |worker| worker.0);
        Ticket::new(WorkerIndex(column), Lane::from_index(0), earlier)
    }

    #[inline]
    pub(super) fn task_id(&self, queue: WorkerIndex, sequence: u64) -> TaskId {
        let columns = 2 * self.workers.as_ref().len() as u64 + 1;
        TaskId::from_index(sequence.wrapping_mul(columns).wrapping_add(queue.0 as u64))
    }

    pub(super) fn id_of(&self, ticket: Ticket) -> TaskId {
        self.task_id(ticket.queue(), ticket.sequence)
    }
}
