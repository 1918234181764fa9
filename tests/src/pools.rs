//! Putting a pool in a known state.

use millpond::{Metrics, Platform, TaskOptions, ThreadPool, WorkerId};

use crate::{Gate, HOUR};

/// The id of worker `n`, counting from 1.
pub fn worker(n: u32) -> WorkerId {
    WorkerId::new(n).unwrap()
}

/// Options with an affinity for worker `n`.
pub fn pinned(n: u32) -> TaskOptions {
    worker(n).into()
}

/// Keeps worker `n` inside a task until the gate opens.
#[track_caller]
pub fn occupy_worker<P: Platform>(pool: &ThreadPool<P>, n: u32) -> Gate {
    let gate = Gate::new();
    pool.try_post(worker(n), gate.waiter()).unwrap();
    gate.wait_for(1);
    gate
}

/// Keeps every worker of an idle pool inside a task until the gate opens.
#[track_caller]
pub fn occupy<P: Platform>(pool: &ThreadPool<P>) -> Gate {
    let gate = Gate::new();
    for index in 0..pool.thread_count() {
        let id = WorkerId::from_index(index);
        pool.try_post(id, gate.waiter()).unwrap();
        gate.wait_for(index + 1);
    }
    gate
}

/// The length of each worker's queue.
pub fn queue_lengths<P: Platform>(pool: &ThreadPool<P>) -> Vec<usize> {
    (0..pool.thread_count())
        .map(|index| pool.worker(WorkerId::from_index(index)).unwrap().len())
        .collect()
}

/// Makes calls that take the locks of the pool's threads, timer, groups and first queue, and so hangs
/// if the caller holds one of those.
pub fn take_locks<P: Platform>(pool: &ThreadPool<P>) {
    pool.metrics();
    _ = pool.post_after(HOUR, || ()).map(|timer| timer.cancel());
    pool.group().build().unwrap().set_max_running(1);
    let first = pool.worker(worker(1)).unwrap();
    first.set_max_queue_size(first.max_queue_size());
}

/// Waits until the pool is idle, and returns its metrics once they are seen to add up.
#[track_caller]
pub fn settle<P: Platform>(pool: &ThreadPool<P>) -> Metrics {
    pool.wait_idle().unwrap();
    let metrics = pool.metrics();
    assert_balanced(&metrics);
    metrics
}

/// Checks that nothing is in progress, and that every submission has exactly one outcome.
#[track_caller]
pub fn assert_balanced(m: &Metrics) {
    let outcomes =
        m.completed + m.panicked + m.cancelled + m.expired + m.evicted + m.discarded + m.rejected;
    assert_eq!(
        (m.submitted, m.pending, m.active),
        (outcomes, 0, 0),
        "{m:?}"
    );
}
