//! A worker finds the tasks of another's queue, though it looks only for the priorities that are hinted.
//!
//! The model's thread posts to the first worker's queue. That worker is held throughout, so only
//! the second, the thief, can run anything.

use std::sync::Arc;

use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::{Acquire, Release};
use millpond::{Priority, WorkerId};

use super::{Tally, hold};
use crate::platform::Signal;
use crate::pool::{Model, Pool};

const THIEF: WorkerId = WorkerId::from_index(1);

/// Returns what releases the owner, and what releases the thief.
fn hold_both(pool: &Pool) -> [Signal; 2] {
    [WorkerId::from_index(0), THIEF].map(|worker| hold(pool, worker))
}

/// Also leaves a hint with no task behind it, which the thief's next search will clear.
fn hold_both_with_a_stale_hint(pool: &Pool) -> [Signal; 2] {
    let releases = hold_both(pool);
    pool.post_with(Priority::High, || ()).unwrap();
    assert_eq!(pool.clear(), 1);
    releases
}

fn race_a_search(pool: &Pool, [owner, thief]: [Signal; 2]) {
    let ran = Signal::default();
    thief.set();
    pool.post_with(Priority::High, ran.finisher()).unwrap();
    ran.wait();
    owner.set();
}

#[test]
fn a_thief_going_to_sleep_sees_a_hint_being_set() {
    Model::hosted(2, 2).check_after(hold_both, race_a_search);
}

#[test]
fn a_hint_that_is_cleared_beside_a_push_ends_up_set() {
    let prepare = |pool: &Pool| {
        let releases = hold_both_with_a_stale_hint(pool);
        // A hint is cleared only by a worker that has something less urgent to run.
        pool.post_with(THIEF, || ()).unwrap();
        releases
    };
    Model::hosted(2, 3).check_after(prepare, race_a_search);
}

/// The thief has two tasks of its own. If the first sees that the urgent post has returned, the
/// second must come after the urgent task.
#[test]
fn an_urgent_task_in_another_queue_goes_before_a_workers_own() {
    let prepare = |pool: &Pool| {
        let releases = hold_both_with_a_stale_hint(pool);
        let (posted, done) = (Arc::new(AtomicBool::new(false)), Signal::default());
        let (sightings, urgent_runs) = (Tally::default(), Tally::default());
        let (is_posted, sight) = (posted.clone(), sightings.adder());
        let first = move || {
            if is_posted.load(Acquire) {
                sight();
            }
        };
        let (urgent, finish) = (urgent_runs.adder(), done.finisher());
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
        owner.set();
    });
}
