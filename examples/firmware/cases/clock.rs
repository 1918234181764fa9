//! Deadlines and timed work.

use core::time::Duration;

use millpond_core::{Config, TaskError, TaskOptions};

use super::fixture::*;

const HOUR: Duration = Duration::from_secs(3_600);

pub fn a_deadline_expires_a_waiting_task() {
    static LATE: ResultSlot<u8> = ResultSlot::new();
    static IN_TIME: ResultSlot<u8> = ResultSlot::new();
    with_pool(Config::new(), 1, 2, |pool| {
        occupy(0);
        let deadline = pool.now() + millis(5);
        let late = pool.submit_with(TaskOptions::new().deadline_at(deadline), &LATE, || 1);
        let in_time = pool.submit_with(TaskOptions::new().deadline_in(HOUR), &IN_TIME, || 2);
        wait_for(|| pool.now() >= deadline);
        open_gate();
        assert_eq!(join(late.unwrap()), Err(TaskError::Expired));
        assert_eq!(join(in_time.unwrap()), Ok(2));
    });
}

pub fn timed_work_runs_once_due_unless_cancelled() {
    with_pool(Config::new(), 1, 1, |pool| {
        let never = pool.post_after(HOUR, logs(u8::MAX)).unwrap();
        pool.post_after(HOUR, logs(u8::MAX)).unwrap();
        assert!(pool.post_after(HOUR, || {}).is_err(), "two timers fit");
        assert!(never.cancel());

        let due = pool.now() + millis(7);
        let on_time = move || log((pool.now() >= due).into());
        let timer = pool.post_after(millis(7), on_time).unwrap();
        wait_for(|| pool.metrics().completed == 1);
        assert!(!timer.cancel());
        shutdown(pool);
        assert_eq!((take_log(), pool.metrics().cancelled), ([1].into(), 2));
    });
}

pub fn periodic_work_repeats_until_it_is_cancelled() {
    with_pool(Config::new(), 2, 1, |pool| {
        let start = pool.now();
        let timer = pool.post_every(millis(3), || {}).unwrap();
        wait_for(|| pool.metrics().completed >= 4);
        assert!(timer.cancel() && pool.now() - start >= millis(4 * 3));
        drain();
        let runs = pool.metrics().completed;
        sleep(10);
        assert_eq!(pool.metrics().completed, runs);
    });
}
