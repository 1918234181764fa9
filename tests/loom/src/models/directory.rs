//! A worker finds the tasks of another's queue, though it looks only at the lanes that are listed.
//!
//! The model's thread posts to the first worker's queue. That worker is held throughout, so only
//! the second, the thief, can run anything.

use std::sync::Arc;

use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::{Acquire, Release};
use millpond::{Priority, WorkerId};

use super::{Tally, hold};
use crate::platform::Signal;
use crate::pool::{Kind, Model, Pool};

const THIEF: WorkerId = WorkerId::from_index(1);

/// Returns what releases the owner, and what releases the thief.
fn hold_both(pool: &Pool) -> [Signal; 2] {
    [WorkerId::from_index(0), THIEF].map(|worker| hold(pool, worker))
}

/// Also leaves an urgent lane listed but empty, which the thief's next search will unlist.
fn hold_both_with_a_stale_listing(pool: &Pool) -> [Signal; 2] {
    let releases = hold_both(pool);
    assert!(pool.submit_with(Priority::High, || ()).cancel());
    releases
}

fn race_a_search(pool: &Pool, [owner, thief]: [Signal; 2]) {
    let ran = Signal::default();
    thief.set();
    pool.post_with(Priority::High, ran.setter()).unwrap();
    ran.wait();
    loom::skip_branch();
    owner.set();
}

#[test]
fn a_thief_going_to_sleep_sees_a_lane_being_listed() {
    Model::new(2, 3)
        .on(&[Kind::Hosted])
        .check_after(hold_both, race_a_search);
}

#[test]
fn a_lane_that_is_unlisted_beside_a_push_ends_up_listed() {
    Model::new(2, 3)
        .on(&[Kind::Hosted])
        .check_after(hold_both_with_a_stale_listing, race_a_search);
}

/// The thief has two tasks of its own. If the first sees that the urgent post has returned, the
/// second must come after the urgent task.
#[test]
fn an_urgent_task_in_another_queue_ends_a_streak() {
    let prepare = |pool: &Pool| {
        let releases = hold_both_with_a_stale_listing(pool);
        let (posted, done) = (Arc::new(AtomicBool::new(false)), Signal::default());
        let (sightings, urgent_runs) = (Tally::default(), Tally::default());
        let (is_posted, sight) = (posted.clone(), sightings.adder());
        let first = move || {
            if is_posted.load(Acquire) {
                sight();
            }
        };
        let (urgent, finish) = (urgent_runs.adder(), done.setter());
        let second = move || {
            assert!(urgent_runs.get() >= sightings.get(), "it was overtaken");
            finish();
        };
        pool.post_with(THIEF, first).unwrap();
        pool.post_with(THIEF, second).unwrap();
        (releases, urgent, posted, done)
    };
    Model::new(2, 3).check_after(prepare, |pool, ([owner, thief], urgent, posted, done)| {
        thief.set();
        pool.post_with(Priority::High, urgent).unwrap();
        posted.store(true, Release);
        done.wait();
        loom::skip_branch();
        owner.set();
    });
}
