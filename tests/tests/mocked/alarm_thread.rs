//! The one extra thread that a hosted pool may start, to wake others at a deadline.

use std::cell::RefCell;
use std::task::{Poll, Waker};
use std::thread;

use millpond::mock;
use millpond::{CpuPool, TaskError, TaskOptions, TaskStatus, ThreadPool, this_worker};
use millpond_tests::{
    AnyHandle, Death, DropCounter, HOUR, Kind, Log, OnDrop, Plan, Producer, Rig, SECOND, Wait,
    block_on, poll_with, waker_from, worker,
};

/// How many threads have been started besides the workers, by the pool or by the test.
fn extra_threads(rig: &Rig) -> usize {
    rig.mock.trace().matches(" spawns ").count() - rig.plan.workers
}

/// Begins to await a task that expires after a second, while the workers are busy for an hour.
fn await_a_deadline(rig: &Rig, waker: &Waker, task: impl FnOnce() + Send + 'static) -> AnyHandle {
    rig.occupy(HOUR);
    let mut handle = rig.submit(rig.dying(Death::Deadline, SECOND), task);
    assert!(poll_with(&mut handle, waker).is_pending());
    handle
}

fn each_hosted_pool(scenario: fn(&Rig, ())) {
    for kind in Kind::HOSTED {
        Plan::new(kind).workers(2).explore((), scenario);
    }
}

#[test]
fn waits_with_no_deadline_start_no_thread() {
    for (kind, producer) in Producer::ALL {
        Plan::new(kind).bound(1).explore(producer, |rig, producer| {
            rig.occupy(HOUR);
            rig.fill(SECOND);
            let handle = rig.produce(producer, TaskOptions::new(), || ());
            rig.wait(Wait::Await, handle).unwrap();
            for wait in Wait::ALL {
                rig.wait(wait, rig.submit(TaskOptions::new(), || ()))
                    .unwrap();
            }
            assert_eq!(extra_threads(rig), 0);
        });
    }
}

#[test]
fn a_long_backlog_of_deadlines_starts_one_thread() {
    each_hosted_pool(|rig, ()| {
        rig.occupy(HOUR);
        for _ in 0..300 {
            rig.submit(TaskOptions::new().deadline_in(2 * HOUR), || ());
        }
        assert_eq!(extra_threads(rig), 1);
        rig.cancel_all();
    });
}

#[test]
fn awaits_that_race_to_start_the_thread_start_only_one() {
    for kind in Kind::HOSTED {
        Plan::new(kind).seeds(40).explore((), |rig, ()| {
            rig.occupy(HOUR);
            let waiters = [(); 3].map(|()| {
                rig.spawn(|rig| {
                    rig.sleep_until(SECOND);
                    let handle = rig.submit(rig.dying(Death::Deadline, 2 * SECOND), || ());
                    rig.wait(Wait::Await, handle).unwrap_err();
                    rig.now()
                })
            });
            assert_eq!(waiters.map(|waiter| waiter.join()), [2 * SECOND; 3]);
            assert_eq!(extra_threads(rig), 3 + 1);
        });
    }
}

#[test]
fn the_thread_is_no_worker_and_has_an_id_past_theirs() {
    each_hosted_pool(|rig, ()| {
        let wakers = Log::new();
        // The mock names a thread after the id of its `Entry`.
        let name = || thread::current().name().unwrap().to_owned();
        let waker = wakers.waker(move || (this_worker::id(), name()));
        let _handle = await_a_deadline(rig, &waker, || ());
        rig.sleep_until(2 * SECOND);
        let (role, name) = wakers.take().pop().expect("nobody was woken");
        let id: usize = name.rsplit('-').next().unwrap().parse().unwrap();
        assert!(role.is_none() && id > rig.plan.workers, "{name}: {role:?}");
    });
}

#[test]
fn the_thread_ends_no_task_and_then_sleeps_for_good() {
    each_hosted_pool(|rig, ()| {
        let (drops, wakes) = (DropCounter::new(), Log::new());
        let mut handle = await_a_deadline(rig, &wakes.waker(|| ()), drops.task());
        rig.sleep_until(2 * SECOND);
        assert!(wakes.count() > 0, "nobody was woken");
        let parks = rig.parks();
        rig.sleep_until(HOUR / 2);
        assert_eq!(rig.parks(), parks);
        assert_eq!((handle.status(), drops.count()), (TaskStatus::Queued, 0));
        let outcome = poll_with(&mut handle, Waker::noop());
        assert_eq!(outcome, Poll::Ready(Err(TaskError::Expired)));
    });
}

#[test]
fn the_thread_runs_no_hook_and_is_not_counted() {
    macro_rules! check {
        ($Pool:ident) => {
            mock::explore(0..8, |mock| {
                let (hooks, busy) = (Log::new(), mock.clone());
                let (starts, stops) = (hooks.clone(), hooks.clone());
                let builder = $Pool::builder().thread_count(1);
                let builder = builder.on_thread_start(move |id| starts.push(id));
                let builder = builder.on_thread_stop(move |id| stops.push(id));
                let pool = builder.build_on(mock.clone()).unwrap();
                pool.post(move || busy.sleep(HOUR)).unwrap();
                let handle = pool.submit_with(TaskOptions::new().deadline_in(SECOND), || ());
                block_on(mock, handle).unwrap_err();
                assert_eq!((mock.elapsed(), pool.thread_count()), (SECOND, 1));
                drop(pool);
                assert_eq!(hooks.take(), [worker(1); 2]);
            });
        };
    }
    check!(ThreadPool);
    check!(CpuPool);
}

#[test]
fn every_shutdown_waits_for_the_thread_and_its_thread_locals() {
    thread_local! {
        static LOCAL: RefCell<Option<OnDrop>> = const { RefCell::new(None) };
    }
    each_hosted_pool(|rig, ()| {
        let (ended, mock) = (Log::new(), rig.mock.clone());
        let log = ended.clone();
        let waker = waker_from(move || {
            let (mock, log) = (mock.clone(), log.clone());
            let slow = move || {
                mock.sleep(HOUR);
                log.push(());
            };
            LOCAL.with_borrow_mut(|local| _ = local.get_or_insert_with(|| OnDrop::new(slow)));
        });
        let handle = await_a_deadline(rig, &waker, || ());
        rig.sleep_until(2 * SECOND);
        assert!(handle.cancel());
        drop((handle, waker));
        let callers = [ended.clone(), ended].map(|ended| {
            rig.spawn(move |rig| {
                rig.shutdown();
                (ended.count(), rig.now() >= HOUR + SECOND)
            })
        });
        assert_eq!(callers.map(|caller| caller.join()), [(1, true); 2]);
    });
}

#[test]
fn a_far_off_deadline_that_was_awaited_does_not_hold_up_a_shutdown() {
    each_hosted_pool(|rig, ()| {
        rig.occupy(SECOND);
        let mut handle = rig.submit(rig.dying(Death::Deadline, HOUR), || ());
        assert!(poll_with(&mut handle, Waker::noop()).is_pending());
        rig.shutdown();
        assert_eq!((handle.join(), rig.now()), (Ok(()), SECOND));
    });
}

#[test]
fn a_waker_may_shut_the_pool_down_from_the_thread() {
    each_hosted_pool(|rig, ()| {
        let (returned, inner) = (Log::new(), rig.clone());
        let waker = returned.waker(move || {
            inner.shutdown();
            inner.now()
        });
        let handle = await_a_deadline(rig, &waker, || ());
        let accepted = rig.submit(TaskOptions::new(), || ());
        assert_eq!(accepted.join(), Ok(()));
        assert_eq!(handle.join(), Err(TaskError::Expired));
        assert_eq!(returned.take().first(), Some(&SECOND));
    });
}

#[test]
fn the_thread_survives_a_waker_that_panics() {
    each_hosted_pool(|rig, ()| {
        let waker = waker_from(|| std::panic::resume_unwind(Box::new("unprinted")));
        let _first = await_a_deadline(rig, &waker, || ());
        let second = rig.submit(rig.dying(Death::Deadline, 2 * SECOND), || ());
        rig.wait(Wait::Await, second).unwrap_err();
        assert_eq!(rig.now(), 2 * SECOND);
    });
}

#[test]
fn without_the_thread_an_awaited_task_expires_when_a_worker_comes_to_it() {
    for kind in Kind::ALL {
        let plan = Plan {
            refuses_threads: true,
            ..Plan::new(kind)
        };
        plan.explore((), |rig, ()| {
            let awaited = await_a_deadline(rig, Waker::noop(), || ());
            let joined = rig.submit(rig.dying(Death::Deadline, 2 * SECOND), || ());
            let expired = || Err(TaskError::Expired);
            assert_eq!((joined.join(), rig.now()), (expired(), 2 * SECOND));
            assert_eq!(rig.wait(Wait::Await, awaited), expired());
            assert!(rig.now() <= HOUR);
            assert_eq!(rig.submit(TaskOptions::new(), || ()).join(), Ok(()));
            if rig.plan.kind == Kind::Static {
                assert!(!rig.mock.trace().contains("refused"), "it asked for one");
            }
        });
    }
}
