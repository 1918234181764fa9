//! Which worker runs a task, and when workers help one another.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use millpond::Priority::{High, Highest, Low, Lowest, Normal};
use millpond::SchedulingPolicy::{Affinity, AffinityThenLeastLoaded, LeastLoaded, RoundRobin};
use millpond::{
    QueuePolicy, RejectReason, SchedulingPolicy, TaskStatus, ThreadPool, WorkerId, this_worker,
};
use millpond_tests::{
    Gate, Log, Probe, occupy, occupy_worker, pinned, queue_lengths, settle, watchdog, worker,
};

const POLICIES: [SchedulingPolicy; 4] =
    [RoundRobin, LeastLoaded, Affinity, AffinityThenLeastLoaded];

fn unshared(threads: usize, policy: SchedulingPolicy) -> ThreadPool {
    let builder = ThreadPool::builder().thread_count(threads);
    let builder = builder.scheduling_policy(policy).work_sharing(false);
    builder.build().unwrap()
}

fn worker_number() -> u32 {
    this_worker::id().unwrap().get()
}

#[test]
fn round_robin_starts_at_the_first_worker_and_ignores_affinity() {
    let _watchdog = watchdog();
    let pool = unshared(3, RoundRobin);
    let ran_on = [(); 7].map(|()| pool.submit_with(pinned(2), worker_number).join().unwrap());
    assert_eq!(ran_on, [1, 2, 3, 1, 2, 3, 1]);
}

#[test]
fn least_loaded_ignores_affinity_and_does_not_count_a_running_task() {
    let _watchdog = watchdog();
    let pool = unshared(3, LeastLoaded);
    let gate = Gate::new();
    pool.post_with(pinned(3), gate.waiter()).unwrap();
    gate.wait_for(1);

    let behind_the_gate = pool.submit_with(pinned(3), worker_number);
    assert_eq!(queue_lengths(&pool), [1, 0, 0]);
    assert_eq!(pool.submit_with(pinned(3), worker_number).join(), Ok(2));
    gate.open();
    assert_eq!(behind_the_gate.join(), Ok(1));
}

#[test]
fn the_affinity_policy_falls_back_to_round_robin() {
    let _watchdog = watchdog();
    let pool = unshared(3, Affinity);
    let unpinned = [(); 4].map(|()| pool.submit(worker_number).join().unwrap());
    assert_eq!(unpinned, [1, 2, 3, 1]);
    let honoured = [(); 3].map(|()| pool.submit_with(pinned(3), worker_number).join().unwrap());
    assert_eq!(honoured, [3, 3, 3]);
}

#[test]
fn the_default_policy_falls_back_to_the_shortest_queue_then_the_lowest_id() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(3).work_sharing(false);
    let pool = builder.build().unwrap();
    let _gate = occupy(&pool);
    for n in [1, 1, 3] {
        pool.post_with(pinned(n), || {}).unwrap();
    }
    for expected in [[2, 1, 1], [2, 2, 1], [2, 2, 2], [3, 2, 2]] {
        pool.post(|| {}).unwrap();
        assert_eq!(queue_lengths(&pool), expected);
    }
}

#[test]
fn with_sharing_an_ignored_affinity_pins_nothing() {
    let _watchdog = watchdog();
    for policy in [RoundRobin, LeastLoaded] {
        let builder = ThreadPool::builder().thread_count(3);
        let pool = builder.scheduling_policy(policy).build().unwrap();
        let gate = Gate::new();
        (0..3).for_each(|_| pool.post_with(pinned(1), gate.waiter()).unwrap());
        gate.wait_for(3);
        assert_eq!(pool.metrics().active, 3);
    }
}

#[test]
fn a_pinned_task_waits_for_its_worker_while_another_is_free() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(2);
    let gate = occupy_worker(&pool, 1);
    let stuck = pool.submit_with(pinned(1).priority(Highest), worker_number);
    for _ in 0..50 {
        assert_eq!(pool.submit_with(Lowest, worker_number).join(), Ok(2));
    }
    assert_eq!(stuck.status(), TaskStatus::Queued);
    gate.open();
    assert_eq!(stuck.join(), Ok(1));
}

#[test]
fn a_pinned_task_is_refused_rather_than_sent_elsewhere() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(2).max_queue_size(1);
    let pool = builder.build().unwrap();
    let _gate = occupy_worker(&pool, 2);
    pool.post_with(pinned(2), || {}).unwrap();
    let refusal = pool.post_with(pinned(2), || {}).unwrap_err();
    assert_eq!(refusal.reason(), RejectReason::QueueFull);
}

#[test]
fn an_affinity_past_the_last_worker_wraps_round() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(3);
    for (key, expected) in [(1, 1), (3, 3), (4, 1), (8, 2), (u32::MAX, 3)] {
        let ran_on = pool.submit_with(pinned(key), worker_number).join();
        assert_eq!(ran_on, Ok(expected), "key {key}");
    }
    assert_eq!(WorkerId::from_index(0), worker(1));
    assert_eq!(worker(3).index(), 2);
}

#[test]
fn pinned_and_unpinned_tasks_share_one_order() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    let (gate, log) = (occupy(&pool), Log::new());
    pool.post_with(pinned(1), log.task(2)).unwrap();
    pool.post(log.task(3)).unwrap();
    pool.post_with(High, log.task(0)).unwrap();
    pool.post_with(pinned(1), log.task(4)).unwrap();
    pool.post_with(pinned(1).priority(High), log.task(1))
        .unwrap();
    pool.post(log.task(5)).unwrap();
    gate.open();
    settle(&pool);
    assert_eq!(log.take(), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn without_sharing_the_chosen_worker_is_final() {
    let _watchdog = watchdog();
    let pool = unshared(2, RoundRobin);
    pool.worker(worker(1)).unwrap().set_max_queue_size(1);
    let gate = Gate::new();
    pool.post(gate.waiter()).unwrap();
    gate.wait_for(1);

    assert_eq!(pool.submit(worker_number).join(), Ok(2));
    let stuck = pool.submit(worker_number);
    assert_eq!(pool.submit(worker_number).join(), Ok(2));
    let refusal = pool.post(|| {}).unwrap_err();
    assert_eq!(refusal.reason(), RejectReason::QueueFull);
    assert_eq!(pool.submit(worker_number).join(), Ok(2));
    gate.open();
    assert_eq!(stuck.join(), Ok(1));
    assert_eq!(settle(&pool).stolen, 0);
}

#[test]
fn an_unpinned_task_is_refused_only_when_every_queue_is_full() {
    let _watchdog = watchdog();
    for policy in POLICIES {
        let builder = ThreadPool::builder().thread_count(3).max_queue_size(2);
        let pool = builder.scheduling_policy(policy).build().unwrap();
        let _gate = occupy(&pool);
        pool.worker(worker(2)).unwrap().set_max_queue_size(7);
        (0..11).for_each(|_| pool.post(|| {}).unwrap());
        assert!(pool.post(|| {}).is_err());
        assert_eq!(queue_lengths(&pool), [2, 7, 2], "{policy}");
    }
}

#[test]
fn a_producer_can_move_from_a_large_pool_to_a_small_one() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(4).max_queue_size(1);
    let (large, small) = (builder.build().unwrap(), ThreadPool::new(2));
    let _gate = occupy(&large);
    // The last of these leaves the thread favouring a queue that the small pool lacks.
    (0..4).for_each(|_| large.post(|| {}).unwrap());
    (0..1_000).for_each(|_| small.post(|| {}).unwrap());
    assert_eq!(settle(&small).completed, 1_000);
}

#[test]
fn a_backlog_is_spread_over_the_queues_whatever_else_its_producer_posts_to() {
    let _watchdog = watchdog();
    for other in [None, Some(ThreadPool::new(1)), Some(ThreadPool::new(2))] {
        let pool = ThreadPool::new(3);
        let _gate = occupy(&pool);
        for _ in 0..9_000 {
            if let Some(other) = &other {
                other.post(|| {}).unwrap();
            }
            pool.post(|| {}).unwrap();
        }
        let lengths = queue_lengths(&pool);
        assert!(lengths.iter().all(|&len| len > 1_000), "{lengths:?}");
    }
}

#[test]
fn as_many_tasks_as_workers_all_run_at_once() {
    let _watchdog = watchdog();
    for policy in POLICIES {
        let builder = ThreadPool::builder().thread_count(5);
        let pool = Arc::new(builder.scheduling_policy(policy).build().unwrap());
        for round in 0..40 {
            let gate = Gate::new();
            let (same_pool, wait) = (Arc::clone(&pool), gate.waiter());
            let post_all = move || (0..5).for_each(|_| same_pool.post(wait.clone()).unwrap());
            if round % 2 == 0 {
                post_all();
            } else {
                pool.post(post_all).unwrap();
            }
            gate.wait_for(5);
            gate.open();
            settle(&pool);
        }
    }
}

/// A busy pool of two, whose second queue is full of one pinned task: the rest must go to the first.
fn pool_that_queues_on_the_first(policy: QueuePolicy) -> (Arc<ThreadPool>, Gate, Gate) {
    let builder = ThreadPool::builder().thread_count(2).queue_policy(policy);
    let pool = Arc::new(builder.build().unwrap());
    let (first, second) = (occupy_worker(&pool, 1), occupy_worker(&pool, 2));
    pool.worker(worker(2)).unwrap().set_max_queue_size(1);
    (pool, first, second)
}

#[test]
fn a_free_worker_takes_an_unpinned_task_from_behind_pinned_ones() {
    let _watchdog = watchdog();
    for policy in [QueuePolicy::Priority, QueuePolicy::Fifo, QueuePolicy::Lifo] {
        let (pool, _first, second) = pool_that_queues_on_the_first(policy);
        pool.post_with(pinned(2), || {}).unwrap();
        let pin_many = || (0..100).for_each(|_| pool.post_with(pinned(1), || {}).unwrap());
        pin_many();
        let buried = pool.submit(worker_number);
        pin_many();
        assert_eq!(queue_lengths(&pool), [201, 1]);

        second.open();
        assert_eq!(buried.join(), Ok(2), "{policy}");
        assert_eq!(queue_lengths(&pool), [200, 0]);
        assert_eq!(pool.metrics().stolen, 1);
    }
}

#[test]
fn a_stream_of_its_own_does_not_keep_a_worker_from_a_stuck_task() {
    fn stream(pool: Arc<ThreadPool>, ran: Arc<AtomicUsize>) {
        if ran.fetch_add(1, SeqCst) < 5_000 {
            let same_pool = Arc::clone(&pool);
            let next = move || stream(same_pool, ran);
            pool.post_with(pinned(2), next).unwrap();
        }
    }

    let _watchdog = watchdog();
    for policy in [QueuePolicy::Priority, QueuePolicy::Fifo] {
        let (pool, first, second) = pool_that_queues_on_the_first(policy);
        let ran = Arc::new(AtomicUsize::new(0));
        stream(Arc::clone(&pool), Arc::clone(&ran));
        let stuck = pool.submit(move || ran.load(SeqCst));
        assert_eq!(queue_lengths(&pool), [1, 1]);
        pool.worker(worker(2)).unwrap().set_max_queue_size(0);

        second.open();
        let ran_first = stuck.join().unwrap() - 1;
        assert!(ran_first <= 1_024, "{ran_first} ran first under {policy}");
        first.open();
        settle(&pool);
    }
}

#[test]
fn priority_holds_across_queues() {
    let _watchdog = watchdog();
    for free in 1..=3 {
        let builder = ThreadPool::builder().thread_count(3).max_queue_size(5);
        let pool = builder.build().unwrap();
        let gates = [1, 2, 3].map(|n| occupy_worker(&pool, n));
        let log = Log::new();
        let mut priorities = [Low, Highest, Normal, Lowest, High].repeat(3);
        let submit = |&priority| pool.submit_with(priority, log.task(priority));
        let handles: Vec<_> = priorities.iter().map(submit).collect();
        assert_eq!(queue_lengths(&pool), [5, 5, 5]);

        gates[free - 1].open();
        for handle in handles {
            handle.join().unwrap();
        }
        priorities.sort_by(|a, b| b.cmp(a));
        assert_eq!(log.take(), priorities, "worker {free}");
    }
}

#[test]
fn an_urgent_task_elsewhere_comes_before_a_workers_own_pinned_one() {
    let _watchdog = watchdog();
    let (pool, _first, second) = pool_that_queues_on_the_first(QueuePolicy::Priority);
    let log = Log::new();
    let own = pool.submit_with(pinned(2), log.task("own"));
    pool.post_with(pinned(1).priority(Highest), || {}).unwrap();
    pool.post_with(High, log.task("urgent")).unwrap();
    second.open();
    own.join().unwrap();
    assert_eq!(log.take(), ["urgent", "own"]);
}

#[test]
fn an_idle_pool_sleeps_with_no_timeout() {
    let _watchdog = watchdog();
    let probe = Probe::new();
    let builder = ThreadPool::builder().thread_count(3);
    let pool = builder.build_on(probe.clone()).unwrap();
    for n in 0..200 {
        assert_eq!(pool.submit(move || n).join(), Ok(n));
    }
    settle(&pool);
    probe.wait_until_quiet(3);
    assert_eq!(probe.timed_parks(), 0);

    probe.wake_everyone();
    assert_eq!(pool.submit(|| "awake").join(), Ok("awake"));
}

#[test]
fn a_task_that_parks_its_thread_cannot_eat_the_pools_wake_up() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    for _ in 0..500 {
        pool.post(|| thread::park_timeout(Duration::ZERO)).unwrap();
        assert_eq!(pool.submit(|| thread::current().unpark()).join(), Ok(()));
    }
}

#[test]
fn this_worker_knows_a_worker_from_any_other_thread() {
    let _watchdog = watchdog();
    let whereabouts = || (this_worker::inside(), this_worker::id());
    let pool = ThreadPool::new(2);
    assert_eq!(whereabouts(), (false, None));
    let on_worker = pool.submit_with(pinned(2), whereabouts).join();
    assert_eq!(on_worker, Ok((true, Some(worker(2)))));
    let on_child = pool.submit(move || thread::spawn(whereabouts).join().unwrap());
    assert_eq!(on_child.join(), Ok((false, None)));
}
