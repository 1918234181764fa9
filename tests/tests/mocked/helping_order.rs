//! Helping overrides the order of pinned tasks, so an affinity is not a serial lane.

use millpond::TaskOptions;
use millpond_tests::{Kind, Log, Plan, Rig, SECOND, Wait, pinned};

/// On worker 1, queues a pinned task and then calls `wait_for_second`, which queues another.
fn order(rig: &Rig, wait_for_second: fn(&Rig, TaskOptions, Log<&'static str>)) -> String {
    let log = Log::new();
    let (inner, order) = (rig.clone(), log.clone());
    rig.submit(pinned(1), move || {
        inner.submit(pinned(1), order.task("first"));
        wait_for_second(&inner, pinned(1), order.clone());
        order.push("waiter");
    });
    rig.sleep_until(10 * SECOND);
    log.take().join(", ")
}

#[test]
fn a_joined_task_runs_inside_its_joiner_and_ahead_of_those_pinned_before_it() {
    for kind in Kind::PER_WORKER {
        Plan::new(kind).workers(2).explore((), |rig, ()| {
            let order = order(rig, |rig, options, log| {
                rig.submit(options, log.task("second")).join().unwrap();
            });
            assert_eq!(order, "second, waiter, first");
        });
    }
}

#[test]
fn a_scoped_task_runs_inside_its_owner_and_ahead_of_those_pinned_before_it() {
    Plan::new(Kind::Thread).workers(2).explore((), |rig, ()| {
        let order = order(rig, |rig, options, log| {
            let pool = rig.thread_pool();
            pool.scope(|scope| scope.spawn_with(options, log.task("second")))
                .unwrap();
        });
        assert_eq!(order, "second, waiter, first");
    });
}

#[test]
fn waiting_from_outside_the_pool_keeps_the_order_of_pinned_tasks() {
    for kind in Kind::PER_WORKER {
        for wait in Wait::ALL {
            Plan::new(kind).workers(2).explore(wait, |rig, wait| {
                rig.occupy_worker(0, SECOND);
                let log = Log::new();
                let [_, second] = [1, 2].map(|n| rig.submit(pinned(1), log.task(n)));
                rig.wait(wait, second).unwrap();
                assert_eq!(log.take(), [1, 2]);
            });
        }
    }
}
