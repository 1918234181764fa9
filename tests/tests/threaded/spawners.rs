//! Spawners: their life, their options, and the running task's own.

use std::sync::mpsc;

use millpond::Priority::{High, Highest, Low, Normal};
use millpond::RejectReason::{QueueFull, Stopped};
use millpond::TaskError::{Cancelled, Expired};
use millpond::{
    CancelSource, CpuPool, Group, RejectionPolicy, Spawner, TaskError, TaskOptions, ThreadPool,
    this_worker,
};
use millpond_core::StaticCancelSource;
use millpond_tests::{DropCounter, Gate, Log, Stage, millis, watchdog, worker, workers};

const SEEDS: u64 = 10;

fn current() -> Spawner {
    Spawner::current().unwrap()
}

/// Starts work in every way, as a library that takes any pool might.
fn use_every_way(spawner: &Spawner) {
    assert_eq!(spawner.submit(|| 1).join(), Ok(1));
    assert_eq!(spawner.try_submit(High, || 2).unwrap().join(), Ok(2));
    assert_eq!(spawner.handle(|it| it.is_cancelled()).join(), Ok(false));
    assert_eq!(
        smol::block_on(spawner.submit_when_ready(Low, || 3)).join(),
        Ok(3)
    );
    assert_eq!(spawner.parallel_map(&[1, 2], |n| n * 2), Ok(vec![2, 4]));
}

#[test]
fn one_type_serves_both_pools_and_their_groups() {
    fn shareable<T: Clone + Send + Sync + 'static>() {}
    shareable::<(Spawner, Group)>();
    let _watchdog = watchdog();
    let (threads, cpu) = (ThreadPool::new(2), CpuPool::new(2));
    use_every_way(&threads.spawner());
    use_every_way(&cpu.spawner());
    use_every_way(&threads.group().weight(2).build().unwrap());
    let lane = cpu.group().name("lane").max_running(1).build().unwrap();
    use_every_way(&lane);
    assert_eq!(lane.name(), Some("lane"));
}

#[test]
fn a_cpu_pool_has_scopes_loops_and_timers() {
    let _watchdog = watchdog();
    let (pool, mut borrowed) = (CpuPool::new(2), 0);
    pool.scope(|scope| scope.spawn(|| borrowed = 7)).unwrap();
    pool.parallel_for(0..9, |_| assert_eq!(borrowed, 7))
        .unwrap();
    assert_eq!(
        pool.parallel_reduce(&[1, 2, 3], 0, |n| n * 2, |a, b| a + b),
        Ok(12)
    );
    let (sender, receiver) = mpsc::channel();
    let ticks = sender.clone();
    pool.post_after(millis(1), move || sender.send("due").unwrap())
        .unwrap();
    assert_eq!(receiver.recv(), Ok("due"));
    let timer = pool
        .post_every(millis(1), move || _ = ticks.send("tick"))
        .unwrap();
    assert_eq!(receiver.iter().take(3).count(), 3);
    assert!(timer.cancel());
}

#[test]
fn a_spawner_keeps_no_pool_running_and_then_refuses() {
    let _watchdog = watchdog();
    let (pool, drops) = (ThreadPool::new(2), DropCounter::new());
    let spawners = [pool.with(High), pool.group().build().unwrap().spawner()];
    spawners
        .iter()
        .for_each(|it| it.post(drops.task()).unwrap());
    drop(pool);
    assert_eq!(drops.count(), 2);
    for spawner in spawners {
        assert_eq!(spawner.post(|| ()).unwrap_err().reason(), Stopped);
        assert_eq!(
            spawner.submit(|| ()).join(),
            Err(TaskError::Rejected(Stopped))
        );
        assert!(spawner.post_after(millis(1), || ()).is_err());
        assert_eq!(
            spawner.parallel_map(&[()], |()| this_worker::inside()),
            Ok(vec![false])
        );
    }
}

#[test]
fn dropping_a_spawner_or_a_group_never_blocks() {
    Stage::explore(
        SEEDS,
        || workers(1),
        |stage| {
            stage.spawner().post(stage.lasting(10)).unwrap();
            stage.capped(1).post(stage.lasting(10)).unwrap();
            assert_eq!(stage.time(), 0);
        },
    );
}

#[test]
fn try_submit_ignores_the_policy_and_hands_the_closure_back() {
    let pool = || {
        workers(1)
            .max_queue_size(1)
            .rejection_policy(RejectionPolicy::Block)
    };
    Stage::explore(SEEDS, pool, |stage| {
        stage.occupy(10);
        let accepted = stage.try_submit(Normal, || 1).unwrap();
        let refused = stage.try_submit(Normal, || 2).unwrap_err();
        assert_eq!((refused.reason(), stage.time()), (QueueFull, 1));
        assert_eq!((refused.into_inner()(), accepted.join()), (2, Ok(1)));
    });
}

#[test]
fn a_calls_option_wins_over_a_spawners_and_a_later_spawners_over_an_earlier() {
    Stage::explore(
        SEEDS,
        || workers(1),
        |stage| {
            let (urgent, log) = (stage.with(High), Log::new());
            stage.occupy(10);
            urgent.post_with(Low, log.task("low")).unwrap();
            urgent.root().post(log.task("root")).unwrap();
            urgent.post_with(Normal, log.task("normal")).unwrap();
            urgent
                .with(TaskOptions::new())
                .post(log.task("high"))
                .unwrap();
            urgent.with(Highest).post(log.task("highest")).unwrap();
            stage.wait_idle().unwrap();
            assert_eq!(log.take(), ["highest", "high", "root", "normal", "low"]);
        },
    );
}

#[test]
fn scopes_and_loops_have_their_spawners_priority() {
    Stage::explore(
        SEEDS,
        || workers(1),
        |stage| {
            let (urgent, log) = (stage.with(High), Log::new());
            stage.occupy(10);
            (0..2).for_each(|_| stage.post(stage.lasting(100)).unwrap());
            urgent
                .scope(|scope| scope.spawn(stage.logged(&log, "scoped", 0)))
                .unwrap();
            stage.sleep_until(20);
            urgent
                .parallel_for(0..1, |_| log.push(("loop", stage.time())))
                .unwrap();
            assert_eq!(log.take(), [("scoped", 10), ("loop", 110)]);
        },
    );
}

#[test]
fn a_spawners_deadline_counts_from_each_submission() {
    Stage::explore(
        SEEDS,
        || workers(1),
        |stage| {
            let hasty = stage.with(TaskOptions::new().deadline_in(millis(10)));
            stage.occupy(100);
            assert_eq!(
                (hasty.submit(|| ()).join(), stage.time()),
                (Err(Expired), 11)
            );
            assert_eq!(
                (hasty.parallel_for(0..3, |_| ()), stage.time()),
                (Err(Expired), 21)
            );
        },
    );
}

#[test]
fn loops_ignore_a_spawners_affinity_and_tasks_do_not() {
    Stage::explore(
        SEEDS,
        || workers(2),
        |stage| {
            let (pinned, work) = (stage.with(worker(2)), stage.lasting(10));
            assert_eq!(pinned.submit(this_worker::id).join(), Ok(Some(worker(2))));
            pinned.parallel_for(0..2, |_| work()).unwrap();
            assert_eq!(stage.time(), 10);
        },
    );
}

#[test]
fn tokens_add_up() {
    for cancelled in 0..3 {
        Stage::explore(
            SEEDS,
            || workers(1),
            move |stage| {
                let sources = [(); 3].map(|()| CancelSource::new());
                let [outer, inner, own] = sources.each_ref().map(CancelSource::token);
                let (spawner, work) = (stage.with(outer).with(inner), stage.lasting(10));
                let running = spawner.handle_with(own.clone(), move |it| {
                    work();
                    it.is_cancelled()
                });
                let queued = spawner.submit_with(own, || ());
                stage.sleep_until(5);
                sources[cancelled].cancel();
                assert_eq!((queued.join(), stage.time()), (Err(Cancelled), 5));
                assert_eq!(running.join(), Ok(true));
                assert_eq!(sources.iter().filter(|it| it.is_cancelled()).count(), 1);
            },
        );
    }
}

#[test]
fn a_static_token_adds_up_too() {
    static SOURCE: StaticCancelSource = StaticCancelSource::new();
    let pool = ThreadPool::new(1);
    let spawner = pool.with(SOURCE.token()).with(CancelSource::new().token());
    assert_eq!(spawner.submit(|| ()).join(), Ok(()));
    SOURCE.cancel();
    assert_eq!(spawner.submit(|| ()).join(), Err(Cancelled));
}

#[test]
fn root_sheds_the_token_and_the_group() {
    Stage::explore(
        SEEDS,
        || workers(1),
        |stage| {
            let (lane, request) = (stage.capped(1), CancelSource::new());
            let spawner = lane.with(request.token());
            request.cancel();
            assert_eq!(spawner.parallel_for(0..1, |_| ()), Err(Cancelled));
            assert_eq!(spawner.root().submit(|| ()).join(), Ok(()));
            assert_eq!(lane.metrics().completed, 0);
        },
    );
}

#[test]
fn timed_work_takes_a_spawners_token_and_group_but_not_its_deadline() {
    for in_group in [false, true] {
        Stage::explore(
            SEEDS,
            || workers(1),
            move |stage| {
                let (tenant, source, log) = (stage.weighted(1), CancelSource::new(), Log::new());
                let base = if in_group {
                    tenant.spawner()
                } else {
                    stage.spawner()
                };
                let spawner = base
                    .with(source.token())
                    .with(TaskOptions::new().deadline_in(millis(1)));
                spawner
                    .post_every(millis(10), stage.logged(&log, "tick", 2))
                    .unwrap();
                spawner
                    .post_after(millis(30), stage.logged(&log, "once", 2))
                    .unwrap();
                stage.sleep_until(25);
                source.cancel();
                stage.sleep_until(100);
                assert_eq!(log.take(), [("tick", 10), ("tick", 20)]);
                assert_eq!(tenant.busy_time().as_millis(), if in_group { 4 } else { 0 });
            },
        );
    }
}

#[test]
fn there_is_no_current_spawner_outside_a_task_or_on_another_platform() {
    assert!(Spawner::current().is_none());
    Stage::explore(
        1,
        || workers(1),
        |stage| {
            assert_eq!(
                stage.submit(|| Spawner::current().is_none()).join(),
                Ok(true)
            );
        },
    );
}

#[test]
fn nested_work_inherits_priority_but_a_call_on_the_pool_does_not() {
    let _watchdog = watchdog();
    let (pool, log) = (ThreadPool::new(1), Log::new());
    for (priority, order) in [(High, ["nested", "plain"]), (Low, ["plain", "nested"])] {
        let (direct, nested, plain) = (pool.spawner(), log.task("nested"), log.task("plain"));
        let outer = move || {
            let spawner = current();
            if priority == High {
                direct.post(plain).unwrap();
                spawner.post(nested).unwrap();
            } else {
                spawner.post(nested).unwrap();
                direct.post(plain).unwrap();
            }
        };
        pool.post_with(priority, outer).unwrap();
        pool.wait_idle().unwrap();
        assert_eq!(log.take(), order);
    }
}

#[test]
fn nested_work_inherits_the_token_and_the_group() {
    let _watchdog = watchdog();
    let (pool, source) = (CpuPool::new(2), CancelSource::new());
    let lane = pool.group().max_running(1).build().unwrap();
    let request = lane.with(source.token());
    let of_task = request
        .submit(|| current().submit(current).join())
        .join()
        .unwrap()
        .unwrap();
    let of_chunk = request
        .parallel_map(&[()], |()| current())
        .unwrap()
        .remove(0);
    let (sender, receiver) = mpsc::channel();
    request
        .post_after(millis(0), move || sender.send(current()).unwrap())
        .unwrap();
    let of_timer = receiver.recv().unwrap();
    source.cancel();
    for spawner in [of_task, of_chunk, of_timer] {
        assert_eq!(spawner.submit(|| ()).join(), Err(Cancelled));
    }
    assert_eq!(lane.metrics().cancelled, 3);
    assert_eq!(
        pool.submit(|| current().submit(|| ()).join()).join(),
        Ok(Ok(()))
    );
}

#[test]
fn a_helped_task_inherits_nothing_from_its_helper() {
    let _watchdog = watchdog();
    let (pool, source) = (ThreadPool::new(1), CancelSource::new());
    let group = pool.group().build().unwrap();
    let outer = || (current().root().submit(current).join().unwrap(), current());
    let (helped, helper) = group.submit_with(source.token(), outer).join().unwrap();
    source.cancel();
    assert_eq!(helped.submit(|| ()).join(), Ok(()));
    assert_eq!(helper.submit(|| ()).join(), Err(Cancelled));
    group.wait_idle().unwrap();
    assert_eq!(group.metrics().submitted, 2);
}

#[test]
fn a_task_that_runs_inline_has_its_own_pool_as_current() {
    let _watchdog = watchdog();
    let inline = workers(1).rejection_policy(RejectionPolicy::CallerRuns);
    let (host, stopped) = (ThreadPool::new(1), inline.build().unwrap());
    stopped.shutdown();
    let spawner = stopped.spawner();
    let outer = move || spawner.submit(|| current().post(|| ()).unwrap()).join();
    assert_eq!(host.submit(outer).join(), Ok(Ok(())));
    assert_eq!(
        (host.metrics().submitted, stopped.metrics().submitted),
        (1, 2)
    );
}

#[test]
fn a_dropped_groups_task_can_still_add_to_it() {
    let _watchdog = watchdog();
    let (pool, gate, log) = (ThreadPool::new(2), Gate::new(), Log::new());
    let (lane, wait) = (pool.group().max_running(1).build().unwrap(), gate.waiter());
    let (nested, end) = (log.task("nested"), log.task("outer"));
    lane.post(move || (wait(), current().post(nested).unwrap(), end()).0)
        .unwrap();
    drop(lane);
    gate.open();
    pool.wait_idle().unwrap();
    assert_eq!(log.take(), ["outer", "nested"]);
}
