//! Order and bounds.

use millpond_core::Priority::{High, Highest, Low, Lowest, Normal};
use millpond_core::{Config, QueuePolicy, RejectReason};

use super::fixture::*;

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

pub fn the_bound_is_exact() {
    with_pool(Config::new(), 1, 3, |pool| {
        occupy(0);
        (0..3).for_each(|mark| pool.post(logs(mark)).unwrap());
        let refused = pool.post_with(Highest, logs(3)).unwrap_err();
        assert_eq!(refused.reason(), RejectReason::QueueFull);
        assert_eq!(drain(), [0, 1, 2]);
    });
}

pub fn reserved_slots_admit_an_interrupt_to_a_flooded_queue() {
    with_pool(Config::new(), 1, 3, |running| {
        occupy(0);
        running.reserve(High, 1);
        while running.try_post(Lowest, logs(0)).is_ok() {}
        board::set_alarm(1_000, || pool().try_post(High, logs(1)).unwrap());
        wait_for(|| running.pending() == 3);
        assert_eq!(
            [Lowest, High].map(|priority| running.refusals(priority)),
            [1, 0]
        );
        assert_eq!((drain(), running.peak_queue_size()), ([1, 0, 0].into(), 3));
    });
}
