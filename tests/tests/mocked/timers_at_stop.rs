//! Timed work that was not due at a stop never runs, however long the stop takes.

use millpond::TaskOptions;
use millpond_tests::{HOUR, Kind, Log, OnDrop, Plan, Rig, SECOND};

/// What the stop has to drop, which takes a minute.
#[derive(Clone, Copy, Debug)]
enum Slow {
    EarlierTimer,
    LaterTimer,
    QueuedTask,
}

fn nothing_runs_after_the_stop(rig: &Rig, slow: Slow) {
    let (runs, capture) = (Log::new(), OnDrop::new(rig.lasting(60 * SECOND)));
    let slow_to_drop = || drop(capture);
    rig.occupy(SECOND);
    match slow {
        Slow::EarlierTimer => _ = rig.post_after(2 * SECOND, slow_to_drop),
        Slow::LaterTimer => _ = rig.post_after(HOUR, slow_to_drop),
        Slow::QueuedTask => _ = rig.submit(TaskOptions::new(), slow_to_drop),
    }
    rig.post_after(5 * SECOND, runs.task("delayed"));
    let ticks = runs.clone();
    rig.post_every(5 * SECOND, move || ticks.push("periodic"));

    // A second stop, which finds the timers overdue, must not take them for accepted work.
    let second = rig.spawn(|rig| {
        rig.sleep_until(10 * SECOND);
        rig.shutdown();
    });
    rig.stop();
    second.join();
    assert_eq!(runs.take(), [""; 0]);
}

#[test]
fn a_timer_that_comes_due_while_a_stop_drops_other_work_never_runs() {
    for kind in Kind::PER_WORKER {
        for drain in [true, false] {
            for slow in [Slow::EarlierTimer, Slow::LaterTimer, Slow::QueuedTask] {
                let plan = Plan::new(kind).workers(2);
                Plan { drain, ..plan }.explore(slow, nothing_runs_after_the_stop);
            }
        }
    }
}

#[test]
fn a_timer_that_was_due_at_a_slow_stop_still_runs() {
    for kind in Kind::PER_WORKER {
        Plan::new(kind).explore((), |rig, ()| {
            let (runs, capture) = (Log::new(), OnDrop::new(rig.lasting(60 * SECOND)));
            rig.occupy(10 * SECOND);
            rig.post_after(SECOND, runs.task(()));
            rig.post_after(HOUR, || drop(capture));
            rig.sleep_until(2 * SECOND);
            rig.shutdown();
            assert_eq!(runs.count(), 1);
        });
    }
}
