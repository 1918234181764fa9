//! `overtake_after`: urgent work behind tasks that reach no yield point.

use std::time::Duration;

use millpond::Builder;
use millpond::Priority::{High, Low};
use millpond_tests::{Crowd, HOUR, Stage, millis, workers};

use crate::common::{MockSpawner, Shape, Spent, Way, each, on_pool, submit, timed};

fn impatient() -> Builder {
    workers(2).overtake_after(millis(5))
}

/// Keeps both workers inside closures until 100, and returns at 10.
fn fill(stage: &Stage, into: &MockSpawner) {
    (0..2).for_each(|_| into.post(stage.lasting(100)).unwrap());
    stage.sleep_until(10);
}

#[test]
fn work_that_has_outranked_a_task_for_that_long_starts_on_a_spare() {
    each(0..4, impatient, |stage, case| {
        let (busy, quiet) = (stage.weighted(1), stage.weighted(1));
        let (slow, urgent) = match case {
            0 => (stage.spawner(), stage.with(High)),
            1 => (busy.with(High), quiet.with(Low)),
            2 => (stage.spawner(), quiet.spawner()),
            _ => (busy.spawner(), busy.lane(1).with(High)),
        };
        fill(stage, &slow);
        assert_eq!(timed(stage, &urgent, 1).join(), Ok(15));
        stage.sleep_until(50);
        assert_eq!(timed(stage, &urgent, 1).join(), Ok(55));
    });
}

#[test]
fn nothing_overtakes_by_default_in_a_serial_pool_or_with_no_spare() {
    let builders: [fn() -> Builder; 3] = [
        || workers(2),
        || impatient().thread_count(1),
        || impatient().max_spare_threads(0),
    ];
    for builder in builders {
        on_pool(builder, |stage| {
            fill(stage, &stage.spawner());
            assert_eq!(timed(stage, &stage.with(High), 1).join(), Ok(100));
        });
    }
}

#[test]
fn the_spare_runs_only_work_that_outranks() {
    each([false, true], impatient, |stage, has_shares| {
        let (slow, urgent) = if has_shares {
            (stage.weighted(1).spawner(), stage.weighted(1).spawner())
        } else {
            (stage.spawner(), stage.with(High))
        };
        fill(stage, &slow);
        let tasks = [&slow, &urgent, &slow.with(Low), &urgent].map(|it| timed(stage, it, 0));
        assert_eq!(tasks.map(|it| it.join().unwrap()), [100, 15, 100, 15]);
    });
}

#[test]
fn no_more_overtake_at_once_than_there_are_workers_or_than_a_cap_allows() {
    each([(0, 2), (1, 1)], impatient, |stage, (cap, most)| {
        let (crowd, urgent) = (Crowd::default(), stage.capped(cap).with(High));
        fill(stage, &stage.spawner());
        (0..5).for_each(|_| urgent.post(crowd.task(stage.lasting(20))).unwrap());
        stage.sleep_until(99);
        assert_eq!(crowd.most(), most);
    });
}

#[test]
fn work_under_a_full_cap_overtakes_once_it_has_room() {
    on_pool(impatient, |stage| {
        let group = stage.capped(2);
        fill(stage, &group);
        let urgent = timed(stage, &group.with(High), 0);
        stage.sleep_until(40);
        group.set_max_running(3);
        assert_eq!(urgent.join(), Ok(45));
    });
}

#[test]
fn a_job_that_reaches_a_yield_point_in_time_gives_way_and_is_not_overtaken() {
    on_pool(impatient, |stage| {
        let spent = Spent::default();
        (0..2)
            .for_each(|_| drop(Shape::Checkpoints.start(stage, &stage.with(Low), (3, 4), &spent)));
        stage.sleep_until(10);
        assert_eq!(timed(stage, &stage.with(High), 8).join(), Ok(12));
        stage.sleep_until(21);
        assert_eq!(spent.get(), 2 * 20 - 8);
    });
}

#[test]
fn the_pool_falls_silent_once_nothing_waits() {
    on_pool(impatient, |stage| {
        fill(stage, &stage.spawner());
        timed(stage, &stage.with(High), 1).join().unwrap();
        stage.mock.sleep(Duration::from_secs(11));
        let readings = stage.clock_readings();
        stage.mock.sleep(HOUR);
        assert_eq!(stage.clock_readings(), readings);
    });
}

#[test]
fn a_thread_whose_last_task_ended_during_a_slice_with_no_permit_can_overtake() {
    on_pool(impatient, |stage| {
        // Each gives way at 1, and ends in the slice that it gets for having been parked so long.
        for _ in 0..2 {
            let work = stage.lasting(1);
            stage
                .post_with(Low, move || _ = (work(), millpond::checkpoint()))
                .unwrap();
        }
        stage.mock.sleep(Duration::from_micros(500));
        (0..2).for_each(|_| stage.post(stage.lasting(200)).unwrap());
        stage.sleep_until(100);
        assert_eq!(stage.metrics().completed, 2);
        assert_eq!(timed(stage, &stage.with(High), 1).join(), Ok(105));
    });
}

#[test]
fn a_task_that_overtakes_can_wait_for_its_subtasks() {
    each(Way::ALL, impatient, |stage, way| {
        fill(stage, &stage.spawner());
        let task = submit(stage, &stage.with(High), move |stage| {
            way.wait(&stage.with(High), stage.lasting(1));
            stage.time()
        });
        let end = task.join().unwrap();
        assert!((16..=21).contains(&end), "it ended at {end}");
    });
}
