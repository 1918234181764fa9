//! How a future is admitted, and where and when its polls run.

use millpond::{
    CancelSource, CpuPool, Priority, QueuePolicy, RejectReason, RejectionPolicy, Spawner,
    TaskError, TaskOptions, TaskStatus, ThreadPool, mock, this_worker,
};
use millpond_tests::{
    Crowd, DropCounter, Log, Stage, assert_balanced, millis, watchdog, worker, workers,
};

use crate::props::{Bell, SEEDS, hold, yield_now};

#[test]
fn a_future_is_counted_once_however_often_it_is_polled() {
    let scenario = |stage: &Stage| {
        let group = stage.weighted(2);
        for spawner in [stage.spawner(), group.spawner()] {
            let bell = Bell::default();
            let heard = bell.heard();
            let handle = spawner.spawn_future(async {
                yield_now().await;
                heard.await;
                7
            });
            stage.wait_idle().unwrap();
            assert_eq!((stage.suspended(), stage.pending()), (1, 0));
            assert_eq!(handle.status(), TaskStatus::Running);
            bell.ring();
            bell.ring();
            assert_eq!(handle.join(), Ok(7));
        }
        stage.wait_idle().unwrap();
        let (all, own) = (stage.metrics(), group.metrics());
        assert_eq!((all.submitted, all.completed, stage.suspended()), (2, 2, 0));
        assert_eq!((own.submitted, own.completed, group.suspended()), (1, 1, 0));
    };
    Stage::explore(SEEDS, || workers(2), scenario);
}

#[test]
fn a_future_that_wakes_itself_goes_behind_the_tasks_that_are_waiting() {
    let scenario = |stage: &Stage| {
        for spawner in [stage.spawner(), stage.capped(1).spawner()] {
            let (log, inner) = (Log::new(), spawner.clone());
            let noted = log.clone();
            spawner.spawn_future(async move {
                inner.post(noted.task("earlier")).unwrap();
                let mut yielded = std::pin::pin!(yield_now());
                let later = (inner.clone(), noted.task("later"));
                inner.post(move || _ = later.0.post(later.1)).unwrap();
                yielded.as_mut().await;
                noted.push("future");
            });
            stage.wait_idle().unwrap();
            assert_eq!(log.take(), ["earlier", "future", "later"]);
        }
    };
    Stage::explore(SEEDS, || workers(1), scenario);
}

#[test]
fn a_poll_behind_newest_first_tasks_leaves_them_in_reach_and_in_order() {
    let builder = || workers(1).queue_policy(QueuePolicy::Lifo);
    Stage::explore(SEEDS, builder, |stage| {
        let (log, spawner) = (Log::new(), stage.spawner());
        let noted = log.clone();
        stage.spawn_future(async move {
            spawner.post(noted.task("older")).unwrap();
            spawner.post(noted.task("newer")).unwrap();
            yield_now().await;
            noted.push("future");
        });
        stage.wait_idle().unwrap();
        assert_eq!(log.take(), ["newer", "older", "future"]);
    });
}

#[test]
fn every_poll_has_its_futures_priority() {
    let scenario = |stage: &Stage| {
        let (log, bell) = (Log::new(), Bell::default());
        for priority in [Priority::Low, Priority::Normal, Priority::Highest] {
            let (heard, note) = (bell.heard(), log.task(priority));
            stage.with(priority).spawn_future(async {
                heard.await;
                note();
            });
        }
        stage.wait_idle().unwrap();
        stage.occupy(10);
        for priority in [Priority::Lowest, Priority::High] {
            stage.post_with(priority, log.task(priority)).unwrap();
        }
        bell.ring();
        stage.wait_idle().unwrap();
        let order = log.take();
        assert!(
            order.len() == 5 && order.iter().rev().is_sorted(),
            "{order:?}"
        );
    };
    Stage::explore(SEEDS, || workers(1), scenario);
}

#[test]
fn a_pinned_future_stays_on_its_worker() {
    let scenario = |stage: &Stage| {
        let spawner = stage.spawner();
        let handle = stage.with(worker(3)).spawn_future(async move {
            for _ in 0..3 {
                yield_now().await;
                assert_eq!(this_worker::id(), Some(worker(3)));
                spawner.submit_with(worker(1), || ()).await.unwrap();
                spawner.sleep(millis(1)).await.unwrap();
                assert_eq!(this_worker::id(), Some(worker(3)));
            }
        });
        let joiner = stage.submit_with(worker(2), || handle.join());
        assert_eq!(joiner.join(), Ok(Ok(())));
    };
    Stage::explore(SEEDS, || workers(3), scenario);
}

#[test]
fn a_woken_future_is_not_stranded_behind_a_long_task() {
    let scenario = |stage: &Stage| {
        let bell = Bell::default();
        let handle = stage.spawn_future(bell.heard());
        stage.wait_idle().unwrap();
        let long = stage.lasting(100);
        let wake_and_go_on = move || {
            bell.ring();
            long();
        };
        stage.post(wake_and_go_on).unwrap();
        assert_eq!((handle.join(), stage.time()), (Ok(()), 0));
    };
    Stage::explore(SEEDS, || workers(2), scenario);
}

#[test]
fn a_woken_future_is_not_stranded_while_other_workers_have_polls_without_end() {
    let scenario = |stage: &Stage| {
        let (bell, log) = (Bell::default(), Log::new());
        let (heard, note) = (bell.heard(), log.task(()));
        let handle = stage.spawn_future(async {
            heard.await;
            note();
        });
        stage.wait_idle().unwrap();
        for n in [2, 3] {
            let (log, mock) = (log.clone(), stage.mock.clone());
            stage.with(worker(n)).spawn_future(async move {
                while log.count() == 0 {
                    mock.sleep(millis(1));
                    yield_now().await;
                }
            });
        }
        let long = stage.lasting(1000);
        let wake_and_go_on = move || {
            bell.ring();
            long();
        };
        stage.mock.sleep(millis(5));
        stage.post_with(worker(1), wake_and_go_on).unwrap();
        assert_eq!(handle.join(), Ok(()));
        assert!(stage.time() < 300, "{}", stage.time());
    };
    Stage::explore(4, || workers(3), scenario);
}

#[test]
fn a_later_poll_is_pending_but_takes_no_place_and_is_never_evicted_or_cleared() {
    let builder = || (workers(1).max_queue_size(1)).rejection_policy(RejectionPolicy::EvictLowest);
    Stage::explore(SEEDS, builder, |stage| {
        let bell = Bell::default();
        let handle = stage.with(Priority::Lowest).spawn_future(bell.heard());
        stage.wait_idle().unwrap();
        stage.occupy(10);
        bell.ring();
        assert_eq!((stage.pending(), stage.suspended()), (1, 0));
        let victim = stage.submit(|| ());
        assert_eq!(stage.pending(), 2);
        stage.post_with(Priority::High, || ()).unwrap();
        assert_eq!(victim.join(), Err(TaskError::Evicted));
        assert_eq!((stage.clear(), stage.pending()), (1, 1));
        assert_eq!(handle.join(), Ok(()));
    });
}

#[test]
fn a_future_is_refused_where_a_closure_would_run_inline() {
    let full = Err(TaskError::Rejected(RejectReason::QueueFull));
    let full = std::sync::Arc::new(full);
    for policy in [RejectionPolicy::CallerRuns, RejectionPolicy::Block] {
        let (builder, full) = (move || workers(1).max_queue_size(1), full.clone());
        Stage::explore(
            3,
            move || builder().rejection_policy(policy),
            move |stage| {
                let (spawner, drops) = (stage.spawner(), DropCounter::new());
                let token = drops.token();
                let overfill = stage.submit(move || {
                    spawner.post(|| ()).unwrap();
                    spawner.spawn_future(hold(token)).join()
                });
                assert_eq!((&overfill.join().unwrap(), drops.count()), (&*full, 1));
                stage.stop();
                let late = stage.spawn_future(async {});
                assert_eq!(late.reject_reason(), Some(RejectReason::Stopped));
                assert_eq!(
                    (stage.metrics().rejected, stage.metrics().caller_runs),
                    (2, 0)
                );
            },
        );
    }
}

#[test]
fn a_thread_blocks_for_room_for_a_future() {
    let builder = || (workers(1).max_queue_size(1)).rejection_policy(RejectionPolicy::Block);
    Stage::explore(SEEDS, builder, |stage| {
        stage.occupy(10);
        stage.post(|| ()).unwrap();
        let handle = stage.spawn_future(yield_now());
        assert_eq!((stage.time(), handle.join()), (10, Ok(())));
    });
}

#[test]
fn a_cap_counts_polls_so_a_serial_groups_futures_interleave() {
    let scenario = |stage: &Stage| {
        let (lane, log, crowd) = (stage.capped(1), Log::new(), Crowd::default());
        for name in ['a', 'b'] {
            let (log, step) = (log.clone(), crowd.task(stage.lasting(1)));
            lane.spawn_future(async move {
                for _ in 0..3 {
                    step();
                    log.push(name);
                    yield_now().await;
                }
            });
        }
        lane.wait_idle().unwrap();
        assert_eq!(
            (String::from_iter(log.take()).as_str(), crowd.most()),
            ("ababab", 1)
        );
    };
    Stage::explore(SEEDS, || workers(3), scenario);
}

#[test]
fn polls_are_charged_to_their_groups_by_weight() {
    let scenario = |stage: &Stage| {
        let groups = [stage.weighted(1), stage.weighted(3)];
        for group in &groups {
            let step = stage.lasting(1);
            group.spawn_future(async move {
                loop {
                    step();
                    yield_now().await;
                }
            });
        }
        stage.sleep_until(200);
        let [light, heavy] = groups.map(|group| group.busy_time().as_millis());
        stage.cancel_all();
        assert!(
            light.abs_diff(50) <= 3 && heavy.abs_diff(150) <= 3,
            "{light}, {heavy}"
        );
    };
    Stage::explore(2, || workers(1), scenario);
}

#[test]
fn a_suspended_future_keeps_its_group_when_every_handle_to_that_has_gone() {
    let scenario = |stage: &Stage| {
        let bell = Bell::default();
        let handle = stage.capped(1).spawn_future(bell.heard());
        stage.wait_idle().unwrap();
        let successor = stage.capped(1);
        bell.ring();
        assert_eq!((handle.join(), successor.metrics().completed), (Ok(()), 0));
    };
    Stage::explore(SEEDS, || workers(2), scenario);
}

#[test]
fn a_run_budget_covers_all_polls_and_no_waiting_and_is_overrun_once() {
    let scenario = |stage: &Stage| {
        for (polls, overran) in [(2, 0), (9, 1)] {
            let (step, spawner) = (stage.lasting(2), stage.spawner());
            let budgeted = stage.with(TaskOptions::new().run_budget(millis(5)));
            let handle = budgeted.spawn_future(async move {
                for _ in 0..polls {
                    step();
                    spawner.sleep(millis(100)).await.unwrap();
                }
            });
            assert_eq!((handle.join(), stage.metrics().overran), (Ok(()), overran));
        }
    };
    Stage::explore(3, || workers(1), scenario);
}

#[test]
fn a_later_poll_passes_on_its_priority_group_and_token() {
    let _watchdog = watchdog();
    let (pool, source) = (ThreadPool::new(1), CancelSource::new());
    let group = pool.group().name("acme").build().unwrap();
    for spawner in [pool.spawner(), group.spawner()] {
        let spawner = spawner.with(Priority::High).with(source.token());
        let of_closure = spawner.submit(|| format!("{:?}", Spawner::current()));
        let of_future = spawner.spawn_future(async {
            yield_now().await;
            format!("{:?}", Spawner::current())
        });
        let of_future = of_future.join().unwrap();
        assert!(of_future.contains("High"), "{of_future}");
        assert_eq!(of_future, of_closure.join().unwrap());
    }
}

#[test]
fn futures_run_on_a_cpu_pool_and_without_work_sharing() {
    async fn work(spawner: Spawner<mock::MockPlatform>) -> Result<u32, TaskError> {
        yield_now().await;
        spawner.sleep(millis(1)).await?;
        spawner.submit(|| 7).await
    }
    mock::explore(0..SEEDS, |mock| {
        let cpu = CpuPool::builder()
            .thread_count(2)
            .build_on(mock.clone())
            .unwrap();
        let exact = workers(2)
            .work_sharing(false)
            .build_on(mock.clone())
            .unwrap();
        let spawners = [
            cpu.spawner(),
            cpu.spawner(),
            exact.spawner(),
            exact.spawner(),
        ];
        for handle in spawners.map(|it| it.spawn_future(work(it.clone()))) {
            assert_eq!(handle.join(), Ok(Ok(7)));
        }
        cpu.shutdown();
        exact.shutdown();
        [cpu.metrics(), exact.metrics()]
            .iter()
            .for_each(assert_balanced);
    });
}

#[test]
fn an_urgent_future_that_yields_stays_ahead_of_a_batch_of_tasks() {
    let isolated = || workers(1).work_sharing(false);
    Stage::explore(SEEDS, isolated, |stage| {
        let (log, urgent) = (Log::new(), stage.with(Priority::High));
        let polls = log.clone();
        let future = async move {
            for _ in 0..3 {
                polls.push("poll");
                yield_now().await;
            }
        };
        stage.occupy(10);
        stage
            .post(move || drop(urgent.spawn_future(future)))
            .unwrap();
        (0..3).for_each(|_| stage.post(log.task("task")).unwrap());
        stage.wait_idle().unwrap();
        assert_eq!(log.take(), [["poll"; 3], ["task"; 3]].concat());
    });
}
