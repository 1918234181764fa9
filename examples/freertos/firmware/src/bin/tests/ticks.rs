//! Deadlines and timed work on the kernel's tick. Emulated time is exact, so the checks are too.
//!
//! A delay begins somewhere within a tick, so it ends one tick later than its length.

use core::time::Duration;

use firmware::rtos;
use millpond_core::{Config, Platform, TaskError, TaskOptions};
use portable_atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use crate::cases::fixture::*;
use crate::port::PLATFORM;

static ORIGIN: AtomicU32 = AtomicU32::new(0);

/// Waits for a tick, so that what follows fits before the next, and counts from it.
fn start_stopwatch() {
    rtos::sleep(1);
    ORIGIN.store(rtos::tick_count(), SeqCst);
}

fn ticks_elapsed() -> u8 {
    let elapsed = rtos::tick_count().wrapping_sub(ORIGIN.load(SeqCst));
    elapsed.try_into().unwrap()
}

pub fn deadlines_hold_across_a_tick_wrap() {
    static SHORT: ResultSlot<u8> = ResultSlot::new();
    static LONG: ResultSlot<u8> = ResultSlot::new();
    with_pool(Config::new(), 1, 2, |pool| {
        occupy(0);
        wait_for(|| rtos::tick_count() == u32::MAX - 10);
        start_stopwatch();
        let before = pool.now();
        let within = |limit| TaskOptions::new().deadline_in(millis(limit));
        let short = pool.submit_with(within(20), &SHORT, || 1).unwrap();
        let long = pool.submit_with(within(40), &LONG, || 2).unwrap();

        assert_eq!(short.join(), Err(TaskError::Expired));
        assert_eq!(rtos::tick_count(), 11);
        assert_eq!(pool.now() - before, millis(21));
        open_gate();
        assert_eq!(long.join(), Ok(2));
    });
}

/// The task is posted ever later in a tick, and has to wait for most of its deadline.
pub fn a_deadline_of_one_tick_is_a_whole_tick() {
    with_pool(Config::new(), 1, 2, |pool| {
        for tenths in 0..10 {
            rtos::sleep(1);
            spin(tenths * 100_000);
            let options = TaskOptions::new().deadline_in(millis(1));
            pool.try_post(options, logs(0)).unwrap();
            // The caller is more urgent than the worker.
            spin(800_000);
            assert_eq!(drain(), [0], "posted {tenths} tenths into a tick");
        }
    });
}

pub fn the_clock_runs_while_the_scheduler_is_suspended() {
    with_pool(Config::new(), 1, 1, |pool| {
        start_stopwatch();
        rtos::without_switching(|| {
            board::set_alarm(5_500_000, || {
                let options = TaskOptions::new().deadline_in(millis(2));
                crate::cases::fixture::pool()
                    .try_post(options, logs(0))
                    .unwrap();
                open_gate();
            });
            while !gate_is_open() {}
        });
        assert_eq!((drain(), pool.metrics().expired), ([0].into(), 0));
        assert_eq!(ticks_elapsed(), 5);
    });
}

fn spin(nanos: u32) {
    static HAS_RUNG: AtomicBool = AtomicBool::new(false);
    board::set_alarm(nanos.max(1), || HAS_RUNG.store(true, SeqCst));
    while !HAS_RUNG.swap(false, SeqCst) {}
}

pub fn a_wait_is_rounded_up_to_whole_ticks() {
    let me = PLATFORM.current();
    // Takes a token that an earlier case may have left.
    PLATFORM.park(&me, Some(Duration::ZERO));
    for (nanos, ticks) in [(0, 0), (1, 1), (1_000_000, 1), (1_000_001, 2)] {
        start_stopwatch();
        PLATFORM.park(&me, Some(Duration::from_nanos(nanos)));
        assert_eq!(ticks_elapsed(), ticks);
    }
}

pub fn delayed_work_runs_when_due_unless_cancelled() {
    with_pool(Config::new(), 2, 1, |pool| {
        start_stopwatch();
        let cancelled = pool.post_after(millis(3), logs(u8::MAX)).unwrap();
        let kept = pool.post_after(millis(7), || log(ticks_elapsed())).unwrap();
        assert!(pool.post_after(millis(1), || {}).is_err(), "two timers fit");
        assert!(cancelled.cancel());

        rtos::sleep(10);
        assert_eq!(take_log(), [8]);
        assert!(!kept.cancel());

        pool.post_after(millis(200), logs(u8::MAX)).unwrap();
        pool.shutdown();
        assert!(ticks_elapsed() < 20, "work not yet due held up shutdown");
        assert_eq!(take_log(), []);
    });
}

pub fn periodic_work_keeps_its_rate_and_skips_missed_ticks() {
    with_pool(Config::new(), 2, 1, |pool| {
        start_stopwatch();
        let overrun_once = || {
            let now = ticks_elapsed();
            log(now);
            rtos::sleep(if now == 11 { 12 } else { 2 });
        };
        let timer = pool.post_every(millis(5), overrun_once).unwrap();
        rtos::sleep(33);
        assert!(timer.cancel());
        rtos::sleep(10);
        assert_eq!(take_log(), [6, 11, 26, 31]);
        assert_eq!(pool.metrics().completed, 4);
    });
}
