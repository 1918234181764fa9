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
pub(super) struct Favourites([Cell<Favourite>; 4]);

#[derive(Clone, Copy)]
struct Favourite {
    pool: PoolId,
    queue: u16,
    /// Where the next sample begins.
    unsampled: u16,
    tasks_left: u32,
}

impl Favourite {
    const fn new(pool: PoolId) -> Self {
        Self {
            pool,
            queue: 0,
            unsampled: 0,
            tasks_left: 0,
        }
    }
}

impl Favourites {
    pub(super) const fn new() -> Self {
        Self([const { Cell::new(Favourite::new(PoolId::NONE)) }; 4])
    }

    /// Moves the others back, and leaves the first to be set.
    fn take(&self, pool: PoolId) -> Favourite {
        let mut moved = self.0[0].get();
        for older in &self.0[1..] {
            if moved.pool == pool {
                break;
            }
            moved = older.replace(moved);
        }
        if moved.pool == pool {
            moved
        } else {
            Favourite::new(pool)
        }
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
            let mut favourite = latest.get();
            if favourite.pool != self.id || favourite.tasks_left == 0 {
                favourite = self.renew_favourite(context);
            }
            favourite.tasks_left -= 1;
            latest.set(favourite);
            favourite.queue.into()
        })
    }

    /// A worker's own queue, or else the last one used, wins until it is twice as long as another:
    /// otherwise all producers would flock to one lock.
    #[inline(never)]
    fn renew_favourite(&self, context: context::Context<'_>) -> Favourite {
        let mut favourite = context.favourites.take(self.id);
        if favourite.tasks_left > 0 {
            return favourite;
        }
        if let Some(local) = context.worker_of(self) {
            favourite.queue = local.home as u16;
        }
        let len = |queue: u16| self.queues[usize::from(queue)].len();
        let mut least = len(favourite.queue) / 2;
        for _ in 0..SAMPLE.min(self.queues.len()) {
            let queue = favourite.unsampled;
            favourite.unsampled = (queue + 1) % self.queues.len() as u16;
            if least > 0 && len(queue) < least {
                (favourite.queue, least) = (queue, len(queue));
            }
        }
        favourite.tasks_left = STAY;
        favourite
    }

    /// The caller's favourite was full, and `queue` had room.
    pub(super) fn adopt_favourite(&self, queue: usize) {
        context::with(|context| {
            let (queue, tasks_left) = (queue as u16, STAY);
            let favourite = context.favourites.take(self.id);
            context.favourites.0[0].set(Favourite {
                queue,
                tasks_left,
                ..favourite
            });
        });
    }
}
