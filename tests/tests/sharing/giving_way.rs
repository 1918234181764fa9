//! At a yield point, a task that is outranked parks while another thread runs the urgent work.

use std::sync::Arc;
use std::time::Duration;

use millpond::Priority::{High, Highest, Low, Lowest};
use millpond::mock::sync::Mutex;
use millpond::mock::{thread, time::Instant};
use millpond::{Builder, QueuePolicy, TaskHandle, ThreadPool, checkpoint, this_worker};
use millpond_tests::{Bell, Crowd, Log, Stage, millis, pinned, workers};

use crate::common::{
    MockSpawner, Shape, Spent, checked, each, on, on_pool, submit, timed, with_no_more_threads,
};

type End = TaskHandle<u64, millpond::mock::MockPlatform>;

/// Fills two workers until 64 with two jobs, whose items take 4.
fn fill(stage: &Stage, shape: Shape, into: &MockSpawner) -> [End; 2] {
    [(); 2].map(|()| shape.start(stage, into, (4, 4), &Spent::default()))
}

/// Leaves one of two workers, and gives it a job whose items take 4, until 64.
fn alone(stage: &Stage, into: &MockSpawner) -> End {
    stage
        .post_with(pinned(2).priority(Highest), stage.lasting(1_000))
        .unwrap();
    stage.mock.sleep(Duration::from_micros(1));
    Shape::Checkpoints.start(stage, into, (4, 4), &Spent::default())
}

#[test]
fn a_higher_priority_gets_in_at_the_next_yield_point() {
    each(
        Shape::ALL,
        || workers(2),
        |stage, shape| {
            let jobs = fill(stage, shape, &stage.with(Low));
            for (arrival, start) in [(14, 16), (30, 32)] {
                stage.sleep_until(arrival);
                assert_eq!(timed(stage, &stage.with(High), 4).join(), Ok(start));
            }
            let last = jobs.map(|it| it.join().unwrap()).into_iter().max().unwrap();
            assert!((68..=72).contains(&last), "they ended at {last}");
        },
    );
}

#[test]
fn a_share_that_was_idle_gets_in_at_the_next_yield_point_whatever_the_priorities() {
    let cases = Shape::ALL
        .into_iter()
        .flat_map(|shape| [(shape, true), (shape, false)]);
    each(
        cases,
        || workers(2),
        |stage, (shape, is_grouped)| {
            let (busy, quiet) = (stage.weighted(100), stage.weighted(1));
            let busy = if is_grouped {
                busy.spawner()
            } else {
                stage.spawner()
            };
            fill(stage, shape, &busy.with(Highest));
            stage.sleep_until(14);
            assert_eq!(timed(stage, &quiet.with(Lowest), 1).join(), Ok(16));
        },
    );
}

#[test]
fn priority_counts_inside_a_group_and_between_groups_with_no_weight() {
    each(
        0..5,
        || workers(2),
        |stage, case| {
            let (tenant, plain) = (stage.weighted(2), stage.capped(0));
            let (job, urgent) = match case {
                0 => (tenant.spawner(), tenant.spawner()),
                1 => (tenant.spawner(), tenant.lane(1)),
                2 => (tenant.lane(1), tenant.lane(2)),
                3 => (plain.spawner(), stage.spawner()),
                _ => (stage.spawner(), plain.spawner()),
            };
            alone(stage, &job.with(Low));
            stage.sleep_until(10);
            assert_eq!(timed(stage, &urgent.with(High), 1).join(), Ok(12));
        },
    );
}

#[test]
fn two_tenants_running_jobs_divide_the_time_by_weight() {
    for shape in [
        Shape::Tree,
        Shape::Loop,
        Shape::Pipeline,
        Shape::Checkpoints,
    ] {
        println!("{shape:?}");
        Stage::explore(
            2,
            || workers(2),
            move |stage| {
                let shares = [3, 1].map(|weight| {
                    let (tenant, spent) = (stage.weighted(weight), Spent::default());
                    (0..2).for_each(|_| drop(shape.start(stage, &tenant, (7, 1), &spent)));
                    spent
                });
                stage.sleep_until(120);
                shares[0].assert_near(180, 12);
                shares[1].assert_near(60, 12);
            },
        );
    }
}

#[test]
fn no_more_tasks_compute_at_once_than_there_are_workers() {
    each(
        Shape::ALL,
        || workers(2),
        |stage, shape| {
            let crowd = Crowd::default();
            for priority in [Lowest, Low, High, Highest] {
                let (into, item) = (stage.with(priority), crowd.task(stage.lasting(1)));
                into.clone()
                    .post(move || shape.run(&into, 1, &item).unwrap())
                    .unwrap();
                stage.mock.sleep(Duration::from_micros(300));
            }
            stage.wait_idle().unwrap();
            assert_eq!(crowd.most(), 2);
        },
    );
}

#[test]
fn the_urgent_task_runs_on_another_thread_and_the_job_resumes_before_its_equals() {
    on(2, |stage| {
        let job = alone(stage, &stage.spawner());
        stage.sleep_until(10);
        let equal = timed(stage, &stage.spawner(), 1);
        let urgent = submit(stage, &stage.with(High), |it| {
            it.lasting(5)();
            this_worker::id()
        });
        assert_eq!(urgent.join().unwrap().unwrap().get(), 3);
        assert_eq!((job.join(), equal.join()), (Ok(69), Ok(69)));
    });
}

#[test]
fn a_task_that_has_given_way_keeps_its_turn_in_its_lane() {
    on(2, |stage| {
        let lane = stage.capped(1);
        let job = alone(stage, &lane.with(Low));
        stage.sleep_until(10);
        let next = timed(stage, &lane.with(Highest), 1);
        stage.sleep_until(18);
        let urgent = timed(stage, &stage.with(High), 5);
        assert_eq!(
            (urgent.join(), job.join(), next.join()),
            (Ok(20), Ok(69), Ok(69))
        );
    });
}

#[test]
fn a_task_that_runs_inside_its_joiner_has_the_higher_rank_of_the_two() {
    each(
        [(High, Lowest), (Lowest, High)],
        || workers(2),
        |stage, (outer, inner)| {
            submit(
                stage,
                &stage.with(pinned(1).priority(outer)),
                move |stage| alone(stage, &stage.with(inner)).join(),
            );
            stage.sleep_until(10);
            let between = timed(stage, &stage.spawner(), 0);
            assert_eq!(timed(stage, &stage.with(Highest), 0).join(), Ok(12));
            assert_eq!(between.join(), Ok(64));
        },
    );
}

#[test]
fn nothing_gives_way_in_a_serial_pool_with_no_spare_or_where_priority_does_not_count() {
    let builders: [fn() -> Builder; 3] = [
        || workers(1),
        || workers(2).max_spare_threads(0),
        || workers(2).queue_policy(QueuePolicy::Fifo),
    ];
    for builder in builders {
        on_pool(builder, |stage| {
            fill(stage, Shape::Checkpoints, &stage.with(Low));
            stage.sleep_until(10);
            assert_eq!(timed(stage, &stage.with(High), 0).join(), Ok(64));
        });
    }
}

#[test]
fn a_thread_whose_pinned_work_is_waiting_does_not_give_way() {
    on(2, |stage| {
        let job = alone(stage, &stage.with(Low));
        stage.sleep_until(5);
        stage.post_with(pinned(1), || ()).unwrap();
        stage.sleep_until(10);
        assert_eq!(
            (timed(stage, &stage.with(High), 0).join(), job.join()),
            (Ok(64), Ok(64))
        );
    });
}

#[test]
fn a_job_that_has_given_way_goes_on_when_the_pool_is_stopped_cleared_or_resized() {
    let events: [fn(&Stage); 4] = [
        |stage| stage.stop(),
        |stage| _ = stage.clear(),
        |stage| stage.set_thread_count(1).unwrap(),
        |stage| stage.set_thread_count(4).unwrap(),
    ];
    each(
        events,
        || workers(2),
        |stage, event| {
            let jobs = fill(stage, Shape::Checkpoints, &stage.with(Low));
            stage.sleep_until(10);
            (0..2).for_each(|_| stage.post_with(High, stage.lasting(8)).unwrap());
            stage.sleep_until(14);
            event(stage);
            assert!(jobs.into_iter().all(|it| it.join().is_ok()));
        },
    );
}

#[test]
fn an_added_worker_resumes_a_job_at_once() {
    on(2, |stage| {
        let job = alone(stage, &stage.with(Low));
        stage.sleep_until(10);
        stage.post_with(High, stage.lasting(100)).unwrap();
        stage.sleep_until(15);
        stage.set_thread_count(3).unwrap();
        assert_eq!(job.join(), Ok(67));
    });
}

#[test]
fn under_endless_urgent_work_one_parked_task_gets_a_slice_about_every_ten_milliseconds() {
    on(2, |stage| {
        let spent = [(); 2].map(|()| Spent::default());
        spent
            .iter()
            .for_each(|it| drop(Shape::Checkpoints.start(stage, &stage.with(Low), (5, 1), it)));
        stage.mock.sleep(Duration::from_micros(500));
        (0..2).for_each(|_| stage.post_with(High, stage.lasting(300)).unwrap());
        stage.sleep_until(5);
        let before = spent.each_ref().map(Spent::get);
        stage.sleep_until(205);
        (spent.iter().zip(before)).for_each(|(it, before)| it.assert_near(before + 10, 1));
    });
}

#[test]
fn giving_way_with_a_lock_that_the_urgent_tasks_need_does_not_deadlock() {
    for shape in Shape::ALL {
        println!("{shape:?}");
        checked(move || {
            let (pool, lock, start) =
                (ThreadPool::new(2), Arc::new(Mutex::new(())), Instant::now());
            let (order, batch) = (Log::new(), pool.with(Low));
            let (held, done) = (Arc::clone(&lock), order.task("job"));
            batch
                .clone()
                .post(move || {
                    let _held = held.lock().unwrap();
                    shape.run(&batch, 3, &|| thread::sleep(millis(2))).unwrap();
                    done();
                })
                .unwrap();
            thread::sleep(millis(1));
            for _ in 0..2 {
                let (lock, done) = (Arc::clone(&lock), order.task("urgent"));
                pool.post_with(High, move || {
                    drop(lock.lock());
                    done()
                })
                .unwrap();
            }
            pool.wait_idle().unwrap();
            assert_eq!(order.take(), ["job", "urgent", "urgent"]);
            assert!(start.elapsed() < millis(150), "{:?}", start.elapsed());
        });
    }
}

#[test]
fn a_lock_holder_that_has_given_way_can_still_join_a_task_of_its_own_priority() {
    checked(|| {
        let (pool, lock) = (ThreadPool::new(2), Arc::new(Mutex::new(())));
        let (batch, held) = (pool.with(Low), Arc::clone(&lock));
        let job = batch.clone().submit(move || {
            let _held = held.lock().unwrap();
            thread::sleep(millis(2));
            checkpoint()?;
            batch.submit(checkpoint).join()?
        });
        thread::sleep(millis(1));
        for _ in 0..2 {
            let lock = Arc::clone(&lock);
            pool.post_with(High, move || drop(lock.lock())).unwrap();
        }
        assert_eq!(job.join(), Ok(Ok(())));
    });
}

#[test]
fn a_poll_gives_way_as_a_closure_does() {
    on(2, |stage| {
        let futures = [(); 2].map(|()| {
            let (spawner, item) = (stage.spawner(), stage.lasting(4));
            stage
                .with(Low)
                .spawn_future(async move { Shape::Checkpoints.run(&spawner, 3, &item) })
        });
        stage.sleep_until(10);
        let clock = stage.clone();
        assert_eq!(
            stage
                .with(High)
                .spawn_future(async move { clock.time() })
                .join(),
            Ok(12)
        );
        assert_eq!(futures.map(|it| it.join()), [Ok(Ok(())), Ok(Ok(()))]);
    });
}

#[test]
fn busy_shares_alternate_in_slices_of_a_few_milliseconds() {
    on(2, |stage| {
        stage.post_with(pinned(2), stage.lasting(100)).unwrap();
        stage.sleep_until(1);
        let log = Log::new();
        for tenant in 0..2 {
            let (item, spawner) = (stage.lasting(1), stage.weighted(1).spawner());
            let log = log.clone();
            let job = move |it: &Stage| {
                Shape::Checkpoints.run(&it.spawner(), 5, &|| {
                    log.push(tenant);
                    item()
                })
            };
            submit(stage, &spawner, job);
        }
        stage.sleep_until(50);
        let log = log.take();
        let slices = Vec::from_iter(log.chunk_by(|a, b| a == b).map(<[_]>::len));
        assert!(
            (8..=25).contains(&slices.len()) && slices.iter().all(|&it| it <= 6),
            "{slices:?}"
        );
    });
}

#[test]
fn a_group_is_not_idle_while_its_task_has_given_way() {
    on(2, |stage| {
        let parent = stage.capped(0);
        alone(stage, &parent.lane(1).with(Low));
        stage.sleep_until(10);
        stage.post_with(High, stage.lasting(8)).unwrap();
        stage.sleep_until(14);
        assert_eq!(parent.metrics().active, 1);
        parent.wait_idle().unwrap();
        assert_eq!(stage.time(), 72);
    });
}

#[test]
fn a_job_is_not_lost_if_the_system_refuses_the_thread_that_it_gives_way_to() {
    with_no_more_threads(2, |mock, pool| {
        let (spawner, clock) = (pool.spawner(), mock.clone());
        let job = move || Shape::Checkpoints.run(&spawner, 3, &|| clock.sleep(millis(4)));
        let (job, clock) = (pool.submit_with(pinned(1).priority(Low), job), mock.clone());
        let joiner = pool.submit_with(pinned(2), move || {
            clock.sleep(millis(14));
            job.join()
        });
        mock.sleep(millis(10));
        let urgent = pool.submit_with(High, || ());
        assert_eq!((joiner.join(), urgent.join()), (Ok(Ok(Ok(()))), Ok(())));
    });
}

#[test]
fn timed_work_gets_in_at_a_yield_point_of_a_lower_priority() {
    each(
        [false, true],
        || workers(2),
        |stage, in_lane| {
            let log = Log::new();
            fill(stage, Shape::Checkpoints, &stage.with(Low));
            let into = if in_lane {
                stage.lane(1)
            } else {
                stage.spawner()
            };
            into.post_after(millis(10), stage.logged(&log, (), 0))
                .unwrap();
            stage.sleep_until(100);
            assert_eq!(log.take(), [((), 12)]);
        },
    );
}

#[test]
fn urgent_work_gets_in_however_it_comes_to_be_runnable() {
    each(
        ["cap", "weight", "wake", "turn"],
        || workers(2),
        |stage, cause| {
            let (group, bell) = (
                stage.capped(usize::from(cause != "weight")),
                Bell::default(),
            );
            let (heard, clock) = (bell.heard(), stage.clone());
            if matches!(cause, "cap" | "turn") {
                let hold = stage.lasting(if cause == "cap" { 100 } else { 10 });
                group.post(|| millpond::blocking(hold)).unwrap();
            }
            let into = if cause == "weight" {
                group.with(Lowest)
            } else {
                group.with(High)
            };
            let urgent = (cause == "wake").then(|| {
                into.spawn_future(async move {
                    heard.await;
                    clock.time()
                })
            });
            stage.mock.sleep(Duration::from_micros(1));
            fill(stage, Shape::Checkpoints, &stage.with(Low));
            stage.sleep_until(1);
            let urgent = urgent.unwrap_or_else(|| timed(stage, &into, 0));
            stage.sleep_until(10);
            match cause {
                "cap" => group.set_max_running(2),
                "weight" => group.set_weight(1).unwrap(),
                _ => bell.ring(),
            }
            assert_eq!(urgent.join(), Ok(12));
        },
    );
}

#[test]
fn a_cpu_pools_job_gives_way_to_a_quiet_tenant() {
    checked(|| {
        let (pool, start) = (millpond::CpuPool::new(2), Instant::now());
        let quiet = pool.group().weight(1).build().unwrap();
        for _ in 0..2 {
            let spawner = pool.spawner();
            pool.submit(move || Shape::Loop.run(&spawner, 3, &|| thread::sleep(millis(4))));
        }
        thread::sleep(millis(10));
        assert_eq!(quiet.submit(move || start.elapsed()).join(), Ok(millis(12)));
    });
}
