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

/// A producer stays with one queue for a while, so that the queue's cache lines stay with it. These
/// are for the pools that a thread has used most recently, the latest first.
pub(super) struct Favourites([Favourite; 4]);

struct Favourite {
    pool: Cell<PoolId>,
    queue: Cell<u16>,
    /// Where the next sample begins.
    unsampled: Cell<u16>,
    tasks_left: Cell<u32>,
}

impl Favourite {
    const fn new() -> Self {
        Self {
            pool: Cell::new(PoolId::NONE),
            queue: Cell::new(0),
            unsampled: Cell::new(0),
            tasks_left: Cell::new(0),
        }
    }

    fn swap(&self, other: &Self) {
        self.pool.swap(&other.pool);
        self.queue.swap(&other.queue);
        self.unsampled.swap(&other.unsampled);
        self.tasks_left.swap(&other.tasks_left);
    }
}

impl Favourites {
    pub(super) const fn new() -> Self {
        Self([const { Favourite::new() }; 4])
    }

    /// Moves that of `pool` to the front. If it has none, it takes the place of the oldest.
    fn of(&self, pool: PoolId) -> &Favourite {
        let [latest, older @ ..] = &self.0;
        older
            .iter()
            .take_while(|_| latest.pool.get() != pool)
            .for_each(|it| it.swap(latest));
        if latest.pool.get() != pool {
            latest.swap(&Favourite::new());
            latest.pool.set(pool);
        }
        latest
    }
}

impl Scheduler {
    #[inline]
    pub(super) fn place(&self, placement: Placement, is_pinned: bool) -> usize {
        let count = self.queues.len();
        match placement {
            _ if count == 1 => 0,
            Placement::Shortest if !is_pinned => self.favourite(),
            Placement::Shortest => (0..count)
                .min_by_key(|&at| self.queues[at].len())
                .unwrap_or(0),
            Placement::InTurn => self.next_in_turn.fetch_add(1, Relaxed) % count,
            Placement::Worker(worker) => worker.index() % count,
        }
    }

    #[inline]
    fn favourite(&self) -> usize {
        context::with(|context| {
            let latest = &context.favourites.0[0];
            if latest.pool.get() != self.id || latest.tasks_left.get() == 0 {
                self.renew_favourite();
            }
            latest.tasks_left.set(latest.tasks_left.get() - 1);
            latest.queue.get().into()
        })
    }

    /// A worker's own queue, or else the last one used, wins until it is twice as long as another:
    /// otherwise all producers would flock to one lock.
    #[inline(never)]
    fn renew_favourite(&self) {
        context::with(|context| {
            let favourite = context.favourites.of(self.id);
            if favourite.tasks_left.get() > 0 {
                return;
            }
            let len = |queue: u16| self.queues[usize::from(queue)].len();
            let mut best = context
                .worker_of(self)
                .map_or(favourite.queue.get(), |me| me.home as u16);
            let mut least = len(best) / 2;
            for _ in 0..SAMPLE.min(self.queues.len()) {
                let queue = favourite.unsampled.get();
                favourite
                    .unsampled
                    .set((queue + 1) % self.queues.len() as u16);
                if least > 0 && len(queue) < least {
                    (best, least) = (queue, len(queue));
                }
            }
            self.adopt_favourite(best.into());
        });
    }

    pub(super) fn adopt_favourite(&self, queue: usize) {
        context::with(|context| {
            let favourite = context.favourites.of(self.id);
            favourite.queue.set(queue as u16);
            favourite.tasks_left.set(STAY);
        });
    }
}
