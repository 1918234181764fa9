//! `Group::wait_idle` against work that goes from running to queued while the waiter looks.
//!
//! Each step of the work outlasts a slice, so the worker leaves the group between two steps. The
//! waiter comes just as the first step ends.

use std::sync::Arc;

use millpond_tests::{MockGroup, OnDrop, Stage, workers, yield_now};

const SEEDS: u64 = 400;

/// `start` is given a task that takes 1 ms, and must have the group run it twice.
fn race_wait_idle(start: fn(&MockGroup, Box<dyn Fn() + Send + Sync>)) {
    let scenario = move |stage: &Stage| {
        let group = stage.capped(0);
        start(&group, Box::new(stage.lasting(1)));
        stage.sleep_until(1);
        group.wait_idle().unwrap();
        assert_eq!(stage.time(), 2);
    };
    Stage::explore(SEEDS, || workers(1), scenario);
}

#[test]
fn a_group_is_not_idle_between_a_task_and_its_successor() {
    race_wait_idle(|group, step| {
        let spawner = group.spawner();
        let first = move || {
            step();
            spawner.post(step).unwrap();
        };
        group.post(first).unwrap();
    });
}

#[test]
fn a_group_is_not_idle_between_two_polls_of_a_future_that_yields() {
    race_wait_idle(|group, step| {
        group.spawn_future(async move {
            step();
            yield_now().await;
            step();
        });
    });
}

#[test]
fn a_group_is_not_idle_between_a_cancelled_task_and_the_one_that_its_drop_posts() {
    race_wait_idle(|group, step| {
        let (spawner, step) = (group.spawner(), Arc::new(step));
        let canceller = move || {
            let (same, again) = (spawner.clone(), Arc::clone(&step));
            let successor = OnDrop::new(move || same.post(move || again()).unwrap());
            let queued = spawner.submit(move || drop(successor));
            step();
            assert!(queued.cancel());
        };
        group.root().post(canceller).unwrap();
    });
}
