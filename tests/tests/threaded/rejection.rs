//! What happens to a task that cannot be admitted.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use millpond::Priority::{High, Highest, Low, Lowest, Normal};
use millpond::RejectReason::{QueueFull, Stopped};
use millpond::RejectionPolicy::{Block, CallerRuns, Discard, EvictLowest, Reject};
use millpond::{
    QueuePolicy, RejectionPolicy, TaskError, TaskOptions, TaskStatus, ThreadPool, this_worker,
};
use millpond_tests::{
    DropCounter, Gate, Log, Probe, eventually, occupy, pinned, poll_with, settle, waker_from,
    watchdog, worker,
};

const POLICIES: [RejectionPolicy; 5] = [Reject, CallerRuns, Discard, Block, EvictLowest];

fn pool_of(threads: usize, bound: usize, policy: RejectionPolicy) -> (ThreadPool<Probe>, Probe) {
    let probe = Probe::new();
    let builder = ThreadPool::builder().thread_count(threads);
    let builder = builder.max_queue_size(bound).rejection_policy(policy);
    (builder.build_on(probe.clone()).unwrap(), probe)
}

/// One busy worker, with one `Low` task in its only place.
fn full(policy: RejectionPolicy) -> (ThreadPool<Probe>, Probe, Gate) {
    let (pool, probe) = pool_of(1, 1, policy);
    let gate = occupy(&pool);
    pool.post_with(Low, || {}).unwrap();
    (pool, probe, gate)
}

#[test]
fn by_default_a_refused_post_returns_the_reason_and_the_closure() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(1).max_queue_size(1);
    let pool = builder.build().unwrap();
    let (_gate, log) = (occupy(&pool), Log::new());
    pool.post(|| {}).unwrap();
    for reason in [QueueFull, Stopped] {
        let refusal = pool.post(log.task(reason)).unwrap_err();
        assert_eq!((refusal.reason(), log.count()), (reason, 0));
        refusal.into_inner()();
        assert_eq!(log.take(), [reason]);
        pool.stop();
    }
}

#[test]
fn a_refusal_converts_into_other_errors_whatever_it_holds() {
    let _watchdog = watchdog();
    let (pool, _, _gate) = full(Reject);
    let not_sync = std::cell::Cell::new(0);
    let refusal = pool.post(move || not_sync.set(1)).unwrap_err();
    let boxed: Box<dyn std::error::Error + Send + Sync> = refusal.into();
    assert!(boxed.to_string().contains("full"), "{boxed}");
    let error = TaskError::from(pool.post(|| {}).unwrap_err());
    assert_eq!(error, TaskError::Rejected(QueueFull));
}

#[test]
fn a_refused_handle_is_finished_at_once_and_can_be_inspected() {
    let _watchdog = watchdog();
    let (pool, _, _gate) = full(Reject);
    for reason in [QueueFull, Stopped] {
        for handle in [pool.submit(|| 1), pool.handle(|_| 1)] {
            assert!(handle.is_finished() && !handle.cancel());
            assert_eq!(handle.status(), TaskStatus::Rejected);
            assert_eq!(handle.reject_reason(), Some(reason));
            assert_eq!(handle.join(), Err(TaskError::Rejected(reason)));
        }
        pool.stop();
    }
}

#[test]
fn caller_runs_runs_the_task_before_returning_full_or_stopped() {
    let _watchdog = watchdog();
    let (pool, _, gate) = full(CallerRuns);
    let whereabouts = || (thread::current().id(), this_worker::inside());
    for _ in ["full", "stopped"] {
        let (log, handle) = (Log::new(), pool.submit(whereabouts));
        assert_eq!(handle.status(), TaskStatus::Completed);
        assert_eq!(handle.join(), Ok((thread::current().id(), false)));
        pool.post(log.task("ran")).unwrap();
        assert_eq!(log.take(), ["ran"]);
        pool.stop();
    }
    gate.open();
    let metrics = settle(&pool);
    assert_eq!((metrics.caller_runs, metrics.rejected), (4, 0));
}

#[test]
fn caller_runs_contains_a_panic() {
    let _watchdog = watchdog();
    let (pool, _, gate) = full(CallerRuns);
    pool.post(|| panic!("posted")).unwrap();
    let error = pool.submit(|| panic!("submitted")).join();
    assert_eq!(error, Err::<(), _>(TaskError::Panicked("submitted".into())));
    gate.open();
    assert_eq!(settle(&pool).panicked, 2);
}

#[test]
fn inline_runs_nest() {
    let _watchdog = watchdog();
    let (pool, log) = (Arc::new(pool_of(1, 1, CallerRuns).0), Log::new());
    pool.stop();
    let (same_pool, same_log) = (Arc::clone(&pool), log.clone());
    let outer = move || {
        same_pool.post(same_log.task("inner")).unwrap();
        same_log.push("outer");
    };
    pool.post(outer).unwrap();
    assert_eq!(log.take(), ["inner", "outer"]);
}

#[test]
fn caller_runs_refuses_a_pinned_task() {
    let _watchdog = watchdog();
    let (pool, _, _gate) = full(CallerRuns);
    for reason in [QueueFull, Stopped] {
        let refusal = pool.post_with(pinned(1), || {}).unwrap_err();
        assert_eq!(refusal.reason(), reason);
        pool.stop();
    }
}

#[test]
fn without_sharing_caller_runs_still_takes_a_task_with_no_affinity() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(1).max_queue_size(1);
    let builder = builder.rejection_policy(CallerRuns).work_sharing(false);
    let pool = builder.build().unwrap();
    let _gate = occupy(&pool);
    pool.post(|| {}).unwrap();
    assert_eq!(pool.submit(this_worker::inside).join(), Ok(false));
}

#[test]
fn discard_drops_the_task_full_or_stopped() {
    let _watchdog = watchdog();
    let (pool, _, gate) = full(Discard);
    for _ in ["full", "stopped"] {
        let drops = DropCounter::new();
        pool.post(drops.task()).unwrap();
        let handle = pool.submit(drops.task());
        assert_eq!((drops.count(), handle.reject_reason()), (2, None));
        assert_eq!(handle.join(), Err(TaskError::Discarded));
        pool.stop();
    }
    gate.open();
    let metrics = settle(&pool);
    assert_eq!((metrics.discarded, metrics.completed), (4, 2));
}

#[test]
fn block_waits_for_room_however_it_comes() {
    let _watchdog = watchdog();
    for cause in ["a task starts", "cancel", "clear", "a larger bound"] {
        let (pool, probe) = pool_of(1, 1, Block);
        let gate = occupy(&pool);
        let queued = pool.submit(|| {});
        thread::scope(|scope| {
            let blocked = scope.spawn(|| pool.submit(this_worker::inside));
            probe.wait_until_parked(1);
            assert!(!blocked.is_finished());
            match cause {
                "a task starts" => gate.open(),
                "cancel" => assert!(queued.cancel()),
                "clear" => assert_eq!(pool.clear(), 1),
                _ => pool.worker(worker(1)).unwrap().set_max_queue_size(2),
            }
            let admitted = blocked.join().unwrap();
            gate.open();
            assert_eq!(admitted.join(), Ok(true), "{cause}");
        });
    }
}

#[test]
fn block_loses_nothing_under_many_producers() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(2).max_queue_size(1);
    let pool = builder.rejection_policy(Block).build().unwrap();
    thread::scope(|scope| {
        for options in [pinned(1), pinned(2), Normal.into(), High.into()] {
            let pool = &pool;
            scope.spawn(move || {
                (0..500).for_each(|_| pool.post_with(options.clone(), || {}).unwrap());
            });
        }
    });
    let metrics = settle(&pool);
    assert_eq!((metrics.submitted, metrics.completed), (2_000, 2_000));
}

#[test]
fn stop_releases_everyone_who_is_blocked() {
    let _watchdog = watchdog();
    let (pool, probe, _gate) = full(Block);
    let post = || pool.post(|| {}).unwrap_err().reason();
    thread::scope(|scope| {
        let blocked = [(); 3].map(|()| scope.spawn(post));
        probe.wait_until_parked(3);
        pool.stop();
        assert_eq!(blocked.map(|thread| thread.join().unwrap()), [Stopped; 3]);
    });
    assert_eq!(post(), Stopped);
}

#[test]
fn a_deadline_ends_a_blocked_wait() {
    let _watchdog = watchdog();
    let (pool, probe, gate) = full(Block);
    let soon = TaskOptions::new().deadline_in(Duration::from_millis(1));
    thread::scope(|scope| {
        let blocked = scope.spawn(|| pool.submit_with(soon, || {}).join());
        probe.wait_until_parked(1);
        probe.advance(Duration::from_millis(1));
        assert_eq!(blocked.join().unwrap(), Err(TaskError::Expired));
    });
    gate.open();
    assert_eq!(settle(&pool).expired, 1);
}

#[test]
fn block_never_makes_a_worker_wait_for_its_own_pool() {
    let _watchdog = watchdog();
    let pool = Arc::new(pool_of(1, 1, Block).0);
    let same_pool = Arc::clone(&pool);
    let seen = pool.submit(move || {
        same_pool.post(|| {}).unwrap();
        let unpinned = same_pool.submit(|| {}).status();
        (unpinned, same_pool.submit_with(pinned(1), || {}).join())
    });
    let refused = Err(TaskError::Rejected(QueueFull));
    assert_eq!(seen.join(), Ok((TaskStatus::Completed, refused)));
}

#[test]
fn block_makes_a_worker_of_another_pool_wait() {
    let _watchdog = watchdog();
    let other = ThreadPool::new(1);
    let (pool, probe, gate) = full(Block);
    let outer = other.submit(move || {
        let ran_on = pool.submit(|| thread::current().id()).join().unwrap();
        ran_on == thread::current().id()
    });
    probe.wait_until_parked(1);
    gate.open();
    assert_eq!(outer.join(), Ok(false));
}

#[test]
fn eviction_takes_the_newest_of_the_lowest_and_only_if_strictly_lower() {
    let _watchdog = watchdog();
    let (pool, _) = pool_of(1, 4, EvictLowest);
    let gate = occupy(&pool);
    let queued = [Low, Lowest, Normal, Lowest].map(|priority| pool.submit_with(priority, || {}));
    let evicted = || queued.each_ref().map(|h| h.status() == TaskStatus::Evicted);

    assert_eq!(
        pool.post_with(Lowest, || {}).unwrap_err().reason(),
        QueueFull
    );
    pool.post_with(Normal, || {}).unwrap();
    assert_eq!(evicted(), [false, false, false, true]);
    pool.post_with(Normal, || {}).unwrap();
    assert_eq!(evicted(), [false, true, false, true]);
    pool.post_with(Normal, || {}).unwrap();
    assert_eq!(evicted(), [true, true, false, true]);
    assert_eq!(
        pool.post_with(Normal, || {}).unwrap_err().reason(),
        QueueFull
    );

    pool.stop();
    assert_eq!(
        pool.post_with(Highest, || {}).unwrap_err().reason(),
        Stopped
    );
    gate.open();
    assert_eq!(settle(&pool).evicted, 3);
}

#[test]
fn eviction_looks_wherever_the_task_may_go() {
    let _watchdog = watchdog();
    for lowest_on in 1..=3 {
        let (pool, _) = pool_of(3, 1, EvictLowest);
        let _gate = occupy(&pool);
        let fill = |n, priority| pool.submit_with(pinned(n).priority(priority), || {});
        let (next, last) = (lowest_on % 3 + 1, (lowest_on + 1) % 3 + 1);
        let (lowest, low, normal) = (fill(lowest_on, Lowest), fill(next, Low), fill(last, Normal));

        assert_eq!(fill(last, Normal).reject_reason(), Some(QueueFull));
        assert_eq!(fill(last, High).status(), TaskStatus::Queued);
        assert_eq!(normal.status(), TaskStatus::Evicted);
        assert_eq!(lowest.status(), TaskStatus::Queued);

        pool.post_with(High, || {}).unwrap();
        assert_eq!(lowest.status(), TaskStatus::Evicted);
        assert_eq!(low.status(), TaskStatus::Queued);
    }
}

#[test]
fn eviction_acts_as_reject_where_order_ignores_priority() {
    let _watchdog = watchdog();
    for policy in [QueuePolicy::Fifo, QueuePolicy::Lifo] {
        let builder = ThreadPool::builder().thread_count(1).max_queue_size(1);
        let builder = builder.queue_policy(policy).rejection_policy(EvictLowest);
        let pool = builder.build().unwrap();
        let _gate = occupy(&pool);
        pool.post_with(Lowest, || {}).unwrap();
        assert_eq!(
            pool.post_with(Highest, || {}).unwrap_err().reason(),
            QueueFull
        );
    }
}

#[test]
fn try_post_hands_the_task_back_under_every_policy() {
    let _watchdog = watchdog();
    for policy in POLICIES {
        let (pool, _, gate) = full(policy);
        for reason in [QueueFull, Stopped] {
            let drops = DropCounter::new();
            let refusal = pool.try_post(Highest, drops.task()).unwrap_err();
            assert_eq!((refusal.reason(), drops.count()), (reason, 0), "{policy}");
            pool.stop();
        }
        gate.open();
        let metrics = settle(&pool);
        assert_eq!((metrics.completed, metrics.rejected), (2, 2), "{policy}");
    }
}

#[test]
fn submit_when_ready_awaits_room_under_every_policy() {
    let _watchdog = watchdog();
    for policy in POLICIES {
        let (pool, _, gate) = full(policy);
        let (wakes, mut ready) = (Log::new(), Box::pin(pool.submit_when_ready(Highest, || 7)));
        assert!(poll_with(&mut ready, Waker::noop()).is_pending());
        assert!(poll_with(&mut ready, &logging(&wakes, ())).is_pending());
        gate.open();
        eventually("the latest waker is woken", || wakes.count() > 0);
        assert_eq!(block_on(ready).join(), Ok(7));
        let metrics = settle(&pool);
        assert_eq!((metrics.submitted, metrics.completed), (3, 3), "{policy}");
    }
}

#[test]
fn submit_when_ready_gives_stopped_under_every_policy() {
    let _watchdog = watchdog();
    for policy in POLICIES {
        let (pool, _, _gate) = full(policy);
        let (wakes, mut ready) = (Log::new(), Box::pin(pool.submit_when_ready(Normal, || {})));
        assert!(poll_with(&mut ready, &logging(&wakes, ())).is_pending());
        pool.stop();
        assert!(wakes.count() > 0);
        assert_eq!(block_on(ready).reject_reason(), Some(Stopped));
        let late = block_on(pool.submit_when_ready(Normal, || {}));
        assert_eq!(late.reject_reason(), Some(Stopped));
    }
}

#[test]
fn a_dropped_wait_for_room_counts_nowhere_and_passes_its_wake_up_on() {
    let _watchdog = watchdog();
    let (pool, _) = pool_of(1, 1, Reject);
    let (gate, wakes, drops) = (occupy(&pool), Log::new(), DropCounter::new());
    let queued = pool.submit(|| {});
    let [mut first, mut second] =
        [(); 2].map(|()| Box::pin(pool.submit_when_ready(Normal, drops.task())));
    assert!(poll_with(&mut first, &logging(&wakes, "first")).is_pending());
    assert!(poll_with(&mut second, &logging(&wakes, "second")).is_pending());

    assert!(queued.cancel());
    drop(first);
    assert_eq!(drops.count(), 1);
    assert!(wakes.take().contains(&"second"));
    let Poll::Ready(admitted) = poll_with(&mut second, Waker::noop()) else {
        panic!("there is room");
    };
    gate.open();
    assert_eq!(admitted.join(), Ok(()));
    assert_eq!(settle(&pool).submitted, 3);
}

#[test]
fn room_on_one_worker_reaches_its_waiter_past_one_pinned_elsewhere() {
    let _watchdog = watchdog();
    let (pool, _) = pool_of(2, 1, Reject);
    let (_gate, wakes) = (occupy(&pool), Log::new());
    let queued = [1, 2].map(|n| pool.submit_with(pinned(n), || {}));
    let mut waits = [1, 2].map(|n| Box::pin(pool.submit_when_ready(pinned(n), || {})));
    assert!(poll_with(&mut waits[0], &logging(&wakes, 1)).is_pending());
    assert!(poll_with(&mut waits[1], &logging(&wakes, 2)).is_pending());

    assert!(queued[1].cancel());
    assert!(poll_with(&mut waits[0], Waker::noop()).is_pending());
    assert!(wakes.take().contains(&2));
    assert!(poll_with(&mut waits[1], Waker::noop()).is_ready());
}

fn logging<T: Copy + Send + Sync + 'static>(log: &Log<T>, entry: T) -> Waker {
    let log = log.clone();
    waker_from(move || log.push(entry))
}
