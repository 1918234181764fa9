//! Cancelling a token frees those who wait on a hosted pool, though its only worker is held.
//!
//! Loom does not see a token's flag or its listeners. A cancellation is one step, which can fall
//! only between two operations that loom does see.

use std::time::Duration;

use millpond::{CancelSource, RejectReason, TaskError, TaskOptions};

use super::start_held;
use crate::platform::{switch_at_next_clock_reading, switch_point};
use crate::pool::{Handle, Model, Pool};

/// Races `wait` against the cancelling of a token. `fill` is given the same source beforehand.
fn race_a_cancel<S: 'static>(
    fill: fn(&Pool, &CancelSource) -> S,
    wait: impl Fn(&Pool, &CancelSource, S) + Copy + Send + Sync + 'static,
) {
    let prepare = move |pool: &Pool| {
        let (release, source) = (start_held(pool), CancelSource::new());
        (release, fill(pool, &source), source)
    };
    let model = Model::hosted(1, 2).bound(1);
    model.check_after(prepare, move |pool, (release, filled, source)| {
        let same_source = source.clone();
        let canceller = pool.beside(move |_| same_source.cancel());
        switch_point();
        wait(pool, &source, filled);
        canceller.join().unwrap();
        loom::skip_branch();
        release.set();
    });
}

fn submit_with_token(pool: &Pool, source: &CancelSource) -> Handle<()> {
    pool.submit_with(source.token(), || ())
}

#[test]
fn a_token_frees_a_joiner() {
    race_a_cancel(submit_with_token, |_, _, handle| {
        assert_eq!(handle.join(), Err(TaskError::Cancelled));
    });
}

#[test]
fn a_token_frees_an_awaiter() {
    race_a_cancel(submit_with_token, |_, _, handle| {
        assert_eq!(handle.block_on(), Err(TaskError::Cancelled));
    });
}

/// A poll looks at the token, then at the deadline, and only then listens for a cancellation. So
/// the clock gives a switch point in a gap where loom would see no reason for one.
#[test]
fn a_token_frees_an_awaiter_that_is_about_to_listen() {
    let submit = |pool: &Pool, source: &CancelSource| {
        let options = TaskOptions::from(source.token()).deadline_in(Duration::from_secs(1));
        pool.submit_with(options, || ())
    };
    race_a_cancel(submit, |_, _, handle| {
        switch_at_next_clock_reading();
        assert_eq!(handle.block_on(), Err(TaskError::Cancelled));
    });
}

#[test]
fn its_own_token_frees_a_blocked_producer() {
    race_a_cancel(
        |pool, _| pool.post(|| ()),
        |pool, source, ()| {
            let posted = pool.post_with(source.token(), || ());
            assert_eq!(posted, Err(RejectReason::Cancelled));
        },
    );
}

#[test]
fn the_token_of_a_queued_task_makes_room_for_a_blocked_producer() {
    race_a_cancel(submit_with_token, |pool, _, handle| {
        pool.post(|| ());
        assert_eq!(handle.join(), Err(TaskError::Cancelled));
    });
}
