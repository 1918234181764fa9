//! What an idle context, or an idle pool that collects timings, keeps of a burst.

use std::future::pending;
use std::time::Duration;

use millpond::{CancelSource, IoContext, Priority, TaskOptions, ThreadPool, WorkerId};
use millpond_tests::{HOUR, Ledger, Probe, eventually, occupy, settle, watchdog, workers};

use crate::allocation::counted;

const KIB: isize = 1 << 10;
const BURST: usize = 100_000;

const PRIORITIES: [Priority; 5] = [
    Priority::Lowest,
    Priority::Low,
    Priority::Normal,
    Priority::High,
    Priority::Highest,
];

fn new_ledger() -> &'static Ledger {
    let ledger: &Ledger = Box::leak(Box::default());
    ledger.enrol();
    ledger
}

#[track_caller]
fn assert_context_keeps_little(burst: impl FnOnce(&IoContext)) {
    let _watchdog = watchdog();
    let (context, ledger) = (IoContext::new(), new_ledger());
    burst(&context);
    let kept = ledger.live_bytes();
    assert!(kept <= 64 * KIB, "{kept} bytes are kept");
}

#[test]
fn a_context_gives_back_a_burst_of_callbacks() {
    assert_context_keeps_little(|context| {
        (0..BURST).for_each(|_| context.post(|| ()).unwrap());
        context.run();
    });
}

#[test]
fn futures_that_stay_suspended_do_not_hold_the_rest_of_their_burst() {
    assert_context_keeps_little(|context| {
        for _ in 0..10 {
            (0..BURST / 10).for_each(|_| drop(context.spawn(async {})));
            context.spawn(pending::<()>());
        }
        context.block_on(async {});
    });
}

#[test]
fn a_context_gives_back_a_burst_even_if_it_never_runs_out_of_work() {
    assert_context_keeps_little(|context| {
        context.spawn(async {
            loop {
                smol::future::yield_now().await;
            }
        });
        (0..BURST).for_each(|_| context.post(|| ()).unwrap());
        context.block_on(async {});
    });
}

#[test]
fn an_idle_pool_that_collects_timings_is_within_a_mebibyte_a_worker() {
    let _watchdog = watchdog();
    for workers in [1, 2] {
        let (clock, ledger) = (Probe::new(), new_ledger());
        let builder = ThreadPool::builder().thread_count(workers);
        let builder = builder.collect_timings(true);
        let builder = builder.on_thread_start(move |_| ledger.enrol());
        let pool = builder.build_on(clock.clone()).unwrap();
        let places = || {
            let ids = (0..workers).map(WorkerId::from_index);
            ids.flat_map(|id| PRIORITIES.map(|it| TaskOptions::from(id).priority(it)))
        };

        // Waits and runs of every magnitude, up to years.
        for magnitude in 0..58 {
            let (gate, step) = (occupy(&pool), Duration::from_nanos(1 << magnitude));
            for options in places() {
                let clock = clock.clone();
                pool.post_with(options.clone(), move || clock.advance(step))
                    .unwrap();
                // These wait as long, and are enough to outgrow the smallest counts.
                (0..300).for_each(|_| pool.post_with(options.clone(), || ()).unwrap());
            }
            clock.advance(step);
            gate.open();
            settle(&pool);
        }
        let gate = occupy(&pool);
        for options in places() {
            for _ in 0..BURST / 5 {
                pool.post_with(options.clone(), || ()).unwrap();
                pool.post_with(PRIORITIES[pool.pending() % 5], || ())
                    .unwrap();
            }
        }
        for _ in 0..BURST / 10 {
            let options = TaskOptions::from(CancelSource::new().token()).deadline_in(HOUR);
            pool.post_with(options, || ()).unwrap();
        }
        gate.open();
        settle(&pool);

        eventually("each worker keeps at most 1 MiB", || {
            ledger.live_bytes() / workers as isize <= 1024 * KIB
        });
    }
}

#[test]
fn the_queues_past_a_lowered_count_give_back_a_burst() {
    let _watchdog = watchdog();
    let (pool, ledger) = counted(workers(2));
    pool.set_thread_count(1).unwrap();
    let gate = occupy(&pool);
    (0..2 * BURST).for_each(|_| pool.post(|| ()).unwrap());
    gate.open();
    settle(&pool);
    eventually("both queues are trimmed", || {
        ledger.live_bytes() <= 2048 * KIB
    });
}

#[test]
fn a_group_gives_back_a_burst_that_a_retired_worker_has_run() {
    let _watchdog = watchdog();
    let (pool, ledger) = counted(workers(1));
    let (group, gate) = (pool.group().build().unwrap(), occupy(&pool));
    (0..BURST).for_each(|_| group.post(|| ()).unwrap());
    pool.set_thread_count(2).unwrap();
    group.wait_idle().unwrap();
    pool.set_thread_count(1).unwrap();
    eventually("the group is trimmed", || ledger.live_bytes() <= 1024 * KIB);
    gate.open();
}
