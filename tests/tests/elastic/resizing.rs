//! `set_thread_count`.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use millpond::{BuildError, CpuPool, Spawner, TaskStatus, ThreadPool, mock, this_worker};
use millpond_tests::{
    Gate, Log, OnDrop, Probe, eventually, millis, occupy, occupy_worker, pinned, queue_lengths,
    settle, watchdog, worker,
};

use crate::common::{Roll, hold, start, start_on, threads};

#[test]
fn added_threads_start_on_the_backlog_with_new_ids_and_no_queue() {
    let _watchdog = watchdog();
    let (pool, _, roll) = start(threads(2).max_queue_size(2));
    let (first, second) = (occupy(&pool), Gate::new());
    (0..4).for_each(|_| pool.post(second.waiter()).unwrap());
    pool.set_thread_count(5).unwrap();
    second.wait_for(3);

    assert_eq!((pool.thread_count(), roll.live()), (5, vec![1, 2, 3, 4, 5]));
    assert_eq!((pool.metrics().active, pool.pending()), (5, 1));
    assert_eq!(queue_lengths(&pool)[2..], [0; 3]);
    assert!(pool.worker(worker(6)).is_none());
    let admitted = (0..9).filter(|_| pool.post(|| ()).is_ok()).count();
    assert_eq!(admitted, 3);

    drop((first, second));
    let by_worker = |n| pool.worker(worker(n)).unwrap().metrics().completed;
    assert_eq!(settle(&pool).completed, 9);
    assert_eq!((1..=5).map(by_worker).sum::<u64>(), 9);
    pool.shutdown();
    assert!(roll.live().is_empty());
}

#[test]
fn after_a_shrink_nothing_starts_until_fewer_than_that_many_run() {
    let _watchdog = watchdog();
    let (pool, probe, roll) = start(threads(4));
    let (third, fourth) = (occupy_worker(&pool, 3), occupy_worker(&pool, 4));
    probe.wait_until_parked(2);
    pool.set_thread_count(2).unwrap();

    let (gate, ran) = (Gate::new(), Log::new());
    pool.post_after(millis(0), ran.task("timed")).unwrap();
    pool.post_with(pinned(1), ran.task("pinned")).unwrap();
    pool.group()
        .build()
        .unwrap()
        .post(ran.task("grouped"))
        .unwrap();
    // Two workers, and the timer's thread.
    probe.wait_until_quiet(3);
    assert_eq!((ran.count(), roll.live()), (0, vec![1, 2, 3, 4]));

    drop(fourth);
    eventually("they all run", || ran.count() == 3);
    (0..3).for_each(|_| pool.post(gate.waiter()).unwrap());
    gate.wait_for(1);
    probe.wait_until_quiet(3);
    assert_eq!(pool.pending(), 2);

    drop(third);
    gate.wait_for(2);
    probe.wait_until_quiet(3);
    assert_eq!((pool.pending(), roll.live()), (1, vec![1, 2, 3, 4]));
}

#[test]
fn tasks_pinned_to_parked_workers_run_in_order_beside_an_endless_stream() {
    fn stream(until: Log<(u32, u32)>) {
        if until.count() < 300 {
            let again = || stream(until);
            Spawner::current().unwrap().post(again).unwrap();
        }
    }

    let _watchdog = watchdog();
    let (pool, ran) = (ThreadPool::new(4), Log::new());
    let post = |turns: std::ops::Range<u32>| {
        for (turn, key) in turns.flat_map(|turn| [2, 3, 4].map(|key| (turn, key))) {
            pool.post_with(pinned(key), ran.task((key, turn))).unwrap();
        }
    };
    let (gate, seen) = (occupy(&pool), ran.clone());
    pool.post(|| stream(seen)).unwrap();
    post(0..50);
    pool.set_thread_count(1).unwrap();
    gate.open();
    post(50..100);
    settle(&pool);

    let ran = ran.take();
    for key in [2, 3, 4] {
        let turns = ran.iter().filter(|it| it.0 == key).map(|it| it.1);
        assert!(turns.eq(0..100));
    }
}

#[test]
fn a_parked_worker_keeps_its_thread_locals_and_queues_for_a_permit() {
    thread_local!(static KEPT: Cell<u32> = const { Cell::new(0) });

    let _watchdog = watchdog();
    let (pool, probe, _) = start(threads(2).max_spare_threads(0));
    pool.submit_with(pinned(2), || KEPT.set(7)).join().unwrap();
    pool.set_thread_count(1).unwrap();
    let only_permit = occupy_worker(&pool, 1);
    let queued = pool.submit_with(pinned(2), || (this_worker::id(), KEPT.get()));
    probe.wait_until_quiet(1);
    assert_eq!(queued.status(), TaskStatus::Queued);
    only_permit.open();
    assert_eq!(queued.join(), Ok((Some(worker(2)), 7)));

    pool.set_thread_count(2).unwrap();
    assert_eq!(pool.submit_with(pinned(2), || KEPT.get()).join(), Ok(7));
}

#[test]
fn a_task_can_wait_for_one_that_is_pinned_to_a_parked_worker() {
    let _watchdog = watchdog();
    for shrinks_first in [true, false] {
        let (pool, probe, _) = start(threads(3).max_spare_threads(0));
        let busy = [2, 3].map(|n| occupy_worker(&pool, n));
        if shrinks_first {
            pool.set_thread_count(1).unwrap();
        }
        let spawner = pool.spawner();
        let outer = pool.submit_with(pinned(1), move || {
            let joined = spawner.submit_with(pinned(2), || 6).join().unwrap();
            let mut scoped = 0;
            let elsewhere = spawner.with(pinned(3));
            elsewhere.scope(|it| it.spawn(|| scoped = 7)).unwrap();
            joined * scoped
        });
        probe.wait_until_quiet(1);
        pool.set_thread_count(1).unwrap();
        drop(busy);
        assert_eq!(outer.join(), Ok(42));
    }
}

#[test]
fn a_parked_worker_can_join_its_own_pinned_task_and_anothers() {
    let _watchdog = watchdog();
    let (pool, ..) = start(threads(2));
    pool.set_thread_count(1).unwrap();
    let spawner = pool.spawner();
    let outer = pool.submit_with(pinned(2), move || {
        [1, 2].map(|n| spawner.submit_with(pinned(n), this_worker::id).join())
    });
    assert_eq!(outer.join(), Ok([1, 2].map(|n| Ok(Some(worker(n))))));
}

#[test]
fn a_refused_thread_leaves_the_pool_as_it_was() {
    let _watchdog = watchdog();
    let (pool, _, roll) = start_on(threads(1), Probe::with_spawn_limit(3));
    let gate = occupy(&pool);
    let waiting = pool.submit(this_worker::id);
    let error = pool.set_thread_count(4).unwrap_err();
    assert!(error.to_string().contains("no more threads"), "{error}");
    assert_eq!((pool.thread_count(), pool.pending()), (1, 1));
    assert!(pool.worker(worker(2)).is_none());
    gate.open();
    assert_eq!(waiting.join(), Ok(Some(worker(1))));
    roll.wait_for(&[1]);
}

#[test]
fn the_count_is_checked_as_a_builder_checks_it() {
    let _watchdog = watchdog();
    let (pool, cpu_pool) = (ThreadPool::new(3), CpuPool::new(3));
    let too_many = pool.set_thread_count(4097);
    assert!(matches!(too_many, Err(BuildError::TooManyThreads(4097))));
    assert_eq!(pool.thread_count(), 3);
    pool.set_thread_count(0).unwrap();
    cpu_pool.set_thread_count(0).unwrap();
    let cores = ThreadPool::new(0).thread_count();
    assert_eq!([pool.thread_count(), cpu_pool.thread_count()], [cores, 1]);

    pool.stop();
    assert!(matches!(pool.set_thread_count(9), Err(BuildError::Stopped)));
    let isolated = threads(2).work_sharing(false).build().unwrap();
    let refused = isolated.set_thread_count(3);
    assert!(matches!(refused, Err(BuildError::NotResizable)));
}

#[test]
fn the_cpu_pool_grows_and_shrinks_and_keeps_its_order() {
    let _watchdog = watchdog();
    let (pool, gate, ran) = (CpuPool::new(2), Gate::new(), Log::new());
    (0..5).for_each(|_| pool.post(gate.waiter()).unwrap());
    pool.set_thread_count(5).unwrap();
    gate.wait_for(5);
    pool.set_thread_count(1).unwrap();
    (0..500).for_each(|n| pool.post(ran.task(n)).unwrap());
    gate.open();
    pool.wait_idle().unwrap();
    assert!(ran.take().into_iter().eq(0..500));
}

#[test]
fn a_task_may_resize_its_own_pool_to_below_its_own_id() {
    mock::explore(0..100, |platform| {
        let roll = Roll::default();
        let pool = roll.taken_by(threads(2)).build_on(platform.clone());
        let pool = Arc::new(pool.unwrap());
        let inner = Arc::clone(&pool);
        let resize = move || [4, 1].map(|count| inner.set_thread_count(count).is_ok());
        assert_eq!(pool.submit_with(pinned(2), resize).join(), Ok([true; 2]));
        // Not `wait_idle`: a thread that is going to sleep counts as idle before it learns that it must end.
        platform.sleep(millis(1));
        assert_eq!((roll.live(), roll.ever_started()), (vec![1, 2], 4));
    });
}

#[test]
fn a_thread_that_is_wanted_again_during_its_stop_hook_starts_afresh() {
    let _watchdog = watchdog();
    let (stopping, starts) = (Gate::new(), Log::new());
    let (wait, started) = (stopping.waiter(), starts.clone());
    let builder = threads(1).on_thread_start(move |id| started.push(id));
    let pool = builder.on_thread_stop(move |_| wait()).build().unwrap();
    pool.set_thread_count(2).unwrap();
    pool.set_thread_count(1).unwrap();
    stopping.wait_for(1);
    pool.set_thread_count(2).unwrap();
    stopping.open();
    let _both = hold(&pool, 2);
    let mut starts = starts.take();
    starts.sort();
    // The new thread has the next id if it is needed before the hook has returned.
    assert!(
        [[1, 2, 2], [1, 2, 3]]
            .iter()
            .any(|ids| starts == ids.map(worker)),
        "{starts:?}"
    );
}

#[test]
fn a_shutdown_waits_for_the_destructors_of_threads_that_left_earlier() {
    thread_local!(static FAREWELL: RefCell<Option<OnDrop>> = const { RefCell::new(None) });

    let _watchdog = watchdog();
    let (pool, _, roll) = start(threads(1));
    pool.set_thread_count(2).unwrap();
    let (gate, order) = (Gate::new(), Log::new());
    let (wait, gone, spawner) = (gate.waiter(), order.task("gone"), pool.spawner());
    let farewell = move || {
        // It has no seat any more, so it must not run this itself.
        assert_eq!(spawner.submit(this_worker::id).join(), Ok(Some(worker(1))));
        wait();
        gone();
    };
    let arm = || FAREWELL.set(Some(OnDrop::new(farewell)));
    let first = occupy_worker(&pool, 1);
    pool.submit(arm).join().unwrap();
    drop(first);
    pool.set_thread_count(1).unwrap();
    gate.wait_for(1);
    pool.wait_idle().unwrap();
    pool.set_thread_count(2).unwrap(); // Another thread takes its id.
    roll.wait_for(&[1, 2]);

    std::thread::scope(|threads| {
        threads.spawn(|| (pool.shutdown(), order.push("shut down")));
        roll.wait_for(&[]);
        std::thread::sleep(millis(20));
        gate.open();
    });
    assert_eq!(order.take(), ["gone", "shut down"]);
}
