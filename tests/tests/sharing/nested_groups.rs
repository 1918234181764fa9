//! Groups inside groups: a parent's share, cap, bound and counts cover its descendants.

use std::future::pending;

use millpond::Priority::High;
use millpond::TaskError::{Cancelled, Expired};
use millpond::{BuildError, QueuePolicy, RejectReason, RejectionPolicy, TaskOptions};
use millpond_tests::{Crowd, Log, MockGroup, Stage, assert_balanced, block_on, millis, workers};

use crate::common::{MockSpawner, Shape, Spent, each, on, on_pool, timed};

fn child(parent: &MockSpawner) -> MockGroup {
    parent.group().build().unwrap()
}

fn weighted(parent: &MockSpawner, weight: u32) -> MockGroup {
    parent.group().weight(weight).build().unwrap()
}

fn flood(stage: &Stage, into: &MockSpawner, tasks: usize) -> Spent {
    let spent = Spent::default();
    (0..tasks).for_each(|_| into.post(spent.task(stage, 1)).unwrap());
    spent
}

#[test]
fn groups_nest_to_a_depth_of_eight_and_a_lane_to_one_more() {
    on(2, |stage| {
        let mut path = vec![stage.weighted(1)];
        (1..8).for_each(|at| path.push(weighted(&path[at - 1], 1)));
        assert!(matches!(path[7].group().build(), Err(BuildError::TooDeep)));
        assert!(matches!(
            path[7].group().get_or_build(1),
            Err(BuildError::TooDeep)
        ));
        path[7].lane(1).lane(2).post(stage.lasting(5)).unwrap();
        path[0].wait_idle().unwrap();
        for group in path {
            assert_eq!(
                (group.metrics().completed, group.busy_time().as_millis()),
                (1, 5)
            );
        }
    });
}

#[test]
fn a_group_takes_its_defaults_from_its_parent() {
    on(1, |stage| {
        let parent = stage
            .group()
            .queue_policy(QueuePolicy::Lifo)
            .max_queue_delay(millis(20));
        let parent = parent
            .rejection_policy(RejectionPolicy::Discard)
            .build()
            .unwrap();
        let group = child(&parent).group().max_queue_size(3).build().unwrap();
        stage.occupy(10);
        let tasks = [(); 4].map(|()| timed(stage, &group, 6));
        let expected = [
            Err(Expired),
            Ok(16),
            Ok(10),
            Err(millpond::TaskError::Discarded),
        ];
        assert_eq!(tasks.map(|it| it.join()), expected);
    });
}

#[test]
fn weights_divide_whatever_time_the_parent_gets() {
    Stage::explore(
        2,
        || workers(2),
        |stage| {
            let (large, small) = (stage.weighted(3), stage.weighted(1));
            // The parent's own tasks are a share of weight 1 beside its children.
            let places = [
                weighted(&large, 300),
                weighted(&large, 150),
                weighted(&small, 2),
                small,
            ];
            let spent = places.map(|it| flood(stage, &it, 200));
            stage.sleep_until(180);
            for (spent, due) in spent.iter().zip([180, 90, 60, 30]) {
                spent.assert_near(due, 4);
            }
            stage.cancel_all();
        },
    );
}

#[test]
fn running_trees_divide_their_parents_time_too() {
    Stage::explore(
        2,
        || workers(2),
        |stage| {
            let parent = stage.weighted(1);
            let places = [
                weighted(&parent, 3),
                weighted(&parent, 1),
                stage.weighted(1),
            ];
            let spent = places.map(|group| {
                let spent = Spent::default();
                Shape::Tree.start(stage, &group, (8, 1), &spent);
                spent
            });
            stage.sleep_until(160);
            for (spent, due) in spent.iter().zip([120, 40, 160]) {
                spent.assert_near(due, 16);
            }
        },
    );
}

#[test]
fn a_parents_cap_covers_its_descendants_exactly() {
    on(5, |stage| {
        let (parent, all, inner) = (stage.capped(3), Crowd::default(), Crowd::default());
        let pair = parent.group().max_running(2).build().unwrap();
        for place in [child(&pair).spawner(), pair.lane(1), pair.lane(2)] {
            (0..2).for_each(|_| place.post(all.task(inner.task(stage.lasting(10)))).unwrap());
        }
        stage.sleep_until(1);
        for place in [
            parent.spawner(),
            weighted(&parent, 5).spawner(),
            parent.lane(1),
        ] {
            place.post(all.task(stage.lasting(9))).unwrap();
        }
        assert_eq!(timed(stage, &stage.spawner(), 0).join(), Ok(1));
        parent.wait_idle().unwrap();
        assert_eq!((all.most(), inner.most()), (3, 2));
        assert!(stage.time() <= 40, "{}", stage.time());
    });
}

#[test]
fn a_parents_bound_is_one_exact_limit_for_all_its_descendants() {
    on(1, |stage| {
        let parent = stage.group().max_queue_size(5).build().unwrap();
        let small = parent.group().max_queue_size(2).build().unwrap();
        stage.occupy(10);
        let first = small.submit(|| ());
        let admitted =
            |into: &MockSpawner| (0..9).filter(|&n| into.lane(n).post(|| ()).is_ok()).count();
        assert_eq!(
            [
                admitted(&small),
                admitted(&child(&parent)),
                admitted(&parent)
            ],
            [1, 3, 0]
        );
        assert_eq!(
            parent.post(|| ()).unwrap_err().reason(),
            RejectReason::QueueFull
        );
        assert_eq!(
            (parent.pending(), small.pending(), stage.pending()),
            (5, 2, 5)
        );
        assert!(first.cancel());
        assert_eq!(admitted(&parent), 1);
        parent.set_max_queue_size(7);
        assert_eq!([admitted(&small), admitted(&parent)], [1, 1]);
    });
}

#[test]
fn racing_producers_never_pass_a_parents_bound() {
    on(1, |stage| {
        let parent = stage.group().max_queue_size(4).build().unwrap();
        stage.occupy(10);
        let producers = [
            child(&parent).spawner(),
            child(&parent).lane(1),
            parent.spawner(),
        ];
        let producers = producers
            .map(|into| stage.spawn(move |_| (0..3).filter(|_| into.post(|| ()).is_ok()).count()));
        assert_eq!(producers.into_iter().map(|it| it.join()).sum::<usize>(), 4);
    });
}

#[test]
fn a_producer_that_waits_for_a_parents_bound_gets_the_slot_that_a_sibling_frees() {
    let cases = ["run", "cancel", "cancel_all", "expire", "token", "raise"];
    let cases = cases.into_iter().flat_map(|it| [(it, false), (it, true)]);
    each(
        cases,
        || workers(1),
        |stage, (freed_by, awaits)| {
            let parent = stage
                .group()
                .max_queue_size(1)
                .rejection_policy(RejectionPolicy::Block);
            let (parent, source) = (parent.build().unwrap(), millpond::CancelSource::new());
            let (sibling, own) = (child(&parent), child(&parent).lane(1));
            stage.occupy(if freed_by == "run" { 10 } else { 50 });
            let deadline = millis(if freed_by == "expire" { 9 } else { 1_000 });
            let holder = sibling.submit_with(
                TaskOptions::from(source.token()).deadline_in(deadline),
                || (),
            );
            let producer = stage.spawn(move |stage| {
                if awaits {
                    drop(block_on(&stage.mock, own.submit_when_ready(High, || ())))
                } else {
                    own.post(|| ()).unwrap()
                }
                stage.time()
            });
            stage.sleep_until(10);
            match freed_by {
                "cancel" => _ = holder.cancel(),
                "cancel_all" => _ = sibling.cancel_all(),
                "token" => source.cancel(),
                "raise" => parent.set_max_queue_size(2),
                _ => {}
            }
            assert_eq!(producer.join(), 10);
        },
    );
}

#[test]
fn a_siblings_dead_task_does_not_cost_a_newcomer_its_slot() {
    each(
        [false, true],
        || workers(1),
        |stage, has_token| {
            let parent = stage.group().max_queue_size(1).build().unwrap();
            let source = millpond::CancelSource::new();
            stage.occupy(50);
            let deadline = TaskOptions::new().deadline_in(millis(5));
            let options = if has_token {
                source.token().into()
            } else {
                deadline
            };
            parent.lane(1).post_with(options, || ()).unwrap();
            stage.sleep_until(10);
            source.cancel();
            assert!(parent.lane(2).post(|| ()).is_ok());
        },
    );
}

#[test]
fn a_group_evicts_only_its_own_tasks_to_keep_its_parents_bound() {
    on(1, |stage| {
        let parent = stage
            .group()
            .max_queue_size(2)
            .rejection_policy(RejectionPolicy::EvictLowest);
        let parent = parent.build().unwrap();
        let (own, sibling) = (child(&parent), child(&parent));
        stage.occupy(10);
        let (victim, spared) = (own.submit(|| ()), sibling.submit(|| ()));
        assert_eq!(
            [(); 2].map(|()| own.post_with(High, || ()).is_ok()),
            [true, false]
        );
        assert_eq!((parent.pending(), parent.metrics().evicted), (2, 1));
        assert_eq!(
            (victim.join(), spared.join()),
            (Err(millpond::TaskError::Evicted), Ok(()))
        );
    });
}

#[test]
fn cancel_all_reaches_down_and_not_up_or_sideways() {
    on(1, |stage| {
        let top = stage.capped(0);
        let (parent, sibling) = (child(&top), child(&top));
        let future = child(&parent).spawn_future(pending::<()>());
        stage.wait_idle().unwrap();
        stage.occupy(10);
        let places = [
            top.spawner(),
            sibling.spawner(),
            parent.spawner(),
            child(&parent).lane(1),
        ];
        let tasks = places.map(|it| it.submit(|| ()));
        assert_eq!((top.suspended(), parent.cancel_all()), (1, 3));
        assert_eq!(
            tasks.map(|it| it.join()),
            [Ok(()), Ok(()), Err(Cancelled), Err(Cancelled)]
        );
        assert_eq!((future.join(), top.suspended()), (Err(Cancelled), 0));
    });
}

#[test]
fn wait_idle_covers_descendants_as_their_work_passes_from_one_to_another() {
    on(3, |stage| {
        let (parent, log) = (stage.capped(0), Log::new());
        stage.post(stage.lasting(100)).unwrap();
        let (work, next, last) = (stage.lasting(5), child(&parent), stage.logged(&log, (), 5));
        parent
            .lane(1)
            .post(move || {
                work();
                next.lane(2).post(last).unwrap()
            })
            .unwrap();
        parent.wait_idle().unwrap();
        assert_eq!((log.take(), stage.time()), (vec![((), 5)], 10));
    });
}

#[test]
fn a_parent_keeps_the_counts_and_times_of_children_that_have_ended() {
    on_pool(
        || workers(1).collect_timings(true),
        |stage| {
            let parent = stage.group().name("requests").weight(1).build().unwrap();
            let kept = parent.group().name("kept").build().unwrap();
            stage.occupy(11);
            kept.lane(1).post(stage.lasting(2)).unwrap();
            let gone = parent
                .group()
                .name("gone")
                .weight(1)
                .max_queue_size(2)
                .get_or_build(1)
                .unwrap();
            assert!(gone.submit(|| ()).cancel());
            assert_eq!(
                [(); 3].map(|()| gone.post(stage.lasting(5)).is_ok()),
                [true, true, false]
            );
            drop(gone);
            stage.sleep_until(6);
            assert_eq!(
                [&parent, &kept].map(|it| it.stats().oldest_waiting()),
                [millis(5); 2]
            );
            stage.wait_idle().unwrap();

            let metrics = parent.metrics();
            assert_balanced(&metrics);
            assert_eq!(
                (metrics.completed, metrics.cancelled, metrics.rejected),
                (3, 1, 1)
            );
            assert_eq!(parent.busy_time().as_millis(), 12);
            let runs = [&parent, &kept].map(|it| it.stats().run_time(None));
            assert_eq!(
                runs.map(|it| (it.count(), it.mean())),
                [(3, millis(4)), (1, millis(2))]
            );
        },
    );
}

#[test]
fn each_named_group_has_its_own_waits_in_its_stats_and_on_the_metrics_page() {
    on_pool(
        || workers(1).collect_timings(true),
        |stage| {
            let groups = ["slow", "quick"].map(|it| stage.group().name(it).build().unwrap());
            stage.occupy(101);
            groups[0].submit(stage.lasting(30)).join().unwrap();
            groups[1].submit(stage.lasting(2)).join().unwrap();
            stage.wait_idle().unwrap();
            assert_eq!(
                groups
                    .each_ref()
                    .map(|it| it.stats().queue_wait(None).mean()),
                [millis(100), millis(0)]
            );
            assert_eq!(stage.capped(0).stats().run_time(None).count(), 0);

            let mut page = String::new();
            stage.write_prometheus("", &mut page).unwrap();
            let value = |series: &str, group: &str| {
                let is_it = |line: &&str| {
                    line.starts_with(series) && line.contains(&format!("group=\"{group}\""))
                };
                let line = page
                    .lines()
                    .find(is_it)
                    .unwrap_or_else(|| panic!("no {series} in {page}"));
                line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()
            };
            for (group, wait, run) in [("slow", 0.1, 0.03), ("quick", 0.0, 0.002)] {
                assert_eq!(value("group_queue_wait_seconds_sum", group), wait);
                assert_eq!(value("group_run_time_seconds_sum", group), run);
                assert_eq!(value("group_run_time_seconds_count", group), 1.0);
                assert_eq!(
                    value("group_run_time_seconds_bucket{le=\"+Inf\"", group),
                    1.0
                );
            }
        },
    );
}
