//! Waits under a cap, and the order of a serial lane.

use millpond::{TaskError, TaskOptions, TaskSet, ThreadPool, WorkerId, blocking};
use millpond_tests::{Crowd, Gate, Log, Stage, eventually, millis, watchdog, workers};

use crate::common::{Way, each, on, on_pool, submit, timed};

#[test]
fn a_lanes_task_that_waits_for_its_subtask_is_overlapped_by_no_later_task() {
    each(
        Way::ALL,
        || workers(3),
        |stage, way| {
            let (lane, log) = (stage.capped(1), Log::new());
            lane.post(stage.lasting(1)).unwrap();
            for deposit in 0..4 {
                let (own, log) = (lane.spawner(), log.clone());
                submit(stage, &lane, move |stage| {
                    log.push((deposit, "read"));
                    way.wait(&own, log.task((deposit, "subtask")));
                    stage.lasting(1)();
                    log.push((deposit, "write"));
                });
            }
            lane.wait_idle().unwrap();
            let steps = |deposit| ["read", "subtask", "write"].map(|step| (deposit, step));
            assert_eq!(log.take(), Vec::from_iter((0..4).flat_map(steps)));
        },
    );
}

#[test]
fn a_lanes_task_can_join_an_earlier_one_that_has_a_subtask() {
    on(3, |stage| {
        let lane = stage.capped(1);
        lane.post(stage.lasting(1)).unwrap();
        let own = lane.spawner();
        let first = lane.submit(move || own.submit(|| 1).join().unwrap());
        assert_eq!(lane.submit(|| first.join().unwrap() + 1).join(), Ok(2));
    });
}

#[test]
fn a_lanes_task_can_join_a_future_that_awaits_the_same_lane_and_no_other_task_starts() {
    let cases = [(false, false), (false, true), (true, false), (true, true)];
    for builder in [
        || workers(1),
        || workers(3),
        || workers(2).max_spare_threads(0),
    ] {
        each(cases, builder, |stage, (is_blocking, in_set)| {
            let lane = stage.capped(1);
            let own = lane.spawner();
            let waiter = submit(stage, &lane, move |stage| {
                let future = own.clone().spawn_future(async move {
                    own.sleep(millis(5)).await?;
                    own.submit(|| 7).await
                });
                let wait = || {
                    if in_set {
                        TaskSet::from_iter([future]).wait_next().unwrap().1
                    } else {
                        future.join()
                    }
                };
                let result = if is_blocking { blocking(wait) } else { wait() };
                (result, stage.lasting(5)()).0
            });
            let later = timed(stage, &lane, 0);
            assert_eq!((waiter.join(), later.join()), (Ok(Ok(Ok(7))), Ok(10)));
        });
    }
}

#[test]
fn a_waiter_lends_its_turn_under_a_cap_that_it_shares_with_a_sibling_group() {
    each(
        Way::ALL,
        || workers(4),
        |stage, way| {
            let (parent, crowd) = (stage.capped(2), Crowd::default());
            let [left, right] = [(); 2].map(|()| parent.group().build().unwrap());
            let tasks = [(); 4].map(|()| {
                let (right, work) = (right.spawner(), crowd.task(stage.lasting(10)));
                let before = crowd.task(stage.lasting(1));
                left.submit(move || (before(), way.wait(&right, work)))
            });
            assert!(tasks.into_iter().all(|it| it.join().is_ok()));
            assert_eq!((crowd.most(), stage.time()), (2, 22));
        },
    );
}

#[test]
fn a_waiter_does_not_jump_the_order_of_another_lane() {
    for builder in [
        || workers(1),
        || workers(2),
        || workers(2).max_spare_threads(0),
    ] {
        each(Way::ALL, builder, |stage, way| {
            let (lane, log) = (stage.capped(1), Log::new());
            (1..stage.thread_count()).for_each(|_| stage.post(stage.lasting(50)).unwrap());
            stage.sleep_until(1);
            let waiter = submit(stage, &stage.spawner(), move |stage| {
                (0..3).for_each(|n| lane.post(log.task(n)).unwrap());
                way.wait(&lane, log.task(3));
                (log.take(), stage.time())
            });
            assert_eq!(waiter.join(), Ok((vec![0, 1, 2, 3], 1)));
        });
    }
}

#[test]
fn a_task_can_wait_for_a_sibling_lane_that_has_a_backlog_under_a_cap_of_one() {
    each(
        Way::ALL,
        || workers(3),
        |stage, way| {
            let (tenant, log) = (stage.capped(1), Log::new());
            let waiter = tenant.lane("a").submit({
                let sibling = tenant.lane("b");
                move || {
                    (0..2).for_each(|n| sibling.post(log.task(n)).unwrap());
                    way.wait(&sibling, log.task(2));
                    log.take()
                }
            });
            assert_eq!(waiter.join(), Ok(vec![0, 1, 2]));
        },
    );
}

#[test]
fn an_outsider_comes_after_a_lanes_backlog_even_if_the_pool_is_stopped_or_the_lane_full() {
    let cases = [Way::Scope, Way::ScopedHandle, Way::Install];
    let cases = cases
        .into_iter()
        .flat_map(|way| [(way, false), (way, true)]);
    each(
        cases,
        || workers(2),
        |stage, (way, stops)| {
            let lane = stage
                .group()
                .max_running(1)
                .max_queue_size(5)
                .build()
                .unwrap();
            let log = Log::new();
            lane.post(stage.lasting(10)).unwrap();
            stage.sleep_until(1);
            (0..5).for_each(|n| lane.post(log.task(n)).unwrap());
            if stops {
                stage.stop();
            }
            way.wait(&lane, log.task(5));
            assert_eq!(log.take(), [0, 1, 2, 3, 4, 5]);
        },
    );
}

#[test]
fn timers_enter_a_lane_in_the_order_in_which_they_fall_due() {
    on(3, |stage| {
        let (lane, log) = (stage.capped(1), Log::new());
        lane.post(stage.lasting(15)).unwrap();
        for (name, delay) in [(4, 20), (0, 5), (5, 20), (1, 5), (3, 12), (6, 20)] {
            lane.post_after(millis(delay), log.task(name)).unwrap();
        }
        stage.sleep_until(8);
        lane.post(log.task(2)).unwrap();
        stage.sleep_until(21);
        assert_eq!(log.take(), [0, 1, 2, 3, 4, 5, 6]);
    });
}

#[test]
fn many_equal_delays_keep_their_order_in_a_lane() {
    const TIMERS: usize = 20_000;
    let _watchdog = watchdog();
    let (pool, log) = (ThreadPool::new(4), Log::new());
    let (lane, gate) = (pool.lane(()), Gate::new());
    lane.post(gate.waiter()).unwrap();
    for n in 0..TIMERS {
        lane.post_after(millis(2), log.task(n)).unwrap();
        if n == TIMERS / 2 {
            gate.open();
        }
    }
    eventually("they have all run", || log.count() == TIMERS);
    assert!(log.take().is_sorted());
}

#[test]
fn a_cap_of_one_inherits_no_queue_delay() {
    on_pool(
        || workers(4).max_queue_delay(millis(10)),
        |stage| {
            let asked = stage.group().max_running(1).max_queue_delay(millis(10));
            let places = [
                stage.capped(1).spawner(),
                stage.lane(0),
                asked.build().unwrap().spawner(),
            ];
            let second = places.map(|lane| {
                (
                    lane.post(stage.lasting(50)).unwrap(),
                    timed(stage, &lane, 0),
                )
                    .1
            });
            assert_eq!(
                second.map(|it| it.join()),
                [Ok(50), Ok(50), Err(TaskError::Expired)]
            );

            let pair = stage.capped(2);
            let third = [50, 50, 0].map(|length| timed(stage, &pair, length));
            assert_eq!(
                third.map(|it| it.join()),
                [Ok(50), Ok(50), Err(TaskError::Expired)]
            );
        },
    );
}

#[test]
fn a_timed_wait_that_runs_out_takes_its_turn_back_and_lets_no_later_task_in() {
    on(3, |stage| {
        let lane = stage.capped(1);
        let own = lane.spawner();
        let waiter = submit(stage, &lane, move |stage| {
            let future = own.spawn_future(own.sleep(millis(12)));
            assert!(!future.wait_timeout(millis(10)));
            stage.lasting(10)();
            (future.is_finished(), stage.time())
        });
        let later = timed(stage, &lane, 0);
        assert_eq!((waiter.join(), later.join()), (Ok((false, 20)), Ok(20)));
    });
}

#[test]
fn a_lanes_suspended_future_is_not_polled_in_the_middle_of_a_task_that_joins_a_closure() {
    on(3, |stage| {
        let (lane, log) = (stage.capped(1), Log::new());
        let (sleep, poll) = (lane.sleep(millis(5)), log.task("poll"));
        lane.spawn_future(async move { sleep.await.map(|()| poll()) });
        let (end, own) = (log.task("task"), lane.spawner());
        submit(stage, &lane, move |stage| {
            stage.submit(stage.lasting(10)).join().unwrap();
            own.submit(stage.lasting(10)).join().unwrap();
            end();
        });
        stage.sleep_until(21);
        assert_eq!(log.take(), ["task", "poll"]);
    });
}

#[test]
fn a_capped_task_can_join_a_running_one_that_waits_for_the_same_group() {
    each(
        Way::ALL,
        || workers(4),
        |stage, way| {
            let (pair, crowd) = (stage.capped(2), Crowd::default());
            let (own, work) = (pair.spawner(), crowd.task(stage.lasting(5)));
            let first = submit(stage, &pair, move |it| {
                it.sleep_until(5);
                way.wait(&own, work)
            });
            let second = submit(stage, &pair, |it| {
                it.sleep_until(1);
                first.join()
            });
            let third = timed(stage, &pair, 0);
            assert_eq!((second.join(), third.join()), (Ok(Ok(())), Ok(10)));
        },
    );
}

#[test]
fn both_halves_of_a_join_in_a_lane_can_wait_for_a_future() {
    let scenario = |stage: &Stage| {
        let lane = stage.capped(1).spawner();
        let wait = |millis| {
            let sleep = lane.sleep(std::time::Duration::from_millis(millis));
            lane.spawn_future(sleep).join()
        };
        assert_eq!(lane.join(|| wait(1), || wait(5)), (Ok(Ok(())), Ok(Ok(()))));
    };
    Stage::explore(50, || workers(3), scenario);
}

#[test]
fn a_lane_can_be_joined_again_through_tasks_that_other_workers_run() {
    // Either end of the chain may be the last to park.
    for (first_pause, middle_pause) in [(1, 5), (5, 1)] {
        let scenario = move |stage: &Stage| {
            let (lane, pool) = (stage.capped(1).spawner(), stage.spawner());
            let [first, second, third] = [first_pause, 2, middle_pause].map(|it| stage.lasting(it));
            let (inner, outer) = (lane.clone(), pool.clone());
            let last = move || {
                third();
                inner.submit(|| 7).join()
            };
            let middle = move || {
                let handle = pool.submit(last);
                second();
                handle.join()
            };
            let handle = lane.submit(move || {
                let handle = outer.submit(middle);
                first();
                handle.join()
            });
            assert_eq!(handle.join(), Ok(Ok(Ok(Ok(7)))));
            assert_eq!(lane.submit(|| 8).join(), Ok(8));
        };
        Stage::explore(50, || workers(3), scenario);
    }
}

#[test]
fn a_chain_of_joins_through_two_lanes_lends_the_turn_of_each() {
    let scenario = |stage: &Stage| {
        let lanes = [(); 2].map(|()| stage.capped(1).spawner());
        let ([outer, inner], pool) = (lanes.clone(), stage.spawner());
        let (short, long) = (stage.lasting(1), stage.lasting(5));
        let elsewhere = move || {
            long();
            lanes.map(|lane| lane.submit(|| 7).join())
        };
        let in_both = move || {
            let handle = pool.submit(elsewhere);
            short();
            handle.join()
        };
        let handle = outer.submit(move || inner.submit(in_both).join());
        assert_eq!(handle.join(), Ok(Ok(Ok([Ok(7), Ok(7)]))));
    };
    Stage::explore(50, || workers(3), scenario);
}

#[test]
fn a_chain_of_joins_into_two_lanes_lends_the_turn_of_their_parent_once() {
    let scenario = |stage: &Stage| {
        let (parent, pool) = (stage.capped(1), stage.spawner());
        let (own, other) = (parent.lane("own"), parent.lane("other"));
        let (short, long, longest) = (stage.lasting(1), stage.lasting(5), stage.lasting(20));
        // It is woken while the task in the other lane has the parent's one turn.
        let (sleep, clock) = (parent.sleep(millis(10)), parent.spawner());
        let (start, lane) = (clock.now(), own.clone());
        let future = parent.spawn_future(async move {
            sleep.await.unwrap();
            clock.now() - start
        });
        let elsewhere = move || {
            long();
            lane.submit(|| ()).join().unwrap();
            other.submit(longest).join().unwrap();
        };
        let first = own.submit(move || {
            let handle = pool.submit(elsewhere);
            short();
            handle.join()
        });
        assert_eq!((first.join(), future.join()), (Ok(Ok(())), Ok(millis(25))));
    };
    Stage::explore(50, || workers(3), scenario);
}

#[test]
fn a_lane_that_has_been_used_takes_the_pools_new_bound() {
    let _watchdog = watchdog();
    let pool = workers(1).max_queue_size(100).build().unwrap();
    let (gate, spawner) = (Gate::new(), pool.spawner());
    // The worker goes from one task straight to the next, and so still has the idle lane.
    let hold = gate.waiter();
    let first = pool.lane("key").submit(move || spawner.post(hold).unwrap());
    first.join().unwrap();
    gate.wait_for(1);
    let worker = pool.worker(WorkerId::from_index(0)).unwrap();
    worker.set_max_queue_size(2);
    let is_taken = |_: &u32| pool.lane("key").try_post(TaskOptions::new(), || ()).is_ok();
    assert_eq!((0..10).filter(is_taken).count(), 2);
    gate.open();
}
