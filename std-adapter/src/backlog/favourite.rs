//! A producer stays with one queue for a while, so that the queue's cache lines stay with it.

use std::cell::Cell;

use millpond_core::internal::QueueId;

use crate::sync::local;
use crate::this_worker::{self, PoolId};

/// How many tasks go to one queue before the producer looks at others again.
const STAY: u32 = 256;

/// How many others it then looks at. Looking at all would make a large pool slow.
const SAMPLE: usize = 4;

#[derive(Clone, Copy)]
struct Favourite {
    pool: PoolId,
    queue: QueueId,
    /// Where the next sample begins.
    unsampled: QueueId,
    tasks_left: u32,
}

impl Favourite {
    const fn new(pool: PoolId) -> Self {
        Self {
            pool,
            queue: QueueId::FIRST,
            unsampled: QueueId::FIRST,
            tasks_left: 0,
        }
    }
}

local! {
    /// For the pools that this thread has used most recently, the latest first.
    static FAVOURITES: [Cell<Favourite>; 4] = [const { Cell::new(Favourite::new(PoolId::NONE)) }; 4];
}

/// The queue for this thread's next task, among `count` whose lengths `len` gives.
#[inline(always)]
pub(super) fn next(
    pool: PoolId,
    count: impl FnOnce() -> usize,
    len: impl Fn(QueueId) -> usize,
) -> QueueId {
    FAVOURITES.with(|all @ [latest, ..]| {
        if latest.get().pool != pool || latest.get().tasks_left == 0 {
            renew(all, pool, count(), len);
        }
        let favourite = latest.get();
        latest.set(Favourite {
            tasks_left: favourite.tasks_left - 1,
            ..favourite
        });
        favourite.queue
    })
}

/// A worker's own queue, or else the last one used, wins until it is twice as long as another:
/// otherwise all producers would flock to one lock.
#[inline(never)]
fn renew(all: &[Cell<Favourite>], pool: PoolId, count: usize, len: impl Fn(QueueId) -> usize) {
    let mut favourite = bring_to_front(all, pool);
    if favourite.tasks_left > 0 {
        return;
    }
    if let Some(worker) = this_worker::id_in(pool) {
        favourite.queue = QueueId::new(worker.index() % count);
    }
    let mut least = len(favourite.queue) / 2;
    for _ in 0..SAMPLE.min(count) {
        let queue = favourite.unsampled;
        favourite.unsampled = queue.advance(1, count);
        if least > 0
            && let shorter = len(queue)
            && shorter < least
        {
            (favourite.queue, least) = (queue, shorter);
        }
    }
    all[0].set(Favourite {
        tasks_left: STAY,
        ..favourite
    });
}

fn bring_to_front(all: &[Cell<Favourite>], pool: PoolId) -> Favourite {
    let mut moved = all[0].get();
    for older in &all[1..] {
        if moved.pool == pool {
            break;
        }
        moved = older.replace(moved);
    }
    let favourite = if moved.pool == pool {
        moved
    } else {
        Favourite::new(pool)
    };
    all[0].set(favourite);
    favourite
}

pub(super) fn adopt(pool: PoolId, queue: QueueId) {
    FAVOURITES.with(|all| {
        let favourite = bring_to_front(all, pool);
        all[0].set(Favourite {
            queue,
            tasks_left: STAY,
            ..favourite
        });
    });
}
