//! A group's cap: serial lanes, running inline, helping, and scopes, loops and timers under it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use millpond::RejectReason::{QueueFull, Stopped};
use millpond::RejectionPolicy::{Block, CallerRuns};
use millpond::{Priority, RejectionPolicy, TaskError, TaskOptions, this_worker};
use millpond_tests::{Crowd, Log, MockGroup, Stage, millis, workers};

const SEEDS: u64 = 15;

/// A serial lane with one place in its queue.
fn narrow_lane(stage: &Stage, policy: RejectionPolicy) -> MockGroup {
    let lane = stage.group().max_running(1).max_queue_size(1);
    lane.rejection_policy(policy).build().unwrap()
}

/// Gives a narrow lane work from 0 until 20, and returns at 1 with its queue full.
fn fill(stage: &Stage, lane: &MockGroup, crowd: &Crowd) {
    lane.post(crowd.task(stage.lasting(10))).unwrap();
    stage.sleep_until(1);
    lane.post(crowd.task(stage.lasting(10))).unwrap();
}

#[test]
fn a_cap_is_reached_and_never_passed() {
    for (cap, most) in [(0, 4), (1, 1), (2, 2), (3, 3), (9, 4)] {
        Stage::explore(
            5,
            || workers(4),
            move |stage| {
                let (group, crowd) = (stage.capped(cap), Crowd::default());
                (0..12).for_each(|_| group.post(crowd.task(stage.lasting(10))).unwrap());
                group.wait_idle().unwrap();
                assert_eq!((crowd.most(), stage.time()), (most, 120 / most as u64));
            },
        );
    }
}

#[test]
fn a_capped_group_holds_no_worker_while_it_waits() {
    Stage::explore(
        SEEDS,
        || workers(2),
        |stage| {
            let lane = stage.capped(1);
            (0..3).for_each(|_| lane.post_with(Priority::High, stage.lasting(10)).unwrap());
            stage.sleep_until(1);
            assert_eq!((stage.metrics().active, lane.pending()), (1, 2));
            stage.submit(|| ()).join().unwrap();
            assert_eq!(stage.time(), 1);
        },
    );
}

#[test]
fn a_lane_runs_in_queue_order_on_whichever_worker_is_free() {
    Stage::explore(
        SEEDS,
        || workers(2),
        |stage| {
            let (lane, log) = (stage.capped(1), Log::new());
            let first = lane.submit(this_worker::id).join().unwrap().unwrap();
            stage.post_with(first, stage.lasting(100)).unwrap();
            (0..4).for_each(|name| lane.post(stage.logged(&log, name, 5)).unwrap());
            lane.wait_idle().unwrap();
            assert_eq!(log.take(), [(0, 0), (1, 5), (2, 10), (3, 15)]);
        },
    );
}

#[test]
fn caller_runs_refuses_under_a_cap() {
    Stage::explore(
        SEEDS,
        || workers(2),
        |stage| {
            let lane = narrow_lane(stage, CallerRuns);
            fill(stage, &lane, &Crowd::default());
            assert_eq!(lane.post(|| ()).unwrap_err().reason(), QueueFull);
            stage.shutdown();
            assert_eq!(lane.post(|| ()).unwrap_err().reason(), Stopped);
        },
    );
}

#[test]
fn block_refuses_another_groups_worker_under_a_cap_and_holds_a_client() {
    Stage::explore(
        SEEDS,
        || workers(2),
        |stage| {
            let (lane, crowd) = (narrow_lane(stage, Block), Crowd::default());
            fill(stage, &lane, &crowd);
            let inner = lane.clone();
            let refusal = stage.submit(move || inner.post(|| ()).unwrap_err().reason());
            assert_eq!(refusal.join(), Ok(QueueFull));
            lane.post(crowd.task(|| ())).unwrap();
            assert_eq!(stage.time(), 10);
            lane.wait_idle().unwrap();
            assert_eq!(crowd.most(), 1);
        },
    );
}

#[test]
fn a_groups_own_task_may_run_another_inline() {
    for policy in [CallerRuns, Block] {
        Stage::explore(
            SEEDS,
            || workers(2),
            move |stage| {
                let (lane, log) = (narrow_lane(stage, policy), Log::new());
                let (inner, tasks) = (lane.clone(), ["queued", "inline"].map(|it| log.task(it)));
                lane.post(move || tasks.into_iter().for_each(|it| inner.post(it).unwrap()))
                    .unwrap();
                lane.wait_idle().unwrap();
                assert_eq!(log.take(), ["inline", "queued"]);
                assert_eq!(lane.metrics().caller_runs, 1);
            },
        );
    }
}

#[test]
fn a_task_that_began_inline_counts_against_a_later_cap() {
    Stage::explore(
        SEEDS,
        || workers(1),
        |stage| {
            let group = stage.group().max_queue_size(1).rejection_policy(CallerRuns);
            let (group, log) = (group.build().unwrap(), Log::new());
            stage.occupy(10);
            group.post(stage.logged(&log, "queued", 0)).unwrap();
            let (inner, work) = (group.clone(), stage.lasting(29));
            group
                .post(move || {
                    inner.set_max_running(1);
                    work()
                })
                .unwrap();
            group.wait_idle().unwrap();
            assert_eq!(log.take(), [("queued", 30)]);
        },
    );
}

#[test]
fn scopes_and_loops_pass_the_bound_and_keep_the_cap() {
    Stage::explore(
        SEEDS,
        || workers(3),
        |stage| {
            let group = stage.group().max_running(2).max_queue_size(1);
            let (group, crowd) = (group.build().unwrap(), Crowd::default());
            let task = crowd.task(stage.lasting(10));
            group
                .scope(|scope| (0..6).for_each(|_| scope.spawn(&task)))
                .unwrap();
            group.parallel_for(0..6, |_| task()).unwrap();
            assert_eq!((crowd.most(), stage.time()), (2, 60));
            assert_eq!(group.metrics().caller_runs, 0);
        },
    );
}

#[test]
fn on_a_stopped_pool_a_loop_waits_its_turn_in_a_lane() {
    Stage::explore(
        SEEDS,
        || workers(2),
        |stage| {
            let (lane, crowd) = (stage.capped(1), Crowd::default());
            lane.post(crowd.task(stage.lasting(10))).unwrap();
            stage.sleep_until(1);
            stage.stop();
            let owners = [(); 2].map(|()| {
                let (lane, task) = (lane.clone(), crowd.task(stage.lasting(10)));
                stage.spawn(move |_| lane.parallel_for(0..2, |_| task()))
            });
            assert_eq!(owners.map(|owner| owner.join()), [Ok(()), Ok(())]);
            assert_eq!((crowd.most(), stage.time()), (1, 50));
        },
    );
}

#[test]
fn a_lane_drains_after_a_scopes_caller_has_had_its_place() {
    Stage::explore(
        60,
        || workers(2),
        |stage| {
            let (lane, crowd) = (stage.capped(1), Crowd::default());
            let task = || crowd.task(stage.lasting(10));
            (0..3).for_each(|_| lane.post(task()).unwrap());
            stage.stop();
            lane.scope(|scope| scope.spawn(task())).unwrap();
            stage.shutdown();
            assert_eq!((crowd.most(), stage.time()), (1, 40));
        },
    );
}

#[test]
fn a_joiner_helps_as_soon_as_the_cap_allows() {
    Stage::explore(
        SEEDS,
        || workers(3),
        |stage| {
            let (group, crowd) = (stage.capped(2), Crowd::default());
            (0..2).for_each(|_| group.post(crowd.task(stage.lasting(10))).unwrap());
            stage.sleep_until(1);
            let (inner, task) = (group.clone(), crowd.task(stage.lasting(1)));
            let joiner = stage.submit(move || inner.submit(task).join());
            stage.sleep_until(2);
            // The other workers go to these, so only the joiner can run its task.
            (0..2).for_each(|_| stage.post_with(Priority::High, stage.lasting(100)).unwrap());
            assert_eq!(joiner.join(), Ok(Ok(())));
            assert_eq!((crowd.most(), stage.time()), (2, 11));
        },
    );
}

#[test]
fn a_scopes_owner_helps_as_soon_as_the_cap_allows() {
    Stage::explore(
        SEEDS,
        || workers(2),
        |stage| {
            let (lane, crowd) = (stage.capped(1), Crowd::default());
            lane.post(crowd.task(stage.lasting(10))).unwrap();
            stage.sleep_until(1);
            let (inner, task) = (lane.clone(), crowd.task(stage.lasting(1)));
            let owner = stage.submit(move || inner.parallel_for(0..3, |_| task()));
            stage.sleep_until(2);
            stage.post_with(Priority::High, stage.lasting(100)).unwrap();
            assert_eq!(owner.join(), Ok(Ok(())));
            assert_eq!((crowd.most(), stage.time()), (1, 13));
        },
    );
}

#[test]
fn a_joiner_runs_the_tasks_ahead_first_only_in_a_lane() {
    for (cap, order) in [(1, [0, 1, 2]), (2, [2, 0, 1]), (0, [2, 0, 1])] {
        Stage::explore(
            5,
            || workers(1),
            move |stage| {
                let (group, log) = (stage.capped(cap), Log::new());
                let tasks = [0, 1, 2].map(|name| log.task(name));
                let join_last = move || {
                    let [.., last] = tasks.map(|task| group.submit(task));
                    last.join()
                };
                assert_eq!(stage.submit(join_last).join(), Ok(Ok(())));
                stage.wait_idle().unwrap();
                assert_eq!(log.take(), order);
            },
        );
    }
}

#[test]
fn a_task_that_joins_its_own_lane_runs_that_task_and_no_other() {
    Stage::explore(
        SEEDS,
        || workers(2),
        |stage| {
            let (lane, log) = (stage.capped(1), Log::new());
            let (inner, entries) = (lane.clone(), log.clone());
            let outer = lane.submit(move || {
                inner.post(entries.task("ahead")).unwrap();
                let joined = inner.submit(entries.task("joined"));
                inner.post(entries.task("behind")).unwrap();
                joined.join().unwrap();
                entries.push("outer");
            });
            assert_eq!(outer.join(), Ok(()));
            lane.wait_idle().unwrap();
            assert_eq!(log.take(), ["joined", "outer", "ahead", "behind"]);
        },
    );
}

#[test]
fn a_scope_in_its_owners_lane_runs_in_its_owners_turn() {
    Stage::explore(
        SEEDS,
        || workers(2),
        |stage| {
            let (lane, log) = (stage.capped(1), Log::new());
            let (inner, entries) = (lane.clone(), log.clone());
            let outer = lane.submit(move || {
                inner.post(entries.task("ahead")).unwrap();
                inner.parallel_for(0..2, |_| entries.push("chunk"))
            });
            assert_eq!(outer.join(), Ok(Ok(())));
            lane.wait_idle().unwrap();
            assert_eq!(log.take(), ["chunk", "chunk", "ahead"]);
        },
    );
}

#[test]
fn a_joiner_that_the_cap_holds_back_is_released_at_its_deadline() {
    Stage::explore(
        SEEDS,
        || workers(2),
        |stage| {
            let lane = stage.capped(1);
            lane.post(stage.lasting(100)).unwrap();
            stage.sleep_until(1);
            let hasty = lane.with(TaskOptions::new().deadline_in(millis(9)));
            let joiner = stage.submit(move || hasty.submit(|| ()).join());
            assert_eq!(
                (joiner.join(), stage.time()),
                (Ok(Err(TaskError::Expired)), 10)
            );
        },
    );
}

#[test]
fn a_raised_cap_starts_tasks_at_once_and_a_lowered_one_lets_them_finish() {
    Stage::explore(
        SEEDS,
        || workers(3),
        |stage| {
            let (group, log) = (stage.capped(1), Log::new());
            (0..5).for_each(|_| group.post(stage.logged(&log, (), 10)).unwrap());
            stage.sleep_until(2);
            group.set_max_running(3);
            stage.sleep_until(4);
            group.set_max_running(1);
            group.wait_idle().unwrap();
            assert_eq!(log.take(), [0, 2, 2, 12, 22].map(|time| ((), time)));
        },
    );
}

#[test]
fn due_work_passes_the_bound_and_waits_for_the_cap() {
    Stage::explore(
        SEEDS,
        || workers(3),
        |stage| {
            let (lane, log) = (narrow_lane(stage, RejectionPolicy::Reject), Log::new());
            fill(stage, &lane, &Crowd::default());
            lane.post_after(millis(2), stage.logged(&log, "due", 0))
                .unwrap();
            stage.sleep_until(5);
            assert_eq!(lane.pending(), 2);
            lane.wait_idle().unwrap();
            assert_eq!(log.take(), [("due", 20)]);
        },
    );
}

#[test]
fn ticks_do_not_pile_up_behind_a_cap() {
    Stage::explore(
        SEEDS,
        || workers(2),
        |stage| {
            let (lane, log) = (stage.capped(1), Log::new());
            lane.post(stage.lasting(35)).unwrap();
            let timer = lane
                .post_every(millis(10), stage.logged(&log, (), 1))
                .unwrap();
            stage.sleep_until(55);
            assert!(timer.cancel());
            stage.sleep_until(100);
            assert_eq!(log.take(), [35, 40, 50].map(|time| ((), time)));
            assert_eq!(lane.metrics().completed, 4);
        },
    );
}

#[test]
fn cancelling_a_timer_takes_its_due_work_out_of_the_lane() {
    for is_periodic in [false, true] {
        Stage::explore(
            SEEDS,
            || workers(2),
            move |stage| {
                let (lane, runs) = (stage.capped(1), Arc::new(AtomicUsize::new(0)));
                lane.post(stage.lasting(20)).unwrap();
                let its_own = Arc::clone(&runs);
                let work = move || _ = its_own.fetch_add(1, Relaxed);
                let timer = if is_periodic {
                    lane.post_every(millis(5), work)
                } else {
                    lane.post_after(millis(5), work)
                };
                let timer = timer.unwrap();
                stage.sleep_until(10);
                assert_eq!(lane.pending(), 1);
                assert_eq!([timer.cancel(), timer.cancel()], [true, false]);
                assert_eq!((lane.pending(), Arc::strong_count(&runs)), (0, 1));
                stage.sleep_until(50);
                assert_eq!((runs.load(Relaxed), lane.metrics().cancelled), (0, 1));
            },
        );
    }
}

#[test]
fn a_tick_that_is_in_a_lane_at_a_stop_runs_unless_it_is_cancelled() {
    for cancels in [false, true] {
        Stage::explore(
            SEEDS,
            || workers(2),
            move |stage| {
                let (lane, log) = (stage.capped(1), Log::new());
                lane.post(stage.lasting(20)).unwrap();
                let timer = lane
                    .post_every(millis(5), stage.logged(&log, (), 0))
                    .unwrap();
                stage.sleep_until(10);
                stage.stop();
                assert!(!cancels || timer.cancel());
                stage.shutdown();
                assert!(!timer.cancel());
                assert_eq!(log.take(), Vec::from_iter((!cancels).then_some(((), 20))));
            },
        );
    }
}

#[test]
fn a_cancel_that_races_due_work_into_its_lane_says_which_won() {
    Stage::explore(
        20 * SEEDS,
        || workers(2),
        |stage| {
            let (lane, log) = (stage.capped(1), Log::new());
            let timer = lane.post_after(millis(5), log.task("ran")).unwrap();
            stage.sleep_until(5);
            let is_cancelled = timer.cancel();
            stage.sleep_until(10);
            assert_eq!(log.take().is_empty(), is_cancelled);
            assert!(!timer.cancel());
        },
    );
}

#[test]
fn work_that_was_due_at_a_stop_still_runs_in_its_lane() {
    Stage::explore(
        SEEDS,
        || workers(2),
        |stage| {
            let (lane, log) = (stage.capped(1), Log::new());
            lane.post(stage.lasting(20)).unwrap();
            lane.post_after(millis(5), stage.logged(&log, "due", 0))
                .unwrap();
            lane.post_after(millis(15), stage.logged(&log, "early", 0))
                .unwrap();
            stage.sleep_until(10);
            stage.shutdown();
            assert_eq!(log.take(), [("due", 20)]);
            assert!(lane.post_after(millis(1), || ()).is_err());
        },
    );
}

#[test]
fn a_task_on_its_callers_thread_lends_its_place_too() {
    Stage::explore(
        SEEDS,
        || workers(2),
        |stage| {
            let (lane, log) = (narrow_lane(stage, Block), Log::new());
            stage.post(stage.lasting(10)).unwrap();
            stage.stop();
            let late = lane.with(TaskOptions::new().allow_after_stop(true));
            let inline = || {
                let joined = late.submit(log.task("joined"));
                late.post(log.task("found no room")).unwrap();
                joined.join().unwrap();
                late.parallel_for(0..1, |_| log.push("chunk")).unwrap();
            };
            assert_eq!(lane.scope(|scope| scope.spawn(inline)), Ok(()));
            assert_eq!(log.take(), ["found no room", "joined", "chunk"]);
        },
    );
}
