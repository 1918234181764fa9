//! Sleeping, on a pool's clock and on a context's.

use std::task::Waker;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use millpond::mock::{self, Runner};
use millpond::{IoContext, TaskError, ThreadPool};
use millpond_tests::{HOUR, Log, Probe, Stage, block_on, millis, poll_with, watchdog, workers};

use crate::props::{SEEDS, yield_now};

#[test]
fn sleeps_end_on_time_and_hold_no_worker() {
    let scenario = |stage: &Stage| {
        let log = Log::new();
        for length in [30, 10, 20, 0] {
            let (sleep, note) = (stage.sleep(millis(length)), stage.logged(&log, length, 0));
            stage.spawn_future(async move { sleep.await.map(|()| note()) });
        }
        stage.wait_idle().unwrap();
        assert_eq!((stage.suspended(), stage.time()), (3, 0));
        stage.sleep_until(100);
        assert_eq!(log.take(), [(0, 0), (10, 10), (20, 20), (30, 30)]);
    };
    Stage::explore(SEEDS, || workers(1), scenario);
    Stage::explore(SEEDS, || workers(3), scenario);
}

#[test]
fn a_sleep_counts_from_the_call_and_is_never_early_however_it_is_woken() {
    Runner::new()
        .spurious_wakes(true)
        .explore(0..SEEDS, |mock| {
            let pool = workers(2).build_on(mock.clone()).unwrap();
            let mut sleep = pool.sleep(millis(10));
            mock.sleep(millis(4));
            assert!(poll_with(&mut sleep, Waker::noop()).is_pending());
            assert_eq!(pool.spawn_future(sleep).join(), Ok(Ok(())));
            assert_eq!(mock.elapsed(), millis(10));
            assert!(
                !pool
                    .spawn_future(pool.sleep(Duration::MAX))
                    .wait_timeout(HOUR)
            );
        });
}

#[test]
fn a_sleep_ends_on_time_beside_futures_that_never_rest() {
    let scenario = |stage: &Stage| {
        let step = stage.lasting(1);
        let restless = stage.spawn_future(async move {
            loop {
                step();
                yield_now().await;
            }
        });
        let sleeper = stage.spawn_future(stage.sleep(millis(400)));
        assert_eq!(sleeper.join(), Ok(Ok(())));
        assert!((400..=402).contains(&stage.time()), "{}", stage.time());
        restless.cancel();
    };
    Stage::explore(2, || workers(1), scenario);
}

#[test]
fn another_executors_sleep_is_on_time_though_no_worker_is_free() {
    let scenario = |stage: &Stage| {
        stage.occupy(100);
        let slept = block_on(&stage.mock, stage.sleep(millis(9)));
        assert_eq!((slept, stage.time()), (Ok(()), 10));
    };
    Stage::explore(SEEDS, || workers(1), scenario);
}

#[test]
fn a_closure_may_block_on_a_sleep_even_inside_a_future_that_joins_it() {
    let scenario = |stage: &Stage| {
        let (spawner, mock) = (stage.spawner(), stage.mock.clone());
        let sleep = stage.sleep(millis(10));
        let outer = async move { spawner.submit(move || block_on(&mock, sleep)).join() };
        assert_eq!(stage.spawn_future(outer).join(), Ok(Ok(Ok(()))));
    };
    Stage::explore(SEEDS, || workers(1), scenario);
}

#[test]
fn workers_keep_the_time_if_the_alarm_thread_is_refused() {
    Runner::new().fail_spawn(1).explore(0..SEEDS, |mock| {
        let pool = workers(1).build_on(mock.clone()).unwrap();
        assert_eq!(block_on(mock, pool.sleep(millis(10))), Ok(()));
        assert_eq!(mock.elapsed(), millis(10));
    });
}

#[test]
fn one_thread_keeps_the_time_of_all_sleeps_and_dropped_ones_set_no_alarm() {
    let _watchdog = watchdog();
    let probe = Probe::new();
    let pool = workers(1).build_on(probe.clone()).unwrap();
    let mut sleeps: FuturesUnordered<_> = (1..4).map(|n| pool.sleep(HOUR * n)).collect();
    let handle = pool.spawn_future(async move { sleeps.next().await });
    pool.wait_idle().unwrap();
    probe.wait_until_quiet(2);
    assert_eq!(
        Vec::from_iter(probe.timeouts().into_iter().flatten()),
        [HOUR]
    );

    pool.submit(move || handle.cancel()).join().unwrap();
    pool.wait_idle().unwrap();
    probe.wake_everyone();
    probe.wait_until_quiet(2);
    assert_eq!(probe.timeouts(), [None; 2]);
}

#[test]
fn after_a_stop_sleeps_fire_while_a_closure_runs_and_the_rest_are_told_when_it_closes() {
    let scenario = |stage: &Stage| {
        let spawner = stage.spawner();
        let ticker = stage.spawn_future(async move {
            loop {
                assert_eq!(spawner.sleep(millis(4)).await, Ok(()));
            }
        });
        let own = stage.spawn_future(stage.sleep(millis(10)));
        let others = [10, 100].map(|length| {
            stage.spawn(move |it| (block_on(&it.mock, it.sleep(millis(length))), it.time()))
        });
        stage.post(stage.lasting(50)).unwrap();
        stage.sleep_until(5);
        stage.shutdown();
        assert_eq!(ticker.join(), Err::<(), _>(TaskError::Cancelled));
        assert_eq!(own.join(), Ok(Ok(())));
        let expected = [(Ok(()), 10), (Err(TaskError::Cancelled), 50)];
        assert_eq!(others.map(|it| it.join()), expected);
        let late = block_on(&stage.mock, stage.sleep(HOUR));
        assert_eq!((late, stage.time()), (Err(TaskError::Cancelled), 50));
    };
    Stage::explore(SEEDS, || workers(2), scenario);
}

#[test]
fn a_future_is_told_when_the_other_pool_that_it_sleeps_on_closes() {
    let scenario = |stage: &Stage| {
        let other = workers(1).build_on(stage.mock.clone()).unwrap();
        let handle = stage.spawn_future(other.sleep(HOUR));
        drop(other);
        assert_eq!(
            (handle.join(), stage.time()),
            (Ok(Err(TaskError::Cancelled)), 0)
        );
    };
    Stage::explore(SEEDS, || workers(1), scenario);
}

#[test]
fn a_context_keeps_time_while_it_is_busy_and_while_it_is_idle() {
    mock::explore(0..3, |mock| {
        let (context, log) = (IoContext::new_on(mock.clone()), Log::new());
        for length in [30, 5] {
            let (sleep, log, mock) = (context.sleep(millis(length)), log.clone(), mock.clone());
            context.spawn(async move { log.push((sleep.await, mock.elapsed().as_millis())) });
        }
        let clock = mock.clone();
        context.spawn(async move {
            for _ in 0..10 {
                clock.sleep(millis(1));
                yield_now().await;
            }
        });
        context.run();
        assert_eq!(log.take(), [(Ok(()), 6), (Ok(()), 30)]);
    });
}

#[test]
fn a_context_keeps_time_for_other_threads_until_it_shuts_down() {
    mock::explore(0..50, |mock| {
        let context = IoContext::new_on(mock.clone());
        let task = context.spawn(context.sleep(HOUR));
        let (handle, clock) = (context.handle(), mock.clone());
        let other = mock.spawn_thread(move || {
            [10, 100, 100].map(|it| (block_on(&clock, handle.sleep(millis(it))), clock.elapsed()))
        });
        assert_eq!(context.block_on(context.sleep(millis(50))), Ok(()));
        context.shutdown();
        assert_eq!(context.block_on(task), Err(TaskError::Cancelled));
        let cancelled = || (Err(TaskError::Cancelled), millis(50));
        assert_eq!(
            other.join(),
            [(Ok(()), millis(10)), cancelled(), cancelled()]
        );
    });
}

#[test]
fn a_sleep_on_the_real_clock_is_not_early() {
    let _watchdog = watchdog();
    let (pool, context, start) = (ThreadPool::new(1), IoContext::new(), Instant::now());
    assert_eq!(pool.spawn_future(pool.sleep(millis(5))).join(), Ok(Ok(())));
    assert_eq!(context.block_on(pool.sleep(millis(5))), Ok(()));
    assert_eq!(context.block_on(context.sleep(millis(5))), Ok(()));
    assert!(start.elapsed() >= millis(15));
}
