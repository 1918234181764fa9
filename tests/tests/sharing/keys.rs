//! Groups and lanes that are found by key.

use millpond::Priority::{High, Low};
use millpond::{CancelSource, TaskError};
use millpond_tests::{Bell, Crowd, Log, MockGroup, Stage, millis, workers};

use crate::common::{MockSpawner, each, on, timed};

fn keyed(parent: &MockSpawner, key: impl std::hash::Hash, name: &str) -> MockGroup {
    parent.group().name(name).get_or_build(key).unwrap()
}

#[test]
fn a_key_gives_the_group_that_has_it_under_that_parent() {
    on(2, |stage| {
        let (pool, first) = (stage.spawner(), keyed(&stage.spawner(), "acme", "first"));
        assert_eq!(
            keyed(&pool, String::from("acme"), "second").name(),
            Some("first")
        );
        assert_eq!(keyed(&pool, "acme ", "second").name(), Some("second"));
        assert_eq!(keyed(&first, "acme", "inner").name(), Some("inner"));
        let _narrow = keyed(&pool, 1_u32, "narrow");
        assert_eq!(keyed(&pool, 1_u64, "wide").name(), Some("wide"));
        stage.lane("acme").submit(|| ()).join().unwrap();
        assert_eq!(first.metrics().submitted, 0);
    });
}

#[test]
fn a_keyed_group_lasts_while_it_has_a_handle_a_child_or_work_and_no_longer() {
    let holders = [
        "spawner", "child", "lane", "running", "queued", "future", "timer",
    ];
    each(
        holders,
        || workers(1),
        |stage, holder| {
            let (pool, bell) = (stage.spawner(), Bell::default());
            let (group, mut held) = (keyed(&pool, 1, "old"), None);
            group.submit(|| ()).join().unwrap();
            match holder {
                "spawner" => held = Some(group.with(High)),
                "child" => held = Some(group.group().build().unwrap().spawner()),
                "lane" => held = Some(group.lane(1)),
                "running" => group.post(stage.lasting(10)).unwrap(),
                "queued" => {
                    stage.occupy(10);
                    group.lane(1).post(|| ()).unwrap()
                }
                "future" => drop(group.spawn_future(bell.heard())),
                _ => drop(group.post_after(millis(10), || ())),
            }
            drop(group);
            stage.sleep_until(5);
            assert_eq!(keyed(&pool, 1, "new").name(), Some("old"));
            drop(held);
            bell.ring();
            stage.sleep_until(11);
            let new = keyed(&pool, 1, "new");
            assert_eq!((new.name(), new.metrics().submitted), (Some("new"), 0));
        },
    );
}

#[test]
fn a_keyed_group_ends_once_its_only_task_is_cancelled_though_no_worker_is_free() {
    each(
        [false, true],
        || workers(1),
        |stage, cancels_all| {
            stage.occupy(100);
            let task = keyed(&stage.spawner(), 1, "old").submit(|| ());
            assert!(if cancels_all {
                stage.cancel_all() == 1
            } else {
                task.cancel()
            });
            drop(task);
            assert_eq!(keyed(&stage.spawner(), 1, "new").name(), Some("new"));
        },
    );
}

#[test]
fn a_lane_that_ends_and_is_made_again_never_overlaps_itself_or_loses_its_order() {
    Stage::explore(
        150,
        || workers(3),
        |stage| {
            let (crowd, log) = (Crowd::default(), Log::new());
            let clients = [0, 1].map(|client| {
                let (crowd, log) = (crowd.clone(), log.clone());
                stage.spawn(move |stage| {
                    for turn in 0..4 {
                        let (log, mock) = (log.clone(), stage.mock.clone());
                        let write = crowd.task(move || {
                            mock.yield_now();
                            log.push((client, turn))
                        });
                        let tenant = stage.group().weight(2).get_or_build("acme").unwrap();
                        let handle = tenant.lane(7).submit(write);
                        drop(tenant);
                        if turn % 2 == 1 {
                            handle.join().unwrap();
                        }
                    }
                })
            });
            clients.into_iter().for_each(|it| it.join());
            let log = log.take();
            for client in [0, 1] {
                assert!(
                    log.iter()
                        .filter(|it| it.0 == client)
                        .map(|it| it.1)
                        .eq(0..4)
                );
            }
            assert_eq!(crowd.most(), 1);
        },
    );
}

#[test]
fn a_lane_is_first_come_and_different_keys_run_side_by_side() {
    on(3, |stage| {
        let sibling = stage.lane(2).lane(1);
        let places = [
            stage.lane(1),
            stage.lane(1).with(Low),
            sibling.with(High),
            stage.lane(2),
        ];
        let tasks = places.map(|lane| timed(stage, &lane, 10));
        assert_eq!(tasks.map(|it| it.join().unwrap()), [0, 10, 20, 0]);
    });
}

#[test]
fn a_lane_keeps_the_options_of_its_spawner() {
    on(1, |stage| {
        let source = CancelSource::new();
        stage.occupy(10);
        let doomed = timed(stage, &stage.with(source.token()).lane(1), 5);
        let tasks =
            [(Low, 2), (High, 3)].map(|(it, key)| timed(stage, &stage.with(it).lane(key), 5));
        source.cancel();
        assert_eq!(doomed.join(), Err(TaskError::Cancelled));
        assert_eq!(tasks.map(|it| it.join().unwrap()), [15, 10]);
    });
}

#[test]
fn a_quiet_tenant_waits_no_longer_beside_a_flood_through_a_hundred_keys_than_through_two() {
    for keys in [2, 100] {
        Stage::explore(
            2,
            || workers(2),
            move |stage| {
                let requests = stage.weighted(9);
                let tenant = |name| requests.group().weight(1).get_or_build(name).unwrap();
                (0..200).for_each(|n| {
                    tenant("loud")
                        .lane(n % keys)
                        .post(stage.lasting(4))
                        .unwrap()
                });
                for (arrival, start) in [(10, 12), (30, 32), (50, 52)] {
                    stage.sleep_until(arrival);
                    assert_eq!(timed(stage, &tenant("quiet").lane(0), 4).join(), Ok(start));
                }
                stage.cancel_all();
            },
        );
    }
}

#[test]
fn a_tenant_whose_group_ends_between_its_requests_still_keeps_to_its_weight() {
    on(1, |stage| {
        let busy = stage.weighted(9);
        (0..2_000).for_each(|_| busy.post(stage.lasting(1)).unwrap());
        for _ in 0..10 {
            let tenant = stage.spawner().group().weight(1).get_or_build("x").unwrap();
            let request = tenant.submit(stage.lasting(10));
            drop(tenant);
            request.join().unwrap();
            stage.lasting(2)();
        }
        // Each but the first has waited for the other share's 90 ms.
        assert!((880..=940).contains(&stage.time()), "{}", stage.time());
        busy.cancel_all();
    });
}
