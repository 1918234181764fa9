//! A group's own queue: its bound and policies, its counters, and its life.

use std::panic::resume_unwind;

use millpond::Priority::{High, Low, Lowest, Normal};
use millpond::RejectReason::{QueueFull, Stopped};
use millpond::RejectionPolicy::{Block, CallerRuns, Discard, EvictLowest, Reject};
use millpond::mock::MockPlatform;
use millpond::{
    CancelSource, QueuePolicy, RejectionPolicy, Spawner, TaskContext, TaskError, TaskOptions,
    ThreadPool, WouldDeadlock, this_worker,
};
use millpond_tests::{
    HOUR, Ledger, Log, MockGroup, Stage, assert_balanced, block_on, eventually, millis, occupy,
    settle, watchdog, workers,
};

const SEEDS: u64 = 10;

fn bounded(stage: &Stage, bound: usize, policy: RejectionPolicy) -> MockGroup {
    let group = stage.group().max_queue_size(bound);
    group.rejection_policy(policy).build().unwrap()
}

/// Takes every free place, up to 50, and says how many there were.
fn fill(spawner: &Spawner<MockPlatform>) -> usize {
    (0..50)
        .take_while(|_| spawner.try_post(Normal, || ()).is_ok())
        .count()
}

/// A task that says, after 10 ms, whether it has been flagged.
fn watchful(stage: &Stage) -> impl FnOnce(&TaskContext<'_>) -> bool + Send + use<> {
    let work = stage.lasting(10);
    move |context| {
        work();
        context.is_cancelled()
    }
}

#[test]
fn a_bound_is_exact_and_is_by_default_the_pools_total() {
    Stage::explore(
        SEEDS,
        || workers(2).max_queue_size(3),
        |stage| {
            stage.occupy(10);
            assert_eq!(fill(&bounded(stage, 4, Reject)), 4);
            assert_eq!(fill(&stage.group().build().unwrap()), 6);
            assert_eq!(fill(&stage.spawner()), 6);
            assert_eq!(fill(&bounded(stage, 0, Reject)), 50);
            assert_eq!(stage.pending(), 66);
        },
    );
}

#[test]
fn a_group_has_its_own_order_or_else_its_pools() {
    let cases = [
        (Some(QueuePolicy::Priority), [High, Normal, Low]),
        (Some(QueuePolicy::Fifo), [Normal, High, Low]),
        (None, [Low, High, Normal]),
    ];
    for (policy, order) in cases {
        Stage::explore(
            3,
            || workers(1).queue_policy(QueuePolicy::Lifo),
            move |stage| {
                let group = policy
                    .into_iter()
                    .fold(stage.group(), |it, policy| it.queue_policy(policy));
                let (group, log) = (group.build().unwrap(), Log::new());
                stage.occupy(10);
                for priority in [Normal, High, Low] {
                    group.post_with(priority, log.task(priority)).unwrap();
                }
                group.wait_idle().unwrap();
                assert_eq!(log.take(), order);
            },
        );
    }
}

#[test]
fn each_rejection_policy_applies_whether_its_own_or_its_pools() {
    let full = || Err(TaskError::Rejected(QueueFull));
    for (policy, is_own) in [Reject, CallerRuns, Discard, Block, EvictLowest]
        .into_iter()
        .flat_map(|it| [(it, true), (it, false)])
    {
        let of_pool = if is_own { Discard } else { policy };
        Stage::explore(
            4,
            move || workers(1).rejection_policy(of_pool),
            move |stage| {
                let group = if is_own {
                    bounded(stage, 1, policy)
                } else {
                    stage.group().max_queue_size(1).build().unwrap()
                };
                stage.occupy(10);
                fill(&group);
                let outcome = group.submit(this_worker::inside).join();
                let expected = match policy {
                    CallerRuns => (Ok(false), 1),
                    Discard => (Err(TaskError::Discarded), 1),
                    Block => (Ok(true), 10),
                    _ => (full(), 1),
                };
                assert_eq!((outcome, stage.time()), expected, "{policy:?}");
                group.wait_idle().unwrap();
                assert_balanced(&group.metrics());
            },
        );
    }
}

#[test]
fn a_group_evicts_only_its_own_and_the_pool_none_of_a_groups() {
    let pool = || workers(1).max_queue_size(1).rejection_policy(EvictLowest);
    Stage::explore(SEEDS, pool, |stage| {
        let (ours, theirs) = (bounded(stage, 2, EvictLowest), bounded(stage, 1, Reject));
        stage.occupy(10);
        let spared = [
            theirs.submit_with(Lowest, || ()),
            stage.submit(|| ()),
            ours.submit_with(Low, || ()),
        ];
        let victim = ours.submit_with(Low, || ());
        ours.post_with(High, || ()).unwrap();
        assert_eq!(stage.post(|| ()).unwrap_err().reason(), QueueFull);
        assert_eq!((victim.join(), stage.time()), (Err(TaskError::Evicted), 1));
        assert_eq!(spared.map(|it| it.join()), [Ok(()), Ok(()), Ok(())]);
    });
}

#[test]
fn a_full_group_sheds_its_dead_before_it_refuses() {
    Stage::explore(
        SEEDS,
        || workers(1),
        |stage| {
            let (group, source) = (bounded(stage, 3, Reject), CancelSource::new());
            stage.occupy(10);
            group.post_with(source.token(), || ()).unwrap();
            group
                .post_with(TaskOptions::new().deadline_in(millis(2)), || ())
                .unwrap();
            assert!(group.submit(|| ()).cancel());
            group.post(|| ()).unwrap();
            source.cancel();
            stage.sleep_until(5);
            assert_eq!(
                [(); 3].map(|()| group.post(|| ()).is_ok()),
                [true, true, false]
            );
        },
    );
}

#[test]
fn an_uncapped_group_that_is_full_has_a_scopes_caller_run_the_task() {
    Stage::explore(
        SEEDS,
        || workers(1),
        |stage| {
            let group = bounded(stage, 1, Discard);
            stage.occupy(10);
            let on_worker = group.scope(|scope| {
                let tasks = [(); 3].map(|()| scope.submit(this_worker::inside));
                tasks.map(|task| task.join().unwrap())
            });
            assert_eq!(on_worker, Ok([true, false, false]));
        },
    );
}

#[test]
fn a_raised_bound_admits_waiters_and_a_lowered_one_keeps_what_is_queued() {
    Stage::explore(
        SEEDS,
        || workers(1),
        |stage| {
            let group = bounded(stage, 2, Block);
            stage.occupy(50);
            fill(&group);
            let (blocked, awaited) = (group.clone(), group.clone());
            let waiters = [
                stage.spawn(move |stage| {
                    blocked.submit(|| ());
                    stage.time()
                }),
                stage.spawn(move |stage| {
                    drop(block_on(
                        &stage.mock,
                        awaited.submit_when_ready(Normal, || ()),
                    ));
                    stage.time()
                }),
            ];
            stage.sleep_until(5);
            group.set_max_queue_size(4);
            assert_eq!(waiters.map(|it| it.join()), [5, 5]);
            group.set_max_queue_size(1);
            assert_eq!((fill(&group), group.pending()), (0, 4));
        },
    );
}

#[test]
fn a_stop_releases_a_groups_waiters_and_drains_or_cancels_its_tasks() {
    for drain in [true, false] {
        Stage::explore(
            SEEDS,
            move || workers(1).drain_on_shutdown(drain),
            move |stage| {
                let group = bounded(stage, 1, Block);
                let running = group.handle(watchful(stage));
                let (queued, inner) = (group.submit(|| ()), group.clone());
                let waiter = stage.spawn(move |_| inner.post(|| ()).unwrap_err().reason());
                stage.sleep_until(5);
                stage.stop();
                assert_eq!((waiter.join(), stage.time()), (Stopped, 5));
                assert_eq!((running.join(), queued.join().is_ok()), (Ok(!drain), drain));
                assert_eq!(stage.capped(1).post(|| ()).unwrap_err().reason(), Stopped);
            },
        );
    }
}

#[test]
fn a_groups_metrics_add_up_and_are_part_of_the_pools() {
    Stage::explore(
        SEEDS,
        || workers(1),
        |stage| {
            let group = bounded(stage, 4, EvictLowest);
            group.post(stage.lasting(10)).unwrap();
            stage.sleep_until(1);
            assert!(group.submit(|| ()).cancel());
            group.post(|| resume_unwind(Box::new(()))).unwrap();
            group
                .post_with(TaskOptions::new().deadline_in(millis(2)), || ())
                .unwrap();
            group.post_with(Low, || ()).unwrap();
            (0..3).for_each(|_| _ = group.post(|| ()));
            assert_eq!((group.metrics().pending, group.metrics().active), (4, 1));
            assert_eq!(group.metrics(), stage.metrics());
            let all = settle(stage);
            let ends = [
                all.completed,
                all.panicked,
                all.cancelled,
                all.expired,
                all.evicted,
                all.rejected,
            ];
            assert_eq!((ends, group.metrics()), ([3, 1, 1, 1, 1, 1], all));
            stage.submit(|| ()).join().unwrap();
            assert_eq!(group.metrics(), all);
        },
    );
}

#[test]
fn a_groups_cancel_all_reaches_only_its_own_and_the_pools_reaches_all() {
    for whole_pool in [false, true] {
        Stage::explore(
            SEEDS,
            || workers(3),
            move |stage| {
                let (ours, theirs) = (stage.capped(1), stage.weighted(2));
                let spawners = [ours.spawner(), theirs.spawner(), stage.spawner()];
                let running = spawners.each_ref().map(|it| it.handle(watchful(stage)));
                stage.sleep_until(1);
                let queued = spawners.each_ref().map(|it| it.submit(|| ()));
                let count = if whole_pool {
                    stage.cancel_all()
                } else {
                    ours.cancel_all()
                };
                assert_eq!(count, if whole_pool { 3 } else { 1 });
                let hit = [true, whole_pool, whole_pool];
                assert_eq!(running.map(|it| it.join().unwrap()), hit);
                assert_eq!(queued.map(|it| it.join() == Err(TaskError::Cancelled)), hit);
                assert_eq!(ours.handle(watchful(stage)).join(), Ok(false));
            },
        );
    }
}

#[test]
fn a_group_is_idle_when_its_own_tasks_have_ended() {
    Stage::explore(
        SEEDS,
        || workers(2),
        |stage| {
            let (brief, slow) = (stage.capped(1), stage.capped(1));
            (0..2).for_each(|_| brief.post(stage.lasting(5)).unwrap());
            (0..2).for_each(|_| slow.post(stage.lasting(20)).unwrap());
            brief.post_after(HOUR, || ()).unwrap();
            assert_eq!((brief.wait_idle(), stage.time()), (Ok(()), 10));
            assert_eq!(
                stage.submit(move || brief.wait_idle()).join(),
                Ok(Err(WouldDeadlock))
            );
            assert_eq!((stage.wait_idle(), stage.time()), (Ok(()), 40));
        },
    );
}

#[test]
fn a_dropped_group_still_runs_its_tasks_and_timers_under_its_cap() {
    Stage::explore(
        SEEDS,
        || workers(2),
        |stage| {
            let (lane, log) = (stage.capped(1), Log::new());
            (0..2).for_each(|name| lane.post(stage.logged(&log, name, 10)).unwrap());
            lane.post_after(millis(50), stage.logged(&log, 2, 10))
                .unwrap();
            lane.post_after(millis(51), stage.logged(&log, 3, 10))
                .unwrap();
            drop(lane);
            stage.sleep_until(100);
            assert_eq!(log.take(), [(0, 0), (1, 10), (2, 50), (3, 60)]);
        },
    );
}

/// A pool whose workers, and the calling thread, report to one ledger.
pub fn counted_pool() -> (ThreadPool, &'static Ledger) {
    let ledger: &Ledger = Box::leak(Box::default());
    ledger.enrol();
    let pool = workers(1).on_thread_start(move |_| ledger.enrol());
    let pool = pool.build().unwrap();
    pool.submit(|| ()).join().unwrap();
    (pool, ledger)
}

#[test]
fn an_idle_group_takes_at_most_a_kibibyte_and_a_dropped_one_nothing() {
    const GROUPS: isize = 100_000;
    let _watchdog = watchdog();
    let (pool, ledger) = counted_pool();
    let before = ledger.live_bytes();
    let build = |n: isize| pool.group().name(format!("tenant {n}")).weight(3).build();
    let groups = Vec::from_iter((0..GROUPS).map(|n| build(n).unwrap()));
    let each = || (ledger.live_bytes() - before) / GROUPS;
    assert!(each() <= 1024, "{} bytes each when new", each());
    groups.iter().for_each(|it| it.post(|| ()).unwrap());
    settle(&pool);
    eventually("each takes at most 1 KiB after use", || each() <= 1024);
    drop(groups);
    // The worker may still be going through its list of queues to trim.
    eventually("nothing is kept", || {
        ledger.live_bytes() - before <= 256 << 10
    });
}

#[test]
fn groups_that_are_dropped_while_busy_leave_nothing() {
    let _watchdog = watchdog();
    let (pool, ledger) = counted_pool();
    let round = || {
        let gate = occupy(&pool);
        for n in 0..2_000 {
            let group = pool.group().max_running(n % 2).max_queue_delay(HOUR);
            let group = if n % 3 == 0 { group.weight(2) } else { group };
            let group = group.build().unwrap();
            group.post(|| ()).unwrap();
            assert!(group.submit(|| ()).cancel());
            assert!(group.post_after(HOUR, || ()).unwrap().cancel());
        }
        gate.open();
        settle(&pool);
        // The worker has then let go of the last group.
        pool.submit(|| ()).join().unwrap();
        ledger.live_bytes()
    };
    let (first, ..) = (round(), round(), round());
    eventually("later rounds have added nothing", || {
        ledger.live_bytes() - first <= 16 << 10
    });
}
