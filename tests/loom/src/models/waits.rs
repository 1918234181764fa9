//! A task that waits gives up its permit and lends its turn, and has both back before it goes on.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use millpond::Spawner;

use super::futures::Mailbox;
use super::{Exclusive, Gated, Tally};
use crate::platform::{LoomPlatform, Signal, on_next_park};
use crate::pool::{Kind, Model, Pool};

/// The clock stands still. Unlike a join, a wait with a limit leaves the task to other threads.
const LIMIT: Duration = Duration::from_secs(1);

#[test]
fn a_waiter_that_gives_up_its_permit_sees_a_post() {
    let prepare = |pool: &Pool| {
        let spawner = pool.hosted().spawner();
        let (mailbox, future) = Mailbox::before(&spawner, pool, async {});
        (mailbox, Gated::start(&spawner, || future.join().unwrap()))
    };
    Model::hosted(1, 2).check_after(prepare, |pool, (mailbox, waiter)| {
        waiter.go.set();
        pool.post(move || {
            loom::skip_branch();
            mailbox.send()
        });
        waiter.done.wait();
    });
}

/// No other thread may poll the future, so the wake has to reach the joiner.
#[test]
fn a_joiner_sees_the_wake_of_a_future_that_is_pinned_to_it() {
    let prepare = |pool: &Pool| {
        let pinned = pool.hosted().with(millpond::WorkerId::from_index(0));
        let (mailbox, future) = Mailbox::before(&pinned, pool, async {});
        (mailbox, Gated::start(&pinned, || future.join().unwrap()))
    };
    Model::hosted(2, 1).check_after(prepare, |_, (mailbox, waiter)| {
        waiter.go.set();
        mailbox.send();
        waiter.done.wait();
    });
}

#[test]
fn a_serial_pools_waiter_lends_its_permit_to_a_task_that_comes_to_be_awaited() {
    let prepare = |pool: &Pool| {
        let spawner = pool.hosted().spawner();
        let own = spawner.clone();
        let awaits = async move { own.submit(loom::skip_branch).await.unwrap() };
        let (mailbox, future) = Mailbox::before(&spawner, pool, awaits);
        (mailbox, Gated::start(&spawner, || future.join().unwrap()))
    };
    let model = Model::new(1, 1).on(&[Kind::Serial]);
    model.check_after(prepare, |_, (mailbox, waiter)| {
        waiter.go.set();
        mailbox.send();
        waiter.done.wait();
    });
}

/// Races the end of a task's wait against the poll of another future, which may borrow from it.
fn race_a_borrower(model: Model, spawner: fn(&Pool) -> Spawner<LoomPlatform>) {
    let prepare = move |pool: &Pool| {
        let (spawner, shared) = (spawner(pool), Exclusive::default());
        let own = shared.clone();
        let (awaited, future) = Mailbox::before(&spawner, pool, async {});
        let (other, borrower) = Mailbox::before(&spawner, pool, async move { own.touch() });
        let parked = Signal::default();
        let on_park = parked.clone();
        let waiter = Gated::start(&spawner, move || {
            shared.touch();
            on_next_park(on_park);
            assert!(future.wait_timeout(LIMIT));
            shared.touch();
        });
        waiter.go.set();
        parked.wait();
        (awaited, other, borrower, waiter)
    };
    model.check_after(prepare, |_, (awaited, other, borrower, waiter)| {
        awaited.send();
        other.send();
        waiter.done.wait();
        borrower.join().unwrap();
    });
}

#[test]
fn a_serial_pools_waiter_goes_on_only_when_its_permit_is_back() {
    race_a_borrower(Model::new(1, 1).on(&[Kind::Serial]), |pool| {
        pool.hosted().spawner()
    });
}

#[test]
fn a_lanes_waiter_goes_on_only_when_its_turn_is_back() {
    race_a_borrower(Model::hosted(2, 1), |pool| pool.group(1).spawner());
}

/// The awaited future cannot finish until the other has been polled, which needs the waiter's turn.
#[test]
fn a_turn_that_is_being_lent_is_seen_by_a_wake() {
    let prepare = |pool: &Pool| {
        let lane = pool.group(1).spawner();
        let (awaited, future) = Mailbox::before(&lane, pool, async {});
        let (other, _) = Mailbox::before(&lane, pool, async move { awaited.send() });
        (other, Gated::start(&lane, || future.join().unwrap()))
    };
    Model::hosted(2, 1).check_after(prepare, |_, (other, waiter)| {
        waiter.go.set();
        other.send();
        waiter.done.wait();
    });
}

/// Two tasks wait at once, and the one that began first ends first.
#[test]
fn a_serial_pool_starts_no_other_task_while_one_waits() {
    let prepare = |pool: &Pool| {
        let (spawner, steps) = (pool.hosted().spawner(), Tally::default());
        let (first_wait, first_future) = Mailbox::before(&spawner, pool, async {});
        let (second_wait, second_future) = Mailbox::before(&spawner, pool, async {});
        let (parked, end) = (Signal::default(), steps.adder());
        let (own, on_park) = (spawner.clone(), parked.clone());
        let first = Gated::start(&spawner, move || {
            let mut second = own.submit(move || {
                on_next_park(on_park);
                assert!(second_future.wait_timeout(LIMIT));
                end();
            });
            // An await lets a lent permit start it.
            assert!(
                Pin::new(&mut second)
                    .poll(&mut Context::from_waker(Waker::noop()))
                    .is_pending()
            );
            assert!(first_future.wait_timeout(LIMIT));
        });
        first.go.set();
        parked.wait();
        (
            first,
            first_wait,
            second_wait,
            pool.submit(move || steps.get()),
        )
    };
    let model = Model::new(1, 1).on(&[Kind::Serial]);
    model.check_after(prepare, |_, (first, first_wait, second_wait, later)| {
        first_wait.send();
        first.done.wait();
        second_wait.send();
        assert_eq!(later.join(), Ok(1));
    });
}
