//! Timings, on a clock that moves only when a test moves it.

use std::time::Duration;

use millpond::{
    Builder, CpuPool, Priority, RejectReason, RejectionPolicy, TaskError, TaskOptions, ThreadPool,
    Timing, WorkerId,
};
use millpond_tests::{Log, Probe, occupy, settle, watchdog};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn timed() -> Builder {
    ThreadPool::builder().thread_count(1).collect_timings(true)
}

fn taking(clock: &Probe, duration: Duration) -> impl FnOnce() + Send + use<> {
    let clock = clock.clone();
    move || clock.advance(duration)
}

fn summary(timing: Timing) -> (u64, Duration, Duration) {
    (timing.count(), timing.mean(), timing.max())
}

#[test]
fn waits_and_run_times_are_kept_by_priority() {
    let _watchdog = watchdog();
    let clock = Probe::new();
    let pool = timed().build_on(clock.clone()).unwrap();
    let gate = occupy(&pool);
    pool.post_with(Priority::Low, taking(&clock, ms(1)))
        .unwrap();
    pool.post_with(Priority::High, taking(&clock, ms(10)))
        .unwrap();
    pool.post_with(Priority::High, taking(&clock, ms(30)))
        .unwrap();
    clock.advance(ms(7));
    gate.open();
    pool.shutdown();

    let (stats, high, low) = (pool.stats(), Some(Priority::High), Some(Priority::Low));
    assert_eq!(summary(stats.run_time(high)), (2, ms(20), ms(30)));
    assert_eq!(summary(stats.queue_wait(high)), (2, ms(12), ms(17)));
    assert_eq!(summary(stats.run_time(low)), (1, ms(1), ms(1)));
    assert_eq!(summary(stats.queue_wait(low)), (1, ms(47), ms(47)));
    assert_eq!(stats.run_time(Some(Priority::Lowest)).count(), 0);
    // The fourth is the task that held the worker.
    assert_eq!(summary(stats.run_time(None)), (4, ms(12), ms(30)));
}

#[test]
fn percentiles_over_all_workers_are_less_than_one_percent_high() {
    let _watchdog = watchdog();
    let clock = Probe::new();
    let pool = timed().thread_count(20).build_on(clock.clone()).unwrap();
    for n in 1..=200 {
        let worker = WorkerId::from_index(n as usize);
        pool.submit_with(worker, taking(&clock, ms(n)))
            .join()
            .unwrap();
        assert_eq!(
            pool.stats().run_time(None).count(),
            n,
            "timed before it resolves"
        );
    }
    let run_time = pool.stats().run_time(None);
    for (percent, exact) in [(0.0, ms(1)), (50.0, ms(100)), (99.0, ms(198))] {
        let reported = run_time.percentile(percent);
        assert!(
            (exact..exact * 101 / 100).contains(&reported),
            "{percent}: {reported:?}"
        );
    }
    assert_eq!(run_time.percentile(100.0), ms(200));
}

#[test]
fn a_run_of_centuries_is_recorded() {
    let _watchdog = watchdog();
    let (clock, long) = (Probe::new(), Duration::from_nanos(u64::MAX - 1));
    let pool = timed().build_on(clock.clone()).unwrap();
    pool.submit(taking(&clock, long)).join().unwrap();
    assert_eq!(summary(pool.stats().run_time(None)), (1, long, long));
}

#[test]
#[should_panic(expected = "between 0 and 100, not 101")]
fn a_percentile_out_of_range_is_refused() {
    Timing::default().percentile(101.0);
}

#[test]
fn panics_and_caller_runs_are_timed_and_tasks_that_never_ran_are_not() {
    let _watchdog = watchdog();
    let pool = timed()
        .rejection_policy(RejectionPolicy::CallerRuns)
        .build()
        .unwrap();
    let gate = occupy(&pool);
    assert!(pool.submit_with(Priority::Low, || ()).cancel());
    gate.open();
    assert!(
        pool.submit_with(Priority::High, || panic!("timed"))
            .join()
            .is_err()
    );
    pool.shutdown();
    pool.post_with(Priority::High, || ()).unwrap();
    assert_eq!(pool.stats().run_time(Some(Priority::High)).count(), 2);
    assert_eq!(pool.stats().queue_wait(Some(Priority::Low)).count(), 0);
}

#[test]
fn a_timed_task_is_still_handed_back_and_still_shed() {
    let _watchdog = watchdog();
    let (clock, ran) = (Probe::new(), Log::new());
    let pool = timed().max_queue_size(1).build_on(clock.clone()).unwrap();
    let gate = occupy(&pool);
    let doomed = pool.submit_with(TaskOptions::new().deadline_in(ms(5)), || ());
    let refused = pool.post(ran.task("retried")).unwrap_err();
    assert_eq!(refused.reason(), RejectReason::QueueFull);

    clock.advance(ms(5));
    pool.post(refused.into_inner()).unwrap();
    assert_eq!(doomed.join(), Err(TaskError::Expired));
    gate.open();
    settle(&pool);
    assert_eq!(ran.take(), ["retried"]);
}

#[test]
fn the_cpu_pool_collects_timings_too() {
    let _watchdog = watchdog();
    let clock = Probe::new();
    let pool = CpuPool::builder()
        .collect_timings(true)
        .build_on(clock.clone())
        .unwrap();
    pool.submit(taking(&clock, ms(3))).join().unwrap();
    assert_eq!(summary(pool.stats().run_time(None)), (1, ms(3), ms(3)));
}

#[test]
fn by_default_a_task_reads_no_clock_and_the_stats_are_empty() {
    let _watchdog = watchdog();
    let clock = Probe::new();
    let pool = ThreadPool::builder().build_on(clock.clone()).unwrap();
    pool.submit(taking(&clock, ms(3))).join().unwrap();
    assert_eq!(clock.clock_readings(), 0);
    // A loop reads the clock, but only to size its chunks.
    pool.parallel_for(0..10, |_| ()).unwrap();
    assert_eq!(summary(pool.stats().run_time(None)), (0, ms(0), ms(0)));
    assert_eq!(pool.stats().queue_wait(None).percentile(99.0), ms(0));
}
