//! How weights divide the workers' time, and how all other work takes turns.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use millpond::mock::MockPlatform;
use millpond::{BuildError, Priority, Spawner, ThreadPool};
use millpond_tests::{Log, Stage, millis, worker, workers};

/// Work that never runs dry, and the time that it has had.
struct Flood {
    spent: Arc<AtomicU64>,
}

impl Flood {
    fn start(stage: &Stage, into: &Spawner<MockPlatform>, length: u64) -> Self {
        fn post(mock: MockPlatform, into: Spawner<MockPlatform>, ms: u64, spent: Arc<AtomicU64>) {
            _ = into.clone().post(move || {
                mock.sleep(millis(ms));
                spent.fetch_add(ms, SeqCst);
                post(mock, into, ms, spent);
            });
        }
        let spent = Arc::<AtomicU64>::default();
        for _ in 0..2 * stage.thread_count() {
            post(stage.mock.clone(), into.clone(), length, spent.clone());
        }
        Self { spent }
    }
}

/// Checks the next `stretch`, to within 5% of the whole and two of the `longest` tasks a worker.
#[track_caller]
fn assert_shares(stage: &Stage, stretch: u64, longest: u64, shares: &[(&Flood, u64)]) {
    let spent = || Vec::from_iter(shares.iter().map(|(flood, _)| flood.spent.load(SeqCst)));
    let before = spent();
    stage.mock.sleep(millis(stretch));
    let workers = stage.thread_count() as u64;
    let (whole, weights) = (stretch * workers, shares.iter().map(|it| it.1).sum::<u64>());
    for ((after, before), (_, weight)) in spent().into_iter().zip(before).zip(shares) {
        let (had, due) = (after - before, whole * weight / weights);
        let slack = whole / 20 + 2 * longest * workers;
        assert!(had.abs_diff(due) <= slack, "had {had} ms of {due}");
    }
}

#[test]
fn shares_divide_time_and_not_tasks_by_weight() {
    for count in [1, 3] {
        Stage::explore(
            2,
            move || workers(count),
            |stage| {
                let short = Flood::start(stage, &stage.weighted(1), 1);
                let long = Flood::start(stage, &stage.weighted(2), 4);
                let heavy = Flood::start(stage, &stage.weighted(5), 2);
                for _ in 0..2 {
                    assert_shares(stage, 160, 4, &[(&short, 1), (&long, 2), (&heavy, 5)]);
                }
            },
        );
    }
}

#[test]
fn no_priority_starves_a_share_and_ungrouped_work_has_a_weight_of_one() {
    for (outside, inside) in [
        (Priority::Highest, Priority::Lowest),
        (Priority::Lowest, Priority::Highest),
    ] {
        Stage::explore(
            2,
            || workers(2),
            move |stage| {
                let plain = Flood::start(stage, &stage.with(outside), 1);
                let tenant = Flood::start(stage, &stage.weighted(3).with(inside), 1);
                assert_shares(stage, 100, 1, &[(&plain, 1), (&tenant, 3)]);
            },
        );
    }
}

#[test]
fn priority_decides_within_a_share() {
    Stage::explore(
        10,
        || workers(1),
        |stage| {
            let (tenant, log) = (stage.weighted(1), Log::new());
            stage.occupy(10);
            for priority in [Priority::Low, Priority::Highest, Priority::Normal] {
                tenant.post_with(priority, log.task(priority)).unwrap();
            }
            stage.wait_idle().unwrap();
            assert_eq!(
                log.take(),
                [Priority::Highest, Priority::Normal, Priority::Low]
            );
        },
    );
}

#[test]
fn in_the_common_share_priority_decides_and_equals_take_turns() {
    Stage::explore(
        10,
        || workers(1),
        |stage| {
            let plain = || stage.group().build().unwrap().spawner();
            let (members, log) = (
                [plain(), stage.capped(1).spawner(), stage.spawner()],
                Log::new(),
            );
            stage.occupy(10);
            plain().post_with(Priority::Low, log.task(9)).unwrap();
            for (name, member) in members.iter().enumerate() {
                // Each is longer than a turn.
                for _ in 0..4 {
                    let (note, work) = (log.task(name), stage.lasting(1));
                    member
                        .post(move || {
                            note();
                            work()
                        })
                        .unwrap();
                }
            }
            plain().post_with(Priority::High, log.task(8)).unwrap();
            stage.post_with(Priority::Highest, log.task(7)).unwrap();
            stage.wait_idle().unwrap();
            let mut order = log.take();
            order[2..14].chunks_mut(3).for_each(<[_]>::sort_unstable);
            assert_eq!(order, [7, 8, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 9]);
        },
    );
}

#[test]
fn serial_lanes_buy_no_time() {
    Stage::explore(
        2,
        || workers(2),
        |stage| {
            let _lanes = [(); 20].map(|()| Flood::start(stage, &stage.capped(1), 1));
            let tenant = stage.weighted(1);
            let flood = Flood::start(stage, &tenant, 1);
            stage.sleep_until(100);
            assert!(flood.spent.load(SeqCst).abs_diff(100) <= 14);
        },
    );
}

#[test]
fn a_groups_tasks_ignore_affinity() {
    Stage::explore(
        10,
        || workers(2),
        |stage| {
            stage.post_with(worker(1), stage.lasting(50)).unwrap();
            stage.sleep_until(1);
            let group = stage.group().build().unwrap();
            let ran_on = group.submit_with(worker(1), millpond::this_worker::id);
            assert_eq!((ran_on.join(), stage.time()), (Ok(Some(worker(2))), 1));
        },
    );
}

#[test]
fn what_a_capped_share_cannot_use_goes_to_the_others() {
    Stage::explore(
        2,
        || workers(3),
        |stage| {
            let capped = stage.group().weight(100).max_running(1).build().unwrap();
            let heavy = Flood::start(stage, &capped, 1);
            let light = Flood::start(stage, &stage.weighted(1), 1);
            assert_shares(stage, 100, 1, &[(&heavy, 1), (&light, 2)]);
        },
    );
}

#[test]
fn a_weighted_lane_gets_its_share_beside_longer_tasks() {
    for count in [1, 2] {
        Stage::explore(
            3,
            move || workers(count),
            |stage| {
                let lanes =
                    [3, 2].map(|it| stage.group().weight(it).max_running(1).build().unwrap());
                let [first, second] = lanes.each_ref().map(|lane| Flood::start(stage, lane, 1));
                let slow = Flood::start(stage, &stage.weighted(3), 10);
                assert_shares(stage, 400, 10, &[(&first, 3), (&second, 2), (&slow, 3)]);
            },
        );
    }
}

#[test]
fn time_spent_at_the_cap_earns_no_credit() {
    Stage::explore(
        2,
        || workers(4),
        |stage| {
            let group = stage.group().weight(1).max_running(1).build().unwrap();
            let (ours, theirs) = (
                Flood::start(stage, &group, 1),
                Flood::start(stage, &stage.weighted(1), 1),
            );
            stage.sleep_until(100);
            group.set_max_running(0);
            assert_shares(stage, 30, 1, &[(&ours, 1), (&theirs, 1)]);
        },
    );
}

#[test]
fn a_task_counts_while_it_runs() {
    Stage::explore(
        4,
        || workers(2),
        |stage| {
            let (slow, log) = (stage.weighted(1), Log::new());
            slow.post(stage.lasting(60)).unwrap();
            let _flood = Flood::start(stage, &stage.weighted(2), 1);
            stage.sleep_until(20);
            assert_eq!(slow.busy_time(), millis(20));
            // It has had half of the time where a third is its due, so its next task must wait.
            slow.post(stage.logged(&log, (), 0)).unwrap();
            slow.wait_idle().unwrap();
            assert!(log.take()[0].1 >= 60);
        },
    );
}

#[test]
fn tasks_that_take_no_time_are_charged_and_so_starve_nobody() {
    Stage::explore(
        4,
        || workers(1),
        |stage| {
            let (first, second, log) = (stage.weighted(1), stage.weighted(1), Log::new());
            stage.occupy(10);
            (0..200).for_each(|_| first.post(log.task(1)).unwrap());
            second.post(log.task(2)).unwrap();
            stage.wait_idle().unwrap();
            assert!(log.take()[..100].contains(&2));
            assert_eq!(first.busy_time(), Duration::from_micros(200));
        },
    );
}

#[test]
fn idleness_earns_no_credit() {
    Stage::explore(
        2,
        || workers(2),
        |stage| {
            let (steady, sleeper) = (stage.weighted(1), stage.weighted(1));
            sleeper.submit(stage.lasting(1)).join().unwrap();
            let steady = Flood::start(stage, &steady, 1);
            stage.sleep_until(100);
            let sleeper = Flood::start(stage, &sleeper, 1);
            let plain = Flood::start(stage, &stage.spawner(), 1);
            assert_shares(stage, 30, 1, &[(&steady, 1), (&sleeper, 1), (&plain, 1)]);
        },
    );
}

#[test]
fn a_quiet_tenant_waits_for_at_most_two_tasks_of_a_flood() {
    for flood_weight in [None, Some(1), Some(10_000)] {
        Stage::explore(
            3,
            || workers(1),
            move |stage| {
                let loud = flood_weight.map_or(stage.spawner(), |it| stage.weighted(it).spawner());
                let (_flood, quiet) = (Flood::start(stage, &loud, 10), stage.weighted(1));
                for asked in [35, 100, 200, 305] {
                    stage.sleep_until(asked);
                    // A share that pays for a task beside a far heavier one is in debt for long.
                    let work = stage.lasting(u64::from(flood_weight != Some(10_000)));
                    quiet.submit(work).join().unwrap();
                    assert!(stage.time() <= asked + 21, "{asked} to {}", stage.time());
                }
            },
        );
    }
}

#[test]
fn a_share_that_wakes_follows_at_most_one_task_of_each_other() {
    Stage::explore(
        5,
        || workers(1),
        |stage| {
            let log = Log::new();
            for (name, weight) in [(1, 1), (2, 7), (3, 50)] {
                let group = stage.weighted(weight);
                (0..30).for_each(|_| group.post(stage.logged(&log, name, 2)).unwrap());
            }
            stage.sleep_until(21);
            log.take();
            stage
                .weighted(1)
                .submit(stage.logged(&log, 0, 1))
                .join()
                .unwrap();
            let order = log.take();
            let ahead = order.iter().take_while(|it| it.0 != 0);
            for name in 1..=3 {
                assert!(
                    ahead.clone().filter(|it| it.0 == name).count() <= 1,
                    "{order:?}"
                );
            }
        },
    );
}

#[test]
fn a_weight_can_be_given_and_changed_under_load() {
    Stage::explore(
        2,
        || workers(2),
        |stage| {
            let group = stage.group().build().unwrap();
            let (ours, plain) = (
                Flood::start(stage, &group, 1),
                Flood::start(stage, &stage.spawner(), 1),
            );
            assert_shares(stage, 40, 1, &[(&ours, 1), (&plain, 1)]);
            assert_eq!(group.busy_time(), Duration::ZERO);
            for weight in [4, 10_000, 1] {
                group.set_weight(weight).unwrap();
                assert_shares(stage, 50, 1, &[(&ours, weight.into()), (&plain, 1)]);
            }
        },
    );
}

#[test]
fn busy_time_is_what_its_tasks_took_less_what_they_lent_to_another_share() {
    Stage::explore(
        10,
        || workers(1),
        |stage| {
            let (outer, inner) = (stage.weighted(1), stage.weighted(1));
            let (lent, own, helped) = (inner.clone(), stage.lasting(3), stage.lasting(5));
            let task = outer.submit(move || (own(), lent.submit(helped).join(), own()).1);
            assert_eq!(task.join(), Ok(Ok(())));
            stage.sleep_until(50);
            assert_eq!(
                (outer.busy_time(), inner.busy_time()),
                (millis(6), millis(5))
            );
        },
    );
}

#[test]
fn ungrouped_tasks_read_no_clock_while_groups_are_idle() {
    Stage::explore(
        10,
        || workers(2),
        |stage| {
            let (tenant, lane) = (stage.weighted(3), stage.capped(1));
            tenant.post(stage.lasting(1)).unwrap();
            lane.post(stage.lasting(1)).unwrap();
            stage.sleep_until(5);
            let readings = stage.clock_readings();
            (0..5).for_each(|_| stage.post(|| ()).unwrap());
            stage.wait_idle().unwrap();
            assert_eq!(stage.clock_readings(), readings);
        },
    );
}

#[test]
fn a_bad_weight_is_refused_with_the_range() {
    let pool = ThreadPool::new(1);
    let group = pool.group().weight(10_000).build().unwrap();
    for weight in [0, 10_001, u32::MAX] {
        let built = pool.group().weight(weight).build().unwrap_err();
        for error in [built, group.set_weight(weight).unwrap_err()] {
            assert!(matches!(error, BuildError::InvalidWeight(it) if it == weight));
            assert!(error.to_string().contains("1 to 10000"), "{error}");
        }
    }
}
