//! What ends a future that has not finished, and how promptly.

use std::future::pending;

use futures::channel::oneshot;
use millpond::{CancelSource, Priority, TaskError, TaskHandle, TaskStatus, ThreadPool};
use millpond_tests::{
    DropCounter, Log, OnDrop, Stage, block_on, eventually, millis, settle, watchdog, workers,
};

use crate::props::{Bell, SEEDS, deadline, hold, yield_now};

#[test]
fn cancelling_a_waiting_future_drops_it_at_once_though_no_worker_is_free() {
    let scenario = |stage: &Stage| {
        let (group, drops, bell) = (stage.capped(1), DropCounter::new(), Bell::default());
        let mut handles = Vec::new();
        for spawner in [stage.spawner(), group.spawner()] {
            let (token, heard) = (drops.token(), bell.heard());
            handles.push(spawner.spawn_future(hold(drops.token())));
            handles.push(spawner.spawn_future(async {
                heard.await;
                drop(token);
            }));
        }
        stage.wait_idle().unwrap();
        stage.occupy(100);
        bell.ring();
        handles.push(stage.spawn_future(hold(drops.token())));
        assert_eq!(
            (stage.pending(), stage.suspended(), group.suspended()),
            (3, 2, 1)
        );
        for (index, handle) in handles.iter().enumerate() {
            assert!(handle.cancel() && !handle.cancel());
            assert_eq!(
                (handle.status(), drops.count()),
                (TaskStatus::Cancelled, index + 1)
            );
        }
        assert_eq!(
            (stage.pending(), stage.suspended(), group.suspended()),
            (0, 0, 0)
        );
        assert_eq!(
            (stage.metrics().cancelled, group.metrics().cancelled),
            (5, 2)
        );
    };
    Stage::explore(SEEDS, || workers(1), scenario);
}

#[test]
fn a_running_future_is_dropped_after_its_poll_unless_that_finishes_it() {
    type Cancel = fn(&Stage, &CancelSource, &TaskHandle<(), millpond::mock::MockPlatform>);
    let ways: [Cancel; 3] = [
        |_, _, handle| assert!(!handle.cancel()),
        |_, source, _| source.cancel(),
        |stage, _, _| assert_eq!(stage.cancel_all(), 0),
    ];
    for (way, case) in ways
        .into_iter()
        .flat_map(|way| (0..8).map(move |case| (way, case)))
    {
        let [is_first_poll, finishes, is_grouped] = [1, 2, 4].map(|bit| case & bit != 0);
        Stage::explore(
            2,
            || workers(1),
            move |stage| {
                let (source, poll) = (CancelSource::new(), stage.lasting(10));
                let spawner = if is_grouped {
                    stage.capped(1).spawner()
                } else {
                    stage.spawner()
                };
                let handle = spawner.with(source.token()).spawn_future(async move {
                    if !is_first_poll {
                        yield_now().await;
                    }
                    poll();
                    if !finishes {
                        yield_now().await;
                    }
                });
                stage.sleep_until(5);
                way(stage, &source, &handle);
                let expected = if finishes {
                    Ok(())
                } else {
                    Err(TaskError::Cancelled)
                };
                assert_eq!((handle.join(), stage.time()), (expected, 10));
            },
        );
    }
}

#[test]
fn whoever_waits_is_released_by_a_token_or_a_deadline_though_no_worker_is_free() {
    for case in 0..8 {
        let [awaits, by_token, has_delay_limit] = [1, 2, 4].map(|bit| case & bit != 0);
        let builder = move || {
            if has_delay_limit {
                workers(1).max_queue_delay(millis(5))
            } else {
                workers(1)
            }
        };
        Stage::explore(5, builder, move |stage| {
            let (source, drops) = (CancelSource::new(), DropCounter::new());
            let limited = stage.with(deadline(20).cancel_token(source.token()));
            let handle = limited.spawn_future(hold(drops.token()));
            stage.wait_idle().unwrap();
            stage.occupy(100);
            let (cancel_at, expected) = if by_token {
                (10, (Err(TaskError::Cancelled), 10, 1))
            } else {
                (30, (Err(TaskError::Expired), 20, 1))
            };
            stage.spawn(move |stage| {
                stage.sleep_until(cancel_at);
                source.cancel();
            });
            let outcome = if awaits {
                block_on(&stage.mock, handle)
            } else {
                handle.join()
            };
            assert_eq!((outcome, stage.time(), drops.count()), expected);
        });
    }
}

#[test]
fn a_limit_on_queue_delay_holds_for_the_first_poll_alone() {
    Stage::explore(
        SEEDS,
        || workers(1).max_queue_delay(millis(5)),
        |stage| {
            let bell = Bell::default();
            let begun = stage.spawn_future(bell.heard());
            stage.wait_idle().unwrap();
            stage.occupy(100);
            bell.ring();
            let late = stage.spawn_future(async {});
            assert_eq!((late.join(), stage.time()), (Err(TaskError::Expired), 6));
            assert_eq!((begun.join(), stage.time()), (Ok(()), 100));
        },
    );
}

#[test]
fn a_future_that_nobody_waits_for_goes_at_its_deadline_even_if_it_is_starved() {
    let scenario = |stage: &Stage| {
        let (log, step) = (Log::new(), stage.lasting(1));
        let note = OnDrop::new(stage.logged(&log, "dropped", 0));
        (stage.with(deadline(20).priority(Priority::Lowest))).spawn_future(hold(note));
        stage.wait_idle().unwrap();
        let flood = stage.spawn_future(async move {
            for _ in 0..50 {
                step();
                yield_now().await;
            }
        });
        flood.join().unwrap();
        // A step ends at the deadline itself, so the worker may begin one more.
        let log = log.take();
        assert!(matches!(log[..], [("dropped", 20 | 21)]), "{log:?}");
        assert_eq!(stage.metrics().expired, 1);
    };
    Stage::explore(3, || workers(1), scenario);
}

#[test]
fn a_token_has_a_worker_drop_the_future_and_not_its_canceller() {
    let scenario = |stage: &Stage| {
        let (source, log) = (CancelSource::new(), Log::new());
        let noted = log.clone();
        let note = OnDrop::new(move || noted.push(millpond::this_worker::inside()));
        stage.with(source.token()).spawn_future(hold(note));
        stage.wait_idle().unwrap();
        source.cancel();
        stage.wait_idle().unwrap();
        assert_eq!((log.take(), stage.metrics().cancelled), (vec![true], 1));
    };
    Stage::explore(SEEDS, || workers(2), scenario);
}

#[test]
fn cancel_all_reaches_the_futures_of_a_pool_or_of_one_group() {
    let scenario = |stage: &Stage| {
        let (first, second) = (stage.capped(1), stage.capped(1));
        let spawners = [stage.spawner(), first.spawner(), second.spawner()];
        let handles = spawners.map(|it| it.spawn_future(pending::<()>()));
        let finished = || handles.each_ref().map(TaskHandle::is_finished);
        stage.wait_idle().unwrap();
        first.wait_idle().unwrap();
        assert_eq!((first.cancel_all(), finished()), (1, [false, true, false]));
        assert_eq!((stage.cancel_all(), finished()), (2, [true; 3]));
        assert_eq!(first.spawn_future(yield_now()).join(), Ok(()));
    };
    Stage::explore(SEEDS, || workers(2), scenario);
}

#[test]
fn no_future_goes_on_because_another_was_dropped_beside_it() {
    let ways: [fn(&Stage); 2] = [|it| _ = it.cancel_all(), |it| it.shutdown()];
    for way in ways {
        Stage::explore(
            50,
            || workers(3),
            move |stage| {
                let (sender, receiver) = oneshot::channel::<()>();
                let holder = stage.spawn_future(hold(sender));
                let listener = stage.spawn_future(receiver);
                stage.wait_idle().unwrap();
                way(stage);
                assert_eq!(holder.join(), Err(TaskError::Cancelled));
                assert_eq!(listener.join(), Err(TaskError::Cancelled));
            },
        );
    }
}

#[test]
fn a_doomed_futures_joiner_does_not_wait_for_another_futures_drop() {
    let scenario = |stage: &Stage| {
        stage.spawn_future(hold(OnDrop::new(stage.lasting(100))));
        let handle = stage.spawn_future(pending::<()>());
        stage.spawn_future(hold(OnDrop::new(stage.lasting(100))));
        stage.wait_idle().unwrap();
        let joiner = stage.spawn(|stage| (handle.join(), stage.time()));
        stage.sleep_until(1);
        stage.cancel_all();
        assert_eq!(joiner.join(), (Err(TaskError::Cancelled), 1));
    };
    Stage::explore(SEEDS, || workers(1), scenario);
}

#[test]
fn a_draining_pool_runs_the_futures_that_are_woken_and_then_drops_the_rest() {
    let scenario = |stage: &Stage| {
        let (drops, job) = (DropCounter::new(), stage.submit(stage.lasting(10)));
        let woken = stage.spawn_future(job);
        let forgotten = stage.spawn_future(hold(drops.token()));
        stage.shutdown();
        assert_eq!((stage.time(), drops.count(), stage.suspended()), (10, 1, 0));
        assert_eq!(woken.join(), Ok(Ok(())));
        assert_eq!(forgotten.join(), Err(TaskError::Cancelled));
    };
    Stage::explore(SEEDS, || workers(2), scenario);
}

#[test]
fn a_pool_that_does_not_drain_cancels_its_futures_as_it_stops() {
    Stage::explore(
        SEEDS,
        || workers(1).drain_on_shutdown(false),
        |stage| {
            let handle = stage.spawn_future(pending::<()>());
            stage.wait_idle().unwrap();
            stage.occupy(100);
            stage.stop();
            assert_eq!(handle.status(), TaskStatus::Cancelled);
        },
    );
}

#[test]
fn a_future_may_own_its_pool_or_cancel_itself() {
    let _watchdog = watchdog();
    let pool = std::sync::Arc::new(ThreadPool::new(2));
    let (sender, own_handle) = oneshot::channel::<TaskHandle<()>>();
    let drops = DropCounter::new();
    let token = drops.token();
    let handle = pool.spawn_future(async {
        assert!(!own_handle.await.unwrap().cancel());
        hold(token).await;
    });
    sender.send(handle).unwrap();
    assert_eq!((settle(&pool).cancelled, drops.count()), (1, 1));

    let (bell, owned) = (Bell::default(), pool.clone());
    let heard = bell.heard();
    let owner = pool.spawn_future(async {
        heard.await;
        drop(owned);
        pending::<()>().await;
    });
    drop(pool);
    bell.ring();
    assert_eq!(owner.join(), Err(TaskError::Cancelled));
}

#[test]
fn a_long_chain_of_futures_that_each_cancel_the_last_does_not_overflow_the_stack() {
    const LINKS: usize = 100_000;
    let _watchdog = watchdog();
    let pool = ThreadPool::new(2);
    let first = pool.spawn_future(pending()).cancel_on_drop();
    let last = (1..LINKS).fold(first, |last, _| {
        pool.spawn_future(hold(last)).cancel_on_drop()
    });
    eventually("all are suspended", || pool.suspended() == LINKS);
    drop(last);
    assert_eq!(
        (pool.suspended(), settle(&pool).cancelled),
        (0, LINKS as u64)
    );
}
