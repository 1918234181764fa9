//! However a pool spares its clock, it is on time when a run of tiny tasks turns into long ones.

use std::time::Duration;

use millpond::{Priority, TaskOptions};
use millpond_tests::{Death, HOUR, Kind, Log, OnDrop, Plan, Rig, millis};

const LONG: Duration = millis(10);
const DUE: Duration = millis(35);

#[derive(Clone, Copy, Debug)]
enum Load {
    /// Everything is queued at the start.
    Backlog,
    /// Each task posts the next.
    Chain,
}

/// Runs several hundred tasks that take no time, and then 20 long ones.
fn start(rig: &Rig, load: Load) {
    fn work(rig: &Rig, left: u64) {
        if left < 20 {
            rig.mock.sleep(LONG);
        }
    }
    fn link(rig: Rig, left: u64) {
        let post = rig.clone();
        let task = move || {
            work(&rig, left);
            if left > 0 {
                link(rig, left - 1);
            }
        };
        post.try_post(TaskOptions::new(), task).unwrap();
    }
    // No stride between readings of the clock divides them all.
    let tasks = 500 + 337 * rig.mock.seed();
    match load {
        Load::Chain => link(rig.clone(), tasks),
        Load::Backlog => (0..tasks).rev().for_each(|left| {
            let inner = rig.clone();
            (rig.try_post(TaskOptions::new(), move || work(&inner, left))).unwrap();
        }),
    }
}

/// Runs `scenario` under each load, with and without the means to start another thread.
fn each_load(kind: Kind, scenario: fn(&Rig, Load)) {
    let plan = Plan::new(kind).seeds(3);
    let refused = Plan {
        refuses_threads: true,
        ..plan
    };
    if kind != Kind::Cpu {
        plan.explore(Load::Chain, scenario);
    }
    if kind != Kind::Static {
        plan.explore(Load::Backlog, scenario);
        refused.explore(Load::Backlog, scenario);
    }
}

fn stamp(rig: &Rig, times: &Log<Duration>) -> impl Fn() + Send + use<> {
    let (mock, times) = (rig.mock.clone(), times.clone());
    move || times.push(mock.elapsed())
}

#[track_caller]
fn assert_within_one_task(time: Duration, due: Duration) {
    assert!((due..=due + LONG).contains(&time), "{time:?} for {due:?}");
}

#[test]
fn timers_wait_for_one_task_at_most() {
    for kind in Kind::PER_WORKER {
        each_load(kind, |rig, load| {
            let times = Log::new();
            rig.occupy(millis(1));
            rig.post_every(DUE, stamp(rig, &times));
            start(rig, load);
            rig.sleep_until(3 * DUE + 2 * LONG);
            let times = times.take();
            assert_eq!(times.len(), 3, "{times:?}");
            for (tick, time) in (1..).zip(times) {
                assert_within_one_task(time, tick * DUE);
            }
            rig.sleep_until(DUE * 10);
        });
    }
}

#[test]
fn a_timer_that_is_set_ahead_of_a_far_off_one_waits_for_one_task_at_most() {
    for kind in Kind::PER_WORKER {
        each_load(kind, |rig, load| {
            let times = Log::new();
            rig.occupy(millis(1));
            rig.post_after(HOUR, || ());
            start(rig, load);
            rig.sleep_until(LONG);
            rig.post_after(DUE - LONG, stamp(rig, &times));
            rig.sleep_until(DUE * 10);
            assert_within_one_task(times.take()[0], DUE);
        });
    }
}

#[test]
fn an_expired_task_waits_for_one_task_at_most() {
    for kind in Kind::ALL {
        each_load(kind, |rig, load| {
            let times = Log::new();
            rig.occupy(millis(1));
            start(rig, load);
            let capture = OnDrop::new(stamp(rig, &times));
            let options = rig.dying(Death::Deadline, DUE).priority(Priority::Lowest);
            rig.submit(options, move || drop(capture));
            rig.sleep_until(DUE * 10);
            assert_within_one_task(times.take()[0], DUE);
        });
    }
}
