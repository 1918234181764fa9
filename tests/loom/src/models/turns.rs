//! A free place goes to the most urgent producer, and a future that is never polled cannot keep it.

use millpond::{Priority, WorkerId};

use super::{hold, start_held};
use crate::platform::Signal;
use crate::pool::{Model, Pool};

fn poster(priority: Priority) -> impl FnOnce(&Pool) {
    move |pool| pool.post_with(priority, || ()).unwrap()
}

/// The pop frees one place, and the task then holds the worker until the urgent producer is in.
#[test]
fn a_place_goes_to_the_more_urgent_of_two_blocked_producers() {
    let prepare = |pool: &Pool| {
        let (release, admitted) = (start_held(pool), Signal::default());
        let urgent_admitted = admitted.clone();
        pool.post(move || urgent_admitted.wait());
        let producers = [Priority::Low, Priority::High].map(|it| pool.blocked_in(poster(it)));
        (release, admitted, producers)
    };
    let model = Model::new(1, 2).bound(1);
    model.check_after(prepare, |_, (release, admitted, [low, high])| {
        release.set();
        high.join().unwrap();
        loom::skip_branch();
        admitted.set();
        low.join().unwrap();
    });
}

#[test]
fn a_new_producer_does_not_take_the_place_of_a_more_urgent_one() {
    let prepare = |pool: &Pool| {
        let (release, queued) = (start_held(pool), pool.submit(|| ()));
        (release, queued, pool.blocked_in(poster(Priority::High)))
    };
    let model = Model::new(1, 2).bound(1);
    model.check_after(prepare, |pool, (release, queued, high)| {
        let low = pool.beside(poster(Priority::Low));
        assert!(queued.cancel());
        high.join().unwrap();
        loom::skip_branch();
        release.set();
        low.join().unwrap();
    });
}

/// The cancel gives the future its turn just as the worker finds that it has nothing to do.
#[test]
fn a_worker_going_to_sleep_passes_on_the_turn_of_an_unpolled_future() {
    let prepare = |pool: &Pool| {
        let (release, queued) = (start_held(pool), pool.submit(|| ()));
        let future = pool.waiting_future(Priority::High);
        let producer = pool.blocked_in(|pool| {
            poster(Priority::Low)(pool);
            loom::skip_branch()
        });
        (release, queued, future, producer)
    };
    let model = Model::hosted(1, 1).bound(1);
    model.check_after(prepare, |_, (release, queued, _future, producer)| {
        release.set();
        queued.cancel();
        producer.join().unwrap();
        loom::skip_branch();
    });
}

/// Everything is pinned to the held worker, so the other has no reason to wake but the turn.
#[test]
fn a_sleeper_is_woken_to_pass_on_the_turn_of_an_unpolled_future() {
    const HELD: WorkerId = WorkerId::from_index(0);
    let prepare = |pool: &Pool| {
        let (release, queued) = (hold(pool, HELD), pool.submit_with(HELD, || ()));
        (release, queued, pool.waiting_future(HELD))
    };
    let model = Model::hosted(2, 2).bound(1);
    model.check_after(prepare, |pool, (release, queued, _future)| {
        assert!(queued.cancel());
        pool.post_with(HELD, || ()).unwrap();
        loom::skip_branch();
        release.set();
    });
}
