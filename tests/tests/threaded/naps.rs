//! Work that is left to a napping worker still starts.
//!
//! A worker naps beside one that races through tiny tasks, and only on a real clock. No call shows or
//! forces a nap, so each test tries many times. Without optimisation no task is quick enough, and a
//! worker naps only if it loses its core while it watches. So run these on one core too.

use std::sync::Arc;
use std::thread;

use millpond::{Priority, TaskHandle, ThreadPool};
use millpond_tests::{Gate, assert_balanced, occupy_worker, settle, watchdog, worker, yield_now};

const ROUNDS: usize = 40;

/// A pool that is down to one worker, which the gate holds so that a backlog can build up in its queue.
fn held_pool(built_with: usize) -> (Arc<ThreadPool>, Gate) {
    let pool = ThreadPool::new(built_with);
    pool.set_thread_count(1).unwrap();
    if let Some(second) = pool.worker(worker(2)) {
        second.set_max_queue_size(1);
    }
    let gate = occupy_worker(&pool, 1);
    (Arc::new(pool), gate)
}

fn queue_resize(pool: &Arc<ThreadPool>, count: usize) -> TaskHandle<()> {
    let shared = Arc::clone(pool);
    pool.submit_with(worker(1), move || shared.set_thread_count(count).unwrap())
}

/// Its length varies, so that it ends at a different point of a nap in each round.
fn post_backlog(pool: &ThreadPool, round: usize) {
    for _ in 0..=round {
        // Two workers that share a core then take turns.
        pool.post(thread::yield_now).unwrap();
        for _ in 0..20 {
            pool.post(|| ()).unwrap();
        }
    }
}

/// Posts two tasks that block their workers, so that both arrive only if the napper comes back.
fn post_pair(pool: &ThreadPool) -> Gate {
    let gate = Gate::new();
    pool.post(gate.waiter()).unwrap();
    pool.post(gate.waiter()).unwrap();
    gate
}

fn assert_second_worker_takes_over(built_with: usize) {
    let _watchdog = watchdog();
    for round in 0..ROUNDS {
        let (pool, start) = held_pool(built_with);
        let raised = queue_resize(&pool, 2);
        post_backlog(&pool, round);
        let end = post_pair(&pool);
        start.open();
        end.wait_for(2);
        assert_eq!(raised.join(), Ok(()));
    }
}

#[test]
fn a_shared_queue_is_served_when_its_brisk_worker_blocks() {
    assert_second_worker_takes_over(1);
}

#[test]
fn a_queue_is_stolen_from_when_its_brisk_owner_blocks() {
    assert_second_worker_takes_over(2);
}

#[test]
fn a_napper_that_is_retired_leaves_its_queue_to_the_next_thread() {
    let _watchdog = watchdog();
    for round in 0..ROUNDS {
        let (pool, start) = held_pool(1);
        let raised = queue_resize(&pool, 2);
        post_backlog(&pool, round);
        let lowered = queue_resize(&pool, 1);
        start.open();
        assert_eq!((raised.join(), lowered.join()), (Ok(()), Ok(())));
        settle(&pool);

        let end = post_pair(&pool);
        end.wait_for(1);
        pool.set_thread_count(2).unwrap();
        end.wait_for(2);
    }
}

#[test]
fn a_stopped_pool_drains_what_was_left_to_a_napper() {
    let _watchdog = watchdog();
    for round in 0..ROUNDS {
        let (pool, start) = held_pool(1);
        let shared = Arc::clone(&pool);
        let stopped = pool.submit(move || {
            shared.set_thread_count(2).unwrap();
            shared.stop();
        });
        post_backlog(&pool, round);
        let end = post_pair(&pool);
        post_backlog(&pool, round);
        start.open();
        end.wait_for(2);
        end.open();
        pool.shutdown();

        assert_eq!(stopped.join(), Ok(()));
        let metrics = pool.metrics();
        assert_balanced(&metrics);
        assert_eq!(metrics.completed, metrics.submitted);
    }
}

#[test]
fn a_task_that_a_brisk_worker_passes_over_gets_the_other() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(2);
    for _ in 0..ROUNDS {
        let urgent = pool.with(worker(1)).with(Priority::High);
        let spinner = urgent.spawn_future(async {
            loop {
                yield_now().await;
            }
        });
        let handles = Vec::from_iter((0..10).map(|n| pool.submit(move || n)));
        assert!(
            handles
                .into_iter()
                .map(TaskHandle::join)
                .eq((0..10).map(Ok))
        );
        spinner.cancel();
    }
}
