//! Which task a percentile names.

use std::time::Duration;

use millpond::{ThreadPool, Timing};
use millpond_tests::{Probe, settle, watchdog};

const QUICK: Duration = Duration::from_nanos(100);
const SLOW: Duration = Duration::from_secs(1);

/// The run times of `count` tasks, of which the `quick` quickest are far quicker than the rest.
fn run_times(quick: u64, count: u64) -> Timing {
    let (clock, builder) = (Probe::new(), ThreadPool::builder().thread_count(1));
    let builder = builder.collect_timings(true);
    let pool = builder.build_on(clock.clone()).unwrap();
    for rank in 1..=count {
        let (clock, time) = (clock.clone(), if rank <= quick { QUICK } else { SLOW });
        pool.post(move || clock.advance(time)).unwrap();
    }
    settle(&pool);
    pool.stats().run_time(None)
}

#[test]
fn a_percentile_that_falls_exactly_on_a_task_names_that_task() {
    let _watchdog = watchdog();
    for (percent, rank, count) in [
        (99.9, 999, 1_000),
        (99.9, 1_998, 2_000),
        (99.99, 9_999, 10_000),
        (7.0, 7, 100),
        (0.07 * 100.0, 7, 100),
        (55.0, 55, 100),
        (100.0 / 3.0, 1, 3),
        (500.0 / 6.0, 5, 6),
    ] {
        let at = |quick| run_times(quick, count).percentile(percent);
        assert_eq!([at(rank), at(rank - 1)], [QUICK, SLOW], "{percent}");
    }
}

#[test]
fn a_percentile_just_past_a_task_names_the_next() {
    let _watchdog = watchdog();
    assert_eq!(run_times(999, 1_000).percentile(99.900_000_001), SLOW);
    assert_eq!(run_times(1, 2).percentile(f64::MIN_POSITIVE), QUICK);
}
