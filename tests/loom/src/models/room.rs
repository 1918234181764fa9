//! The bound is exact, and no producer stays blocked beside free room.

use millpond::{RejectReason, TaskOptions};

use super::start_held;
use crate::platform::Signal;
use crate::pool::{Model, Pool};

fn start_full(pool: &Pool) -> Signal {
    let release = start_held(pool);
    pool.post(|| ());
    release
}

#[test]
fn one_of_two_producers_gets_the_last_place() {
    Model::new(1, 4)
        .bound(1)
        .check_after(start_held, |pool, release| {
            let rival = pool.beside(|pool| pool.try_post(|| ()));
            let (ours, theirs) = (pool.try_post(|| ()), rival.join().unwrap());
            assert_eq!(ours.or(theirs), Ok(()));
            assert_eq!(ours.and(theirs), Err(RejectReason::QueueFull));
            loom::skip_branch();
            release.set();
        });
}

#[test]
fn a_pop_wakes_a_blocked_producer() {
    Model::new(1, 1)
        .bound(1)
        .check_after(start_full, |pool, release| {
            release.set();
            pool.post(|| ());
        });
}

/// On a two-sided queue, this pop takes no lock that a push takes.
#[test]
fn a_pop_from_a_batch_wakes_a_blocked_producer() {
    let prepare = |pool: &Pool| {
        let release_first = start_held(pool);
        let [started, release_second, admitted] = [(); 3].map(|()| Signal::default());
        let (start, released) = (started.setter(), release_second.clone());
        pool.post(move || {
            start();
            released.wait();
        });
        // Holds the worker, so that no later pop can make up for a missed one.
        let producer_admitted = admitted.clone();
        pool.post(move || producer_admitted.wait());
        release_first.set();
        started.wait();
        pool.post(|| ());
        (release_second, admitted)
    };
    Model::new(1, 4)
        .bound(2)
        .check_after(prepare, |pool, (release, admitted)| {
            release.set();
            pool.post(|| ());
            loom::skip_branch();
            admitted.set();
        });
}

/// Both wakes may go to one producer. The worker is held, so only that one can wake the other.
#[test]
fn a_producer_that_leaves_passes_a_spare_wake_on() {
    let prepare = |pool: &Pool| {
        let release = start_held(pool);
        (release, [pool.submit(|| ()), pool.submit(|| ())])
    };
    Model::new(1, 1)
        .bound(2)
        .check_after(prepare, |pool, (release, queued)| {
            let producers = [(); 2].map(|()| pool.beside(|pool| pool.post(|| ())));
            assert!(queued.iter().all(|handle| handle.cancel()));
            for producer in producers {
                producer.join().unwrap();
            }
            loom::skip_branch();
            release.set();
        });
}

#[test]
fn a_stop_wakes_a_blocked_producer() {
    Model::new(1, 3)
        .bound(1)
        .check_after(start_full, |pool, release| {
            let stopper = pool.beside(Pool::stop);
            let posted = pool.post_with(TaskOptions::new(), || ());
            assert_eq!(posted, Err(RejectReason::Stopped));
            stopper.join().unwrap();
            loom::skip_branch();
            release.set();
        });
}
