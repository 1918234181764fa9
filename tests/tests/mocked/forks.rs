//! `join`: who runs a fork, and when.

use std::panic::{AssertUnwindSafe, catch_unwind};

use millpond::Priority::{High, Low};
use millpond::{CancelSource, Priority, join, this_worker};
use millpond_tests::{Crowd, HOUR, Log, Stage, settle, tree, workers};

const SEEDS: u64 = 30;

/// Calls `bottom` below `depth` joins, whose second halves do nothing.
fn beneath(depth: u32, bottom: &(dyn Fn() + Sync)) {
    match depth {
        0 => bottom(),
        _ => _ = join(|| beneath(depth - 1, bottom), || ()),
    }
}

fn on(count: usize, scenario: impl Fn(&Stage) + Send + Sync + 'static) {
    Stage::explore(SEEDS, move || workers(count), scenario);
}

#[test]
fn two_long_halves_run_side_by_side_at_any_depth() {
    for depth in [0, 1, 4, 20] {
        on(2, move |stage| {
            stage.join(|| beneath(depth, &|| tree(1, &stage.lasting(10))), || ());
            assert_eq!(stage.time(), 10);
        });
    }
}

#[test]
fn two_long_halves_run_side_by_side_after_many_tiny_joins() {
    on(2, |stage| {
        let tiny = || tree(7, &|| stage.mock.yield_now());
        stage.join(|| (tiny(), tree(1, &stage.lasting(10))), || ());
        assert!(stage.time() <= 11, "{}", stage.time());
    });
}

#[test]
fn a_stopped_pool_still_shares_the_forks_of_its_last_task() {
    on(2, |stage| {
        stage.join(|| (stage.stop(), tree(1, &stage.lasting(10))), || ());
        assert_eq!(stage.time(), 10);
    });
}

#[test]
fn a_tree_uses_every_worker_and_is_one_submission() {
    on(4, |stage| {
        let half = || tree(1, &stage.lasting(10));
        stage.join(half, half);
        assert_eq!((stage.time(), settle(stage).submitted), (10, 1));
    });
}

#[test]
fn a_waiting_joiner_leaves_a_queued_task_to_another_thread() {
    on(2, |stage| {
        let a = || {
            stage.sleep_until(1);
            let inner = stage.clone();
            (
                this_worker::id(),
                stage.submit_with(High, move || (this_worker::id(), inner.time())),
            )
        };
        let b = || {
            stage.sleep_until(5);
            tree(1, &stage.lasting(10));
            stage.time()
        };
        let ((joiner, queued), end) = stage.join(a, b);
        let (runner, start) = queued.join().unwrap();
        assert_ne!(runner, joiner);
        assert_eq!((start, end), (1, 15));
    });
}

#[test]
fn a_fork_waits_among_the_tasks_at_its_own_priority() {
    let starts = |forker: Priority, rival: Priority, expected: [(&'static str, u64); 2]| {
        on(2, move |stage| {
            let log = Log::new();
            let a = || {
                stage
                    .post_with(rival, stage.logged(&log, "task", 5))
                    .unwrap();
                stage.sleep_until(50);
            };
            stage.post(stage.lasting(10)).unwrap();
            stage.sleep_until(1);
            stage.with(forker).join(a, stage.logged(&log, "fork", 5));
            assert_eq!(log.take(), expected);
        });
    };
    starts(Low, High, [("task", 10), ("fork", 15)]);
    starts(High, Low, [("fork", 10), ("task", 15)]);
}

#[test]
fn forks_obey_their_groups_cap() {
    for cap in [1, 2] {
        on(4, move |stage| {
            let (group, crowd) = (stage.capped(cap), Crowd::default());
            let half = || tree(2, &crowd.task(stage.lasting(10)));
            group.join(half, half);
            assert_eq!((crowd.most(), stage.time()), (cap, 80 / cap as u64));
        });
    }
}

#[test]
fn a_stolen_fork_is_charged_to_its_group() {
    on(2, |stage| {
        let group = stage.weighted(1);
        group.join(stage.lasting(10), stage.lasting(10));
        settle(stage);
        assert_eq!((stage.time(), group.busy_time().as_millis()), (10, 20));
    });
}

#[test]
fn a_pool_falls_silent_after_its_forks() {
    on(3, |stage| {
        stage.join(|| tree(6, &|| stage.mock.yield_now()), || ());
        // By then any spare has ended.
        stage.sleep_until(11_000);
        let readings = stage.clock_readings();
        stage.mock.sleep(HOUR);
        assert_eq!(stage.clock_readings(), readings);
    });
}

#[test]
fn a_join_that_is_refused_or_cleared_runs_on_its_caller() {
    Stage::explore(
        SEEDS,
        || workers(1).max_queue_size(1),
        |stage| {
            let where_run = |stage: &Stage| stage.join(this_worker::inside, this_worker::inside);
            assert_eq!(where_run(stage), (true, true));
            stage.occupy(10);
            let cleared = stage.spawn(where_run);
            stage.sleep_until(2);
            assert_eq!(where_run(stage), (false, false));
            assert_eq!(stage.clear(), 1);
            assert_eq!(cleared.join(), (false, false));
            stage.shutdown();
            assert_eq!(where_run(stage), (false, false));
        },
    );
}

#[test]
fn tokens_and_deadlines_do_not_touch_a_join() {
    on(2, |stage| {
        let source = CancelSource::new();
        source.cancel();
        let options = millpond::TaskOptions::from(source.token()).deadline_at(stage.now());
        let inside = this_worker::inside;
        assert_eq!(stage.with(options).join(inside, inside), (true, true));
    });
}

#[test]
fn a_panic_is_resumed_once_both_halves_have_ended_and_the_first_halfs_wins() {
    for (a, b) in [(true, false), (false, true), (true, true)] {
        for (a_takes, b_takes) in [(1, 10), (10, 1)] {
            on(2, move |stage| {
                let half = |name: &'static str, takes, panics| {
                    move || {
                        stage.lasting(takes)();
                        if panics {
                            std::panic::resume_unwind(Box::new(name));
                        }
                    }
                };
                let both = || stage.join(half("a", a_takes, a), half("b", b_takes, b));
                let payload = catch_unwind(AssertUnwindSafe(both)).unwrap_err();
                assert_eq!(payload.downcast_ref(), Some(if a { &"a" } else { &"b" }));
                assert_eq!(stage.time(), 10);
            });
        }
    }
}

#[test]
fn outside_any_pool_both_halves_run_in_order() {
    let log = Log::new();
    assert_eq!(
        join(
            || {
                log.push(1);
                'a'
            },
            || {
                log.push(2);
                'b'
            }
        ),
        ('a', 'b')
    );
    assert_eq!(log.take(), [1, 2]);
}

#[test]
fn a_group_that_goes_with_an_invitation_unanswered_spoils_no_later_join() {
    on(2, |stage| {
        let leaf = stage.lasting(1);
        stage.capped(1).post(move || tree(1, &leaf)).unwrap();
        stage.sleep_until(5);
        for worker in (0..2).map(millpond::WorkerId::from_index) {
            let leaf = stage.lasting(10);
            let forked = stage.with(worker).submit(move || tree(1, &leaf));
            forked.join().unwrap();
        }
        assert_eq!(stage.time(), 25);
    });
}
