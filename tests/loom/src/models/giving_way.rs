//! An outranked task hands its permit on at a yield point, and is given one back.

use std::sync::Arc;

use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::{Acquire, Release};
use millpond::{Priority, checkpoint};

use super::{Exclusive, Gated, Tally};
use crate::pool::{Model, Pool};

/// A yield point that found nothing to do must not hide the news from the next.
#[test]
fn a_yield_point_that_follows_an_urgent_post_lets_it_in() {
    let prepare = |pool: &Pool| {
        let (posted, runs) = (Arc::new(AtomicBool::new(false)), Tally::default());
        let (is_posted, urgent) = (posted.clone(), runs.adder());
        let long = Gated::start(&pool.hosted().spawner(), move || {
            checkpoint().unwrap();
            if is_posted.load(Acquire) {
                checkpoint().unwrap();
                assert_eq!(runs.get(), 1);
            }
        });
        (long, urgent, posted)
    };
    Model::hosted(1, 1).check_after(prepare, |pool, (long, urgent, posted)| {
        long.go.set();
        pool.post_with(Priority::High, urgent).unwrap();
        posted.store(true, Release);
        long.done.wait();
    });
}

/// With one permit, the three tasks never overlap.
#[test]
fn a_task_that_gave_way_is_handed_a_permit_before_its_equals() {
    let prepare = |pool: &Pool| {
        let (shared, ends) = (Exclusive::default(), Tally::default());
        let (own, urgent, end) = (shared.clone(), shared.clone(), ends.adder());
        let long = Gated::start(&pool.hosted().spawner(), move || {
            checkpoint().unwrap();
            own.touch();
            end();
        });
        pool.post_with(Priority::High, move || urgent.touch())
            .unwrap();
        (long, shared, ends)
    };
    Model::hosted(1, 1).check_after(prepare, |pool, (long, shared, ends)| {
        long.go.set();
        let equal = pool.submit(move || {
            shared.touch();
            loom::skip_branch();
            ends.get()
        });
        assert_eq!(equal.join(), Ok(1));
    });
}
