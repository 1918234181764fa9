//! Building, stopping and shutting down a pool.

use std::cell::RefCell;
use std::collections::HashSet;
use std::error::Error;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use millpond::{
    Builder, RejectReason, TaskError, TaskOptions, TaskStatus, ThreadPool, WouldDeadlock,
    this_worker,
};
use millpond_tests::{
    DropCounter, Gate, Log, OnDrop, Probe, assert_balanced, eventually, occupy, occupy_worker,
    pinned, poll_with, settle, waker_from, watchdog, worker,
};

/// Calls `f` from a thread-local's destructor, when the calling thread ends.
fn at_thread_exit(f: impl FnOnce() + Send + 'static) {
    thread_local!(static AT_EXIT: RefCell<Vec<OnDrop>> = const { RefCell::new(Vec::new()) });
    AT_EXIT.with_borrow_mut(|list| list.push(OnDrop::new(f)));
}

/// A builder whose threads each add one to `ended` as they end.
fn counting_exits(threads: usize, ended: &DropCounter) -> Builder {
    let ended = ended.clone();
    let builder = ThreadPool::builder().thread_count(threads);
    builder.on_thread_start(move |_| at_thread_exit(ended.task()))
}

fn with_causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(|error| format!("{error}. ")).collect()
}

fn late() -> TaskOptions {
    TaskOptions::new().allow_after_stop(true)
}

#[test]
fn a_thread_count_of_zero_is_the_available_parallelism() {
    let _watchdog = watchdog();
    let cores = thread::available_parallelism().unwrap().get();
    assert_eq!(ThreadPool::new(0).thread_count(), cores);
    assert_eq!(ThreadPool::builder().build().unwrap().thread_count(), cores);
    assert_eq!(ThreadPool::new(5).thread_count(), 5);
}

#[test]
fn each_named_worker_runs_its_hooks_around_its_tasks() {
    let _watchdog = watchdog();
    let log = Log::new();
    let note = |event: &'static str| {
        let log = log.clone();
        move |id| log.push((id, event, thread::current().name().unwrap().to_owned()))
    };
    let builder = ThreadPool::builder().thread_count(2).thread_name("mill");
    let builder = builder.on_thread_start(note("start"));
    let pool = builder.on_thread_stop(note("stop")).build().unwrap();
    for id in [1, 2].map(worker) {
        let note = note("task");
        pool.post_with(id, move || note(id)).unwrap();
    }
    drop(pool);

    let mut seen = log.take();
    seen.sort_by_key(|&(id, ..)| id);
    let life = |n| ["start", "task", "stop"].map(|event| (worker(n), event, format!("mill-{n}")));
    assert_eq!(seen, [life(1), life(2)].concat());
}

#[test]
fn a_worker_has_the_stack_that_was_asked_for() {
    // Twice the default, so that ignoring the setting overflows.
    const BYTES: usize = 4 << 20;

    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(1).stack_size(4 * BYTES);
    let pool = builder.build().unwrap();
    let deep = pool.submit(|| std::hint::black_box(&mut [0_u8; BYTES]).len());
    assert_eq!(deep.join(), Ok(BYTES));
}

#[test]
fn bad_settings_give_an_error_that_names_the_cause() {
    for (builder, cause) in [
        (ThreadPool::builder().thread_count(4_097), "4097"),
        (ThreadPool::builder().thread_count(usize::MAX), "4096"),
        (ThreadPool::builder().thread_name("a\0b"), "name"),
    ] {
        // No thread can start here, so an error about threads would show that one was tried.
        let error = builder.build_on(Probe::with_spawn_limit(0)).unwrap_err();
        let message = with_causes(&error).replace(',', "");
        assert!(message.contains(cause), "{message}");
        assert!(!message.contains("no more threads"), "{message}");
    }
}

#[test]
#[should_panic(expected = "4097")]
fn new_panics_where_build_would_fail() {
    ThreadPool::new(4_097);
}

#[test]
fn a_refused_thread_is_reported_and_leaves_none_behind() {
    let _watchdog = watchdog();
    for limit in 0..4 {
        let (probe, ended) = (Probe::with_spawn_limit(limit), DropCounter::new());
        let error = counting_exits(4, &ended).build_on(probe).unwrap_err();
        assert!(with_causes(&error).contains("no more threads"), "{error}");
        assert_eq!(ended.count(), limit);
    }
}

#[test]
fn stop_returns_at_once_then_work_drains_and_workers_exit() {
    let _watchdog = watchdog();
    let ended = DropCounter::new();
    let pool = counting_exits(2, &ended).build().unwrap();
    let gate = occupy(&pool);
    let queued = pool.handle(|context| context.is_cancelled());
    assert!(!pool.is_stopped());
    pool.stop();
    assert!(pool.is_stopped());
    assert_eq!(
        pool.post(|| {}).unwrap_err().reason(),
        RejectReason::Stopped
    );
    gate.open();
    assert_eq!(queued.join(), Ok(false));
    eventually("the workers exit", || ended.count() == 2);
}

#[test]
fn without_draining_stop_cancels_everything_and_admits_nothing() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder()
        .thread_count(1)
        .drain_on_shutdown(false);
    let (pool, gate) = (builder.build().unwrap(), Gate::new());
    let wait = gate.waiter();
    let running = pool.handle(move |context| {
        wait();
        context.is_cancelled()
    });
    gate.wait_for(1);
    let queued = pool.submit_with(late(), || {});
    pool.stop();
    assert_eq!(queued.status(), TaskStatus::Cancelled);
    let refusal = pool.post_with(late(), || {}).unwrap_err();
    assert_eq!(refusal.reason(), RejectReason::Stopped);
    gate.open();
    assert_eq!(running.join(), Ok(true));
}

#[test]
fn shutdown_and_drop_drain_and_join() {
    let _watchdog = watchdog();
    for explicit in [true, false] {
        let (ended, ran) = (DropCounter::new(), Log::new());
        let pool = counting_exits(3, &ended).build().unwrap();
        (0..1_000).for_each(|_| pool.post(ran.task(())).unwrap());
        if explicit {
            pool.shutdown();
            pool.shutdown();
            assert!(pool.post_with(late(), || {}).is_err());
        } else {
            drop(pool);
        }
        assert_eq!((ran.count(), ended.count()), (1_000, 3));
    }
}

#[test]
fn every_concurrent_shutdown_waits_for_thread_local_destructors() {
    let _watchdog = watchdog();
    let (pool, gate, ended) = (ThreadPool::new(2), Gate::new(), DropCounter::new());
    for n in [1, 2] {
        let (wait, end) = (gate.waiter(), ended.task());
        let slow_exit = move || {
            wait();
            end();
        };
        pool.post_with(pinned(n), || at_thread_exit(slow_exit))
            .unwrap();
    }
    thread::scope(|scope| {
        let shut_down = || {
            pool.shutdown();
            ended.count()
        };
        let early = [(); 3].map(|()| scope.spawn(shut_down));
        gate.wait_for(2);
        let late = scope.spawn(shut_down);
        // Gives a shutdown that does not wait the time to return. A correct one needs no pause.
        thread::sleep(Duration::from_millis(20));
        gate.open();
        for thread in early.into_iter().chain([late]) {
            assert_eq!(thread.join().unwrap(), 2);
        }
    });
}

#[test]
fn a_task_can_shut_down_and_drop_its_own_pool() {
    let _watchdog = watchdog();
    let ended = DropCounter::new();
    let pool = Arc::new(counting_exits(2, &ended).build().unwrap());
    let (gate, last_owner) = (occupy(&pool), Arc::clone(&pool));
    let closer = pool.submit_with(pinned(1), move || {
        last_owner.shutdown();
        drop(Arc::into_inner(last_owner).unwrap());
    });
    let behind_it = pool.submit_with(pinned(1), || "drained");
    drop(pool);
    gate.open();
    assert_eq!((closer.join(), behind_it.join()), (Ok(()), Ok("drained")));
    eventually("the workers exit", || ended.count() == 2);
}

#[test]
fn a_hook_or_a_thread_local_can_drop_the_pool() {
    let _watchdog = watchdog();
    for place in ["on_panic", "on_thread_stop", "thread-local"] {
        let (owner, dropped) = (Arc::new(Mutex::new(None)), Log::new());
        let drop_pool = |here: &'static str| {
            let (owner, dropped) = (Arc::clone(&owner), dropped.clone());
            move || {
                let pool: Option<ThreadPool> = owner.lock().unwrap().take_if(|_| here == place);
                if let Some(pool) = pool {
                    drop(pool);
                    dropped.push(here);
                }
            }
        };
        let (on_panic, on_stop) = (drop_pool("on_panic"), drop_pool("on_thread_stop"));
        let (at_exit, ended) = (drop_pool("thread-local"), DropCounter::new());
        let builder = counting_exits(2, &ended).on_panic(move |_| on_panic());
        let pool = builder.on_thread_stop(move |_| on_stop()).build().unwrap();
        let gate = occupy(&pool);
        pool.post(|| at_thread_exit(at_exit)).unwrap();
        pool.post_with(pinned(1), || panic!("posted")).unwrap();
        let behind_it = pool.submit_with(pinned(1), || "drained");
        if place != "on_panic" {
            pool.stop();
        }
        *owner.lock().unwrap() = Some(pool);

        gate.open();
        assert_eq!(behind_it.join(), Ok("drained"));
        eventually(place, || ended.count() == 2 && dropped.count() == 1);
    }
}

#[test]
fn a_submission_that_races_a_stop_is_refused_or_ends() {
    let _watchdog = watchdog();
    for round in 0..120 {
        let drain = round % 2 == 0;
        let builder = ThreadPool::builder()
            .thread_count(2)
            .drain_on_shutdown(drain);
        let (pool, start) = (builder.build().unwrap(), Barrier::new(3));
        let produce = |options: TaskOptions| {
            start.wait();
            Vec::from_iter((0..100).map(|_| pool.submit_with(options.clone(), || {})))
        };
        let handles = thread::scope(|scope| {
            let producers = [TaskOptions::new(), late()].map(|o| scope.spawn(|| produce(o)));
            start.wait();
            pool.shutdown();
            producers.map(|producer| producer.join().unwrap())
        });
        for handle in handles.into_iter().flatten() {
            assert!(handle.is_finished(), "accepted and then forgotten");
            match handle.join() {
                Ok(()) | Err(TaskError::Rejected(RejectReason::Stopped)) => {}
                Err(TaskError::Cancelled) if !drain => {}
                Err(other) => panic!("{other}"),
            }
        }
        assert_eq!(settle(&pool).submitted, 200);
    }
}

#[test]
fn an_idle_worker_stays_for_late_tasks_until_the_whole_pool_has_drained() {
    let _watchdog = watchdog();
    let (probe, ended) = (Probe::new(), DropCounter::new());
    let pool = counting_exits(2, &ended).build_on(probe.clone()).unwrap();
    let gate = occupy_worker(&pool, 1);
    pool.stop();
    for _ in 0..20 {
        probe.wait_until_parked(1);
        let cleanup = pool.submit_with(late().affinity(worker(2)), this_worker::id);
        assert_eq!(cleanup.join(), Ok(Some(worker(2))));
    }
    assert_eq!(ended.count(), 0);

    gate.open();
    eventually("a worker exits", || ended.count() > 0);
    let refusal = pool.post_with(late(), || {}).unwrap_err();
    assert_eq!(refusal.reason(), RejectReason::Stopped);
}

#[test]
fn a_shutdown_that_times_out_says_what_is_left_and_drop_no_longer_waits() {
    let _watchdog = watchdog();
    let ended = DropCounter::new();
    let pool = counting_exits(2, &ended).build().unwrap();
    let gate = occupy(&pool);
    let queued = [1, 2, 3].map(|n| pool.submit(move || n));
    let timeout = pool.shutdown_timeout(Duration::from_millis(5)).unwrap_err();
    assert_eq!((timeout.pending, timeout.active), (3, 2));
    assert!(pool.is_stopped());
    drop(pool);
    gate.open();
    assert_eq!(queued.map(|handle| handle.join()), [Ok(1), Ok(2), Ok(3)]);
    eventually("the workers exit", || ended.count() == 2);
}

#[test]
fn timed_and_async_shutdown_wait_for_the_stop_hook_but_do_not_join() {
    let _watchdog = watchdog();
    let (in_hook, in_destructor, wakes) = (Gate::new(), Gate::new(), Log::new());
    let (hook, destructor) = (in_hook.waiter(), in_destructor.waiter());
    let builder = ThreadPool::builder().thread_count(2);
    let builder = builder.on_thread_start(move |_| at_thread_exit(destructor.clone()));
    let pool = builder.on_thread_stop(move |_| hook()).build().unwrap();

    let (mut shutdown, same_wakes) = (Box::pin(pool.shutdown_async()), wakes.clone());
    let waker = waker_from(move || same_wakes.push(()));
    assert!(poll_with(&mut shutdown, &waker).is_pending());
    in_hook.wait_for(2);
    assert!(poll_with(&mut shutdown, &waker).is_pending());
    assert!(pool.shutdown_timeout(Duration::ZERO).is_err());

    wakes.take();
    in_hook.open();
    eventually("the future is woken", || wakes.count() > 0);
    block_on(shutdown);
    assert_eq!(pool.shutdown_timeout(Duration::MAX), Ok(()));
    in_destructor.wait_for(2);
    in_destructor.open();
}

#[test]
fn a_worker_is_not_made_to_wait_for_its_own_pool() {
    let _watchdog = watchdog();
    let pool = Arc::new(ThreadPool::new(1));
    let inner = Arc::clone(&pool);
    let seen = pool.submit(move || {
        let timeout = inner.shutdown_timeout(Duration::MAX).unwrap_err();
        (inner.wait_idle(), timeout.active)
    });
    assert_eq!(seen.join(), Ok((Err(WouldDeadlock), 1)));
}

#[test]
fn a_worker_can_wait_for_another_pool() {
    let _watchdog = watchdog();
    let (pool, ended) = (ThreadPool::new(1), DropCounter::new());
    let other = counting_exits(1, &ended).build().unwrap();
    let seen = pool.submit(move || {
        let idle = other.wait_idle();
        drop(other);
        (idle, ended.count())
    });
    assert_eq!(seen.join(), Ok((Ok(()), 1)));
}

#[test]
fn any_number_of_threads_sleep_until_the_pool_is_idle() {
    let _watchdog = watchdog();
    let (probe, ran) = (Probe::new(), Log::new());
    let builder = ThreadPool::builder().thread_count(2);
    let pool = Arc::new(builder.build_on(probe.clone()).unwrap());
    assert_eq!(pool.wait_idle(), Ok(()));
    let gate = occupy(&pool);
    let (inner, child) = (Arc::clone(&pool), ran.task(()));
    let parent = move || inner.post_with(pinned(1), child).unwrap();
    pool.post_with(pinned(2), parent).unwrap();

    let seen: HashSet<_> = thread::scope(|scope| {
        let waiters = [(); 8].map(|()| scope.spawn(|| pool.wait_idle().map(|()| ran.count())));
        probe.wait_until_parked(8);
        probe.wake_everyone();
        gate.open();
        waiters.map(|waiter| waiter.join().unwrap().unwrap()).into()
    });
    assert_eq!(seen, [1].into());
    pool.shutdown();
    assert_eq!(pool.wait_idle(), Ok(()));
    assert_balanced(&pool.metrics());
}
