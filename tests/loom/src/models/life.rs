//! A submission that races a stop is refused or run, and nobody waits for ever for the end.

use millpond::TaskOptions;

use super::{Tally, start_held};
use crate::pool::{Kind, Model, Pool};

fn race_shutdown(pool: &Pool, submit: fn(&Pool, &Tally) -> bool) {
    let runs = Tally::default();
    let counted = runs.clone();
    let producer = pool.beside(move |pool| submit(pool, &counted));
    pool.shutdown();
    let runs_at_shutdown = runs.get();
    assert_eq!(runs_at_shutdown, usize::from(producer.join().unwrap()));
}

#[test]
fn a_post_that_races_a_stop_is_refused_or_run() {
    Model::new(1, 2).check(|pool| {
        race_shutdown(pool, |pool, runs| pool.try_post(runs.adder()).is_ok());
    });
}

#[test]
fn a_late_post_that_races_the_close_is_refused_or_run() {
    Model::new(1, 2).check(|pool| {
        race_shutdown(pool, |pool, runs| {
            let late = TaskOptions::new().allow_after_stop(true);
            pool.post_with(late, runs.adder()).is_ok()
        });
    });
}

#[test]
fn due_work_that_races_a_stop_is_refused_or_run() {
    Model::new(1, 2).check(|pool| race_shutdown(pool, |pool, runs| pool.post_due(runs.adder())));
}

#[test]
fn a_late_post_that_races_a_failed_start_is_not_left_queued() {
    let model = Model::new(1, 4).on(&[Kind::StaticWithoutThreads]);
    model.check(|pool| {
        let late = TaskOptions::new().allow_after_stop(true);
        let producer = pool.beside(|pool| pool.post_with(late, || ()).is_ok());
        assert!(!pool.try_start());
        let accepted = producer.join().unwrap();
        assert_eq!(pool.metrics().cancelled, u64::from(accepted));
    });
}

#[test]
fn wait_idle_returns_once_the_last_task_is_counted() {
    Model::new(1, 4).check(|pool| {
        pool.post(|| ());
        pool.wait_idle();
        let metrics = pool.metrics();
        assert_eq!((metrics.completed, metrics.active), (1, 0));
    });
}

#[test]
fn wait_idle_waits_for_a_cleared_task_to_be_counted() {
    let prepare = |pool: &Pool| {
        let release = start_held(pool);
        pool.post(|| ());
        release
    };
    Model::new(1, 1).check_after(prepare, |pool, release| {
        let clearer = pool.beside(Pool::clear);
        release.set();
        pool.wait_idle();
        let metrics = pool.metrics();
        assert_eq!(metrics.completed + metrics.cancelled, 2);
        clearer.join().unwrap();
    });
}

#[test]
fn wait_idle_returns_beside_a_clear_on_a_closed_pool() {
    Model::new(1, 4).check_after(Pool::shutdown, |pool, ()| {
        let clearer = pool.beside(Pool::clear);
        pool.wait_idle();
        assert_eq!(clearer.join().unwrap(), 0);
    });
}
