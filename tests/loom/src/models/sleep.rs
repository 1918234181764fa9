//! No worker sleeps through work that it could run.

use millpond::WorkerId;

use super::start_held;
use crate::platform::Signal;
use crate::pool::{Kind, Model};

#[test]
fn a_worker_going_to_sleep_sees_a_post() {
    Model::new(1, 2).check_after(start_held, |pool, release| {
        let ran = Signal::default();
        release.set();
        pool.post(ran.finisher());
        ran.wait();
    });
}

#[test]
fn a_worker_going_to_sleep_sees_a_pinned_post() {
    Model::new(1, 3).check_after(start_held, |pool, release| {
        let ran = Signal::default();
        release.set();
        pool.post_with(WorkerId::from_index(0), ran.finisher())
            .unwrap();
        ran.wait();
    });
}

#[test]
fn a_worker_going_to_sleep_sees_timed_work() {
    let kinds = &[Kind::Hosted, Kind::WithoutTimerThread, Kind::Static];
    Model::new(1, 2)
        .on(kinds)
        .check_after(start_held, |pool, release| {
            let ran = Signal::default();
            release.set();
            assert!(pool.post_due(ran.finisher()));
            ran.wait();
        });
}

#[test]
fn a_post_behind_another_is_seen_without_a_signal_of_its_own() {
    Model::new(1, 3).check(|pool| {
        let ran = Signal::default();
        pool.post(|| ());
        pool.post(ran.finisher());
        ran.wait();
    });
}

/// Two tasks that need two workers: the first waits for the second, and then sets `done`.
fn meeting(done: &Signal) -> (impl FnOnce() + use<>, impl FnOnce() + use<>) {
    let (met, done) = (Signal::default(), done.finisher());
    let arrive = met.setter();
    let wait = move || {
        met.wait();
        done();
    };
    (wait, arrive)
}

#[test]
fn a_searcher_that_finds_work_wakes_the_next() {
    Model::new(2, 2).check(|pool| {
        let done = Signal::default();
        let (wait, arrive) = meeting(&done);
        pool.post(wait);
        pool.post(arrive);
        done.wait();
    });
}

#[test]
fn a_searcher_that_takes_pinned_work_leaves_the_rest_to_another() {
    Model::new(2, 1).check(|pool| {
        let done = Signal::default();
        let (wait, arrive) = meeting(&done);
        pool.post_with(WorkerId::from_index(0), wait).unwrap();
        pool.post(arrive);
        done.wait();
    });
}

#[test]
fn a_searcher_that_takes_a_task_wakes_the_next_for_timed_work() {
    Model::new(2, 1).check(|pool| {
        let done = Signal::default();
        let (wait, arrive) = meeting(&done);
        pool.post(wait);
        assert!(pool.post_due(arrive));
        done.wait();
    });
}

/// The worker that moves the batch was never a searcher, so it will wake nobody.
#[test]
fn a_searcher_sees_tasks_that_are_moving_between_the_sides_of_a_queue() {
    Model::hosted(2, 1).check_after(start_held, |pool, release| {
        let done = Signal::default();
        let (wait, arrive) = meeting(&done);
        pool.post(wait);
        pool.post(arrive);
        release.set();
        done.wait();
    });
}

/// During the pause, the worker moves both lanes to the outlet and takes only the pinned task.
#[test]
fn a_producer_that_pauses_sees_its_task_at_the_outlet() {
    Model::new(2, 1).check_after(start_held, |pool, release| {
        let done = Signal::default();
        let (wait, arrive) = meeting(&done);
        pool.post_with(WorkerId::from_index(0), wait).unwrap();
        release.set();
        pool.post(arrive);
        done.wait();
    });
}

/// The worker that is awake is held, so the pause is in vain.
#[test]
fn a_producer_that_pauses_sees_that_timed_work_is_unwatched() {
    Model::new(2, 2).check_after(start_held, |pool, release| {
        let ran = Signal::default();
        assert!(pool.post_due(ran.finisher()));
        ran.wait();
        release.set();
    });
}
