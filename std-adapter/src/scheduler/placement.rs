//! Which worker's queue a task goes to first.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use millpond_core::internal::Placement;

use super::context;
use super::{PoolId, Scheduler};

/// How many tasks go to one queue before the producer looks at others again.
const STAY: u32 = 256;

/// How many others it then looks at. Looking at all would make a large pool slow.
const SAMPLE: usize = 4;

/// A producer stays with one queue for a while, so that the queue's cache lines stay with it.
#[derive(Clone, Copy)]
pub(super) struct Favourite {
    pool: PoolId,
    queue: u16,
    /// Where the next sample begins.
    unsampled: u16,
    tasks_left: u32,
}

/// A thread's favourites, by pool. Two pools that share a cell only make each other choose afresh.
pub(super) type Favourites = [Cell<Favourite>; 8];

impl Favourite {
    pub(super) const NONE: Self = Self {
        pool: PoolId::NONE,
        queue: 0,
        unsampled: 0,
        tasks_left: 0,
    };
}

impl Scheduler {
    #[inline(always)]
    pub(super) fn place(&self, placement: Placement, is_pinned: bool) -> usize {
        let count = self.queues.len();
        match placement {
            _ if count == 1 => 0,
            Placement::Shortest if !is_pinned => self.favourite(),
            Placement::Shortest => self.shortest(),
            Placement::InTurn => self.next_in_turn.fetch_add(1, Relaxed) % count,
            Placement::Worker(worker) => worker.index() % count,
        }
    }

    fn shortest(&self) -> usize {
        let shortest = (0..self.queues.len()).min_by_key(|&at| self.queues[at].len());
        shortest.unwrap_or(0)
    }

    #[inline]
    fn with_favourite<R>(&self, act: impl FnOnce(&Cell<Favourite>) -> R) -> R {
        context::with(|cx| act(&cx.favourites[self.id.0 % cx.favourites.len()]))
    }

    #[inline]
    fn favourite(&self) -> usize {
        let stay = |cell: &Cell<Favourite>| {
            let mut favourite = cell.get();
            favourite.tasks_left = favourite.tasks_left.checked_sub(1)?;
            cell.set(favourite);
            (favourite.pool == self.id).then_some(favourite.queue.into())
        };
        self.with_favourite(stay)
            .unwrap_or_else(|| self.renew_favourite())
    }

    /// A worker's own queue, or else the last one used, wins until it is twice as long as another:
    /// otherwise all producers would flock to one lock.
    #[inline(never)]
    fn renew_favourite(&self) -> usize {
        let count = self.queues.len();
        let last = Some(self.with_favourite(Cell::get)).filter(|last| last.pool == self.id);
        let last = last.unwrap_or(Favourite::NONE);
        let mut best = self.own_queue().unwrap_or(last.queue.into());
        let mut least = self.queues[best].len() / 2;
        let sample = usize::from(last.unsampled)..usize::from(last.unsampled) + SAMPLE.min(count);
        for queue in sample.clone().map(|queue| queue % count) {
            if least > 0 && self.queues[queue].len() < least {
                (best, least) = (queue, self.queues[queue].len());
            }
        }
        self.adopt_favourite(best, sample.end % count);
        best
    }

    pub(super) fn adopt_favourite(&self, queue: usize, unsampled: usize) {
        let favourite = Favourite {
            pool: self.id,
            queue: queue as u16,
            unsampled: unsampled as u16,
            tasks_left: STAY,
        };
        self.with_favourite(|cell| cell.set(favourite));
    }
}
