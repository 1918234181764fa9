//! Results in the order in which they come.

use std::future::pending;
use std::iter;

use futures::StreamExt;
use millpond::mock::MockPlatform;
use millpond::{CancelSource, TaskError, TaskSet, ThreadPool};
use millpond_tests::{
    DropCounter, Log, OnDrop, Stage, block_on, millis, watchdog, worker, workers,
};

use crate::props::{Bell, SEEDS, deadline, hold, yield_now};

type Set = TaskSet<(), MockPlatform>;
type Seen = Vec<(usize, Result<(), TaskError>, u64)>;

/// Empties the set, as a thread or as a stream, and notes when each result came.
fn drain(stage: &Stage, set: &mut Set, awaits: bool) -> Seen {
    let next = || {
        let next = if awaits {
            block_on(&stage.mock, set.next())
        } else {
            set.wait_next()
        };
        next.map(|(index, outcome)| (index, outcome, stage.time()))
    };
    iter::from_fn(next).collect()
}

#[test]
fn results_come_in_the_order_in_which_tasks_finish_even_if_they_are_read_later() {
    for (awaits, read_at) in [(false, 0), (true, 0), (false, 50), (true, 50)] {
        Stage::explore(
            5,
            || workers(3),
            move |stage| {
                let mut set: Set = [30, 10]
                    .map(|it| stage.submit(stage.lasting(it)))
                    .into_iter()
                    .collect();
                let sleep = stage.sleep(millis(20));
                assert_eq!(
                    set.push(stage.spawn_future(async { sleep.await.unwrap() })),
                    2
                );
                assert_eq!((set.len(), set.is_empty()), (3, false));
                stage.sleep_until(read_at);
                let expected =
                    [(1, 10), (2, 20), (0, 30)].map(|(it, at)| (it, Ok(()), read_at.max(at)));
                assert_eq!(drain(stage, &mut set, awaits), expected);

                let finished = stage.submit(|| ());
                stage.wait_idle().unwrap();
                set.extend([finished]);
                assert_eq!(drain(stage, &mut set, awaits), [(3, Ok(()), stage.time())]);
            },
        );
    }
}

#[test]
fn dead_tasks_come_on_time_though_no_worker_is_free() {
    for awaits in [false, true] {
        Stage::explore(
            SEEDS,
            || workers(1),
            move |stage| {
                let source = CancelSource::new();
                let mut set = Set::default();
                set.push(stage.with(deadline(30)).spawn_future(pending()));
                stage.wait_idle().unwrap();
                stage.occupy(100);
                set.push(stage.submit_with(deadline(9), || ()));
                set.push(stage.submit_with(source.token(), || ()));
                set.push(stage.submit(|| ()));
                stage.spawn(move |stage| {
                    stage.sleep_until(20);
                    source.cancel();
                });
                let expected = [
                    (1, Err(TaskError::Expired), 10),
                    (2, Err(TaskError::Cancelled), 20),
                    (0, Err(TaskError::Expired), 30),
                    (3, Ok(()), 100),
                ];
                assert_eq!(drain(stage, &mut set, awaits), expected);
            },
        );
    }
}

#[test]
fn a_task_that_was_doomed_before_it_was_pushed_does_not_wait_for_anothers_drop() {
    for awaits in [false, true] {
        Stage::explore(
            5,
            || workers(1),
            move |stage| {
                stage.occupy(100);
                let slow = OnDrop::new(stage.lasting(50));
                stage.post(|| drop(slow)).unwrap();
                let handle = stage.submit(|| ());
                stage.spawn(|stage| stage.clear());
                stage.sleep_until(2);
                let seen = drain(stage, &mut Set::from_iter([handle]), awaits);
                assert_eq!(seen, [(0, Err(TaskError::Cancelled), 2)]);
            },
        );
    }
}

#[test]
fn the_only_worker_runs_its_sets_tasks_and_futures_and_nothing_else() {
    let scenario = |stage: &Stage| {
        let (log, bell, inner) = (Log::new(), Bell::default(), stage.clone());
        let (other, heard) = (stage.logged(&log, "other", 0), bell.heard());
        let outer = stage.submit(move || {
            inner.post(other).unwrap();
            let sleep = inner.sleep(millis(10));
            let mut set = Set::from_iter([
                inner.spawn_future(heard),
                inner.spawn_future(async { sleep.await.unwrap() }),
                inner.spawn_future(yield_now()),
                inner.capped(1).submit(inner.lasting(1)),
            ]);
            drain(&inner, &mut set, false)
        });
        stage.sleep_until(20);
        bell.ring();
        let expected = [(2, 0), (3, 1), (1, 10), (0, 20)].map(|(it, at)| (it, Ok(()), at));
        assert_eq!(outer.join().unwrap(), expected);
        stage.wait_idle().unwrap();
        assert_eq!(log.take(), [("other", 20)]);
    };
    Stage::explore(SEEDS, || workers(1), scenario);
}

#[test]
fn a_set_that_moves_to_another_worker_helps_with_what_is_pinned_there() {
    let scenario = |stage: &Stage| {
        let spawner = stage.spawner();
        let outer = stage.submit_with(worker(2), move || {
            let pinned = spawner.submit_with(worker(2), || ());
            let first = spawner.clone().submit_with(worker(1), move || {
                let mut set = Set::from_iter([pinned, spawner.submit(|| ())]);
                assert_eq!(set.wait_next(), Some((1, Ok(()))));
                set
            });
            first.join().unwrap().wait_next()
        });
        assert_eq!(outer.join(), Ok(Some((0, Ok(())))));
    };
    Stage::explore(SEEDS, || workers(2), scenario);
}

#[test]
fn cancel_all_cancels_and_a_drop_does_what_the_handles_would() {
    let scenario = |stage: &Stage| {
        let (drops, log) = (DropCounter::new(), Log::new());
        stage.occupy(10);
        let mut set = Set::from_iter([
            stage.spawn_future(hold(drops.token())),
            stage.submit(drops.task()),
        ]);
        assert_eq!((set.cancel_all(), drops.count(), set.len()), (2, 2, 2));
        let expected = [0, 1].map(|index| (index, Err(TaskError::Cancelled), 1));
        assert_eq!(drain(stage, &mut set, false), expected);

        set.push(stage.submit(log.task("detached")));
        set.push(stage.submit(log.task("cancelled")).cancel_on_drop());
        drop(set);
        stage.wait_idle().unwrap();
        assert_eq!(log.take(), ["detached"]);
    };
    Stage::explore(3, || workers(1), scenario);
}

#[test]
fn a_panic_reaches_the_reader() {
    let _watchdog = watchdog();
    let (pool, mut set) = (ThreadPool::new(1), TaskSet::<()>::new());
    assert_eq!(set.wait_next(), None);
    set.push(pool.submit(|| panic!("told to")));
    assert!(matches!(
        set.wait_next(),
        Some((0, Err(TaskError::Panicked(_))))
    ));
}

#[test]
fn a_result_takes_as_few_steps_from_a_large_set_as_from_a_small_one() {
    let scenario = |stage: &Stage| {
        let steps_for_each = |cap: usize, count: usize| {
            let (inner, group) = (stage.clone(), stage.capped(cap));
            let measure = move || {
                let mut set: Set = (0..count).map(|_| group.submit(|| ())).collect();
                let before = inner.steps();
                assert_eq!(iter::from_fn(|| set.wait_next()).count(), count);
                (inner.steps() - before).div_ceil(count)
            };
            stage.submit(measure).join().unwrap()
        };
        for cap in [0, 1, 2] {
            let (large, small) = (steps_for_each(cap, 1_000), steps_for_each(cap, 20));
            assert!(
                large <= small,
                "{small} steps became {large} under a cap of {cap}"
            );
        }
    };
    Stage::explore(1, || workers(1), scenario);
}
