//! How a loop shares its items out, gives way and stops.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use millpond::Priority::High;
use millpond::{CancelSource, TaskError, this_worker};
use millpond_tests::{Crowd, Log, Stage, millis, settle, workers};

const SEEDS: u64 = 15;

/// Runs `scenario` from outside the pool, and then from one of its workers.
fn from_both(count: usize, scenario: fn(&Stage)) {
    Stage::explore(SEEDS, move || workers(count), scenario);
    let on_worker = move |stage: &Stage| {
        let ran = stage.scope(|scope| scope.spawn(|| scenario(stage)));
        assert_eq!(ran, Ok(()));
    };
    Stage::explore(SEEDS, move || workers(count), on_worker);
}

#[test]
fn a_few_slow_items_at_the_front_are_shared() {
    from_both(3, |stage| {
        let item = |index| (index < 6).then(stage.lasting(10)).unwrap_or_default();
        stage.parallel_for(0..1000, item).unwrap();
        assert_eq!(stage.time(), 20);
    });
}

#[test]
fn items_run_on_workers_and_the_loop_is_one_submission_at_most() {
    from_both(2, |stage| {
        let mut inside = [false; 200];
        let note = |inside: &mut bool| *inside = this_worker::inside();
        stage.parallel_for_each_mut(&mut inside, note).unwrap();
        assert_eq!((inside, stage.metrics().submitted), ([true; 200], 1));
    });
}

#[test]
fn an_urgent_task_waits_for_one_chunk() {
    from_both(2, |stage| {
        let log = Log::new();
        let item = |index| {
            if index == 3 {
                stage.post_with(High, stage.logged(&log, (), 0)).unwrap();
            }
            stage.lasting(10)();
        };
        stage.parallel_for(0..20, item).unwrap();
        assert_eq!((log.take(), stage.time()), (vec![((), 20)], 100));
    });
}

#[test]
fn a_cancelled_token_stops_a_loop_between_chunks() {
    from_both(2, |stage| {
        let (source, ran) = (CancelSource::new(), AtomicUsize::new(0));
        let item = |_| {
            stage.lasting(10)();
            if ran.fetch_add(1, SeqCst) == 2 {
                source.cancel();
            }
        };
        let ended = stage.with(source.token()).parallel_for(0..100, item);
        assert_eq!((ended, ran.into_inner()), (Err(TaskError::Cancelled), 4));
    });
}

#[test]
fn a_deadline_stops_a_loop_between_chunks() {
    from_both(2, |stage| {
        let limited = stage.with(millpond::TaskOptions::new().deadline_in(millis(25)));
        let ended = limited.parallel_for(0..100, |_| stage.lasting(10)());
        assert_eq!((ended, stage.time()), (Err(TaskError::Expired), 30));
    });
}

#[test]
fn cancel_all_fails_a_loop_only_if_items_have_yet_to_start() {
    from_both(2, |stage| {
        let item = |_| {
            stage.lasting(10)();
            stage.cancel_all();
        };
        assert_eq!(stage.parallel_for(0..3, item), Err(TaskError::Cancelled));
        assert_eq!(stage.parallel_for(0..2, item), Ok(()));
    });
}

#[test]
fn a_loop_obeys_its_groups_cap() {
    from_both(4, |stage| {
        let crowd = Crowd::default();
        let item = crowd.task(stage.lasting(10));
        stage.capped(2).parallel_for(0..8, |_| item()).unwrap();
        assert_eq!((crowd.most(), stage.time()), (2, 40));
    });
}

#[test]
fn a_reduction_groups_its_items_alike_under_every_schedule() {
    let shapes = Log::new();
    let log = shapes.clone();
    let scenario = move |stage: &Stage| {
        let item = |n: &u32| {
            stage.mock.yield_now();
            n.to_string()
        };
        let bracket = |a, b| format!("({a} {b})");
        let shape = stage.parallel_reduce(&Vec::from_iter(0..100), String::new(), item, bracket);
        log.push(shape.unwrap());
        settle(stage);
    };
    Stage::explore(SEEDS, || workers(2), scenario);
    let mut shapes = shapes.take();
    shapes.dedup();
    assert_eq!(shapes.len(), 1);
    assert!(shapes[0].contains("(((4 5) 6) 7)"), "{shapes:?}");
}

#[test]
fn an_outsiders_loop_is_shared_whether_it_starts_at_once_or_late() {
    for wait in [0, 5] {
        Stage::explore(
            100,
            || workers(2),
            move |stage| {
                (0..2).for_each(|_| stage.post(stage.lasting(wait)).unwrap());
                stage.parallel_for(0..2, |_| stage.lasting(10)()).unwrap();
                assert_eq!(stage.time(), wait + 10);
            },
        );
    }
}
