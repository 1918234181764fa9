//! Scopes. That borrows cannot escape one is shown by the `compile_fail` examples on `Scope`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use millpond::mock::{self, MockPlatform};
use millpond::{
    CancelSource, Platform, Priority, RejectReason, RejectionPolicy, Scope, TaskError, TaskOptions,
    ThreadPool, this_worker,
};
use millpond_tests::{DropCounter, Log, OnDrop, occupy, pinned, settle, watchdog};

const POLICIES: [RejectionPolicy; 5] = [
    RejectionPolicy::Reject,
    RejectionPolicy::CallerRuns,
    RejectionPolicy::Discard,
    RejectionPolicy::Block,
    RejectionPolicy::EvictLowest,
];
const MOMENT: Duration = Duration::from_millis(1);

fn one_place(policy: RejectionPolicy) -> ThreadPool {
    let builder = ThreadPool::builder().thread_count(1).max_queue_size(1);
    builder.rejection_policy(policy).build().unwrap()
}

fn on_mock(platform: &MockPlatform, workers: usize) -> ThreadPool<MockPlatform> {
    let builder = ThreadPool::builder().thread_count(workers);
    builder.build_on(platform.clone()).unwrap()
}

/// Panics without the noise of the process's panic hook.
fn fail(message: &'static str) {
    std::panic::resume_unwind(Box::new(message));
}

fn panicked<T>(message: &'static str) -> Result<T, TaskError> {
    Err(TaskError::Panicked(message.into()))
}

#[test]
fn tasks_borrow_from_the_caller_and_the_body_gives_its_value() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(3);
    let (input, mut output) = (Vec::from_iter(0..500), vec![0; 500]);
    let value = pool.scope(|scope| {
        for (from, to) in input.iter().zip(&mut output) {
            scope.spawn(move || *to = from * 2);
        }
        "done"
    });
    assert_eq!(value, Ok("done"));
    assert_eq!(output, Vec::from_iter((0..1000).step_by(2)));
    assert_eq!(settle(&pool).completed, 500);
}

#[test]
fn a_scope_waits_for_captures_to_be_dropped_even_by_another_thread() {
    mock::explore(0..40, |platform| {
        let (pool, log) = (Arc::new(on_mock(platform, 1)), Log::new());
        let slow_drop = || {
            let (platform, log) = (platform.clone(), log.clone());
            let capture = OnDrop::new(move || {
                platform.sleep(MOMENT);
                log.push("dropped");
            });
            move || drop(capture)
        };
        let clearer = pool.clone();
        let mut clearing = None;
        let _ = pool.scope(|scope| {
            (0..3).for_each(|_| scope.spawn(slow_drop()));
            clearing = Some(platform.spawn_thread(move || clearer.clear()));
        });
        assert_eq!(log.count(), 3);
        clearing.unwrap().join();
    });
}

#[test]
fn a_panic_of_the_body_resumes_after_the_tasks_have_ended() {
    mock::explore(0..20, |platform| {
        let hook = Log::new();
        let seen = hook.clone();
        let pool = ThreadPool::builder()
            .on_panic(move |panic| seen.push(panic.message().map(str::to_owned)))
            .build_on(platform.clone())
            .unwrap();
        let mut finished = false;
        let finish = &mut finished;
        let caught = catch_unwind(AssertUnwindSafe(|| {
            pool.scope(|scope| {
                scope.spawn(|| fail("task"));
                scope.spawn(|| {
                    platform.sleep(MOMENT);
                    *finish = true;
                });
                fail("body");
            })
        }));
        assert_eq!(caught.unwrap_err().downcast_ref(), Some(&"body"));
        assert!(finished);
        assert_eq!(hook.take(), [Some("task".to_owned())]);
    });
}

#[test]
fn the_first_panic_outranks_earlier_failures_and_later_ones_reach_the_hook() {
    let _watchdog = watchdog();
    let (hook, ran) = (Log::new(), Log::new());
    let seen = hook.clone();
    let pool = ThreadPool::builder()
        .thread_count(1)
        .on_panic(move |panic| seen.push(panic.message().map(str::to_owned)))
        .build()
        .unwrap();
    let outcome = pool.scope(|scope| {
        scope.spawn_with(TaskOptions::new().deadline_in(Duration::ZERO), || ());
        scope.spawn(|| fail("first"));
        scope.spawn(|| fail("second"));
        scope.spawn(ran.task(()));
    });
    assert_eq!(outcome, panicked("first"));
    assert_eq!(hook.take(), [Some("second".to_owned())]);
    assert_eq!(ran.count(), 1);
}

#[test]
fn without_a_panic_the_first_failure_is_given() {
    let _watchdog = watchdog();
    let (pool, source) = (ThreadPool::new(1), CancelSource::new());
    source.cancel();
    let expired = TaskOptions::new().deadline_in(Duration::ZERO);
    let both = |first: TaskOptions, second: TaskOptions| {
        pool.scope(|scope| {
            scope.spawn_with(first, || unreachable!());
            scope.spawn_with(second, || unreachable!());
        })
    };
    assert_eq!(
        both(expired.clone(), source.token().into()),
        Err(TaskError::Expired)
    );
    assert_eq!(
        both(source.token().into(), expired),
        Err(TaskError::Cancelled)
    );
}

#[test]
fn a_refused_task_runs_on_the_spawner_and_a_pinned_one_fails_under_every_policy() {
    let _watchdog = watchdog();
    for policy in POLICIES {
        let pool = one_place(policy);
        let check = |reason| {
            let mut on_worker = None;
            let inline = pool.scope(|scope| {
                scope.spawn_with(Priority::High, || on_worker = Some(this_worker::inside()));
            });
            assert_eq!((inline, on_worker), (Ok(()), Some(false)), "{policy}");
            let refused = pool.scope(|scope| scope.spawn_with(pinned(1), || unreachable!()));
            assert_eq!(refused, Err(TaskError::Rejected(reason)), "{policy}");
        };
        let gate = occupy(&pool);
        pool.post(|| ()).unwrap();
        check(RejectReason::QueueFull);
        gate.open();
        pool.shutdown();
        check(RejectReason::Stopped);
    }
}

#[test]
fn a_cleared_or_evicted_task_fails_the_scope() {
    let _watchdog = watchdog();
    let pool = one_place(RejectionPolicy::EvictLowest);
    let _gate = occupy(&pool);
    let cleared = pool.scope(|scope| {
        scope.spawn(|| unreachable!());
        pool.clear();
    });
    assert_eq!(cleared, Err(TaskError::Cancelled));
    let evicted = pool.scope(|scope| {
        scope.spawn(|| unreachable!());
        pool.post_with(Priority::High, || ()).unwrap();
    });
    assert_eq!(evicted, Err(TaskError::Evicted));
}

#[test]
fn cancel_ends_waiting_and_later_tasks_without_a_free_worker() {
    let _watchdog = watchdog();
    let (pool, drops) = (one_place(RejectionPolicy::Reject), DropCounter::new());
    let gate = occupy(&pool);
    let outcome = pool.scope(|scope| {
        scope.spawn(drops.task());
        scope.cancel();
        assert_eq!((drops.count(), pool.pending()), (1, 0));
        scope.spawn(drops.task());
        pool.post(|| ()).unwrap();
        scope.spawn(|| unreachable!("a full queue must not run it inline"));
    });
    assert_eq!((outcome, drops.count()), (Err(TaskError::Cancelled), 2));
    gate.open();
    assert_eq!(settle(&pool).cancelled, 3);
    assert_eq!(
        pool.scope(|scope| scope.cancel()),
        Err(TaskError::Cancelled)
    );
}

fn tree<'scope, P: Platform>(
    scope: &'scope Scope<'scope, '_, P>,
    depth: u32,
    nodes: &'scope AtomicUsize,
) {
    nodes.fetch_add(1, SeqCst);
    for _ in (0..2).filter(|_| depth > 0) {
        scope.spawn(move || tree(scope, depth - 1, nodes));
    }
}

#[test]
fn scopes_nest_on_one_thread_and_run_nothing_unrelated() {
    let _watchdog = watchdog();
    let (pool, nodes, unrelated) = (ThreadPool::new(1), AtomicUsize::new(0), Log::new());
    let outer = pool.scope(|outer| {
        outer.spawn(|| {
            pool.post_with(Priority::Highest, unrelated.task(()))
                .unwrap();
            pool.scope(|inner| tree(inner, 5, &nodes)).unwrap();
            assert_eq!((nodes.load(SeqCst), unrelated.count()), (63, 0));
        });
    });
    assert_eq!(outer, Ok(()));
}

#[test]
fn a_sleeping_worker_wakes_to_help_with_a_later_task() {
    mock::explore(0..60, |platform| {
        let (pool, ran_on) = (on_mock(platform, 2), Log::new());
        let owner = || {
            let inner = pool.scope(|scope| {
                scope.spawn_with(pinned(2), || {
                    platform.sleep(MOMENT);
                    // Only the owner can run this one.
                    scope.spawn_with(pinned(1), || ran_on.push(this_worker::id()));
                });
            });
            inner.unwrap();
        };
        pool.scope(|scope| scope.spawn_with(pinned(1), owner))
            .unwrap();
        assert_eq!(ran_on.take(), [Some(millpond_tests::worker(1))]);
    });
}

#[derive(Clone, Copy, Debug)]
enum Upset {
    Panic,
    Clear,
    Evict,
    Stop,
    StopWithoutDraining,
    Cancel,
}

/// Returns whether the scope failed.
fn upset_scope(platform: &MockPlatform, upset: Upset, from_worker: bool) -> bool {
    const TASKS: usize = 6;
    let pool = ThreadPool::builder()
        .thread_count(2)
        .max_queue_size(1)
        .rejection_policy(RejectionPolicy::EvictLowest)
        .drain_on_shutdown(!matches!(upset, Upset::StopWithoutDraining))
        .build_on(platform.clone());
    let pool = Arc::new(pool.unwrap());

    let (its_pool, its_platform) = (pool.clone(), platform.clone());
    let own_scope = move || {
        let (pool, platform) = (its_pool, its_platform);
        let other = pool.clone();
        let meddler = platform.spawn_thread(move || match upset {
            Upset::Clear => _ = other.clear(),
            Upset::Evict => (0..3).for_each(|_| _ = other.post_with(Priority::High, || ())),
            Upset::Stop | Upset::StopWithoutDraining => other.stop(),
            Upset::Panic | Upset::Cancel => {}
        });
        let (ran, drops) = (AtomicUsize::new(0), DropCounter::new());
        let outcome = pool.scope(|scope| {
            for index in 0..TASKS {
                let (capture, ran, platform) = (drops.token(), &ran, &platform);
                scope.spawn(move || {
                    let _capture = capture;
                    platform.yield_now();
                    ran.fetch_add(1, SeqCst);
                    match upset {
                        Upset::Panic if index == 1 => fail("upset"),
                        Upset::Cancel if index == 1 => scope.cancel(),
                        _ => {}
                    }
                });
            }
        });
        let seen = (outcome, ran.load(SeqCst), drops.count());
        meddler.join();
        seen
    };
    let (outcome, ran, dropped) = if from_worker {
        pool.submit(own_scope).join().unwrap()
    } else {
        own_scope()
    };

    assert_eq!(dropped, TASKS);
    let expected = match upset {
        Upset::Panic => panicked("upset"),
        Upset::Cancel => Err(TaskError::Cancelled),
        Upset::Clear | Upset::StopWithoutDraining if ran < TASKS => Err(TaskError::Cancelled),
        Upset::Evict if ran < TASKS => Err(TaskError::Evicted),
        _ => Ok(()),
    };
    assert_eq!(outcome, expected, "{upset:?}");
    assert!(ran == TASKS || !matches!(upset, Upset::Panic | Upset::Stop));
    pool.shutdown();
    millpond_tests::assert_balanced(&pool.metrics());
    outcome.is_err()
}

#[test]
fn no_schedule_leaves_a_silent_gap_or_a_live_capture() {
    use Upset::{Cancel, Clear, Evict, Panic, Stop, StopWithoutDraining};
    for upset in [Panic, Clear, Evict, Stop, StopWithoutDraining, Cancel] {
        for from_worker in [false, true] {
            let fails = |&seed: &u64| mock::run(seed, move |p| upset_scope(p, upset, from_worker));
            let failures = (0..60).filter(fails).count();
            // The schedules must reach the case that they are here for.
            assert_eq!(failures > 0, !matches!(upset, Stop), "{upset:?}");
        }
    }
}
