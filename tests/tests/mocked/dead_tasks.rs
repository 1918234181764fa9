//! Expired and cancelled tasks end on time, and release whoever waits, while every worker is busy.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::task::Poll;

use millpond::{CancelSource, CancelToken, CpuPool, Priority, TaskError, TaskOptions, TaskStatus};
use millpond_core::StaticCancelSource;
use millpond_tests::{
    AnyHandle, Death, DropCounter, HOUR, Kind, Log, Plan, Producer, Rig, SECOND, Wait, millis,
    poll_with, worker,
};

fn the_waiter_is_released(rig: &Rig, (wait, death): (Wait, Death)) {
    rig.occupy(HOUR);
    let drops = DropCounter::new();
    // The second wait begins just as its task dies, and the third afterwards.
    for (dies, waits) in [(1, 0), (2, 2), (3, 4)] {
        let handle = rig.submit(rig.dying(death, dies * SECOND), drops.task());
        rig.sleep_until(waits * SECOND);
        assert_eq!(rig.wait(wait, handle), Err(death.error()));
        assert_eq!(rig.now(), dies.max(waits) * SECOND);
        assert_eq!((drops.count(), rig.metrics().pending), (dies as usize, 0));
    }
}

#[test]
fn a_blocking_wait_ends_at_the_deadline() {
    for kind in Kind::ALL {
        for wait in [Wait::Join, Wait::Timeout] {
            Plan::new(kind).explore((wait, Death::Deadline), the_waiter_is_released);
        }
    }
}

#[test]
fn an_await_ends_at_the_deadline() {
    for kind in Kind::HOSTED {
        let plan = Plan::new(kind).seeds(30);
        plan.explore((Wait::Await, Death::Deadline), the_waiter_is_released);
    }
}

#[test]
fn any_wait_ends_when_the_token_is_cancelled() {
    for kind in Kind::HOSTED {
        for wait in Wait::ALL {
            let plan = Plan::new(kind).seeds(30);
            plan.explore((wait, Death::Token), the_waiter_is_released);
        }
    }
}

#[test]
fn each_of_several_awaits_ends_at_its_own_deadline_while_the_pool_drains() {
    for kind in Kind::HOSTED {
        Plan::new(kind).explore((), |rig, ()| {
            rig.occupy(HOUR);
            let deadlines = [5, 2, 9, 2, 1].map(|n| n * SECOND);
            let handles = deadlines.map(|at| rig.submit(rig.dying(Death::Deadline, at), || ()));
            rig.stop();
            let waiters = handles.map(|it| rig.spawn(|rig| (rig.wait(Wait::Await, it), rig.now())));
            let expected = deadlines.map(|at| (Err(TaskError::Expired), at));
            assert_eq!(waiters.map(|waiter| waiter.join()), expected);
        });
    }
}

#[test]
fn one_token_releases_every_waiter_in_every_pool() {
    Plan::new(Kind::Thread).explore((), |rig, ()| {
        let other = CpuPool::builder().thread_count(1);
        let other = other.build_on(rig.mock.clone()).unwrap();
        other.post(rig.lasting(HOUR)).unwrap();
        rig.occupy(HOUR);
        let token = rig.dying(Death::Token, SECOND);
        let waiters = Wait::ALL.map(|wait| {
            let elsewhere = AnyHandle::Hosted(other.submit_with(token.clone(), || ()));
            [rig.submit(token.clone(), || ()), elsewhere]
                .map(|handle| rig.spawn(move |rig| rig.wait(wait, handle)))
        });
        for waiter in waiters.into_iter().flatten() {
            assert_eq!(waiter.join(), Err(TaskError::Cancelled));
        }
        assert_eq!(rig.now(), SECOND);
    });
}

#[test]
fn a_running_task_keeps_its_waiter_until_it_has_a_value() {
    for kind in Kind::ALL {
        for wait in Wait::ALL {
            for death in Death::ALL {
                let plan = Plan::new(kind).seeds(3);
                plan.explore((wait, death), |rig, (wait, death)| {
                    let handle = rig.submit(rig.dying(death, SECOND), rig.lasting(HOUR));
                    assert_eq!(rig.wait(wait, handle), Ok(()));
                });
            }
        }
    }
}

/// Waits, as a scope's owner, for a task that is pinned to worker 1 and dies after a second.
fn own_a_dying_task(rig: &Rig, death: Death) -> Result<(), TaskError> {
    let options = rig.dying(death, SECOND).affinity(worker(1));
    (rig.thread_pool()).scope(|scope| scope.spawn_with(options, || ()))
}

#[test]
fn a_scope_ends_when_its_last_task_dies() {
    for death in Death::ALL {
        Plan::new(Kind::Thread).explore(death, |rig, death| {
            rig.occupy(HOUR);
            let outcome = own_a_dying_task(rig, death);
            assert_eq!((outcome, rig.now()), (Err(death.error()), SECOND));
        });
    }
}

#[test]
fn a_worker_that_waits_for_a_task_pinned_elsewhere_is_released_when_it_dies() {
    for case in Death::ALL.map(|it| [(it, false), (it, true)]).concat() {
        let plan = Plan::new(Kind::Thread).workers(2);
        plan.explore(case, |rig, (death, scoped)| {
            rig.occupy_worker(0, HOUR);
            let inner = rig.clone();
            let waiter = rig.thread_pool().submit_with(worker(2), move || {
                if scoped {
                    return own_a_dying_task(&inner, death);
                }
                let options = inner.dying(death, SECOND).affinity(worker(1));
                inner.submit(options, || ()).join()
            });
            assert_eq!(waiter.join(), Ok(Err(death.error())));
            assert_eq!(rig.now(), SECOND);
        });
    }
}

/// Runs `scenario` for each way to wait for room. A static scheduler does not watch tokens.
fn each_producer(death: Death, scenario: fn(&Rig, (Producer, Death))) {
    for (kind, producer) in Producer::ALL {
        if kind != Kind::Static || death == Death::Deadline {
            (Plan::new(kind).bound(1)).explore((producer, death), scenario);
        }
    }
}

fn the_producer_gives_up(rig: &Rig, (producer, death): (Producer, Death)) {
    rig.occupy(HOUR);
    rig.fill(SECOND);
    let ahead = rig.spawn(move |rig| rig.produce(producer, TaskOptions::new(), || ()).join());
    let handle = rig.produce(producer, rig.dying(death, SECOND), || ());
    assert_eq!((handle.join(), rig.now()), (Err(death.error()), SECOND));
    assert_eq!(ahead.join(), Ok(()));
}

#[test]
fn a_wait_for_room_ends_at_its_deadline() {
    each_producer(Death::Deadline, the_producer_gives_up);
}

#[test]
fn a_wait_for_room_ends_when_its_token_is_cancelled() {
    each_producer(Death::Token, the_producer_gives_up);
}

/// The second task to die is not yet queued when the last producer falls asleep.
fn each_death_admits_a_producer(rig: &Rig, (producer, death): (Producer, Death)) {
    rig.occupy(HOUR);
    rig.submit(rig.dying(death, SECOND), || ());
    let producers = [Priority::High, Priority::Normal].map(|priority| {
        let options = rig.dying(death, 2 * SECOND).priority(priority);
        rig.spawn(move |rig| drop(rig.produce(producer, options, || ())))
    });
    rig.sleep_until(SECOND);
    rig.settle();
    assert_eq!(rig.metrics().submitted, 3, "one producer has got in");
    rig.produce(producer, Priority::Low, || ());
    assert_eq!(rig.now(), 2 * SECOND);
    producers.into_iter().for_each(|thread| thread.join());
}

#[test]
fn a_queued_task_that_expires_makes_room_for_a_waiting_producer() {
    each_producer(Death::Deadline, each_death_admits_a_producer);
}

#[test]
fn a_queued_task_whose_token_is_cancelled_makes_room_for_a_waiting_producer() {
    each_producer(Death::Token, each_death_admits_a_producer);
}

#[test]
fn a_producer_notices_the_expiry_of_a_task_that_was_queued_after_it_fell_asleep() {
    each_producer(Death::Deadline, |rig, (producer, death)| {
        rig.occupy(HOUR);
        let first = rig.submit(TaskOptions::new(), || ());
        // Whichever gets in dies in the queue. The other has no deadline to wake for.
        let mortal = rig.dying(death, 2 * SECOND).priority(Priority::High);
        let producers = [mortal, TaskOptions::new()]
            .map(|options| rig.spawn(move |rig| drop(rig.produce(producer, options, || ()))));
        assert!(first.cancel());
        producers.into_iter().for_each(|thread| thread.join());
        assert_eq!(rig.now(), 2 * SECOND);
    });
}

/// Checks that a task which nobody waits for is ended within one 10 ms task of its deadline.
fn expires_unwatched(rig: &Rig, options: TaskOptions) {
    let (drops, start) = (DropCounter::new(), rig.now());
    let handle = rig.submit(options.deadline_in(millis(25)), drops.task());
    rig.sleep_until(start + millis(36));
    assert_eq!((handle.status(), drops.count()), (TaskStatus::Expired, 1));
}

fn queue_a_backlog(rig: &Rig, options: &TaskOptions) {
    for _ in 0..20 {
        rig.submit(options.clone(), rig.lasting(millis(10)));
    }
}

#[test]
fn a_task_expires_behind_a_backlog_even_if_it_is_starved() {
    for kind in Kind::ALL {
        for priority in [Priority::Normal, Priority::Lowest] {
            Plan::new(kind).explore(priority, |rig, priority| {
                queue_a_backlog(rig, &TaskOptions::new());
                expires_unwatched(rig, priority.into());
            });
        }
    }
}

#[test]
fn a_working_worker_ends_an_expired_task_that_is_pinned_to_another() {
    for kind in Kind::PER_WORKER {
        Plan::new(kind).workers(2).explore((), |rig, ()| {
            rig.occupy_worker(0, HOUR);
            queue_a_backlog(rig, &worker(2).into());
            expires_unwatched(rig, worker(1).into());
        });
    }
}

#[test]
fn an_idle_worker_ends_an_expired_task_that_is_pinned_to_another() {
    for kind in Kind::PER_WORKER {
        Plan::new(kind).workers(2).explore((), |rig, ()| {
            rig.occupy_worker(0, HOUR);
            expires_unwatched(rig, worker(1).into());
        });
    }
}

#[test]
fn a_dead_task_that_nobody_waits_for_stays_queued_while_every_worker_is_busy() {
    for kind in Kind::ALL {
        for death in Death::ALL {
            Plan::new(kind).explore(death, |rig, death| {
                rig.occupy(HOUR);
                let drops = DropCounter::new();
                let handle = rig.submit(rig.dying(death, SECOND), drops.task());
                rig.sleep_until(HOUR / 2);
                assert_eq!((drops.count(), rig.metrics().pending), (0, 1));
                rig.sleep_until(2 * HOUR);
                assert_eq!(handle.join(), Err(death.error()));
            });
        }
    }
}

#[test]
fn cancelling_a_source_calls_wakers_that_may_use_the_pool_and_drops_no_closure() {
    for kind in Kind::HOSTED {
        Plan::new(kind).bound(1).explore((), |rig, ()| {
            rig.occupy(HOUR);
            let (source, drops, wakes) = (CancelSource::new(), DropCounter::new(), Log::new());
            let (inner, again) = (rig.clone(), source.clone());
            let waker = wakes.waker(move || {
                again.cancel();
                inner.metrics();
            });
            let mut handle = rig.submit(source.token(), drops.task());
            let mut room = rig.when_ready(source.token(), drops.task());
            assert!(poll_with(&mut handle, &waker).is_pending());
            assert!(poll_with(&mut room, &waker).is_pending());

            source.cancel();
            rig.settle();
            assert_eq!(drops.count(), 0);
            assert!(wakes.count() >= 2, "{} wakes", wakes.count());
            let cancelled = Poll::Ready(Err(TaskError::Cancelled));
            assert_eq!(poll_with(&mut handle, &waker), cancelled);
            assert_eq!(poll_with(&mut room, &waker).map(|it| it.join()), cancelled);
            assert_eq!(drops.count(), 2);
        });
    }
}

#[test]
fn cancelling_a_static_source_takes_no_lock_and_calls_no_waker_but_frees_a_place() {
    for kind in Kind::ALL {
        Plan::new(kind).bound(1).explore((), |rig, ()| {
            rig.occupy(HOUR);
            let source: &StaticCancelSource = Box::leak(Box::default());
            let (mut handle, wakes) = (rig.submit(source.token(), || ()), Log::new());
            assert!(poll_with(&mut handle, &wakes.waker(|| ())).is_pending());
            rig.sleep_until(SECOND);

            let before = rig.mock.trace();
            source.cancel();
            assert!(rig.mock.trace() == before && wakes.count() == 0);
            let next = rig.submit(TaskOptions::new(), || ());
            assert_eq!(handle.join(), Err(TaskError::Cancelled));
            assert_eq!((next.status(), rig.now()), (TaskStatus::Queued, SECOND));
        });
    }
}

#[test]
fn tokens_and_sources_have_every_auto_trait() {
    fn check<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    check::<CancelToken>();
    check::<CancelSource>();
    check::<StaticCancelSource>();
    check::<TaskOptions>();
}
