//! The pool with one shared queue, and its futures dropped at every stage.

use std::sync::{Arc, mpsc};
use std::task::{Poll, Waker};
use std::thread;

use futures::executor::block_on;
use millpond::{CpuPool, Priority, RejectReason, TaskOptions, TaskStatus, WorkerId, this_worker};
use millpond_tests::{DropCounter, Gate, Log, PATIENCE, poll_with, waker_from, watchdog};

fn bounded(workers: usize, places: usize) -> CpuPool {
    let builder = CpuPool::builder().thread_count(workers);
    builder.max_queue_size(places).build().unwrap()
}

/// Keeps `workers` more of the pool's workers at the returned gate.
fn occupy(pool: &CpuPool, workers: usize) -> Gate {
    let gate = Gate::new();
    for arrived in 1..=workers {
        pool.post(gate.waiter()).unwrap();
        gate.wait_for(arrived);
    }
    gate
}

fn reporting_waker() -> (Waker, mpsc::Receiver<()>) {
    let (wake, woken) = mpsc::channel();
    (waker_from(move || wake.send(()).unwrap_or_default()), woken)
}

#[test]
fn the_default_is_a_worker_a_core_and_zero_means_one() {
    let cores = thread::available_parallelism().unwrap().get();
    assert_eq!(CpuPool::builder().build().unwrap().thread_count(), cores);
    assert_eq!(CpuPool::new(0).thread_count(), 1);
    assert_eq!(bounded(0, 1).thread_count(), 1);
    assert_eq!(CpuPool::new(3).thread_count(), 3);
}

#[test]
fn tasks_leave_in_arrival_order_whatever_their_priority_and_affinity() {
    let _watchdog = watchdog();
    let pool = CpuPool::new(3);
    let _held = occupy(&pool, 2);
    let last_worker = occupy(&pool, 1);
    let log = Log::new();
    let priorities = [Priority::Lowest, Priority::Highest, Priority::Normal];
    let jobs: Vec<_> = (0..300)
        .map(|n| {
            let options = TaskOptions::new()
                .priority(priorities[n / 3 % 3])
                .affinity(WorkerId::from_index(n % 3));
            pool.submit_with(options, log.task(n))
        })
        .collect();
    last_worker.open();
    jobs.into_iter().for_each(|job| job.join().unwrap());
    assert_eq!(log.take(), Vec::from_iter(0..300));
}

#[test]
fn a_task_posted_by_a_worker_goes_behind_earlier_arrivals() {
    let _watchdog = watchdog();
    let pool = Arc::new(CpuPool::new(1));
    let (gate, log) = (Gate::new(), Log::new());
    let (inner, wait, nested) = (Arc::clone(&pool), gate.waiter(), log.task("nested"));
    let outer = move || {
        wait();
        inner.post(nested).unwrap();
    };
    pool.post(outer).unwrap();
    pool.post(log.task("earlier")).unwrap();
    gate.open();
    pool.wait_idle().unwrap();
    assert_eq!(log.take(), ["earlier", "nested"]);
}

#[test]
fn the_bound_is_one_for_the_whole_pool() {
    let _watchdog = watchdog();
    let pool = bounded(3, 2);
    let _gate = occupy(&pool, 3);
    pool.post(|| ()).unwrap();
    pool.post(|| ()).unwrap();
    let refused = pool.post(|| ()).unwrap_err();
    assert_eq!(refused.reason(), RejectReason::QueueFull);
    assert_eq!((pool.pending(), pool.metrics().rejected), (2, 1));
}

#[test]
fn submit_queues_without_being_awaited() {
    let _watchdog = watchdog();
    let pool = CpuPool::new(1);
    let job = pool.submit(|| 7);
    pool.wait_idle().unwrap();
    assert_eq!(job.status(), TaskStatus::Completed);
    assert_eq!(block_on(job), Ok(7));
}

#[test]
fn a_posted_panic_goes_to_the_hook_and_the_worker_lives() {
    let _watchdog = watchdog();
    let log = Log::new();
    let seen = log.clone();
    let pool = CpuPool::builder()
        .thread_count(1)
        .on_panic(move |panic| seen.push(panic.to_string()))
        .build()
        .unwrap();
    pool.post(|| panic!("boom")).unwrap();
    assert_eq!(block_on(pool.submit(|| 7)), Ok(7));
    assert_eq!(log.take(), ["task panicked: boom"]);
}

#[test]
fn a_stopped_pool_refuses_new_work_and_drop_drains_the_old() {
    let _watchdog = watchdog();
    let pool = CpuPool::new(2);
    let gate = occupy(&pool, 2);
    let log = Log::new();
    (0..50).for_each(|n| pool.post(log.task(n)).unwrap());
    pool.stop();
    let refused = pool.post(log.task(50)).unwrap_err();
    assert_eq!(refused.reason(), RejectReason::Stopped);
    gate.open();
    drop(pool);
    assert_eq!(log.count(), 50);
}

#[test]
fn a_pool_destroyed_by_its_own_worker_still_resolves_its_handles() {
    let _watchdog = watchdog();
    let pool = CpuPool::new(1);
    let (hand_over, received) = mpsc::channel::<CpuPool>();
    let destroyer = pool.submit(move || {
        drop(received.recv().unwrap());
        this_worker::inside()
    });
    let behind = pool.submit(|| 7);
    hand_over.send(pool).unwrap();
    assert_eq!(block_on(destroyer), Ok(true));
    assert_eq!(block_on(behind), Ok(7));
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Queued,
    Running,
    Finished,
}

#[test]
fn a_handle_dropped_at_any_stage_leaks_nothing() {
    let _watchdog = watchdog();
    for stage in [Stage::Queued, Stage::Running, Stage::Finished] {
        for polled in [false, true] {
            for cancel_on_drop in [false, true] {
                drop_a_handle(stage, polled, cancel_on_drop);
            }
        }
    }
}

fn drop_a_handle(stage: Stage, polled: bool, cancel_on_drop: bool) {
    let case = format!("{stage:?}, polled: {polled}, cancel_on_drop: {cancel_on_drop}");
    let pool = CpuPool::new(1);
    let (ahead, inside) = (occupy(&pool, 1), Gate::new());
    let (drops, flags) = (DropCounter::new(), Log::new());
    let (result, wait, flag) = (drops.token(), inside.waiter(), flags.clone());
    let mut job = pool.handle(move |task| {
        wait();
        flag.push(task.is_cancelled());
        result
    });
    if cancel_on_drop {
        job = job.cancel_on_drop();
    }
    let held_by_waker = drops.token();
    let waker = waker_from(move || _ = &held_by_waker);
    if polled {
        assert!(poll_with(&mut job, &waker).is_pending(), "{case}");
    }
    drop(waker);

    if stage != Stage::Queued {
        ahead.open();
        inside.wait_for(1);
    }
    if stage == Stage::Finished {
        inside.open();
        pool.wait_idle().unwrap();
    }
    drop(job);
    drop((ahead, inside));
    pool.wait_idle().unwrap();

    let expected: &[bool] = match (stage, cancel_on_drop) {
        (Stage::Queued, true) => &[],
        (Stage::Running, true) => &[true],
        _ => &[false],
    };
    assert_eq!(flags.take(), expected, "{case}");
    assert_eq!(drops.count(), 2, "{case}");
}

#[test]
fn only_the_latest_waker_of_a_handle_is_woken() {
    let _watchdog = watchdog();
    let pool = CpuPool::new(1);
    let gate = occupy(&pool, 1);
    let mut job = pool.submit(|| 7);
    let [(old, old_woken), (new, new_woken)] = [(); 2].map(|()| reporting_waker());
    assert!(poll_with(&mut job, &old).is_pending());
    assert!(poll_with(&mut job, &new).is_pending());
    gate.open();
    new_woken.recv_timeout(PATIENCE).unwrap();
    assert_eq!(poll_with(&mut job, &new), Poll::Ready(Ok(7)));
    assert!(old_woken.try_recv().is_err());
}

#[test]
fn a_dropped_wait_for_room_counts_nowhere() {
    let _watchdog = watchdog();
    let pool = bounded(1, 1);
    let gate = occupy(&pool, 1);
    pool.post(|| ()).unwrap();
    let closures = DropCounter::new();
    let wait_for_room = || Box::pin(pool.submit_when_ready(TaskOptions::new(), closures.task()));

    drop(wait_for_room());
    let mut polled = wait_for_room();
    assert!(poll_with(&mut polled, Waker::noop()).is_pending());
    drop(polled);
    assert_eq!(closures.count(), 2);

    gate.open();
    pool.wait_idle().unwrap();
    let metrics = pool.metrics();
    assert_eq!((metrics.submitted, metrics.completed), (2, 2));
}

#[test]
fn a_wait_for_room_dropped_after_its_wake_passes_the_wake_on() {
    let _watchdog = watchdog();
    let pool = bounded(1, 1);
    let _gate = occupy(&pool, 1);
    let queued = pool.submit(|| ());
    let [(mut first, first_woken), (mut second, second_woken)] = [(); 2].map(|()| {
        let (waker, woken) = reporting_waker();
        let mut waiting = Box::pin(pool.submit_when_ready(TaskOptions::new(), || ()));
        assert!(poll_with(&mut waiting, &waker).is_pending());
        (Some(waiting), woken)
    });

    assert!(queued.cancel());
    first_woken.recv_timeout(PATIENCE).unwrap();
    drop(first.take());
    second_woken.recv_timeout(PATIENCE).unwrap();
    assert_eq!(
        block_on(second.take().unwrap()).status(),
        TaskStatus::Queued
    );
}

#[test]
fn a_dropped_shutdown_future_leaves_the_pool_draining() {
    let _watchdog = watchdog();
    let pool = CpuPool::new(1);
    let gate = occupy(&pool, 1);
    let queued = pool.submit(|| 7);
    let mut shutdown = Box::pin(pool.shutdown_async());
    assert!(poll_with(&mut shutdown, Waker::noop()).is_pending());
    drop(shutdown);

    assert!(pool.is_stopped());
    gate.open();
    block_on(pool.shutdown_async());
    assert_eq!(queued.status(), TaskStatus::Completed);
}
