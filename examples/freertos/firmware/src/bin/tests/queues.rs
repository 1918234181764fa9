//! Order, bounds and affinity.

use millpond_core::Priority::{High, Highest, Low, Lowest, Normal};
use millpond_core::{Config, QueuePolicy, RejectReason};

use crate::fixture::*;

/// Queues one task of each priority, and a second `Normal`, behind a busy worker.
fn post_mixed_priorities(pool: &'static Pool) {
    occupy(0);
    for (mark, priority) in (0..).zip([Normal, Lowest, High, Normal, Highest, Low]) {
        pool.post_with(priority, logs(mark)).unwrap();
    }
}

pub fn higher_priority_runs_first_then_arrival_order() {
    with_pool(Config::new(), 1, CAPACITY, |pool| {
        post_mixed_priorities(pool);
        assert_eq!(drain(), [4, 2, 0, 3, 5, 1]);
    });
}

pub fn fifo_and_lifo_ignore_priority() {
    let ordered_by = |policy| Config::new().queue_policy(policy);
    with_pool(ordered_by(QueuePolicy::Fifo), 1, CAPACITY, |pool| {
        post_mixed_priorities(pool);
        assert_eq!(drain(), [0, 1, 2, 3, 4, 5]);
    });
    with_pool(ordered_by(QueuePolicy::Lifo), 1, CAPACITY, |pool| {
        post_mixed_priorities(pool);
        assert_eq!(drain(), [5, 4, 3, 2, 1, 0]);
    });
}

pub fn the_bound_is_exact_for_each_worker() {
    fn fills_at(bound: usize) {
        occupy(0);
        occupy(1);
        for _ in 0..2 * bound {
            pool().post(logs(0)).unwrap();
        }
        let refused = pool().post_with(Highest, logs(0)).unwrap_err();
        assert_eq!(refused.reason(), RejectReason::QueueFull);
        assert_eq!(pool().pending(), 2 * bound);
        assert_eq!(drain().len(), 2 * bound);
    }
    with_pool(Config::new(), 2, 1, |_| fills_at(1));
    with_pool(Config::new(), 2, CAPACITY, |_| fills_at(CAPACITY));
}

pub fn a_pinned_task_runs_on_its_worker_or_not_at_all() {
    fn log_worker() {
        log(pool().current_worker().unwrap().index() as u8);
    }
    with_pool(Config::new(), 2, 2, |pool| {
        occupy(1);
        pool.post_with(pinned_to(1), log_worker).unwrap();
        pool.post_with(pinned_to(1), log_worker).unwrap();
        let refused = pool.post_with(pinned_to(1), log_worker).unwrap_err();
        assert_eq!(refused.reason(), RejectReason::QueueFull);

        // The free worker takes an unpinned task, and leaves the pinned ones.
        pool.post(log_worker).unwrap();
        wait_for(|| pool.metrics().completed == 1);
        assert_eq!(pool.pending(), 2);
        assert_eq!(drain(), [0, 1, 1]);
    });
}
