//! Getting a task's result, and joining from inside the pool.

use std::collections::HashSet;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use millpond::{Priority, TaskError, TaskHandle, TaskStatus, ThreadPool, this_worker};
use millpond_tests::{
    Gate, Log, Probe, eventually, occupy, occupy_worker, pinned, poll_with, settle, waker_from,
    watchdog, worker,
};

#[test]
fn join_gives_a_value_a_move_only_value_or_unit() {
    #[derive(Debug, PartialEq)]
    struct MoveOnly(String);

    let _watchdog = watchdog();
    let pool = ThreadPool::new(2);
    assert_eq!(pool.submit(|| 6 * 7).join(), Ok(42));
    assert_eq!(pool.submit(|| {}).join(), Ok(()));
    let moved = MoveOnly("owned".into());
    assert_eq!(pool.submit(|| moved).join(), Ok(MoveOnly("owned".into())));
}

#[test]
fn status_follows_a_task_from_queued_to_completed() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    let (before, during) = (occupy(&pool), Gate::new());
    let handle = pool.submit(during.waiter());
    let seen = || (handle.status(), handle.is_finished());
    assert_eq!(seen(), (TaskStatus::Queued, false));
    before.open();
    during.wait_for(1);
    assert_eq!(seen(), (TaskStatus::Running, false));
    during.open();
    assert!(handle.wait_timeout(Duration::MAX));
    assert_eq!(seen(), (TaskStatus::Completed, true));
    assert_eq!(handle.reject_reason(), None);
}

#[test]
fn a_timed_wait_gives_up_no_sooner_than_its_limit_and_keeps_the_handle() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    let gate = occupy(&pool);
    let handle = pool.submit(|| "late");
    assert!(!handle.wait_timeout(Duration::ZERO));
    let (start, limit) = (Instant::now(), Duration::from_millis(10));
    assert!(!handle.wait_timeout(limit));
    assert!(start.elapsed() >= limit);
    gate.open();
    assert_eq!(handle.join(), Ok("late"));
}

#[test]
fn several_threads_can_wait_on_one_handle() {
    let _watchdog = watchdog();
    let probe = Probe::new();
    let builder = ThreadPool::builder().thread_count(1);
    let pool = builder.build_on(probe.clone()).unwrap();
    let gate = occupy(&pool);
    let handle = pool.submit(|| {});
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert!(handle.wait_timeout(Duration::MAX)));
        }
        probe.wait_until_parked(3);
        probe.wake_everyone();
        gate.open();
    });
}

#[test]
fn a_handle_can_be_awaited_on_any_executor() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    for n in 0..100 {
        assert_eq!(block_on(pool.submit(move || n)), Ok(n));
        let spawned = runtime.spawn(pool.submit(move || n));
        assert_eq!(runtime.block_on(spawned).unwrap(), Ok(n));
    }
}

#[test]
fn only_the_latest_waker_is_woken() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    let (gate, wakes) = (occupy(&pool), Log::new());
    let mut handle = pool.submit(|| 7);
    for name in ["stale", "latest"] {
        let wakes = wakes.clone();
        assert!(poll_with(&mut handle, &waker_from(move || wakes.push(name))).is_pending());
    }
    gate.open();
    settle(&pool);
    assert_eq!(wakes.take(), ["latest"]);
    assert_eq!(poll_with(&mut handle, Waker::noop()), Poll::Ready(Ok(7)));
}

#[test]
fn dropping_a_handle_detaches_unless_it_cancels_on_drop() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    let (gate, log) = (occupy(&pool), Log::new());
    drop(pool.submit(log.task("detached")));
    drop(pool.submit(log.task("cancelled")).cancel_on_drop());
    let kept = pool.submit(log.task("joined")).cancel_on_drop();
    assert_eq!(pool.pending(), 2);
    gate.open();
    assert_eq!(kept.join(), Ok(()));
    assert_eq!(log.take(), ["detached", "joined"]);
}

#[test]
fn a_handle_outlives_its_pool() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    let handle = pool.submit(|| "kept".to_owned());
    drop(pool);
    assert!(!handle.cancel());
    assert_eq!(handle.join().unwrap(), "kept");
}

#[test]
fn ids_are_unique_in_a_pool_and_known_to_the_task() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(3).max_queue_size(50);
    let (pool, ids) = (builder.build().unwrap(), Log::new());
    let submit_many = || {
        let handles: Vec<_> = (0..500).map(|_| pool.handle(|task| task.id())).collect();
        for handle in handles {
            let id = handle.id();
            ids.push(id);
            if handle.reject_reason().is_none() {
                assert_eq!(handle.join(), Ok(id));
            }
        }
    };
    thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(submit_many))));
    pool.shutdown();
    submit_many();
    assert_eq!(HashSet::<_>::from_iter(ids.take()).len(), 2_000);
}

#[test]
fn pools_handles_and_errors_cross_threads() {
    fn shared<T: Send + Sync>() {}
    fn awaitable<T: Future + Send + Unpin>() {}
    fn error<T: std::error::Error + Send + Sync + 'static>() {}
    shared::<ThreadPool>();
    shared::<millpond::TaskQueue>();
    shared::<millpond::CancelToken>();
    awaitable::<TaskHandle<(std::cell::Cell<u8>, std::marker::PhantomPinned)>>();
    error::<TaskError>();
    error::<millpond::BuildError>();
    error::<millpond::ShutdownTimeout>();
    error::<millpond::WouldDeadlock>();
    error::<millpond::Rejected<std::cell::Cell<u8>>>();
}

#[test]
fn nested_joins_finish_on_any_number_of_workers() {
    fn fibonacci(pool: &Arc<ThreadPool>, n: u32) -> u32 {
        if n < 2 {
            return n;
        }
        let halves = [n - 1, n - 2].map(|n| {
            let same_pool = Arc::clone(pool);
            pool.submit(move || fibonacci(&same_pool, n))
        });
        halves.map(|half| half.join().unwrap()).iter().sum()
    }

    let _watchdog = watchdog();
    for threads in [1, 2, 4] {
        let pool = Arc::new(ThreadPool::new(threads));
        assert_eq!(fibonacci(&pool, 15), 610);
        assert_eq!(settle(&pool).completed, 1_972);
    }
}

#[test]
fn a_joining_worker_runs_only_that_task_and_frees_its_place() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(1).max_queue_size(2);
    let (pool, log) = (Arc::new(builder.build().unwrap()), Log::new());
    let (inner, same_log) = (Arc::clone(&pool), log.clone());
    let outer = pool.submit(move || {
        let urgent = same_log.task("unrelated");
        inner.post_with(Priority::Highest, urgent).unwrap();
        let joined = inner.submit_with(pinned(1), same_log.task("joined"));
        joined.join().unwrap();
        inner.post(same_log.task("in its place")).unwrap();
        same_log.push("outer");
    });
    assert_eq!(outer.join(), Ok(()));
    settle(&pool);
    assert_eq!(log.take(), ["joined", "outer", "unrelated", "in its place"]);
}

#[test]
fn a_worker_waits_for_a_task_pinned_elsewhere_and_runs_nothing_meanwhile() {
    let _watchdog = watchdog();
    let (probe, log) = (Probe::new(), Log::new());
    let builder = ThreadPool::builder().thread_count(2);
    let pool = builder.build_on(probe.clone()).unwrap();
    let (first, second) = (occupy_worker(&pool, 1), occupy_worker(&pool, 2));
    let elsewhere = pool.submit_with(pinned(2), this_worker::id);
    let outer = pool.submit_with(pinned(1), || elsewhere.join());
    pool.post_with(pinned(1), log.task("unrelated")).unwrap();

    first.open();
    probe.wait_until_parked(1);
    assert_eq!((outer.status(), log.count()), (TaskStatus::Running, 0));
    second.open();
    assert_eq!(outer.join(), Ok(Ok(Some(worker(2)))));
}

#[test]
fn a_worker_does_not_run_the_task_of_another_pool() {
    let _watchdog = watchdog();
    let (probe, other) = (Probe::new(), ThreadPool::new(1));
    let builder = ThreadPool::builder().thread_count(1).thread_name("own");
    let pool = builder.build_on(probe.clone()).unwrap();
    let gate = occupy(&pool);
    let foreign = pool.submit(|| thread::current().name().unwrap().to_owned());
    let outer = other.submit(|| foreign.join().unwrap());
    probe.wait_until_parked(1);
    gate.open();
    assert_eq!(outer.join().unwrap(), "own-1");
}

#[test]
fn timed_waits_and_polls_never_help() {
    let _watchdog = watchdog();
    let pool = Arc::new(ThreadPool::new(1));
    let inner = Arc::clone(&pool);
    let outer = pool.submit(move || {
        let mut handle = inner.submit(|| std::thread::current().id());
        assert!(poll_with(&mut handle, Waker::noop()).is_pending());
        assert_eq!(handle.status(), TaskStatus::Queued);
        assert!(handle.wait_timeout(millpond_tests::PATIENCE));
        handle.join() != Ok(std::thread::current().id())
    });
    assert_eq!(outer.join(), Ok(true));
}

#[test]
fn a_task_keeps_its_own_cancellation_after_helping_another() {
    let _watchdog = watchdog();
    let pool = Arc::new(ThreadPool::new(1));
    let (inner, gate) = (Arc::clone(&pool), Gate::new());
    let wait = gate.waiter();
    let outer = pool.handle(move |outer| {
        let helped = inner.handle(move |helped| {
            wait();
            helped.is_cancelled()
        });
        (helped.join(), outer.is_cancelled())
    });
    gate.wait_for(1);
    assert!(!outer.cancel());
    gate.open();
    eventually("both end", || outer.is_finished());
    assert_eq!(outer.join(), Ok((Ok(false), true)));
}

#[test]
fn a_caller_that_waits_for_one_task_at_a_time_is_not_held_back() {
    let _watchdog = watchdog();
    let probe = Probe::new();
    let pool = ThreadPool::builder().thread_count(1);
    let pool = pool.build_on(probe.clone()).unwrap();
    // It ends only once its caller has parked, so every wait is a real one.
    let task = || {
        let probe = probe.clone();
        move || probe.wait_until_parked(1)
    };
    let ways: [&dyn Fn(); 3] = [
        &|| pool.submit(task()).join().unwrap(),
        &|| pool.install(task()),
        &|| pool.scope(|scope| scope.spawn(task())).unwrap(),
    ];
    for way in ways {
        (0..10).for_each(|_| way());
        assert!(probe.take_longest_pause() < Duration::from_micros(1));
    }
}
