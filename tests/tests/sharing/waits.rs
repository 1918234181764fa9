//! A task that waits for a result runs what it waits for, or else gives up its permit.

use std::iter;

use millpond::mock::sync::{Arc, Barrier, Mutex, mpsc};
use millpond::mock::thread;
use millpond::{
    Priority, RejectionPolicy, Spawner, TaskSet, ThreadPool, blocking, join, this_worker,
};
use millpond_tests::{
    Bell, Crowd, Log, OnDrop, Stage, block_on, millis, occupy, pinned, settle, watchdog, worker,
    workers,
};

use crate::common::{Way, checked, each, on, on_pool, submit, timed, with_no_more_threads};

fn other_pool(stage: &Stage, count: usize) -> ThreadPool<millpond::mock::MockPlatform> {
    workers(count).build_on(stage.mock.clone()).unwrap()
}

#[test]
fn a_waiter_gives_up_its_permit_and_goes_on_as_soon_as_its_wait_ends() {
    each(
        Way::ALL,
        || workers(2),
        |stage, way| {
            let other = other_pool(stage, 1);
            let (elsewhere, here) = (other.spawner(), stage.spawner());
            let waiter = submit(stage, &here, move |stage| {
                way.wait(&elsewhere, stage.lasting(20));
                (stage.time(), stage.lasting(10)()).0
            });
            stage.sleep_until(5);
            let queued = [20, 100, 1].map(|length| timed(stage, &here, length));
            assert_eq!(waiter.join(), Ok(20));
            // The last waits until fewer than two are running.
            let mut starts = queued.map(|it| it.join().unwrap());
            starts.sort_unstable();
            assert!(matches!(starts, [5, 5, 6 | 30]), "{starts:?}");
        },
    );
}

#[test]
fn with_no_worker_free_a_waiter_runs_the_task_itself_unless_its_wait_has_a_limit() {
    each(
        Way::ALL,
        || workers(2),
        |stage, way| {
            stage.post_with(pinned(2), stage.lasting(50)).unwrap();
            stage.sleep_until(1);
            let waiter = submit(stage, &stage.with(pinned(1)), move |stage| {
                let (log, inner) = (Log::new(), stage.clone());
                let entries = log.clone();
                way.wait(&stage.spawner(), move || {
                    entries.push((this_worker::id(), inner.time()))
                });
                log.take()
            });
            let runner = if matches!(way, Way::Timeout) { 3 } else { 1 };
            assert_eq!(waiter.join().unwrap(), [(Some(worker(runner)), 1)]);
        },
    );
}

#[test]
fn a_joiner_leaves_a_task_that_is_pinned_elsewhere_or_has_no_room_under_its_cap() {
    each(
        [true, false],
        || workers(2),
        |stage, is_pinned| {
            let into = if is_pinned {
                stage.with(pinned(2))
            } else {
                stage.capped(1).spawner()
            };
            into.post(stage.lasting(30)).unwrap();
            stage.sleep_until(1);
            let joiner = submit(stage, &stage.spawner(), move |it| {
                timed(it, &into, 0).join()
            });
            assert_eq!(joiner.join(), Ok(Ok(30)));
        },
    );
}

#[test]
fn two_pools_whose_workers_all_wait_for_each_other_go_on() {
    each(
        Way::ALL,
        || workers(2),
        |stage, way| {
            let other = other_pool(stage, 2);
            let pools = [stage.spawner(), other.spawner()];
            let tasks = [0, 0, 1, 1].map(|home| {
                let away = pools[1 - home].clone();
                submit(stage, &pools[home], move |stage| {
                    stage.sleep_until(5);
                    way.wait(&away, stage.lasting(1));
                })
            });
            assert!(tasks.into_iter().all(|it| it.join().is_ok()));
            assert_eq!(stage.time(), 6);
        },
    );
}

#[test]
fn every_worker_may_join_a_future_that_awaits_a_task_whatever_the_limit_on_spares() {
    for (count, spares) in [(1, 256), (2, 0), (2, 1), (2, 256)] {
        on_pool(
            move || workers(count).max_spare_threads(spares),
            |stage| {
                let request = |stage: &Stage| {
                    let spawner = stage.spawner();
                    stage
                        .spawn_future(async move { spawner.submit(|| 1).await })
                        .join()
                };
                let requests = [(); 8].map(|()| submit(stage, &stage.spawner(), request));
                assert!(requests.into_iter().all(|it| it.join() == Ok(Ok(Ok(1)))));
            },
        );
    }
}

#[test]
fn a_worker_that_waits_for_room_keeps_its_permit() {
    on(2, |stage| {
        let full = workers(1)
            .max_queue_size(1)
            .rejection_policy(RejectionPolicy::Block);
        let full = full.build_on(stage.mock.clone()).unwrap();
        (0..2).for_each(|_| full.post(stage.lasting(20)).unwrap());
        let (here, there) = (stage.spawner(), full.spawner());
        here.post(move || there.post(|| ()).unwrap()).unwrap();
        here.post(stage.lasting(100)).unwrap();
        stage.sleep_until(1);
        assert_eq!(timed(stage, &here, 0).join(), Ok(20));
    });
}

#[test]
fn a_serial_pool_starts_nothing_while_its_task_waits_for_another_pool() {
    each(
        Way::ALL,
        || workers(1),
        |stage, way| {
            let other = other_pool(stage, 1);
            let (elsewhere, work, clock) = (other.spawner(), stage.lasting(20), stage.clone());
            stage.post(move || way.wait(&elsewhere, work)).unwrap();
            let poll = stage.spawn_future(async move { clock.time() });
            assert_eq!(
                (timed(stage, &stage.spawner(), 0).join(), poll.join()),
                (Ok(20), Ok(20))
            );
        },
    );
}

#[test]
fn at_the_limit_on_spares_a_waiters_permit_starts_only_polls_and_what_is_waited_for() {
    for (count, spares) in [(1, 256), (2, 0)] {
        on_pool(
            move || workers(count).max_spare_threads(spares),
            |stage| {
                let (here, bell) = (stage.spawner(), Bell::default());
                let (heard, inner) = (bell.heard(), stage.clone());
                let awaited = stage.spawn_future(async move {
                    heard.await;
                    let start = timed(&inner, &inner.spawner(), 0).await;
                    inner.sleep(millis(10)).await.and(start)
                });
                stage.wait_idle().unwrap();
                (1..stage.thread_count()).for_each(|_| here.post(stage.lasting(100)).unwrap());
                let waiter = here.submit(|| awaited.join());
                stage.sleep_until(1);
                let unrelated = timed(stage, &stage.with(Priority::Highest), 0);
                stage.sleep_until(5);
                bell.ring();
                assert_eq!((waiter.join(), unrelated.join()), (Ok(Ok(Ok(5))), Ok(15)));
            },
        );
    }
}

#[test]
fn a_serial_pools_waiter_goes_on_only_when_the_poll_that_has_its_permit_is_over() {
    on(1, |stage| {
        let crowd = Crowd::default();
        let (poll, rest) = (crowd.task(stage.lasting(20)), crowd.task(stage.lasting(1)));
        let sleep = stage.sleep(millis(5));
        stage.spawn_future(async move { sleep.await.map(|()| poll()) });
        let waiter = submit(stage, &stage.spawner(), move |stage| {
            assert!(
                !stage
                    .spawn_future(std::future::pending::<()>())
                    .wait_timeout(millis(10))
            );
            (stage.time(), rest()).0
        });
        assert_eq!((waiter.join(), crowd.most()), (Ok(25), 1));
    });
}

#[test]
fn ten_thousand_tasks_that_each_wait_for_something_behind_them_all_finish() {
    const TASKS: usize = 10_000;
    let _watchdog = watchdog();
    for builder in [
        workers(1),
        workers(2).max_spare_threads(0),
        workers(2).max_spare_threads(8),
    ] {
        let threads = Log::new();
        let started = threads.clone();
        let pool = builder
            .on_thread_start(move |id| started.push(id))
            .build()
            .unwrap();
        let gate = occupy(&pool);
        let request = |n: usize| {
            let behind = pool.submit_with(Priority::Lowest, move || n);
            let spawner = pool.spawner();
            pool.submit(move || match n % 3 {
                0 => behind.join(),
                1 => spawner.spawn_future(behind).join()?,
                _ => {
                    behind.wait_timeout(millpond_tests::PATIENCE);
                    behind.join()
                }
            })
        };
        let requests = Vec::from_iter((0..TASKS).map(request));
        gate.open();
        assert!(
            requests
                .into_iter()
                .map(|it| it.join().unwrap().unwrap())
                .eq(0..TASKS)
        );
        settle(&pool);
        assert!(threads.count() <= 24, "{} threads", threads.count());
    }
}

#[test]
fn a_set_leaves_its_members_to_free_workers_so_a_slow_one_hides_no_quick_one() {
    on(4, |stage| {
        let reader = submit(stage, &stage.spawner(), |stage| {
            stage.sleep_until(1);
            let mut set = TaskSet::from_iter([100, 2].map(|it| stage.submit(stage.lasting(it))));
            Vec::from_iter(iter::from_fn(|| Some((set.wait_next()?.0, stage.time()))))
        });
        assert_eq!(reader.join().unwrap(), [(1, 3), (0, 101)]);
    });
}

#[test]
fn a_worker_that_joins_a_future_is_left_alone_by_other_futures() {
    on(2, |stage| {
        let droppers = Log::new();
        let joiner = submit(stage, &stage.with(pinned(1)), |stage| {
            stage.spawn_future(stage.sleep(millis(100))).join().unwrap()
        });
        stage.sleep_until(1);
        let parks = || stage.mock.trace().matches("thread 1 parks").count();
        let before = parks();
        for length in 1..20 {
            let (droppers, sleep) = (droppers.clone(), stage.sleep(millis(3 * length)));
            let note = OnDrop::new(move || droppers.push(this_worker::id()));
            let mortal = stage.with(millpond::TaskOptions::new().deadline_in(millis(30)));
            mortal.spawn_future(async move { (sleep.await, drop(note)).0 });
        }
        stage.sleep_until(99);
        assert_eq!((parks(), droppers.count()), (before, 19));
        assert!(before > 0 && !droppers.take().contains(&Some(worker(1))));
        assert_eq!(joiner.join(), Ok(Ok(())));
    });
}

#[test]
fn a_poll_that_blocks_on_a_sleep_is_woken_even_while_the_pool_drains() {
    each(
        [false, true],
        || workers(1),
        |stage, stops| {
            let inner = stage.clone();
            let future =
                stage.spawn_future(async move { block_on(&inner.mock, inner.sleep(millis(50))) });
            stage.sleep_until(1);
            if stops {
                stage.stop();
            }
            assert_eq!((future.join(), stage.time()), (Ok(Ok(())), 50));
        },
    );
}

#[test]
fn forks_can_wait_inside_blocking_for_queued_tasks() {
    checked(|| {
        let (pool, met) = (ThreadPool::new(2), Arc::new(Barrier::new(4)));
        let request = move || {
            let ask = || {
                met.wait();
                thread::sleep(millis(5));
                let (reply, replies) = mpsc::channel();
                Spawner::current()
                    .unwrap()
                    .post(move || _ = reply.send(7))
                    .unwrap();
                replies.recv()
            };
            join(|| blocking(|| met.wait()), || blocking(ask)).1
        };
        let requests = [pool.submit(request.clone()), pool.submit(request)];
        assert_eq!(requests.map(|it| it.join()), [Ok(Ok(7)), Ok(Ok(7))]);
    });
}

#[test]
fn a_join_that_a_full_pool_leaves_to_its_caller_can_nest_a_loop() {
    on_pool(
        || workers(1).max_queue_size(1),
        |stage| {
            stage.occupy(5);
            let (filler, items) = (stage.submit(|| ()), Log::new());
            let inner = || stage.parallel_for(0..4, |item| items.push(item));
            let outer = || join(stage.lasting(20), inner).1;
            let (_, looped) = stage.join(|| (filler.cancel(), stage.sleep_until(10)), outer);
            assert_eq!((looped, items.count()), (Ok(()), 4));
        },
    );
}

#[test]
fn a_cap_is_the_hard_limit_on_tasks_that_have_begun() {
    each(
        Way::ALL,
        || workers(2),
        |stage, way| {
            let (other, group, crowd) = (other_pool(stage, 6), stage.capped(3), Crowd::default());
            for _ in 0..6 {
                let (elsewhere, work) = (other.spawner(), stage.lasting(10));
                group
                    .post(crowd.task(move || way.wait(&elsewhere, work.clone())))
                    .unwrap();
            }
            group.wait_idle().unwrap();
            assert_eq!((crowd.most(), stage.time()), (3, 20));
        },
    );
}

#[test]
fn tasks_can_take_turns_at_a_lock_and_wait_for_a_result_while_they_hold_it() {
    let waits: [fn(&Spawner); 4] = [
        |it| it.submit(|| ()).join().unwrap(),
        |it| it.parallel_for(0..4, |_| thread::sleep(millis(1))).unwrap(),
        |it| {
            it.pipeline(0..4)
                .run(|_| thread::sleep(millis(1)), Ok::<_, ()>)
                .unwrap()
        },
        |it| {
            it.spawn_future(it.sleep(millis(1)))
                .join()
                .unwrap()
                .unwrap()
        },
    ];
    for (case, wait) in waits.into_iter().enumerate() {
        println!("case {case}");
        checked(move || {
            let (pool, lock) = (ThreadPool::new(2), Arc::new(Mutex::new(0)));
            for _ in 0..4 {
                let (lock, spawner) = (Arc::clone(&lock), pool.spawner());
                let task = move || {
                    let mut turns = lock.lock().unwrap();
                    wait(&spawner);
                    *turns += 1;
                };
                pool.post(task).unwrap();
            }
            pool.wait_idle().unwrap();
            assert_eq!(*lock.lock().unwrap(), 4);
        });
    }
}

#[test]
fn a_worker_that_is_refused_a_spare_still_polls_the_future_that_it_joins() {
    with_no_more_threads(2, |mock, pool| {
        let requests = [(); 4].map(|()| {
            let (spawner, bell) = (pool.spawner(), Bell::default());
            let heard = bell.heard();
            let request = pool.submit(move || spawner.spawn_future(heard).join());
            (request, bell)
        });
        mock.sleep(millis(1));
        for (request, bell) in requests {
            bell.ring();
            assert_eq!(request.join(), Ok(Ok(())));
        }
    });
}
