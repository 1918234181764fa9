//! Panics, and other things that user code does while the pool is calling it.

use std::panic::panic_any;
use std::sync::Arc;
use std::time::Duration;

use millpond::{
    CancelSource, Priority, RejectionPolicy, TaskError, TaskOptions, TaskStatus, ThreadPool,
};
use millpond_tests::{
    Log, OnDrop, Probe, eventually, occupy, poll_with, settle, take_locks, waker_from, watchdog,
};

fn pool_that_logs_panics() -> (ThreadPool, Log<String>) {
    let log = Log::new();
    let same_log = log.clone();
    let builder = ThreadPool::builder().thread_count(1);
    let builder = builder.on_panic(move |panic| same_log.push(panic.message().unwrap().into()));
    (builder.build().unwrap(), log)
}

fn bomb() -> OnDrop {
    OnDrop::new(|| panic!("in a destructor"))
}

/// Runs `provoke` on a pool of one, then checks that the same thread still serves it.
#[track_caller]
fn assert_survives(pool: ThreadPool, provoke: impl FnOnce(&ThreadPool)) {
    let thread = || pool.submit(|| std::thread::current().id()).join().unwrap();
    let before = thread();
    provoke(&pool);
    settle(&pool);
    assert_eq!(thread(), before);
    pool.shutdown();
}

#[test]
fn a_panic_reaches_the_handle_with_its_payload_and_not_the_hook() {
    let _watchdog = watchdog();
    let (pool, hooked) = pool_that_logs_panics();
    assert_survives(pool, |pool| {
        let panic_of = |f: fn()| match pool.submit(f).join() {
            Err(TaskError::Panicked(panic)) => panic,
            other => panic!("expected a panic, got {other:?}"),
        };
        assert_eq!(panic_of(|| panic!("literal")).message(), Some("literal"));
        let formatted = panic_of(|| panic!("{:?}", Some(1)));
        assert_eq!(formatted.message(), Some("Some(1)"));
        assert!(formatted.into_payload().is::<String>());
        let other = panic_of(|| panic_any(7_u8));
        assert_eq!(other.message(), None);
        assert_eq!(other.into_payload().downcast_ref(), Some(&7_u8));
    });
    assert_eq!(hooked.count(), 0);
}

#[test]
fn a_panic_that_nobody_reads_goes_to_the_hook_once() {
    let _watchdog = watchdog();
    let (pool, hooked) = pool_that_logs_panics();
    let gate = occupy(&pool);
    pool.post(|| panic!("posted")).unwrap();
    drop(pool.submit(|| panic!("dropped before")));
    let [after, after_the_pool] =
        ["dropped after", "dropped last"].map(|message| pool.submit(move || panic_any(message)));
    gate.open();
    assert_eq!(settle(&pool).panicked, 4);
    assert_eq!(hooked.take(), ["posted", "dropped before"]);

    assert_eq!(after.status(), TaskStatus::Panicked);
    drop(after);
    drop(pool);
    drop(after_the_pool);
    assert_eq!(hooked.take(), ["dropped after", "dropped last"]);
}

#[test]
fn in_a_run_of_posts_each_capture_is_dropped_once_and_each_panic_counted() {
    let _watchdog = watchdog();
    let ((pool, hooked), drops) = (pool_that_logs_panics(), Log::new());
    let gate = occupy(&pool);
    for n in 0..300 {
        let drops = drops.clone();
        let capture = OnDrop::new(move || {
            drops.push(n);
            assert!(n % 3 != 1, "in a destructor");
        });
        let task = move || {
            let _capture = capture;
            assert!(n % 3 != 0, "in the body");
        };
        pool.post(task).unwrap();
    }
    gate.open();
    let metrics = settle(&pool);
    assert_eq!((metrics.panicked, metrics.completed), (200, 101));
    assert_eq!(drops.take(), Vec::from_iter(0..300));
    assert_eq!(
        hooked.take(),
        ["in the body", "in a destructor"].repeat(100)
    );
}

#[test]
fn without_a_hook_a_posted_panic_is_swallowed() {
    let _watchdog = watchdog();
    assert_survives(ThreadPool::new(1), |pool| {
        pool.post(|| panic!("posted")).unwrap();
        assert_eq!(settle(pool).panicked, 1);
    });
}

#[test]
fn a_worker_survives_panics_in_its_hooks() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder()
        .thread_count(1)
        .on_thread_start(|_| panic!("on start"))
        .on_thread_stop(|_| panic!("on stop"))
        .on_panic(|_| panic_any(bomb()));
    assert_survives(builder.build().unwrap(), |pool| {
        pool.post(|| panic!("posted")).unwrap();
    });
}

#[test]
fn a_worker_survives_a_panicking_waker() {
    let _watchdog = watchdog();
    assert_survives(ThreadPool::new(1), |pool| {
        let gate = occupy(pool);
        let mut handle = pool.submit(|| 7);
        assert!(poll_with(&mut handle, &waker_from(|| panic!("in a waker"))).is_pending());
        gate.open();
        settle(pool);
        assert_eq!(handle.join(), Ok(7));
    });
}

#[test]
fn a_worker_survives_the_drop_of_a_closure_that_it_skips() {
    let _watchdog = watchdog();
    assert_survives(ThreadPool::new(1), |pool| {
        let (gate, source) = (occupy(pool), CancelSource::new());
        let [posted, submitted] = [bomb(), bomb()].map(|bomb| move || drop(bomb));
        pool.post_with(source.token(), posted).unwrap();
        let handle = pool.submit_with(source.token(), submitted);
        source.cancel();
        gate.open();
        assert_eq!(settle(pool).cancelled, 2);
        assert_eq!(handle.join(), Err(TaskError::Cancelled));
    });
}

#[test]
fn a_worker_survives_the_drop_of_a_result_or_a_payload() {
    let _watchdog = watchdog();
    assert_survives(ThreadPool::new(1), |pool| {
        let _gate = occupy(pool);
        drop(pool.submit(bomb));
        drop(pool.submit(|| panic_any(bomb())));
        pool.post(|| panic_any(bomb())).unwrap();
        pool.post(|| panic_any(OnDrop::new(|| panic_any(bomb()))))
            .unwrap();
    });
}

#[test]
fn one_panicking_drop_does_not_cut_a_clear_short() {
    let _watchdog = watchdog();
    assert_survives(ThreadPool::new(1), |pool| {
        let _gate = occupy(pool);
        let handles = [bomb(), bomb(), bomb()].map(|bomb| pool.submit(move || drop(bomb)));
        assert_eq!(pool.clear(), 3);
        assert_eq!(handles.map(|h| h.status()), [TaskStatus::Cancelled; 3]);
    });
}

#[test]
fn destructors_and_wakers_run_outside_every_lock_and_may_call_the_pool() {
    let _watchdog = watchdog();
    for ending in ["run", "cancel", "clear", "evict", "shed", "skip", "stop"] {
        let (probe, calls) = (Probe::new(), Log::new());
        let builder = ThreadPool::builder().thread_count(1).max_queue_size(1);
        let builder = builder.rejection_policy(RejectionPolicy::EvictLowest);
        let builder = builder.drain_on_shutdown(false);
        let pool = Arc::new(builder.build_on(probe.clone()).unwrap());
        let call_back = {
            let (pool, calls) = (Arc::clone(&pool), calls.clone());
            move || {
                take_locks(&pool);
                _ = pool.try_post(Priority::Lowest, || {});
                calls.push(());
            }
        };
        let gate = occupy(&pool);
        let captured = OnDrop::new(call_back.clone());
        let options = TaskOptions::new().deadline_in(Duration::from_secs(1));
        let mut handle = pool.submit_with(options, move || drop(captured));

        let replaced = OnDrop::new(call_back.clone());
        let replaced = std::sync::Mutex::new(replaced);
        let replaced = waker_from(move || drop(replaced.lock()));
        assert!(poll_with(&mut handle, &replaced).is_pending());
        drop(replaced);
        assert!(poll_with(&mut handle, &waker_from(call_back)).is_pending());

        match ending {
            "run" => {}
            "cancel" => assert!(handle.cancel()),
            "clear" => assert_eq!(pool.clear(), 1),
            "evict" => pool.post_with(Priority::High, || {}).unwrap(),
            "stop" => pool.stop(),
            _ => probe.advance(Duration::from_secs(1)),
        }
        if ending == "shed" {
            pool.post(|| {}).unwrap();
        }
        gate.open();
        // At a deadline the timer's thread may call the waker, and an idle pool does not wait for that.
        eventually("all three have called", || calls.count() >= 3);
        settle(&pool);
        assert_eq!(calls.count(), 3, "{ending}");
    }
}

#[test]
fn a_waker_that_waits_for_room_is_called_outside_every_lock() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(1).max_queue_size(1);
    let (pool, calls) = (Arc::new(builder.build().unwrap()), Log::new());
    let gate = occupy(&pool);
    pool.post(|| {}).unwrap();
    let (same_pool, same_calls) = (Arc::downgrade(&pool), calls.clone());
    let waker = waker_from(move || {
        same_pool.upgrade().inspect(|pool| take_locks(pool));
        same_calls.push(());
        panic!("in a waker");
    });
    let mut ready = Box::pin(pool.submit_when_ready(Priority::Normal, || {}));
    assert!(poll_with(&mut ready, &waker).is_pending());
    gate.open();
    assert_eq!(settle(&pool).completed, 2);
    assert_eq!(calls.count(), 1);
}
