//! What keyed groups and task sets leave behind.

use std::iter;

use millpond::{TaskSet, ThreadPool};
use millpond_tests::{Gate, eventually, occupy, settle, watchdog};

use crate::group_queues::counted_pool;

const MANY: usize = 20_000;

/// A pool may keep some recycled blocks and queue storage, but nothing for each of the many.
#[track_caller]
fn assert_keeps_little(burst: impl FnOnce(&ThreadPool)) {
    let _watchdog = watchdog();
    let (pool, ledger) = counted_pool();
    let before = ledger.live_bytes();
    burst(&pool);
    settle(&pool);
    eventually("little is kept", || {
        ledger.live_bytes() - before <= 384 << 10
    });
}

#[test]
fn keys_that_are_used_once_leave_nothing() {
    assert_keeps_little(|pool| {
        let _gate = occupy(pool);
        (0..MANY).for_each(|key| pool.lane(key).post(|| ()).unwrap());
    });
}

#[test]
fn a_lane_keeps_nothing_for_its_backlog_though_its_worker_stays_busy() {
    let _watchdog = watchdog();
    let (pool, ledger) = counted_pool();
    let (before, gate) = (ledger.live_bytes(), occupy(&pool));
    (0..MANY).for_each(|_| pool.lane("key").post(|| ()).unwrap());
    let (busy, spawner) = (Gate::new(), pool.spawner());
    let hold = busy.waiter();
    let last = move || spawner.post(hold).unwrap();
    pool.lane("key").post(last).unwrap();
    gate.open();
    busy.wait_for(1);
    let kept = ledger.live_bytes() - before;
    assert!(kept <= 64 << 10, "{kept} bytes are kept");
    busy.open();
}

#[test]
fn named_and_weighted_tenants_leave_nothing_in_a_parent_that_lives_on() {
    let mut requests = None;
    assert_keeps_little(|pool| {
        let requests = requests.insert(pool.group().name("requests").weight(9).build().unwrap());
        let _gate = occupy(pool);
        for key in 0..MANY / 2 {
            let tenant = requests
                .group()
                .name(key.to_string())
                .weight(1)
                .get_or_build(key);
            drop(tenant.unwrap().lane(key).submit(|| ()));
        }
    });
    assert_eq!(requests.unwrap().metrics().completed, MANY as u64 / 2);
}

#[test]
fn an_emptied_set_of_capped_tasks_keeps_nothing_for_them() {
    for cap in [1, 2] {
        let mut emptied = None;
        assert_keeps_little(|pool| {
            let group = pool.group().max_running(cap).build().unwrap();
            let spawner = group.spawner();
            let read = move || {
                let mut set = TaskSet::from_iter((0..MANY).map(|n| spawner.submit(move || n)));
                assert_eq!(iter::from_fn(|| set.wait_next()).count(), MANY);
                set
            };
            let reader = if cap == 1 {
                pool.submit(read)
            } else {
                group.submit(read)
            };
            emptied = Some(reader.join().unwrap());
        });
        assert!(emptied.unwrap().is_empty());
    }
}
