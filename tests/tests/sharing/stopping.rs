//! What accepted work can still do while a pool drains.

use std::future::pending;

use millpond::mock::{self, thread, time::Instant};
use millpond::{IoContext, RejectReason, TaskError, blocking, checkpoint};
use millpond_tests::{Bell, DropCounter, Log, block_on, millis, steps, workers};

use crate::common::{Way, checked, each, on, on_pool, submit};

const STOPPED: TaskError = TaskError::Rejected(RejectReason::Stopped);

#[test]
fn an_accepted_task_gets_its_subtasks_while_the_pool_drains() {
    let cases = Way::ALL
        .into_iter()
        .flat_map(|way| [0, 1, 2].map(|place| (way, place)));
    each(
        cases,
        || workers(2),
        |stage, (way, place)| {
            let log = Log::new();
            let subtask = log.task(());
            let task = submit(stage, &stage.spawner(), move |stage| {
                stage.sleep_until(10);
                let places = [stage.spawner(), stage.lane(1), stage.weighted(2).spawner()];
                way.wait(&places[place], subtask);
            });
            stage.shutdown();
            assert_eq!((task.join(), log.count(), stage.time()), (Ok(()), 1, 10));
        },
    );
}

#[test]
fn a_draining_pool_refuses_its_own_tasks_posts_and_everybody_else() {
    on(2, |stage| {
        let other = workers(1).build_on(stage.mock.clone()).unwrap();
        let own = submit(stage, &stage.spawner(), |stage| {
            stage.sleep_until(10);
            assert!(stage.post_after(millis(1), || ()).is_err());
            stage.post(|| ()).map_err(|it| it.reason())
        });
        stage.stop();
        assert_eq!(stage.submit(|| ()).join(), Err(STOPPED));
        let foreign = submit(stage, &other.spawner(), |stage| stage.submit(|| ()).join());
        assert_eq!(foreign.join(), Ok(Err(STOPPED)));
        assert_eq!(own.join(), Ok(Err(RejectReason::Stopped)));
    });
}

#[test]
fn work_that_starts_during_a_drain_is_cancelled_when_its_handle_is_dropped() {
    on(1, |stage| {
        let (log, drops) = (Log::new(), DropCounter::new());
        let (closure, held) = (log.task(()), drops.token());
        submit(stage, &stage.spawner(), move |stage| {
            stage.sleep_until(10);
            drop(stage.submit(closure));
            drop(stage.spawn_future(async move { (pending::<()>().await, drop(held)) }));
        });
        stage.shutdown();
        assert_eq!(
            (log.count(), drops.count(), stage.metrics().cancelled),
            (0, 1, 2)
        );
    });
}

#[test]
fn a_pool_that_does_not_drain_refuses_subtasks() {
    on_pool(
        || workers(2).drain_on_shutdown(false),
        |stage| {
            let task = submit(stage, &stage.spawner(), |stage| {
                stage.sleep_until(10);
                stage.submit(|| ()).join()
            });
            stage.sleep_until(1);
            stage.shutdown();
            assert_eq!(task.join(), Ok(Err(STOPPED)));
        },
    );
}

#[test]
fn a_pool_drains_while_a_task_waits_for_a_future_that_sleeps() {
    for builder in [|| workers(1), || workers(3)] {
        each([false, true], builder, |stage, joins| {
            let (bell, spawner) = (Bell::default(), stage.spawner());
            let heard = bell.heard();
            let future = stage.spawn_future(async move {
                for _ in 0..3 {
                    spawner.sleep(millis(10)).await.unwrap();
                }
                bell.ring();
            });
            let task = submit(stage, &stage.spawner(), move |stage| {
                if joins {
                    future.join().unwrap()
                } else {
                    blocking(|| block_on(&stage.mock, heard))
                }
            });
            stage.shutdown();
            assert_eq!((task.join(), stage.time()), (Ok(()), 30));
        });
    }
}

#[test]
fn futures_that_only_tick_do_not_hold_a_pool_open() {
    on(2, |stage| {
        // One of them is always in the middle of a poll.
        let tickers = [3, 4, 5].map(|length| {
            let (spawner, poll) = (stage.spawner(), stage.lasting(length));
            stage.spawn_future(async move {
                while spawner.sleep(millis(1)).await.is_ok() {
                    poll();
                }
                pending::<()>().await;
            })
        });
        stage.sleep_until(20);
        stage.shutdown();
        assert!(stage.time() <= 32, "it closed at {}", stage.time());
        assert!(
            tickers
                .into_iter()
                .all(|it| it.join() == Err(TaskError::Cancelled))
        );
    });
}

#[test]
fn only_shutdown_timeout_waits_for_suspended_futures() {
    let cases = [
        (None, false, 1),
        (Some(100), true, 30),
        (Some(9), false, 10),
    ];
    each(
        cases,
        || workers(2),
        |stage, (limit, completes, end)| {
            let future = stage.lane(1).spawn_future(stage.sleep(millis(30)));
            stage.sleep_until(1);
            match limit {
                Some(limit) => assert_eq!(stage.shutdown_timeout(millis(limit)).is_ok(), completes),
                None => stage.shutdown(),
            }
            assert_eq!(stage.time(), end);
            let expected = if completes {
                Ok(Ok(()))
            } else {
                Err(TaskError::Cancelled)
            };
            assert_eq!((future.join(), stage.time()), (expected, end));
        },
    );
}

#[test]
fn shutdown_timeout_returns_when_an_outsider_wakes_or_cancels_the_last_future() {
    each(
        [false, true],
        || workers(2),
        |stage, cancels| {
            let bell = Bell::default();
            let future = stage.spawn_future(bell.heard());
            let outsider = stage.spawn(move |stage| {
                stage.sleep_until(20);
                if cancels {
                    assert!(future.cancel())
                } else {
                    bell.ring()
                }
                future.join().is_err()
            });
            assert!(stage.shutdown_timeout(millis(100)).is_ok());
            assert_eq!((stage.time(), outsider.join()), (20, cancels));
        },
    );
}

#[test]
fn closing_costs_no_more_for_each_suspended_future_in_a_large_pool() {
    let steps_to_close = |count: usize, futures: usize| {
        mock::run(0, move |mock| {
            let pool = workers(count).build_on(mock.clone()).unwrap();
            (0..futures).for_each(|_| drop(pool.spawn_future(pending::<()>())));
            mock.sleep(millis(1));
            let before = steps(mock);
            pool.shutdown();
            steps(mock) - before
        })
    };
    let [small, large] = [2, 16].map(|it| steps_to_close(it, 300) - steps_to_close(it, 0));
    assert!(
        (300..2 * small).contains(&large),
        "{small} steps became {large}"
    );
}

#[test]
fn a_context_that_shuts_down_cancels_the_jobs_that_would_be_cancelled_on_drop() {
    checked(|| {
        let (context, start, ends) = (IoContext::new(), Instant::now(), Log::new());
        for is_attached in [true, false] {
            let ends = ends.clone();
            let job = context.cpu_pool().submit(move || {
                let step = |_| {
                    thread::sleep(millis(10));
                    checkpoint()
                };
                let result = (0..5).try_for_each(step);
                ends.push((is_attached, result));
            });
            let job = if is_attached {
                job.cancel_on_drop()
            } else {
                job
            };
            context.spawn(job);
        }
        context.block_on(context.sleep(millis(15))).unwrap();
        context.shutdown();
        assert_eq!(
            ends.take(),
            [(true, Err(TaskError::Cancelled)), (false, Ok(()))]
        );
        assert!(start.elapsed() <= millis(70));
    });
}

#[test]
fn a_subtask_that_finds_a_draining_pool_full_meets_the_rejection_policy() {
    use millpond::RejectionPolicy::{Block, CallerRuns, Reject};
    for policy in [Block, CallerRuns, Reject] {
        on_pool(
            move || workers(1).max_queue_size(1).rejection_policy(policy),
            move |stage| {
                let task = submit(stage, &stage.spawner(), |stage| {
                    stage.sleep_until(10);
                    [(); 2].map(|()| stage.submit(|| ())).map(|it| it.join())
                });
                stage.shutdown();
                let full = TaskError::Rejected(RejectReason::QueueFull);
                assert_eq!(
                    task.join(),
                    Ok([Ok(()), if policy == Reject { Err(full) } else { Ok(()) }])
                );
            },
        );
    }
}

#[test]
fn a_stolen_fork_and_a_poll_can_start_subtasks_while_the_pool_drains() {
    on(3, |stage| {
        let (forks, inner) = (
            submit(stage, &stage.spawner(), |stage| {
                let half = || {
                    stage.sleep_until(10);
                    stage.submit(|| 1).join()
                };
                millpond::join(half, half)
            }),
            stage.clone(),
        );
        let future = stage.spawn_future(async move {
            inner.sleep(millis(5)).await?;
            inner
                .submit_when_ready(millpond::Priority::High, || 2)
                .await
                .await
        });
        stage.sleep_until(1);
        stage.shutdown();
        assert_eq!(
            (forks.join(), future.join()),
            (Ok((Ok(1), Ok(1))), Ok(Ok(2)))
        );
    });
}
