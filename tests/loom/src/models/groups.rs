//! A group's task is never stranded, and a serial lane hands its turn on.

use std::sync::Arc;

use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use millpond::Group;

use super::{Gated, Tally, start_held};
use crate::platform::{LoomPlatform, Signal};
use crate::pool::{Model, Pool};

/// A lane whose turn is taken, until the signal is set, by a task that then calls `last`.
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
    Model::hosted(1, 2).check_after(prepare, |_, (group, release)| {
        let ran = Signal::default();
        release.set();
        group.post(ran.finisher()).unwrap();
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
    Model::hosted(2, 1).check_after(prepare, |_, ((lane, release), count)| {
        release.set();
        lane.post(turn(&count)).unwrap();
        assert_eq!(lane.submit(move || count.load(Relaxed)).join(), Ok(2));
    });
}

#[test]
fn a_task_whose_joiner_a_cap_holds_back_starts_when_the_turn_is_free() {
    let prepare = |pool: &Pool| {
        let (lane, release) = held_lane(pool, || ());
        let task = lane.submit(loom::skip_branch);
        (
            release,
            Gated::start(&pool.hosted().spawner(), || task.join().unwrap()),
        )
    };
    Model::hosted(2, 1).check_after(prepare, |_, (release, joiner)| {
        joiner.go.set();
        release.set();
        joiner.done.wait();
    });
}

/// Nothing else holds the lane, so it ends with its first task unless the second is there in time.
/// Either way, the third must find the lane that has the second.
#[test]
fn a_keyed_lane_that_is_ending_takes_a_post_or_leaves_its_key_to_another() {
    Model::hosted(2, 1).check(|pool| {
        let (ends, lane) = (Tally::default(), || pool.hosted().spawner().lane(7));
        let (started, end) = (Signal::default(), ends.adder());
        lane().post(started.setter()).unwrap();
        started.wait();
        let (start, release) = (started.setter(), Signal::default());
        let released = release.clone();
        lane()
            .post(move || {
                start();
                released.wait();
                end()
            })
            .unwrap();
        started.wait();
        loom::skip_branch();
        let third = lane().submit(move || ends.get());
        // Gives the other worker every chance to start it too soon.
        loom::thread::yield_now();
        release.set();
        assert_eq!(third.join(), Ok(1));
    });
}
