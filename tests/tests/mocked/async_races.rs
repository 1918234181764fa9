//! Races of the async API, explored on the mock, where a lost wake is a reported deadlock.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::channel::oneshot;
use futures::poll;
use millpond::mock::{self, MockPlatform};
use millpond::{CpuPool, IoContext, RejectReason, TaskError, TaskOptions, ThreadPool, when_all};
use millpond_tests::{DropCounter, Log};

const SEEDS: std::ops::Range<u64> = 0..200;
const STOPPED: TaskError = TaskError::Rejected(RejectReason::Stopped);

fn bounded(platform: &MockPlatform, workers: usize, places: usize) -> CpuPool<MockPlatform> {
    let builder = CpuPool::builder()
        .thread_count(workers)
        .max_queue_size(places);
    builder.build_on(platform.clone()).unwrap()
}

#[test]
fn awaited_jobs_overlap_and_resolve_in_virtual_time() {
    const HOUR: Duration = Duration::from_secs(3600);
    mock::explore(SEEDS, |platform| {
        let context = IoContext::new_on(platform.clone());
        let pool = bounded(platform, 2, 0);
        let jobs = (0..4).map(|n| {
            let platform = platform.clone();
            pool.submit(move || {
                platform.sleep(HOUR);
                n
            })
        });
        let results = context.block_on(when_all(jobs));
        assert_eq!(results, [Ok(0), Ok(1), Ok(2), Ok(3)]);
        assert_eq!(platform.elapsed(), 2 * HOUR);
    });
}

#[test]
fn the_same_seed_replays_a_context() {
    let trace = |seed| {
        mock::run(seed, |platform| {
            let context = IoContext::new_on(platform.clone());
            let jobs = (0..3).map(|n| context.cpu_pool().submit(move || n));
            context.block_on(when_all(jobs));
            drop(context);
            platform.trace()
        })
    };
    assert_eq!(trace(1), trace(1));
    assert_ne!(trace(1), trace(2));
}

#[test]
fn waiters_for_room_all_get_in_though_others_give_up() {
    macro_rules! check {
        ($platform:expr, $pool:expr) => {{
            let context = IoContext::new_on($platform.clone());
            let pool = Rc::new($pool);
            let producers = (0..6).map(|n| {
                let (pool, platform) = (Rc::clone(&pool), $platform.clone());
                context.spawn(async move {
                    let mut room = pin!(pool.submit_when_ready(TaskOptions::new(), move || n));
                    if n % 2 == 0 {
                        return Some(room.await.await);
                    }
                    let _ = poll!(&mut room);
                    platform.yield_now();
                    None
                })
            });
            let results = context.block_on(when_all(producers));
            let values = results.into_iter().filter_map(Result::unwrap);
            assert_eq!(Vec::from_iter(values), [Ok(0), Ok(2), Ok(4)]);
        }};
    }
    mock::explore(SEEDS, |platform| {
        check!(platform, bounded(platform, 2, 1));
        let builder = ThreadPool::builder().thread_count(2).max_queue_size(1);
        check!(platform, builder.build_on(platform.clone()).unwrap());
    });
}

#[test]
fn a_wait_for_room_that_races_a_shutdown_runs_or_is_refused() {
    mock::explore(SEEDS, |platform| {
        let context = IoContext::new_on(platform.clone());
        let pool = Arc::new(bounded(platform, 1, 1));
        let (remote, remote_platform) = (Arc::clone(&pool), platform.clone());
        let stopper = platform.spawn_thread(move || {
            IoContext::new_on(remote_platform).block_on(remote.shutdown_async());
        });
        let log = Log::new();
        let producers = (0..4).map(|n| pool.submit_when_ready(TaskOptions::new(), log.task(n)));
        let results = context.block_on(async { when_all(when_all(producers).await).await });
        stopper.join();
        let ran = log.take();
        for (n, result) in results.into_iter().enumerate() {
            assert_eq!(result, ran.contains(&n).then_some(()).ok_or(STOPPED));
        }
    });
}

#[test]
fn a_pool_dropped_by_whoever_is_last_resolves_its_handles() {
    mock::explore(SEEDS, |platform| {
        let pool = Arc::new(bounded(platform, 2, 0));
        let jobs = [0, 1, 2].map(|n| {
            let owner = Arc::clone(&pool);
            pool.submit(move || {
                drop(owner);
                n
            })
        });
        drop(pool);
        let results = IoContext::new_on(platform.clone()).block_on(when_all(jobs));
        assert_eq!(results, [Ok(0), Ok(1), Ok(2)]);
    });
}

#[test]
fn a_wake_or_a_stop_from_another_thread_is_never_lost() {
    mock::explore(SEEDS, |platform| {
        let context = IoContext::new_on(platform.clone());
        let (wake, woken) = oneshot::channel();
        let waker = platform.spawn_thread(move || wake.send(7).unwrap());
        assert_eq!(context.block_on(context.spawn(woken)), Ok(Ok(7)));

        let handle = context.handle();
        context.spawn(pending::<()>());
        let stopper = platform.spawn_thread(move || handle.stop());
        context.run();
        waker.join();
        stopper.join();
    });
}

#[test]
fn a_post_that_races_shutdown_runs_or_is_handed_back() {
    mock::explore(SEEDS, |platform| {
        let (context, log) = (IoContext::new_on(platform.clone()), Log::new());
        let (handle, seen) = (context.handle(), log.clone());
        let poster = platform.spawn_thread(move || {
            Vec::from_iter((0..5).filter(|&n| handle.post(seen.task(n)).is_ok()))
        });
        drop(context);
        assert_eq!(log.take(), poster.join());
    });
}

#[test]
fn a_local_future_woken_during_shutdown_is_dropped_before_it_returns() {
    mock::explore(SEEDS, |platform| {
        let (context, futures) = (IoContext::new_on(platform.clone()), DropCounter::new());
        let (send_waker, waker) = oneshot::channel();
        let local = Rc::new(futures.token());
        context.spawn(async move {
            let _local = local;
            let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
            send_waker.send(waker).unwrap();
            pending::<()>().await;
        });
        let waker = context.block_on(waker).unwrap();
        let other = platform.spawn_thread(move || (0..4).for_each(|_| waker.wake_by_ref()));
        drop(context);
        assert_eq!(futures.count(), 1);
        other.join();
    });
}

#[test]
fn first_uses_of_the_pool_that_race_shutdown_share_one_pool_and_it_ends_stopped() {
    mock::explore(SEEDS, |platform| {
        let context = IoContext::new_on(platform.clone());
        let users = [context.handle(), context.handle()]
            .map(|handle| platform.spawn_thread(move || handle.cpu_pool().submit(|| ())));
        platform.yield_now();
        context.shutdown();
        for user in users {
            let job = user.join();
            assert!(job.is_finished());
            assert!([Ok(()), Err(STOPPED)].contains(&job.join()));
        }
        assert!(context.cpu_pool().is_stopped());
        assert_eq!(context.cpu_pool().metrics().submitted, 2);
    });
}

#[test]
fn shutdown_resumes_every_awaiter_of_an_accepted_job() {
    mock::explore(SEEDS, |platform| {
        let (context, log) = (IoContext::new_on(platform.clone()), Log::new());
        for _ in 0..3 {
            let (handle, callback, seen) = (context.handle(), log.task(true), log.clone());
            let job = context
                .cpu_pool()
                .submit(move || handle.post(callback).is_ok());
            context.spawn(async move { seen.push(job.await.unwrap()) });
        }
        drop(context);
        assert_eq!(log.take(), [true; 6]);
    });
}
