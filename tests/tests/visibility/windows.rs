//! Timings between two snapshots, and the age of the backlog.

use std::time::Duration;

use millpond::{CpuPool, Priority, QueuePolicy, Stats, TaskOptions};
use millpond_tests::{Probe, Stage, millis, occupy, pinned, settle, watchdog};

use crate::common::{hold, start, taking, timed};

#[test]
fn a_window_holds_only_the_tasks_that_ended_in_it() {
    let _watchdog = watchdog();
    let (pool, clock) = start(timed());
    let run = |priority, ms| pool.submit_with(priority, taking(&clock, ms)).join();
    for ms in [10, 900] {
        run(Priority::High, ms).unwrap();
    }
    run(Priority::Low, 7).unwrap();
    let before = pool.stats();
    for ms in [10, 20, 60] {
        run(Priority::High, ms).unwrap();
    }
    let after = pool.stats();

    let window = after.since(&before);
    let high = window.run_time(Some(Priority::High));
    assert_eq!((high.count(), high.mean()), (3, millis(30)));
    for (found, exact) in [(high.percentile(50.0), 20), (high.max(), 60)] {
        let exact = millis(exact);
        assert!((exact..exact * 101 / 100).contains(&found), "{found:?}");
    }
    let low = window.run_time(Some(Priority::Low));
    assert_eq!((low.count(), low.max()), (0, Duration::ZERO));
    assert_eq!(window.queue_wait(None).count(), 3);

    for empty in [after.since(&after), before.since(&after)] {
        let all = empty.run_time(None);
        assert_eq!((all.count(), all.mean(), all.max()), Default::default());
    }
    assert_eq!(after.since(&Stats::default()).run_time(None).count(), 6);

    run(Priority::High, 5_000).unwrap();
    let longest_yet = pool.stats().since(&after).run_time(None);
    assert_eq!((longest_yet.count(), longest_yet.max()), (1, millis(5_000)));
}

#[test]
fn the_oldest_wait_grows_while_nothing_ends_whatever_the_order() {
    let _watchdog = watchdog();
    for policy in [QueuePolicy::Priority, QueuePolicy::Fifo, QueuePolicy::Lifo] {
        let (pool, clock) = start(timed().thread_count(2).queue_policy(policy));
        let group = pool.group().build().unwrap();
        let gate = occupy(&pool);
        clock.advance(millis(1_000));
        let before = pool.stats();
        assert_eq!(before.oldest_waiting(), Duration::ZERO);

        let limited = TaskOptions::new().deadline_in(Duration::from_secs(60));
        let places = [
            (pool.spawner(), Priority::Lowest.into()),
            (group.spawner(), Priority::Low.into()),
            (pool.spawner(), pinned(2)),
            (group.spawner(), Priority::High.into()),
            (pool.spawner(), limited),
            (pool.spawner(), Priority::Highest.into()),
        ];
        let handles = places.map(|(spawner, options)| {
            let handle = spawner.submit_with(options, || ());
            clock.advance(millis(1));
            handle
        });
        for (oldest, age) in handles.iter().zip((1..=6).rev()) {
            let window = pool.stats().since(&before);
            assert_eq!(window.oldest_waiting(), millis(age), "{policy}");
            assert_eq!(window.queue_wait(None).count(), 0);
            assert!(oldest.cancel());
        }
        assert_eq!(pool.stats().oldest_waiting(), Duration::ZERO);
        gate.open();
        settle(&pool);
    }
}

#[test]
fn the_oldest_wait_is_found_behind_many_cancelled_tasks_and_among_many_groups() {
    let _watchdog = watchdog();
    let (pool, clock) = start(timed());
    let groups = Vec::from_iter((0..300).map(|_| pool.group().build().unwrap()));
    let _gate = occupy(&pool);
    for spawner in [pool.spawner(), groups[0].spawner(), groups[299].spawner()] {
        let cancelled = Vec::from_iter((0..200).map(|_| spawner.submit(|| ())));
        clock.advance(millis(50));
        (0..1_000).for_each(|_| spawner.post(|| ()).unwrap());
        cancelled.iter().rev().for_each(|it| assert!(it.cancel()));
        clock.advance(millis(3));
        assert_eq!(pool.stats().oldest_waiting(), millis(3));
        pool.clear();
    }
}

#[test]
fn the_cpu_pool_gives_its_oldest_wait_too() {
    let _watchdog = watchdog();
    let (clock, builder) = (Probe::new(), CpuPool::builder().thread_count(1));
    let builder = builder.collect_timings(true).max_queue_delay(millis(100));
    let pool = builder.build_on(clock.clone()).unwrap();
    let _gate = hold(&pool.spawner(), TaskOptions::new());
    pool.post(|| ()).unwrap();
    clock.advance(millis(8));
    assert_eq!(pool.stats().oldest_waiting(), millis(8));
}

#[test]
fn a_snapshot_takes_no_more_locks_at_a_large_backlog() {
    Stage::explore(1, timed, |stage| {
        stage.occupy(100);
        let steps = [1, 2_000].map(|tasks| {
            (0..tasks).for_each(|_| stage.post(|| ()).unwrap());
            let before = stage.steps();
            drop((stage.stats(), stage.running()));
            stage.steps() - before
        });
        assert!(steps[0] > 0 && steps[0] == steps[1], "{steps:?}");
    });
}
