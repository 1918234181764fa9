//! A producer stays with one queue for a while, so that the queue's cache lines stay with it.

use std::cell::Cell;

use millpond_core::internal::WorkerIndex;

use crate::this_worker::{self, PoolId};

/// How many tasks go to one queue before the producer looks at the others again.
const STAY: u32 = 256;

thread_local! {
    /// The pool and queue that this thread last chose.
    static FAVOURITE: Cell<(PoolId, WorkerIndex)> =
        const { Cell::new((PoolId::NONE, WorkerIndex::FIRST)) };
    static TASKS_LEFT: Cell<u32> = const { Cell::new(0) };
}

/// The queue for this thread's next task. `shortest` leans towards a worker's own queue, or else
/// the last one used: otherwise all producers would flock to one lock.
#[inline]
pub(super) fn next(
    pool: PoolId,
    shortest: impl FnOnce(Option<WorkerIndex>) -> WorkerIndex,
) -> WorkerIndex {
    let (last_pool, mut queue) = FAVOURITE.get();
    if last_pool != pool || TASKS_LEFT.get() == 0 {
        let own = this_worker::id_in(pool).map(WorkerIndex::of);
        queue = shortest(own.or((last_pool == pool).then_some(queue)));
        adopt(pool, queue);
    }
    TASKS_LEFT.set(TASKS_LEFT.get() - 1);
    queue
}

#[inline]
pub(super) fn adopt(pool: PoolId, queue: WorkerIndex) {
    FAVOURITE.set((pool, queue));
    TASKS_LEFT.set(STAY);
}
