//! A fork runs once, is never left beside a sleeping worker, and is over when its join returns.

use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use millpond::join;

use crate::platform::Signal;
use crate::pool::{Model, Pool};

/// Races `forking`, on one worker, against the other, which is either asleep or about to be.
fn beside_a_free_worker(preemptions: usize, forking: fn(&Pool)) {
    for starts_busy in [false, true] {
        let prepare = move |pool: &Pool| {
            let [started, go, done, free] = [(); 4].map(|()| Signal::default());
            if starts_busy {
                let (start, free) = (started.setter(), free.clone());
                pool.post(move || {
                    start();
                    free.wait()
                });
                started.wait();
            }
            let (start, gone, finish, own) =
                (started.setter(), go.clone(), done.finisher(), pool.clone());
            pool.post(move || {
                start();
                gone.wait();
                free.set();
                forking(&own);
                drop(own);
                finish();
            });
            started.wait();
            (go, done)
        };
        let model = Model::hosted(2, preemptions);
        model.check_after(prepare, |_, (go, done)| {
            go.set();
            done.wait();
        });
    }
}

/// The count is relaxed, so only the fork can order its three steps.
#[test]
fn a_fork_runs_once_between_its_owners_writes_and_reads() {
    beside_a_free_worker(1, |_| {
        let count = AtomicUsize::new(0);
        // This one sends for the thief, which is therefore not ordered after the store.
        join(|| (), || ());
        count.store(1, Relaxed);
        join(crate::platform::switch_point, || {
            count.store(count.load(Relaxed) + 1, Relaxed)
        });
        assert_eq!(count.load(Relaxed), 2);
    });
}

#[test]
fn a_free_worker_takes_the_fork_that_its_owner_is_waiting_for() {
    beside_a_free_worker(2, |_| {
        let ran = Signal::default();
        join(|| ran.wait(), ran.finisher());
    });
}

#[test]
fn a_fork_is_seen_or_announced_as_its_thief_stops_watching() {
    beside_a_free_worker(1, |_| {
        // The thief that this sends for finds nothing.
        join(|| (), || ());
        crate::platform::switch_point();
        let ran = Signal::default();
        join(|| ran.wait(), ran.finisher());
    });
}

#[test]
fn a_waiting_joiner_sees_the_fork_of_its_thief() {
    let prepare = |pool: &Pool| {
        let [stolen, owner_goes, thief_goes, done] = [(); 4].map(|()| Signal::default());
        let (theft, owner, thief) = (stolen.setter(), owner_goes.clone(), thief_goes.clone());
        let finish = done.finisher();
        pool.post(move || {
            let ran = Signal::default();
            let taken = || {
                theft();
                thief.wait();
                join(|| ran.wait(), ran.finisher());
                finish();
            };
            join(|| owner.wait(), taken);
        });
        stolen.wait();
        (owner_goes, thief_goes, done)
    };
    let model = Model::hosted(2, 1);
    model.check_after(prepare, |_, (owner_goes, thief_goes, done)| {
        owner_goes.set();
        thief_goes.set();
        done.wait();
    });
}
