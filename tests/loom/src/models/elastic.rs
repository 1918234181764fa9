//! No task is stranded while threads come and go.

use millpond::{BuildError, WorkerId, blocking};

use super::{Tally, hold, start_held};
use crate::platform::Signal;
use crate::pool::{Model, Pool};

const SECOND_WORKER: WorkerId = WorkerId::from_index(1);

/// A running task that, once told to `go`, blocks until it is `freed`, and is then `done`.
struct Blocker {
    go: Signal,
    freed: Signal,
    done: Signal,
}

impl Blocker {
    fn start(pool: &Pool) -> Self {
        Self::start_after(pool, || ())
    }

    fn start_after(pool: &Pool, first: impl FnOnce() + Send + 'static) -> Self {
        let [started, go, freed, done] = [(); 4].map(|()| Signal::default());
        let (start, told, free, finish) =
            (started.setter(), go.clone(), freed.clone(), done.finisher());
        pool.post(move || {
            start();
            first();
            told.wait();
            blocking(|| free.wait());
            finish();
        });
        started.wait();
        Self { go, freed, done }
    }
}

#[test]
fn a_worker_that_begins_to_block_sees_a_post() {
    Model::hosted(1, 2).check_after(Blocker::start, |pool, blocker| {
        blocker.go.set();
        pool.post(blocker.freed.finisher());
        blocker.done.wait();
    });
}

#[test]
fn a_worker_that_begins_to_block_sees_a_groups_task() {
    let prepare = |pool: &Pool| (pool.group(1), Blocker::start(pool));
    Model::hosted(1, 2).check_after(prepare, |_, (lane, blocker)| {
        blocker.go.set();
        lane.post(blocker.freed.finisher()).unwrap();
        blocker.done.wait();
    });
}

#[test]
fn a_spare_on_its_way_to_sleep_is_called_back() {
    let prepare = |pool: &Pool| {
        let first_wait = Signal::default();
        let wait = first_wait.clone();
        let blocker = Blocker::start_after(pool, move || blocking(|| wait.wait()));
        (blocker, first_wait, start_held(pool))
    };
    Model::hosted(1, 1).check_after(prepare, |pool, (blocker, first_wait, on_spare)| {
        blocker.go.set();
        first_wait.set();
        on_spare.set();
        pool.post(blocker.freed.finisher());
        blocker.done.wait();
    });
}

#[test]
fn a_pool_that_is_stopping_calls_a_spare_for_what_it_has_accepted() {
    Model::hosted(1, 2).check_after(Blocker::start, |pool, blocker| {
        blocker.go.set();
        pool.post(blocker.freed.finisher());
        pool.shutdown();
        assert_eq!(pool.metrics().completed, 2);
    });
}

#[test]
fn a_worker_that_leaves_passes_on_its_wake() {
    Model::hosted(2, 1).check_after(
        |pool| hold(pool, SECOND_WORKER),
        |pool, release| {
            let ran = Signal::default();
            release.set();
            pool.resize(1).unwrap();
            pool.post(ran.finisher());
            ran.wait();
        },
    );
}

#[test]
fn a_worker_past_a_lowered_count_sees_a_pinned_post() {
    let prepare = |pool: &Pool| {
        let release = hold(pool, SECOND_WORKER);
        pool.resize(1).unwrap();
        release
    };
    Model::hosted(2, 2).check_after(prepare, |pool, release| {
        let ran = Signal::default();
        release.set();
        pool.post_with(SECOND_WORKER, ran.finisher()).unwrap();
        ran.wait();
    });
}

#[test]
fn a_resize_that_races_a_shutdown_leaves_no_thread_and_no_task() {
    Model::hosted(1, 2).check(|pool| {
        let ran = Tally::default();
        pool.post(ran.adder());
        let resizer = pool.beside(|pool| pool.resize(2));
        pool.shutdown();
        assert_eq!(ran.get(), 1);
        let resized = resizer.join().unwrap();
        assert!(matches!(resized, Ok(()) | Err(BuildError::Stopped)));
    });
}
