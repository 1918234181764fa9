//! Work that is cancelled at an awkward moment is counted as cancelled, and as nothing else.

use millpond::{TaskError, Timer};
use millpond_tests::{HOUR, Kind, Log, Plan, Rig, SECOND};

#[test]
fn a_cancelled_scopes_task_is_not_counted_as_run_by_its_caller() {
    for stopped in [true, false] {
        let plan = Plan::new(Kind::Thread).bound(1);
        plan.explore(stopped, |rig, stopped| {
            if stopped {
                rig.stop();
            } else {
                rig.occupy(HOUR);
                rig.fill(SECOND);
            }
            let outcome = rig.thread_pool().scope(|scope| {
                scope.spawn(|| ());
                scope.cancel();
                scope.spawn(|| ());
            });
            assert_eq!(outcome, Err(TaskError::Cancelled));
            let m = rig.metrics();
            assert_eq!((m.caller_runs, m.completed, m.cancelled), (1, 1, 1));
        });
    }
}

#[track_caller]
fn assert_one_run_and_one_cancellation(rig: &Rig) {
    rig.sleep_until(HOUR);
    let m = rig.metrics();
    assert_eq!((m.submitted, m.completed, m.cancelled), (2, 1, 1));
}

#[test]
fn a_periodic_timer_counts_as_cancelled_once_whether_or_not_it_was_running() {
    for kind in Kind::PER_WORKER {
        // After its run, as the run ends, and during it.
        for cancelled_at in [15, 14, 12] {
            Plan::new(kind).explore(cancelled_at, |rig, cancelled_at| {
                let timer = rig.post_every(10 * SECOND, rig.lasting(4 * SECOND));
                rig.sleep_until(cancelled_at * SECOND);
                assert!(timer.cancel() && !timer.cancel());
                assert_one_run_and_one_cancellation(rig);
            });
        }
    }
}

#[test]
fn a_periodic_timer_that_cancels_itself_counts_as_cancelled() {
    for kind in Kind::PER_WORKER {
        Plan::new(kind).explore((), |rig, ()| {
            let timer = Log::<Timer>::new();
            let own = timer.clone();
            timer.push(rig.post_every(SECOND, move || assert!(own.take()[0].cancel())));
            assert_one_run_and_one_cancellation(rig);
        });
    }
}
