//! What the counters say, and when.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use millpond::RejectionPolicy::{Block, CallerRuns, Discard, EvictLowest, Reject};
use millpond::{CancelSource, Priority, TaskOptions, ThreadPool};
use millpond_tests::{
    DropCounter, Log, OnDrop, Probe, occupy, pinned, poll_with, settle, waker_from, watchdog,
    worker,
};

#[test]
fn a_snapshot_shows_queued_and_running_work_and_outlasts_shutdown() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(2);
    assert_eq!(settle(&pool).submitted, 0);
    let gate = occupy(&pool);
    (0..3).for_each(|_| pool.post_with(pinned(2), || {}).unwrap());
    let busy = pool.metrics();
    let of_worker = |n| pool.worker(worker(n)).unwrap().metrics();
    assert_eq!((of_worker(1).pending, of_worker(1).active), (0, 1));
    assert_eq!((of_worker(2).pending, of_worker(2).active), (3, 1));

    gate.open();
    pool.shutdown();
    assert_eq!((busy.submitted, busy.completed), (5, 0));
    assert_eq!((busy.pending, busy.active), (3, 2));
    assert_eq!(settle(&pool).completed, 5);
    assert_eq!((of_worker(1).submitted, of_worker(1).completed), (1, 1));
    assert_eq!((of_worker(2).submitted, of_worker(2).completed), (4, 4));
}

#[test]
fn a_refusal_counts_for_the_pool_and_for_the_chosen_worker() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(2).max_queue_size(1);
    let pool = builder.build().unwrap();
    let gate = occupy(&pool);
    pool.post_with(pinned(2), || {}).unwrap();
    assert!(pool.post_with(pinned(2), || {}).is_err());
    assert!(pool.try_post(pinned(2), || {}).is_err());
    assert!(pool.submit_with(pinned(2), || {}).join().is_err());
    let rejected = [1, 2].map(|n| pool.worker(worker(n)).unwrap().metrics().rejected);
    assert_eq!((pool.metrics().rejected, rejected), (3, [0, 3]));

    gate.open();
    pool.shutdown();
    assert!(pool.post(|| {}).is_err());
    assert_eq!(settle(&pool).rejected, 4);
}

#[test]
fn a_task_is_dropped_then_counted_then_resolved_and_only_then_inactive() {
    let _watchdog = watchdog();
    let (pool, log) = (Arc::new(ThreadPool::new(1)), Log::new());
    let note = |event| {
        let (pool, log) = (Arc::clone(&pool), log.clone());
        move || {
            let metrics = pool.metrics();
            log.push((event, metrics.completed, metrics.active));
        }
    };
    let (gate, captured) = (occupy(&pool), OnDrop::new(note("dropped")));
    let mut handle = pool.submit(move || {
        let _borrowed = &captured;
    });
    assert!(poll_with(&mut handle, &waker_from(note("resolved"))).is_pending());
    gate.open();
    settle(&pool);
    assert_eq!(log.take(), [("dropped", 1, 1), ("resolved", 2, 1)]);
}

#[test]
fn a_caller_run_task_counts_under_its_outcome_and_is_never_active() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder()
        .thread_count(1)
        .rejection_policy(CallerRuns);
    let pool = Arc::new(builder.build().unwrap());
    pool.shutdown();
    let inner = Arc::clone(&pool);
    assert_eq!(pool.submit(move || inner.metrics().active).join(), Ok(0));
    pool.post(|| panic!("inline")).unwrap();
    let m = settle(&pool);
    assert_eq!((m.completed, m.panicked, m.caller_runs), (1, 1, 2));
}

#[test]
fn the_counters_add_up_after_a_storm_under_every_policy() {
    const EACH: usize = 1_000;

    let _watchdog = watchdog();
    for policy in [Reject, CallerRuns, Discard, Block, EvictLowest] {
        let builder = ThreadPool::builder().thread_count(3).max_queue_size(4);
        let pool = builder.rejection_policy(policy).build().unwrap();
        let (drops, ran) = (DropCounter::new(), Log::new());
        let produce = || {
            for n in 0..EACH {
                let source = CancelSource::new();
                let options = match n % 5 {
                    0 => pinned(n as u32 + 1),
                    1 => Priority::High.into(),
                    2 => TaskOptions::new().deadline_in(Duration::from_micros(20)),
                    3 => source.token().into(),
                    _ => Priority::Low.into(),
                };
                let (count_drop, count_run) = (drops.task(), ran.task(()));
                let task = move || {
                    count_run();
                    count_drop();
                };
                match n % 7 {
                    0 => drop(pool.submit_with(options, task).cancel_on_drop()),
                    1 => drop(pool.submit_with(options, task).join()),
                    2 => drop(pool.try_post(options, task)),
                    _ => drop(pool.post_with(options, task)),
                }
                source.cancel();
                if n % 97 == 0 {
                    pool.clear();
                }
            }
        };
        thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(produce))));
        let metrics = settle(&pool);
        assert_eq!(metrics.submitted, 3 * EACH as u64, "{policy}");
        assert_eq!(metrics.completed, ran.count() as u64, "{policy}");
        assert_eq!(drops.count(), 3 * EACH, "{policy}");
    }
}

#[test]
fn a_task_with_no_deadline_or_budget_costs_no_clock_reading() {
    let _watchdog = watchdog();
    let probe = Probe::new();
    let builder = ThreadPool::builder().thread_count(2).max_queue_size(8);
    let pool = builder.build_on(probe.clone()).unwrap();
    let before = probe.clock_readings();
    let gate = occupy(&pool);
    while pool.post_with(CancelSource::new().token(), || {}).is_ok() {}
    gate.open();
    settle(&pool);
    assert_eq!(pool.handle(|task| task.is_cancelled()).join(), Ok(false));
    pool.shutdown();
    assert_eq!(probe.clock_readings(), before);
}
