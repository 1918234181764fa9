//! A future's wake, against its poll, a cancel and the closing of the pool.

use std::future::{poll_fn, ready};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;

use loom::cell::Cell;
use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use millpond::{CancelSource, Spawner, TaskError, TaskHandle, WorkerId};

use super::{Tally, start_held};
use crate::platform::{LoomPlatform, Signal, switch_point};
use crate::pool::{Model, Pool};

/// The way to send a future news.
#[derive(Clone, Default)]
pub(super) struct Mailbox {
    /// Relaxed, so that only the wake can make a poll see it.
    news: Arc<AtomicUsize>,
    waker: Arc<OnceLock<Waker>>,
}

impl Mailbox {
    pub(super) fn send(&self) {
        self.news.fetch_add(1, Relaxed);
        self.waker.get().unwrap().wake_by_ref();
    }

    /// Spawns a future that awaits `then` once it has been sent news, and waits until it is suspended.
    pub(super) fn before<T: Send + 'static>(
        spawner: &Spawner<LoomPlatform>,
        pool: &Pool,
        then: impl Future<Output = T> + Send + 'static,
    ) -> (Self, TaskHandle<T, LoomPlatform>) {
        let mailbox = Self::default();
        let own = mailbox.clone();
        let news = poll_fn(move |context| {
            own.waker.get_or_init(|| context.waker().clone());
            match own.news.load(Relaxed) {
                0 => Poll::Pending,
                _ => Poll::Ready(()),
            }
        });
        let handle = spawner.spawn_future(async {
            news.await;
            then.await
        });
        pool.settle();
        (mailbox, handle)
    }
}

struct Subject {
    handle: TaskHandle<(), LoomPlatform>,
    mailbox: Mailbox,
    /// Set during the first poll, once that has found no news.
    polled: Signal,
    drops: Tally,
}

/// Loom fails the model if two uses of the cell are not ordered.
struct Captured(Cell<usize>, Tally);

impl Drop for Captured {
    fn drop(&mut self) {
        self.0.set(0);
        loom::skip_branch();
        self.1.adder()();
    }
}

/// A future that is ready once it has been sent `wanted` pieces of news.
fn spawn(spawner: &Spawner<LoomPlatform>, wanted: usize) -> Subject {
    let (mailbox, polled, drops) = (Mailbox::default(), Signal::default(), Tally::default());
    let (own, first_poll) = (mailbox.clone(), polled.clone());
    let captured = Captured(Cell::new(0), drops.clone());
    let handle = spawner.spawn_future(poll_fn(move |context| {
        let Captured(polls, _) = &captured;
        let is_ready = own.news.load(Relaxed) == wanted;
        if polls.replace(polls.get() + 1) == 0 {
            own.waker.set(context.waker().clone()).unwrap();
            first_poll.set();
        }
        if is_ready {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }));
    Subject {
        handle,
        mailbox,
        polled,
        drops,
    }
}

fn suspended(pool: &Pool, spawner: &Spawner<LoomPlatform>, wanted: usize) -> Subject {
    let subject = spawn(spawner, wanted);
    pool.settle();
    subject
}

/// Suspended until it is sent one piece of news.
fn waiting(pool: &Pool) -> Subject {
    suspended(pool, &pool.hosted().spawner(), 1)
}

impl Subject {
    /// Also checks that the future was dropped once, and before that.
    fn outcome(self, pool: &Pool) -> Result<(), TaskError> {
        let outcome = self.handle.join();
        assert_eq!((self.drops.get(), pool.hosted().suspended()), (1, 0));
        outcome
    }
}

#[test]
fn a_wake_as_the_first_poll_ends_is_not_lost() {
    Model::hosted(1, 1).check(|pool| {
        let subject = spawn(&pool.hosted().spawner(), 1);
        subject.polled.wait();
        subject.mailbox.send();
        assert_eq!(subject.outcome(pool), Ok(()));
    });
}

/// With two workers, a wake that queued a second poll would have it overlap the first.
#[test]
fn a_wake_during_a_later_poll_is_followed_by_another() {
    let prepare = |pool: &Pool| suspended(pool, &pool.hosted().spawner(), 2);
    Model::hosted(2, 2).check_after(prepare, |pool, subject| {
        subject.mailbox.send();
        subject.mailbox.send();
        assert_eq!(subject.outcome(pool), Ok(()));
    });
}

#[test]
fn a_worker_going_to_sleep_sees_a_woken_future() {
    let spawners: [fn(&Pool) -> Spawner<LoomPlatform>; 3] = [
        |pool| pool.hosted().spawner(),
        |pool| pool.hosted().with(millpond::WorkerId::from_index(0)),
        |pool| pool.group(1).spawner(),
    ];
    for spawner in spawners {
        let prepare = move |pool: &Pool| (suspended(pool, &spawner(pool), 1), start_held(pool));
        Model::hosted(1, 2).check_after(prepare, |pool, (subject, release)| {
            release.set();
            subject.mailbox.send();
            assert_eq!(subject.outcome(pool), Ok(()));
        });
    }
}

#[test]
fn a_future_that_is_woken_and_cancelled_ends_once() {
    Model::hosted(1, 3).check_after(waiting, |pool, subject| {
        let mailbox = subject.mailbox.clone();
        let waker = pool.beside(move |_| mailbox.send());
        let was_ended = subject.handle.cancel();
        let outcome = subject.handle.join();
        assert_eq!(subject.drops.get(), 1);
        assert!(outcome == Err(TaskError::Cancelled) || (outcome.is_ok() && !was_ended));
        // A wake has changed the counts by the time that it returns, and not before.
        waker.join().unwrap();
        assert_eq!(pool.hosted().suspended(), 0);
    });
}

/// No news comes, so a cancel that is lost leaves the join waiting.
#[test]
fn a_cancel_that_races_the_first_poll_is_not_lost() {
    let cancels: [fn(&Pool, &Subject, CancelSource); 3] = [
        |_, subject, _| _ = subject.handle.cancel(),
        |pool, _, _| _ = pool.hosted().cancel_all(),
        |_, _, source| source.cancel(),
    ];
    for cancel in cancels {
        let prepare = |_: &Pool| CancelSource::new();
        Model::hosted(1, 2).check_after(prepare, move |pool, source| {
            let subject = spawn(&pool.hosted().with(source.token()), 1);
            cancel(pool, &subject, source);
            assert_eq!(subject.outcome(pool), Err(TaskError::Cancelled));
        });
    }
}

#[test]
fn a_wake_that_races_the_close_runs_the_future_or_finds_it_gone() {
    let prepare = |pool: &Pool| {
        let prepared = (waiting(pool), start_held(pool));
        pool.stop();
        prepared
    };
    Model::hosted(1, 1).check_after(prepare, |pool, (subject, release)| {
        release.set();
        switch_point();
        subject.mailbox.send();
        let outcome = subject.outcome(pool);
        assert!(matches!(outcome, Ok(()) | Err(TaskError::Cancelled)));
    });
}

/// The wake moves the future from the suspended count to the queued one, while the stop reads both.
#[test]
fn a_timed_shutdown_waits_for_a_future_that_is_being_woken() {
    Model::hosted(1, 3).check_after(waiting, |pool, subject| {
        let worker = pool.hosted().worker(WorkerId::from_index(0)).unwrap();
        let stopper = pool.beside(|pool| pool.hosted().shutdown_timeout(Duration::MAX));
        // Loom does not see those counts, and preempts only where two threads touch what it sees.
        // This writes to the queue's length, which the stop reads next to them.
        worker.set_max_queue_size(0);
        subject.mailbox.send();
        assert_eq!(subject.outcome(pool), Ok(()));
        assert_eq!(stopper.join().unwrap(), Ok(()));
    });
}

/// For a moment the worker counts as asleep, and has yet to take its last look for work.
#[test]
fn a_pool_is_not_idle_while_a_poll_is_queued() {
    let prepare = |pool: &Pool| (waiting(pool), start_held(pool));
    Model::hosted(1, 1).check_after(prepare, |pool, (subject, release)| {
        release.set();
        subject.mailbox.send();
        pool.wait_idle();
        assert!(subject.handle.is_finished());
    });
}

/// A worker that queues its own future again wakes nobody, and the second wake finds the lane open.
#[test]
fn a_wake_just_behind_a_future_that_yields_gets_a_worker() {
    let prepare = |pool: &Pool| {
        let [polled, go, met] = [(); 3].map(|()| Signal::default());
        let (spawner, arrive) = (pool.hosted().spawner(), met.finisher());
        let (other, _) = Mailbox::before(&spawner, pool, async { arrive() });
        let mut first_poll = Some((polled.clone(), go.clone()));
        let yielder = spawner.spawn_future(poll_fn(move |context| {
            let Some((polled, go)) = first_poll.take() else {
                met.wait();
                return Poll::Ready(());
            };
            polled.set();
            go.wait();
            context.waker().wake_by_ref();
            polled.set();
            Poll::Pending
        }));
        polled.wait();
        (go, polled, other, yielder)
    };
    Model::hosted(2, 1).check_after(prepare, |_, (go, polled, other, yielder)| {
        go.set();
        polled.wait();
        other.send();
        assert_eq!(yielder.join(), Ok(()));
    });
}

/// The waker keeps the task's memory alive, so freeing that cannot be what drops the value.
#[test]
fn a_value_is_dropped_by_the_later_of_its_future_and_its_handle() {
    let prepare = |pool: &Pool| {
        let (spawner, value) = (pool.hosted().spawner(), Arc::new(()));
        (Mailbox::before(&spawner, pool, ready(value.clone())), value)
    };
    Model::hosted(1, 2).check_after(prepare, |pool, ((mailbox, handle), value)| {
        mailbox.send();
        drop(handle);
        loom::skip_branch();
        pool.wait_idle();
        assert_eq!(Arc::strong_count(&value), 1);
    });
}
