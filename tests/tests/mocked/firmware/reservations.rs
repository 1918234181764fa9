//! Reserved slots keep less urgent tasks out, however those are submitted.

use millpond::mock::{self, MockPlatform};
use millpond_core::Priority::{self, High, Highest, Low, Lowest, Normal};
use millpond_core::{Config, QueuePolicy, RejectionPolicy, Scheduler};
use millpond_tests::{HOUR, SECOND, assert_balanced, worker};

use super::leak;

type Pool = Scheduler<MockPlatform, 2, 6>;

const PRIORITIES: [Priority; 5] = [Lowest, Low, Normal, High, Highest];

/// Each of its `workers` is inside a task for an hour.
fn busy(mock: &MockPlatform, workers: u32, policy: RejectionPolicy) -> &'static Pool {
    let pool = leak(Pool::new(
        mock.clone(),
        Config::new().rejection_policy(policy),
    ));
    pool.start_with(workers as usize, 0).unwrap();
    for n in 1..=workers {
        let mock = mock.clone();
        pool.post_with(worker(n), move || mock.sleep(HOUR)).unwrap();
    }
    mock.sleep(SECOND);
    pool
}

/// Posts until a task is refused, and returns how many got in.
fn fill(pool: &Pool, priority: Priority) -> usize {
    std::iter::from_fn(|| pool.try_post(priority, || ()).ok()).count()
}

fn finish(pool: &Pool) {
    pool.shutdown();
    assert_balanced(&pool.metrics());
}

#[test]
fn reservations_add_up_in_each_queue_and_can_be_replaced() {
    mock::explore(0..5, |mock| {
        let pool = busy(mock, 2, RejectionPolicy::Reject);
        pool.reserve(Normal, 5);
        pool.reserve(Highest, 1);
        pool.reserve(Normal, 2);
        assert_eq!(PRIORITIES.map(|it| fill(pool, it)), [6, 0, 4, 0, 2]);
        assert_eq!(PRIORITIES.map(|it| pool.refusals(it)), [1; 5]);
        mock.sleep(HOUR);
        assert_eq!((pool.pending(), pool.peak_queue_size()), (0, 6));
        finish(pool);
    });
}

#[test]
fn an_eviction_takes_no_reserved_slot() {
    mock::explore(0..5, |mock| {
        let pool = busy(mock, 1, RejectionPolicy::EvictLowest);
        pool.reserve(High, 2);
        fill(pool, Lowest);
        let evicting = std::iter::from_fn(|| pool.post_with(Low, || ()).ok()).count();
        assert_eq!((evicting, pool.metrics().evicted), (4, 4));
        assert_eq!(fill(pool, High), 2);
        finish(pool);
    });
}

#[test]
fn a_blocked_producer_waits_beside_a_reserved_slot_until_that_is_released() {
    mock::explore(0..50, |mock| {
        let pool = busy(mock, 1, RejectionPolicy::Block);
        pool.reserve(High, 2);
        fill(pool, Low);
        let blocked = mock.spawn_thread(|| pool.post_with(Low, || ()).unwrap());
        mock.sleep(SECOND);
        pool.post_with(High, || ()).unwrap();
        mock.sleep(SECOND);
        assert_eq!(pool.pending(), 5);
        pool.reserve(High, 0);
        blocked.join();
        assert_eq!(mock.elapsed(), 3 * SECOND);
        finish(pool);
    });
}

#[test]
fn a_blocked_producer_gets_its_reserved_slots_in_an_order_without_priorities() {
    for order in [QueuePolicy::Fifo, QueuePolicy::Lifo] {
        mock::explore(0..20, move |mock| {
            let config = Config::new().rejection_policy(RejectionPolicy::Block);
            let pool = leak(Pool::new(mock.clone(), config.queue_policy(order)));
            pool.start_with(1, 0).unwrap();
            pool.reserve(High, 6);
            for _ in 0..8 {
                let mock = mock.clone();
                pool.post_with(High, move || mock.sleep(SECOND)).unwrap();
            }
            assert_eq!(mock.elapsed(), SECOND);
            finish(pool);
        });
    }
}
