//! A pool from rayon's builder has rayon's habits.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use millpond::mock::sync::{Barrier, mpsc};
use millpond::mock::thread::sleep;
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use crate::{check, rayon_pool};

const MS: Duration = Duration::from_millis(1);

#[test]
fn two_pools_can_wait_for_each_other() {
    check(|| {
        let (one, two, count) = (rayon_pool(1), rayon_pool(2), AtomicUsize::new(0));
        let add = || _ = count.fetch_add(1, SeqCst);
        one.install(|| {
            two.install(|| one.in_place_scope(|scope| scope.spawn(|_| add())));
            two.broadcast(|_| one.broadcast(|_| add()));
        });
        assert_eq!(count.into_inner(), 3);
    });
}

#[test]
fn a_waiting_join_runs_broadcasts() {
    check(|| {
        let broadcast = || (sleep(2 * MS), rayon::broadcast(|it| it.index())).1;
        assert_eq!(rayon_pool(2).join(|| sleep(MS), broadcast).1, [0, 1]);
    });
}

#[test]
fn a_waiting_join_takes_on_no_unrelated_job() {
    check(|| {
        let pool = rayon_pool(2);
        let start = millpond::mock::time::Instant::now();
        let first = || (sleep(MS), rayon::spawn(|| sleep(1000 * MS)));
        pool.join(first, || sleep(5 * MS));
        assert!(start.elapsed() < 10 * MS);
    });
}

#[test]
fn a_waiting_scope_helps_with_the_forks_of_its_jobs() {
    check(|| {
        let both = Barrier::new(2);
        rayon_pool(2).scope(|scope| {
            scope.spawn(|_| (sleep(2 * MS), rayon::join(|| both.wait(), || both.wait())).0);
            sleep(MS);
        });
    });
}

#[test]
fn the_jobs_of_a_scope_reach_every_thread() {
    check(|| {
        let all = Barrier::new(3);
        rayon_pool(3).scope(|scope| (0..3).for_each(|_| scope.spawn(|_| _ = all.wait())));
    });
}

#[test]
fn a_dropped_pool_finishes_its_jobs() {
    check(|| {
        let (sender, receiver) = mpsc::channel();
        rayon_pool(2).spawn(move || {
            sleep(MS);
            rayon::spawn(move || sender.send((0..10).into_par_iter().sum()).unwrap());
        });
        assert_eq!(receiver.recv(), Ok(45));
    });
}

#[test]
fn a_setting_that_cannot_be_honoured_is_named() {
    let refused = ThreadPoolBuilder::new().use_current_thread().build();
    assert!(
        refused
            .unwrap_err()
            .to_string()
            .contains("use_current_thread")
    );
}
