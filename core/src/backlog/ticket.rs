//! Naming a queue, and a task in it.

use core::num::NonZeroUsize;

use super::lane::Lane;
use crate::WorkerId;

/// A queue of a pool. Queues are fixed when it is built, and count from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(usize);

impl QueueId {
    pub const FIRST: Self = Self(0);

    #[inline]
    pub const fn new(index: usize) -> Self {
        Self(index)
    }

    #[inline]
    pub const fn index(self) -> usize {
        self.0
    }

    /// The least id of a group, in a pool with room for `workers`. Those between the workers' queues
    /// and this name the tasks that were never queued.
    #[inline]
    pub const fn first_group(workers: usize) -> Self {
        Self(2 * workers + 1)
    }

    /// The greatest that a [`Ticket`] has room for.
    pub const LAST: Self = Self(usize::MAX / Ticket::LANES - 1);

    /// The worker that runs its pinned tasks.
    #[inline]
    pub const fn owner(self) -> WorkerId {
        WorkerId::from_index(self.0)
    }

    /// The queue up to `count` steps on, among `count`. It takes no division.
    #[inline]
    pub fn advance(self, steps: usize, count: usize) -> Self {
        let index = self.0 + steps;
        Self(if index < count { index } else { index - count })
    }
}

/// Finds a task while it waits. Tasks never move between queues, so it stays good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    /// Its queue and lane, counting from 1. As two numbers, a ticket is returned in registers.
    place: NonZeroUsize,
    sequence: u64,
}

impl Ticket {
    const LANES: usize = Lane::COUNT.next_power_of_two();

    #[inline]
    pub fn new(queue: QueueId, lane: Lane, sequence: u64) -> Self {
        let place = NonZeroUsize::MIN.saturating_add(queue.0 * Self::LANES + lane.index());
        Self { place, sequence }
    }

    /// Past the last, for a task that was never queued.
    #[inline]
    pub fn queue(self) -> QueueId {
        QueueId((self.place.get() - 1) / Self::LANES)
    }

    #[inline]
    pub fn lane(self) -> Lane {
        Lane::from_index((self.place.get() - 1) % Self::LANES)
    }

    #[inline]
    pub fn sequence(self) -> u64 {
        self.sequence
    }
}
