//! The virtual clock, with and without stalls.

use millpond::mock::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use millpond::mock::{Runner, thread};
use millpond::{TaskError, TaskOptions, ThreadPool};

use crate::{assert_says, report};

const HOUR: Duration = Duration::from_secs(3600);

fn meets_its_deadline() {
    let pool = ThreadPool::new(1);
    let task = pool.submit_with(TaskOptions::new().deadline_in(HOUR), || ());
    assert_eq!(task.join(), Ok(()));
}

#[test]
fn a_pool_and_the_stand_ins_share_one_clock() {
    Runner::new().check(0..50, || {
        let (pool, start) = (ThreadPool::new(1), Instant::now());
        pool.post(|| thread::sleep(2 * HOUR)).unwrap();
        let late = pool.submit_with(TaskOptions::new().deadline_in(HOUR), || ());
        assert_eq!(late.join(), Err(TaskError::Expired));
        assert_eq!(start.elapsed(), HOUR);
    });
}

#[test]
fn the_date_is_the_same_in_each_run_and_follows_the_clock() {
    Runner::new().check(0..5, || {
        let start = SystemTime::now();
        assert_eq!(start, UNIX_EPOCH + (60 * 365 + 15) * 24 * HOUR);
        thread::sleep(HOUR);
        thread::park_timeout(HOUR);
        assert_eq!(start.elapsed().unwrap(), 2 * HOUR);
        assert_eq!(start, std::time::SystemTime::from(start).into());
    });
}

#[test]
fn a_deadline_races_its_task_only_under_a_stall_that_is_long_enough() {
    Runner::new().check(0..100, meets_its_deadline);
    let short = Runner::new().stalls(HOUR - Duration::from_nanos(1));
    short.check(0..100, meets_its_deadline);
    let report = report(Runner::new().stalls(HOUR), meets_its_deadline);
    assert_says(&report, "Expired");
    assert_says(&report, "STALL");
}

#[test]
fn the_longest_stall_ends_no_wait_that_has_no_timeout() {
    Runner::new().stalls(Duration::MAX).check(0..100, || {
        assert_eq!(ThreadPool::new(1).submit(|| 7).join(), Ok(7));
    });
}
