//! A group's task is never stranded, and a serial lane hands its place on.

use std::sync::Arc;

use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use millpond::Group;

use super::start_held;
use crate::platform::{LoomPlatform, Signal};
use crate::pool::{Kind, Model, Pool};

fn hosted(workers: usize, preemptions: usize) -> Model {
    Model::new(workers, preemptions).on(&[Kind::Hosted])
}

/// A lane whose place is taken, until the signal is set, by a task that then calls `last`.
fn held_lane(pool: &Pool, last: impl FnOnce() + Send + 'static) -> (Group<LoomPlatform>, Signal) {
    let (lane, started, release) = (pool.group(1), Signal::default(), Signal::default());
    let (start, released) = (started.setter(), release.clone());
    lane.post(move || {
        start();
        released.wait();
        last();
    })
    .unwrap();
    started.wait();
    (lane, release)
}

#[test]
fn a_worker_going_to_sleep_sees_a_groups_task() {
    let prepare = |pool: &Pool| (pool.group(0), start_held(pool));
    hosted(1, 4).check_after(prepare, |_, (group, release)| {
        let ran = Signal::default();
        release.set();
        group.post(ran.setter()).unwrap();
        ran.wait();
    });
}

/// The count is relaxed, so only the lane can order its load after the last task's store.
#[test]
fn a_lanes_tasks_follow_one_another_and_see_each_others_writes() {
    fn turn(count: &Arc<AtomicUsize>) -> impl FnOnce() + Send + use<> {
        let count = count.clone();
        move || count.store(count.load(Relaxed) + 1, Relaxed)
    }
    let prepare = |pool: &Pool| {
        let count = Arc::new(AtomicUsize::new(0));
        (held_lane(pool, turn(&count)), count)
    };
    hosted(2, 2).check_after(prepare, |_, ((lane, release), count)| {
        release.set();
        lane.post(turn(&count)).unwrap();
        assert_eq!(lane.submit(move || count.load(Relaxed)).join(), Ok(2));
    });
}

/// The worker that frees the place goes on to a task that waits for the joiner, so it must be told.
#[test]
fn a_joiner_that_a_cap_holds_back_sees_the_place_come_free() {
    hosted(2, 1).check_after(
        |pool| {
            let (done, go, started) = (Signal::default(), Signal::default(), Signal::default());
            let (lane, release) = held_lane(pool, || ());
            let (start, gone, finish) = (started.setter(), go.clone(), done.setter());
            let (task, all_done) = (lane.submit(|| ()), Signal::default());
            pool.post(move || {
                start();
                gone.wait();
                task.join().unwrap();
                finish();
            });
            started.wait();
            let report = all_done.setter();
            let occupy = move || {
                done.wait();
                report();
            };
            pool.post_with(millpond::Priority::High, occupy).unwrap();
            (go, release, all_done)
        },
        |_, (go, release, all_done)| {
            go.set();
            release.set();
            all_done.wait();
        },
    );
}
