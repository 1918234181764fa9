//! `max_queue_delay` and `adaptive_lifo`, in a pool's own queues and in a group's.

use std::time::Duration;

use millpond::TaskError::Expired;
use millpond::mock::{self, MockPlatform};
use millpond::{Builder, CpuPool, Priority, QueuePolicy, RejectionPolicy, Spawner, TaskOptions};
use millpond_tests::{Log, Stage, block_on, millis, workers};

type MockSpawner = Spawner<MockPlatform>;

/// Runs `scenario` on the pool itself, and in groups that inherit its settings.
fn everywhere(pool: fn() -> Builder, scenario: fn(&Stage, &MockSpawner)) {
    let places: [fn(&Stage) -> MockSpawner; 3] = [
        |stage| stage.spawner(),
        |stage| stage.capped(0).spawner(),
        |stage| stage.weighted(2).spawner(),
    ];
    for (index, place) in places.into_iter().enumerate() {
        println!("in place {index}");
        Stage::explore(5, pool, move |stage| scenario(stage, &place(stage)));
    }
}

fn impatient() -> Builder {
    workers(1).max_queue_delay(millis(40))
}

fn adaptive() -> Builder {
    impatient().adaptive_lifo(true)
}

/// The order in which three tasks of 1 ms run, if they arrive at 1 and the worker is free at `free`.
fn order(stage: &Stage, spawner: &MockSpawner, free: u64) -> Vec<u32> {
    let log = Log::new();
    stage.occupy(free);
    (0..3).for_each(|name| spawner.post(stage.logged(&log, name, 1)).unwrap());
    stage.wait_idle().unwrap();
    log.take().into_iter().map(|it| it.0).collect()
}

#[test]
fn a_task_that_has_waited_too_long_expires_on_time_for_whoever_waits() {
    everywhere(impatient, |stage, spawner| {
        stage.occupy(500);
        assert_eq!(
            (spawner.submit(|| ()).join(), stage.time()),
            (Err(Expired), 41)
        );
        let awaited = block_on(&stage.mock, spawner.submit(|| ()));
        assert_eq!((awaited, stage.time()), (Err(Expired), 81));
    });
}

#[test]
fn a_task_starts_just_within_the_delay_and_not_at_it() {
    everywhere(impatient, |stage, spawner| {
        let log = Log::new();
        stage.occupy(40);
        (0..2).for_each(|name| spawner.post(stage.logged(&log, name, 1)).unwrap());
        stage.wait_idle().unwrap();
        assert_eq!((log.take(), stage.metrics().expired), (vec![(0, 40)], 1));
    });
}

#[test]
fn the_earlier_of_the_delay_and_a_deadline_applies() {
    everywhere(impatient, |stage, spawner| {
        stage.occupy(500);
        for (deadline, end) in [(10, 11), (100, 51)] {
            let task = spawner.submit_with(TaskOptions::new().deadline_in(millis(deadline)), || ());
            assert_eq!((task.join(), stage.time()), (Err(Expired), end));
        }
    });
}

#[test]
fn the_delay_never_flags_a_running_task_though_its_deadline_does() {
    everywhere(impatient, |stage, spawner| {
        for (deadline, is_flagged) in [
            (Duration::MAX, false),
            (millis(70), false),
            (millis(50), true),
        ] {
            let (options, work) = (TaskOptions::new().deadline_in(deadline), stage.lasting(60));
            let task = spawner.handle_with(options, move |context| {
                work();
                context.is_cancelled()
            });
            assert_eq!(task.join(), Ok(is_flagged));
        }
    });
}

#[test]
fn the_delay_spares_scopes_loops_and_timed_work() {
    everywhere(impatient, |stage, spawner| {
        let (log, work) = (Log::new(), stage.lasting(50));
        stage.occupy(100);
        spawner.post_after(millis(1), log.task("due")).unwrap();
        assert_eq!(spawner.scope(|scope| scope.spawn(&work)), Ok(()));
        assert_eq!(spawner.parallel_for(0..3, |_| work()), Ok(()));
        assert_eq!(log.take(), ["due"]);
    });
}

#[test]
fn a_wait_for_room_counts_towards_the_delay() {
    let pool = || {
        impatient()
            .max_queue_size(1)
            .rejection_policy(RejectionPolicy::Block)
    };
    everywhere(pool, |stage, spawner| {
        stage.occupy(500);
        spawner.post(|| ()).unwrap();
        stage.sleep_until(10);
        let task = spawner.submit(|| ());
        assert_eq!(stage.time(), 41);
        assert_eq!((task.join(), stage.time()), (Err(Expired), 50));
    });
}

#[test]
fn a_refusal_hands_back_the_closure_itself() {
    everywhere(
        || impatient().max_queue_size(1),
        |stage, spawner| {
            let log = Log::new();
            stage.occupy(10);
            spawner.post(|| ()).unwrap();
            spawner.post(log.task(1)).unwrap_err().into_inner()();
            spawner
                .try_submit(Priority::High, log.task(2))
                .unwrap_err()
                .into_inner()();
            assert_eq!(log.take(), [1, 2]);
        },
    );
}

#[test]
fn a_group_may_have_its_own_delay_or_none() {
    Stage::explore(5, impatient, |stage| {
        let with = |delay| stage.group().max_queue_delay(delay).build().unwrap();
        stage.occupy(100);
        let patient = with(Duration::MAX).submit(|| ());
        assert_eq!(
            (with(millis(5)).submit(|| ()).join(), stage.time()),
            (Err(Expired), 6)
        );
        assert_eq!((patient.join(), stage.time()), (Ok(()), 100));
    });
}

#[test]
fn a_free_worker_ends_tasks_that_expire_behind_a_cap() {
    Stage::explore(
        10,
        || impatient().thread_count(2),
        |stage| {
            let lane = stage.group().max_running(1).max_queue_delay(millis(40));
            let lane = lane.build().unwrap();
            lane.post(stage.lasting(100)).unwrap();
            stage.sleep_until(1);
            lane.post(|| ()).unwrap();
            stage.sleep_until(50);
            stage.submit(|| ()).join().unwrap();
            stage.sleep_until(51);
            assert_eq!((lane.metrics().expired, lane.pending()), (1, 0));
        },
    );
}

#[test]
fn a_queue_keeps_its_order_until_a_quarter_of_the_wait_is_used() {
    everywhere(adaptive, |stage, spawner| {
        assert_eq!(order(stage, spawner, 8), [0, 1, 2])
    });
    everywhere(adaptive, |stage, spawner| {
        assert_eq!(order(stage, spawner, 10), [0, 2, 1])
    });
    everywhere(adaptive, |stage, spawner| {
        assert_eq!(order(stage, spawner, 11), [2, 1, 0])
    });
    everywhere(impatient, |stage, spawner| {
        assert_eq!(order(stage, spawner, 30), [0, 1, 2])
    });
}

#[test]
fn a_fifo_queue_adapts_too() {
    let pool = || adaptive().queue_policy(QueuePolicy::Fifo);
    everywhere(pool, |stage, spawner| {
        assert_eq!(order(stage, spawner, 11), [2, 1, 0])
    });
}

#[test]
fn a_deadline_switches_the_order_and_tasks_with_no_limit_never_do() {
    let pool = || workers(1).adaptive_lifo(true);
    everywhere(pool, |stage, spawner| {
        let spawner = spawner.with(TaskOptions::new().deadline_in(millis(40)));
        assert_eq!(order(stage, &spawner, 11), [2, 1, 0]);
    });
    everywhere(pool, |stage, spawner| {
        assert_eq!(order(stage, spawner, 9_999), [0, 1, 2])
    });
}

#[test]
fn each_priority_falls_behind_by_itself() {
    everywhere(adaptive, |stage, spawner| {
        let log = Log::new();
        stage.occupy(20);
        (0..2).for_each(|name| spawner.post(log.task(name)).unwrap());
        stage.sleep_until(19);
        (2..4).for_each(|name| spawner.post_with(Priority::High, log.task(name)).unwrap());
        stage.wait_idle().unwrap();
        assert_eq!(log.take(), [2, 3, 1, 0]);
    });
}

#[test]
fn the_order_returns_once_the_old_tasks_have_gone() {
    everywhere(adaptive, |stage, spawner| {
        let log = Log::new();
        stage.occupy(45);
        spawner.post(log.task(0)).unwrap();
        stage.sleep_until(40);
        (1..4).for_each(|name| spawner.post(log.task(name)).unwrap());
        stage.wait_idle().unwrap();
        assert_eq!(log.take(), [1, 2, 3]);
    });
}

#[test]
fn a_lane_adapts_only_if_it_is_asked_to() {
    Stage::explore(5, adaptive, |stage| {
        assert_eq!(order(stage, &stage.capped(1), 20), [0, 1, 2])
    });
    Stage::explore(5, impatient, |stage| {
        let lane = stage.group().max_running(1).adaptive_lifo(true);
        let lane = lane.max_queue_delay(millis(40));
        assert_eq!(order(stage, &lane.build().unwrap(), 20), [2, 1, 0]);
    });
}

#[test]
fn at_three_times_its_capacity_a_pool_serves_fresh_requests() {
    everywhere(adaptive, |stage, spawner| {
        let log = Log::new();
        for arrival in 0..120 {
            stage.sleep_until(arrival);
            spawner.post(stage.logged(&log, arrival, 3)).unwrap();
        }
        let served = log.take();
        assert_eq!(served.len(), 40);
        assert!(
            served[10..]
                .iter()
                .all(|(arrival, start)| start - arrival <= 1),
            "{served:?}"
        );
    });
}

#[test]
fn a_cpu_pool_has_both_settings() {
    mock::explore(0..10, |mock| {
        let pool = CpuPool::builder()
            .thread_count(1)
            .max_queue_delay(millis(40));
        let pool = pool.adaptive_lifo(true).build_on(mock.clone()).unwrap();
        let tasks = [0, 1, 2, 3].map(|_| {
            let clock = mock.clone();
            let task = pool.submit(move || clock.sleep(millis(25)));
            mock.sleep(millis(1));
            task
        });
        assert_eq!(
            tasks.map(|it| it.join()),
            [Ok(()), Err(Expired), Err(Expired), Ok(())]
        );
    });
}
