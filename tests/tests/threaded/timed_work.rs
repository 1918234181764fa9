//! Delayed and periodic work, on the mock's clock and across many interleavings.

use std::sync::Arc;
use std::time::Duration;

use millpond::mock::{self, MockPlatform};
use millpond::{Builder, ThreadPool, TimerErrorKind};
use millpond_tests::{DropCounter, Log, OnDrop, Probe, occupy, pinned, settle, watchdog};

fn seconds(n: u64) -> Duration {
    Duration::from_secs(n)
}

/// A pool on the mock, and a log of the seconds at which things happened.
struct Bench {
    pool: Arc<ThreadPool<MockPlatform>>,
    platform: MockPlatform,
    times: Log<u64>,
}

impl Bench {
    /// A task that logs when it starts, then keeps its worker for `busy` seconds.
    fn stamp(&self, busy: u64) -> impl Fn() + Send + use<> {
        let (platform, times) = (self.platform.clone(), self.times.clone());
        move || {
            times.push(platform.elapsed().as_secs());
            platform.sleep(seconds(busy));
        }
    }

    fn keep_busy(&self, worker: u32, busy: u64) {
        let platform = self.platform.clone();
        let task = move || platform.sleep(seconds(busy));
        self.pool.post_with(pinned(worker), task).unwrap();
    }

    fn sleep(&self, n: u64) {
        self.platform.sleep(seconds(n));
    }
}

fn explore(configure: fn(Builder) -> Builder, test: fn(&Bench)) {
    mock::explore(0..25, move |platform| {
        let builder = configure(ThreadPool::builder().thread_count(2));
        test(&Bench {
            pool: Arc::new(builder.build_on(platform.clone()).unwrap()),
            platform: platform.clone(),
            times: Log::new(),
        });
    });
}

fn two_workers(test: fn(&Bench)) {
    explore(|builder| builder, test);
}

#[test]
fn delayed_tasks_run_once_when_due_and_count_as_one_submission_each() {
    two_workers(|bench| {
        for delay in [3_600, 5, 0, 60, 5] {
            bench
                .pool
                .post_after(seconds(delay), bench.stamp(0))
                .unwrap();
        }
        bench.sleep(10_000);
        assert_eq!(bench.times.take(), [0, 5, 5, 60, 3_600]);
        let metrics = settle(&bench.pool);
        assert_eq!((metrics.submitted, metrics.completed), (5, 5));
    });
}

#[test]
fn an_earlier_timer_cuts_short_the_sleep_for_a_later_one() {
    two_workers(|bench| {
        bench.pool.post_after(seconds(100), bench.stamp(0)).unwrap();
        bench.sleep(10);
        bench.pool.post_after(seconds(1), bench.stamp(0)).unwrap();
        bench.sleep(200);
        assert_eq!(bench.times.take(), [11, 100]);
    });
}

#[test]
fn a_timer_is_on_time_while_any_worker_is_free() {
    two_workers(|bench| {
        for (start, busy_worker) in [(0, 1), (100, 2)] {
            bench.pool.post_after(seconds(10), bench.stamp(0)).unwrap();
            bench.sleep(1);
            bench.keep_busy(busy_worker, 50);
            bench.sleep(99);
            assert_eq!(bench.times.take(), [start + 10]);
        }
    });
}

#[test]
fn a_long_timed_task_does_not_delay_the_next() {
    two_workers(|bench| {
        for delays in [[10, 20], [10, 10]] {
            let start = bench.platform.elapsed().as_secs();
            for delay in delays {
                bench
                    .pool
                    .post_after(seconds(delay), bench.stamp(50))
                    .unwrap();
            }
            bench.sleep(100);
            assert_eq!(bench.times.take(), delays.map(|delay| start + delay));
        }
    });
}

#[test]
fn busy_workers_and_full_queues_delay_a_timer_but_cannot_lose_it() {
    explore(
        |builder| builder.max_queue_size(1),
        |bench| {
            for worker in [1, 2] {
                bench.keep_busy(worker, 30);
            }
            bench.sleep(1);
            for worker in [1, 2] {
                bench.keep_busy(worker, 0);
            }
            assert!(bench.pool.post(|| {}).is_err());
            bench.pool.post_after(seconds(5), bench.stamp(0)).unwrap();
            bench.sleep(100);
            assert_eq!(bench.times.take(), [30]);
        },
    );
}

#[test]
fn a_long_backlog_does_not_starve_a_timer() {
    explore(
        |builder| builder.thread_count(1),
        |bench| {
            (0..100).for_each(|_| bench.keep_busy(1, 1));
            let during_the_fifth = millpond_tests::millis(4_500);
            bench
                .pool
                .post_after(during_the_fifth, bench.stamp(0))
                .unwrap();
            bench.sleep(200);
            assert_eq!(bench.times.take(), [5]);
        },
    );
}

#[test]
fn periodic_work_keeps_a_fixed_rate_and_counts_each_run() {
    two_workers(|bench| {
        let timer = bench.pool.post_every(seconds(10), bench.stamp(3)).unwrap();
        bench.sleep(45);
        assert!(timer.cancel());
        bench.sleep(100);
        assert_eq!(bench.times.take(), [10, 20, 30, 40]);
        let metrics = settle(&bench.pool);
        assert_eq!((metrics.completed, metrics.cancelled), (4, 1));
    });
}

#[test]
fn periodic_work_that_outlasts_its_period_neither_overlaps_nor_catches_up() {
    two_workers(|bench| {
        bench.pool.post_every(seconds(10), bench.stamp(25)).unwrap();
        bench.sleep(105);
        assert_eq!(bench.times.take(), [10, 40, 70, 100]);
    });
}

#[test]
fn ticks_missed_while_every_worker_is_busy_become_one_run() {
    two_workers(|bench| {
        for worker in [1, 2] {
            bench.keep_busy(worker, 47);
        }
        bench.pool.post_every(seconds(10), bench.stamp(0)).unwrap();
        bench.sleep(65);
        assert_eq!(bench.times.take(), [47, 50, 60]);
    });
}

#[test]
fn cancelling_drops_the_closure_at_once_and_says_whether_it_was_in_time() {
    two_workers(|bench| {
        let (drops, stamp) = (DropCounter::new(), bench.stamp(0));
        let token = drops.token();
        let late = bench.pool.post_after(seconds(1), || {}).unwrap();
        let in_time = bench.pool.post_after(seconds(10), move || {
            stamp();
            drop(token);
        });
        let in_time = in_time.unwrap();
        bench.sleep(5);
        // Takes the storage of the timer that has run, whose handle must not reach it.
        bench.pool.post_after(seconds(20), bench.stamp(0)).unwrap();
        assert!(!late.cancel());
        assert!(in_time.cancel());
        assert_eq!(drops.count(), 1);
        assert!(!in_time.cancel());
        bench.sleep(100);
        assert_eq!(bench.times.take(), [25]);
    });
}

#[test]
fn cancel_or_stop_during_a_periodic_run_makes_it_the_last() {
    two_workers(|bench| {
        for (stop, start) in [(false, 0), (true, 100)] {
            let (drops, stamp) = (DropCounter::new(), bench.stamp(4));
            let token = drops.token();
            let timer = bench.pool.post_every(seconds(10), move || {
                let _owned = &token;
                stamp();
            });
            bench.sleep(12);
            if stop {
                bench.pool.stop();
            } else {
                assert!(timer.unwrap().cancel());
            }
            bench.sleep(88);
            assert_eq!((bench.times.take(), drops.count()), (vec![start + 10], 1));
        }
    });
}

#[test]
fn work_that_is_not_due_holds_up_neither_wait_idle_nor_shutdown() {
    two_workers(|bench| {
        let drops = DropCounter::new();
        let timer = bench.pool.post_after(seconds(60), drops.task()).unwrap();
        bench.pool.post_after(Duration::MAX, drops.task()).unwrap();
        bench.pool.post_every(seconds(60), bench.stamp(0)).unwrap();
        assert_eq!(settle(&bench.pool).submitted, 0);
        bench.pool.shutdown();
        assert_eq!(bench.platform.elapsed(), Duration::ZERO);
        assert_eq!((drops.count(), timer.cancel()), (2, false));
        settle(&bench.pool);
    });
}

#[test]
fn a_timer_that_comes_due_while_the_pool_drains_does_not_run() {
    two_workers(|bench| {
        bench.keep_busy(1, 100);
        bench.pool.post_after(seconds(10), bench.stamp(0)).unwrap();
        bench.pool.stop();
        let error = bench
            .pool
            .post_after(seconds(1), bench.stamp(0))
            .unwrap_err();
        assert_eq!(error.kind(), TimerErrorKind::Stopped);
        bench.pool.shutdown();
        assert_eq!(bench.times.count(), 0);
    });
}

#[test]
fn work_already_due_at_a_stop_is_treated_as_accepted() {
    fn stop_while_overdue(bench: &Bench) -> Vec<u64> {
        bench.keep_busy(1, 30);
        bench.keep_busy(2, 30);
        bench.pool.post_after(seconds(5), bench.stamp(0)).unwrap();
        bench.sleep(10);
        bench.pool.shutdown();
        assert_eq!(settle(&bench.pool).submitted, 3);
        bench.times.take()
    }

    two_workers(|bench| assert_eq!(stop_while_overdue(bench), [30]));
    explore(
        |builder| builder.drain_on_shutdown(false),
        |bench| assert_eq!(stop_while_overdue(bench), [0_u64; 0]),
    );
}

#[test]
fn a_panic_does_not_end_periodic_work() {
    two_workers(|bench| {
        let stamp = bench.stamp(0);
        let task = move || {
            stamp();
            std::panic::resume_unwind(Box::new("unprinted"));
        };
        bench.pool.post_every(seconds(10), task).unwrap();
        bench.sleep(35);
        assert_eq!(bench.times.take(), [10, 20, 30]);
        assert_eq!(settle(&bench.pool).panicked, 3);
    });
}

#[test]
fn a_timer_that_races_a_stop_is_dropped_once_and_counted_if_it_ran() {
    two_workers(|bench| {
        let (pool, drops) = (Arc::clone(&bench.pool), DropCounter::new());
        let (token, stamp) = (drops.token(), bench.stamp(0));
        let racer = bench.platform.spawn_thread(move || {
            drop(pool.post_after(Duration::ZERO, move || {
                stamp();
                drop(token);
            }));
        });
        bench.pool.shutdown();
        racer.join();
        assert_eq!(drops.count(), 1);
        assert_eq!(settle(&bench.pool).completed, bench.times.count() as u64);
    });
}

#[test]
fn a_zero_period_is_an_error() {
    let pool = ThreadPool::new(1);
    let error = pool.post_every(Duration::ZERO, || {}).unwrap_err();
    assert_eq!(error.kind(), TimerErrorKind::ZeroPeriod);
}

#[test]
fn an_idle_pool_wakes_only_when_work_is_due_even_if_it_is_refused_a_thread() {
    let _watchdog = watchdog();
    let probe = Probe::with_spawn_limit(3);
    let builder = ThreadPool::builder().thread_count(3);
    let pool = builder.build_on(probe.clone()).unwrap();
    let (gate, ran) = (occupy(&pool), Log::new());
    pool.post_after(seconds(3_600), ran.task(())).unwrap();
    gate.open();
    probe.wait_until_quiet(3);
    assert_eq!(
        probe.timeouts().iter().flatten().min(),
        Some(&seconds(3_600))
    );

    probe.advance(seconds(3_600));
    probe.wake_everyone();
    millpond_tests::eventually("the timer runs", || ran.count() == 1);
    probe.wait_until_quiet(3);
    assert_eq!(probe.timeouts(), [None; 3]);
}

#[test]
fn a_timed_closure_is_dropped_outside_every_lock() {
    let _watchdog = watchdog();
    let (pool, drops) = (std::sync::Arc::new(ThreadPool::new(1)), Log::new());
    let [cancelled, _stopped] = [(); 2].map(|()| {
        let (inner, note) = (pool.clone(), drops.task(()));
        let captured = OnDrop::new(move || {
            millpond_tests::take_locks(&inner);
            note()
        });
        pool.post_after(seconds(60), move || drop(captured))
            .unwrap()
    });
    assert!(cancelled.cancel());
    pool.shutdown();
    assert_eq!(drops.count(), 2);
}
