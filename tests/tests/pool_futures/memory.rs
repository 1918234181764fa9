//! What futures and sleeps allocate, and what they leave behind.

use std::future::pending;
use std::task::Waker;

use millpond::{CancelSource, TaskOptions, ThreadPool};
use millpond_tests::{HOUR, Ledger, poll_with, settle, watchdog, workers};

use crate::props::{Bell, yield_now};

fn counted(ledger: &'static Ledger) -> ThreadPool {
    ledger.enrol();
    let pool = workers(1)
        .on_thread_start(|_| ledger.enrol())
        .build()
        .unwrap();
    pool.wait_idle().unwrap();
    pool
}

#[test]
fn a_hundred_thousand_sleeps_leave_nothing_when_they_are_dropped() {
    static LEDGER: Ledger = Ledger::new();
    let _watchdog = watchdog();
    let pool = counted(&LEDGER);
    let left_by = |count: u32| {
        let spawner = pool.spawner();
        let measure = async move {
            let before = LEDGER.live_bytes();
            let mut sleeps = Vec::from_iter((1..=count).map(|n| spawner.sleep(HOUR * n)));
            assert!(
                sleeps
                    .iter_mut()
                    .all(|it| poll_with(it, Waker::noop()).is_pending())
            );
            drop(sleeps);
            LEDGER.live_bytes() - before
        };
        pool.spawn_future(measure).join().unwrap()
    };
    let left = left_by(100_000);
    assert!(left < 2_000, "{left} bytes");
}

#[test]
fn ended_futures_leave_nothing_in_the_pool_or_in_their_token() {
    static LEDGER: Ledger = Ledger::new();
    let _watchdog = watchdog();
    let (pool, source) = (counted(&LEDGER), CancelSource::new());
    let round = || {
        let (group, bell) = (pool.group().build().unwrap(), Bell::default());
        let limited = group.with(TaskOptions::from(source.token()).deadline_in(HOUR));
        let cancelled = limited.spawn_future(pending::<()>());
        limited.spawn_future(bell.heard());
        pool.wait_idle().unwrap();
        cancelled.cancel();
        bell.ring();
        settle(&pool);
    };
    (0..200).for_each(|_| round());
    let before = LEDGER.live_bytes();
    (0..1_000).for_each(|_| round());
    let grown = LEDGER.live_bytes() - before;
    assert!(grown < 8_000, "{grown} bytes");
}

#[test]
fn a_later_poll_allocates_nothing() {
    static LEDGER: Ledger = Ledger::new();
    let _watchdog = watchdog();
    let pool = workers(1)
        .on_thread_start(|_| LEDGER.enrol())
        .build()
        .unwrap();
    let handle = pool.spawn_future(async {
        let mut counts = [0; 2];
        for count in &mut counts {
            for _ in 0..1_000 {
                yield_now().await;
            }
            *count = LEDGER.allocations();
        }
        counts
    });
    let [warm, later] = handle.join().unwrap();
    assert_eq!(warm, later);
}
