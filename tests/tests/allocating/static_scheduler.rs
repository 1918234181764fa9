//! The pool that lives in a `static`, run on operating-system threads.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Poll, Waker};
use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use millpond::StdPlatform;
use millpond_core::RejectionPolicy::{Block, CallerRuns, Discard, EvictLowest, Reject};
use millpond_core::{
    Config, Platform, Priority, RejectReason, ResultSlot, Scheduler, SchedulingPolicy,
    StaticCancelSource, TaskError, TaskOptions, TaskStatus, TimerErrorKind, WouldDeadlock,
};
use millpond_tests::{
    DropCounter, Gate, Ledger, Log, Probe, assert_balanced, eventually, pinned, poll_with,
    watchdog, worker,
};

const HOUR: Duration = Duration::from_secs(3_600);

type Pool = Scheduler<Probe, 3, 4, 32, 2>;

fn unstarted(config: Config) -> &'static Pool {
    Box::leak(Box::new(Pool::new(Probe::new(), config)))
}

/// A pool whose workers are all held at the gate.
fn busy(config: Config, workers: u32, bound: usize) -> (&'static Pool, Gate) {
    let (pool, gate) = (unstarted(config), Gate::new());
    pool.start_with(workers as usize, bound).unwrap();
    (1..=workers).for_each(|n| pool.post_with(pinned(n), gate.waiter()).unwrap());
    gate.wait_for(workers as usize);
    (pool, gate)
}

fn slot<T>() -> &'static ResultSlot<Probe, T> {
    Box::leak(Box::default())
}

#[track_caller]
fn finish(pool: &Pool, gate: Gate) -> millpond_core::Metrics {
    drop(gate);
    pool.shutdown();
    assert_balanced(&pool.metrics());
    pool.metrics()
}

#[test]
fn nothing_is_allocated_after_the_start() {
    static LEDGER: Ledger = Ledger::new();
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    static TICKS: AtomicUsize = AtomicUsize::new(0);
    static SOURCE: StaticCancelSource = StaticCancelSource::new();
    static SLOTS: [ResultSlot<StdPlatform, [u64; 8]>; 3] = [const { ResultSlot::new() }; 3];
    const CONFIG: Config = Config::new().rejection_policy(Block).on_thread_start(|_| {
        LEDGER.enrol();
        STARTED.fetch_add(1, SeqCst);
    });
    static POOL: Scheduler<StdPlatform, 2, 4, 16, 2> = Scheduler::new(StdPlatform, CONFIG);

    let _watchdog = watchdog();
    POOL.start().unwrap();
    eventually("the workers start", || STARTED.load(SeqCst) == 2);
    let gate = Gate::new();
    // The platform allocates a parker the first time it meets a thread.
    StdPlatform.current();
    LEDGER.enrol();
    let before = LEDGER.allocations();

    // The largest closure that fits, with every option that needs storing beside it.
    let limits = TaskOptions::from(SOURCE.token())
        .deadline_in(HOUR)
        .run_budget(HOUR);
    let words = [3_u64, 4];
    let (post, give) = (
        move || _ = black_box(words),
        move || [words[0] + words[1]; 8],
    );
    (1..=2).for_each(|n| POOL.post_with(pinned(n), gate.waiter()).unwrap());
    gate.wait_for(2);
    assert!(POOL.submit(&SLOTS[0], give).unwrap().cancel());
    let doomed = POOL.submit_with(limits.clone(), &SLOTS[1], give).unwrap();
    while POOL.try_post(limits.clone(), post).is_ok() {}
    assert_eq!(POOL.pending(), 8);
    SOURCE.cancel();
    POOL.post(post).unwrap();
    POOL.clear();
    assert_eq!(doomed.join(), Err(TaskError::Cancelled));
    gate.open();

    let timer = POOL.post_every(Duration::from_micros(100), || {
        _ = TICKS.fetch_add(1, SeqCst)
    });
    POOL.post_after(HOUR, post).unwrap();
    for _ in 0..200 {
        (0..20).for_each(|_| POOL.post_with(Priority::Low, post).unwrap());
        let mut handle = POOL.handle(&SLOTS[2], move |_| give()).unwrap();
        let result = match poll_with(&mut handle, Waker::noop()) {
            Poll::Ready(result) => result,
            Poll::Pending => handle.join(),
        };
        assert_eq!(result, Ok([7; 8]));
    }
    eventually("the timer ticks", || TICKS.load(SeqCst) > 2);
    assert!(timer.unwrap().cancel());
    POOL.wait_idle().unwrap();
    POOL.shutdown();
    assert_balanced(&POOL.metrics());
    assert_eq!(LEDGER.allocations(), before);
}

#[test]
fn before_the_start_the_rejection_policy_applies() {
    let _watchdog = watchdog();
    let not_started = || Err(TaskError::Rejected(RejectReason::NotStarted));
    for (policy, expected) in [
        (Reject, not_started()),
        (CallerRuns, Ok(7)),
        (Discard, Err(TaskError::Discarded)),
        (Block, not_started()),
        (EvictLowest, not_started()),
    ] {
        let pool = unstarted(Config::new().rejection_policy(policy));
        assert_eq!(pool.submit(slot(), || 7).unwrap().join(), expected);
        let refusal = pool.try_post(Priority::High, || {}).unwrap_err();
        assert_eq!(refusal.reason(), RejectReason::NotStarted);
        assert_eq!((pool.wait_idle(), pool.thread_count()), (Ok(()), 0));
        assert_eq!(finish(pool, Gate::new()).submitted, 2);
    }
}

#[test]
fn lower_figures_can_be_chosen_at_the_start_and_zero_means_the_capacity() {
    let _watchdog = watchdog();
    let (pool, gate) = busy(Config::new(), 2, 3);
    assert!(pool.thread_count() == 2 && pool.worker(worker(3)).is_none());
    let fill = || while pool.post(|| {}).is_ok() {};
    fill();
    assert_eq!(pool.pending(), 6);
    pool.worker(worker(1)).unwrap().set_max_queue_size(0);
    pool.worker(worker(2))
        .unwrap()
        .set_max_queue_size(usize::MAX);
    fill();
    assert_eq!(pool.pending(), 8);
    assert_eq!(finish(pool, gate).completed, 10);
}

#[test]
fn it_starts_once_and_only_within_its_storage() {
    let _watchdog = watchdog();
    let pool = unstarted(Config::new());
    for (workers, bound, limit) in [(4, 4, "3"), (3, 5, "4")] {
        let error = pool.start_with(workers, bound).unwrap_err().to_string();
        assert!(error.contains(limit), "{error}");
    }
    pool.start().unwrap();
    assert!(pool.start().is_err());
    assert_eq!(pool.submit(slot(), || 7).unwrap().join(), Ok(7));
    pool.shutdown();
    assert!(pool.start().is_err());
}

#[test]
fn a_failed_start_stops_the_workers_that_did_start() {
    static STOPPED: AtomicUsize = AtomicUsize::new(0);

    let _watchdog = watchdog();
    let config = Config::new().on_thread_stop(|_| _ = STOPPED.fetch_add(1, SeqCst));
    let pool: &Pool = Box::leak(Box::new(Pool::new(Probe::with_spawn_limit(2), config)));
    assert!(pool.start().is_err());
    eventually("both workers leave", || STOPPED.load(SeqCst) == 2);
    assert!(pool.post(|| {}).is_err());
}

#[test]
fn each_rejection_policy_works_on_fixed_storage() {
    let _watchdog = watchdog();
    for (policy, first, second) in [
        (Reject, TaskStatus::Queued, TaskStatus::Rejected),
        (CallerRuns, TaskStatus::Queued, TaskStatus::Completed),
        (Discard, TaskStatus::Queued, TaskStatus::Discarded),
        (EvictLowest, TaskStatus::Evicted, TaskStatus::Queued),
    ] {
        let (pool, gate) = busy(Config::new().rejection_policy(policy), 1, 0);
        (0..3).for_each(|_| pool.post(|| {}).unwrap());
        let drops = DropCounter::new();
        let handles = [Priority::Low, Priority::High]
            .map(|priority| pool.submit_with(priority, slot(), drops.task()).unwrap());
        assert_eq!(handles.map(|handle| handle.status()), [first, second]);
        assert_eq!(drops.count(), 1);
        assert_eq!((finish(pool, gate).submitted, drops.count()), (6, 2));
    }
}

#[test]
fn a_slot_is_free_again_once_both_its_task_and_its_handle_are_done() {
    let _watchdog = watchdog();
    let (pool, gate) = busy(Config::new(), 1, 0);
    let (slot, results) = (slot(), DropCounter::new());
    let submit = || {
        let result = results.token();
        pool.submit(slot, || result)
    };
    drop(submit().unwrap());
    let unsubmitted = submit().unwrap_err().into_inner();
    gate.open();
    pool.wait_idle().unwrap();
    assert_eq!(results.count(), 1);

    let unread = pool.submit(slot, unsubmitted).unwrap();
    pool.wait_idle().unwrap();
    assert!(submit().is_err());
    drop(unread);
    assert_eq!(results.count(), 3);
    for _ in 0..500 {
        block_on(submit().unwrap()).unwrap();
    }
    assert_eq!((finish(pool, gate).submitted, results.count()), (503, 503));
}

#[test]
fn a_forgotten_handle_only_keeps_its_slot() {
    let _watchdog = watchdog();
    let ((pool, gate), taken) = (busy(Config::new(), 1, 0), slot());
    std::mem::forget(pool.submit(taken, || 7));
    assert_eq!(finish(pool, gate).completed, 2);
    assert!(pool.submit(taken, || 8).is_err());
}

#[test]
fn tokens_deadlines_and_panics_reach_the_handle() {
    static SOURCE: StaticCancelSource = StaticCancelSource::new();
    static HOOKED: AtomicUsize = AtomicUsize::new(0);

    let _watchdog = watchdog();
    let config = Config::new().on_panic(|_| _ = HOOKED.fetch_add(1, SeqCst));
    let (pool, gate) = busy(config, 1, 0);
    let handles = [
        SOURCE.token().into(),
        TaskOptions::new().deadline_in(HOUR),
        TaskOptions::new(),
    ]
    .map(|options| {
        pool.submit_with(options, slot::<()>(), || panic!("ran"))
            .unwrap()
    });
    pool.post(|| panic!("posted")).unwrap();
    SOURCE.cancel();
    pool.platform().advance(HOUR);
    finish(pool, gate);
    let panicked = TaskError::Panicked("ran".into());
    assert_eq!(
        handles.map(|handle| handle.join().unwrap_err()),
        [TaskError::Cancelled, TaskError::Expired, panicked]
    );
    assert_eq!(HOOKED.load(SeqCst), 1);
}

#[test]
fn workers_know_themselves_and_follow_the_scheduling_policy() {
    let _watchdog = watchdog();
    let config = Config::new().scheduling_policy(SchedulingPolicy::Affinity);
    let pool = unstarted(config.work_sharing(false));
    pool.start().unwrap();
    let ran_on = |options| {
        let handle = pool.submit_with(options, slot(), || pool.current_worker());
        handle.unwrap().join().unwrap().unwrap().get()
    };
    assert_eq!([(); 4].map(|()| ran_on(TaskOptions::new())), [1, 2, 3, 1]);
    assert_eq!([3, 5].map(|key| ran_on(pinned(key))), [3, 2]);
    assert_eq!(pool.current_worker(), None);
    pool.shutdown();
}

#[test]
fn a_free_worker_takes_the_most_urgent_unpinned_task_from_any_queue() {
    let _watchdog = watchdog();
    let ((pool, stuck), log) = (busy(Config::new(), 2, 0), Log::new());
    let (first, second) = (Gate::new(), Gate::new());
    pool.post_with(pinned(1), first.waiter()).unwrap();
    pool.post_with(pinned(2), second.waiter()).unwrap();
    stuck.open();
    first.wait_for(1);
    second.wait_for(1);

    pool.post_with(pinned(1).priority(Priority::Highest), || {})
        .unwrap();
    let mut priorities = [Priority::Low, Priority::Normal, Priority::High].repeat(2);
    for &priority in &priorities {
        pool.post_with(priority, log.task(priority)).unwrap();
    }
    second.open();
    eventually("all six run", || log.count() == 6);
    priorities.sort_by(|a, b| b.cmp(a));
    assert_eq!((log.take(), pool.pending()), (priorities, 1));
    finish(pool, first);
}

#[test]
fn a_worker_helps_with_what_it_joins_and_never_waits_for_its_own_pool() {
    let _watchdog = watchdog();
    let pool = unstarted(Config::new());
    pool.start_with(1, 0).unwrap();
    let outer = pool.submit(slot(), || {
        let inner = pool.submit(slot(), || 7).unwrap().join();
        pool.shutdown();
        (inner, pool.wait_idle())
    });
    assert_eq!(outer.unwrap().join(), Ok((Ok(7), Err(WouldDeadlock))));
    assert_eq!(finish(pool, Gate::new()).completed, 2);
}

#[test]
fn stopping_releases_a_blocked_producer_and_drains_or_cancels() {
    let _watchdog = watchdog();
    for drain in [true, false] {
        let config = Config::new()
            .rejection_policy(Block)
            .drain_on_shutdown(drain);
        let (pool, gate) = busy(config, 1, 1);
        let queued = pool.submit(slot(), || {}).unwrap();
        let blocked = thread::spawn(|| pool.post(|| {}).unwrap_err().reason());
        pool.platform().wait_until_parked(1);

        let timeout = pool.shutdown_timeout(Duration::ZERO).unwrap_err();
        assert_eq!((timeout.pending, timeout.active), (usize::from(drain), 1));
        assert_eq!(blocked.join().unwrap(), RejectReason::Stopped);
        pool.worker(worker(1)).unwrap().set_max_queue_size(0);
        let late = TaskOptions::new().allow_after_stop(true);
        assert_eq!(pool.post_with(late, || {}).is_ok(), drain);

        gate.open();
        block_on(pool.shutdown_async());
        assert_eq!(queued.join().is_ok(), drain);
        assert_eq!(finish(pool, gate).completed, if drain { 3 } else { 1 });
    }
}

#[test]
fn timers_have_slots_of_their_own_and_run_in_the_order_they_are_due() {
    let _watchdog = watchdog();
    let ((pool, gate), log) = (busy(Config::new(), 1, 1), Log::new());
    pool.post(|| {}).unwrap();
    let after = |hours| pool.post_after(hours * HOUR, log.task(hours));
    let (cancelled, _second) = (after(1).unwrap(), after(3).unwrap());
    assert_eq!(after(2).unwrap_err().kind(), TimerErrorKind::Full);
    assert!(cancelled.cancel());
    after(2).unwrap();
    assert!(!cancelled.cancel());

    pool.platform().advance(3 * HOUR);
    gate.open();
    eventually("both run", || log.count() == 2);
    assert_eq!(log.take(), [2, 3]);
    assert_eq!(finish(pool, gate).completed, 4);
}

#[test]
fn try_post_asks_of_the_platform_only_what_an_interrupt_handler_can_do() {
    let _watchdog = watchdog();
    for policy in [Reject, CallerRuns, Discard, Block, EvictLowest] {
        let (pool, gate) = (
            unstarted(Config::new().rejection_policy(policy)),
            Gate::new(),
        );
        pool.start_with(1, 1).unwrap();
        let probe = pool.platform();
        probe.wait_until_parked(1);
        let before = probe.identity_checks();

        pool.try_post(Priority::Normal, gate.waiter()).unwrap();
        gate.wait_for(1);
        let parks = probe.parks();
        pool.try_post(TaskOptions::new().deadline_in(HOUR), || {})
            .unwrap();
        assert!(pool.try_post(Priority::Highest, || {}).is_err());
        assert_eq!((probe.identity_checks(), probe.parks()), (before, parks));
        finish(pool, gate);
    }
}
