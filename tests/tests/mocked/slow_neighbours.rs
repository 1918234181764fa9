//! A waiter is held up by nobody else's slowness, and sees no state that has been half published.

use millpond::mock::{self, MockPlatform};
use millpond::{CancelSource, Priority, RejectionPolicy, Scope, TaskOptions, ThreadPool, WorkerId};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Waker};
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

type Pool = Arc<ThreadPool<MockPlatform>>;

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)()
    }
}

fn worker(n: u32) -> WorkerId {
    WorkerId::new(n).unwrap()
}

/// A second after this pool's one worker has begun a task that takes `time`.
fn busy(mock: &MockPlatform, bound: usize, policy: RejectionPolicy, time: Duration) -> Pool {
    let pool = ThreadPool::builder()
        .thread_count(1)
        .max_queue_size(bound)
        .rejection_policy(policy)
        .build_on(mock.clone())
        .unwrap();
    let m = mock.clone();
    pool.post(move || m.sleep(time)).unwrap();
    mock.sleep(SECOND);
    Arc::new(pool)
}

#[test]
fn stop_releases_every_blocked_producer() {
    mock::explore(0..300, |mock| {
        let pool = busy(mock, 1, RejectionPolicy::Block, HOUR);
        pool.post(|| ()).unwrap();
        let threads: Vec<_> = (0..3)
            .map(|_| {
                let (pool, m) = (pool.clone(), mock.clone());
                mock.spawn_thread(move || {
                    assert!(pool.post(|| ()).is_err());
                    m.elapsed()
                })
            })
            .collect();
        mock.sleep(SECOND);
        pool.stop();
        let times: Vec<_> = threads.into_iter().map(|t| t.join()).collect();
        pool.shutdown();
        assert_eq!(times, [2 * SECOND; 3]);
    });
}

#[test]
fn a_shed_closures_drop_may_post_with_block() {
    mock::explore(0..5, |mock| {
        let pool = busy(mock, 1, RejectionPolicy::Block, HOUR);
        let p = pool.clone();
        let guard = OnDrop(move || p.post(|| ()).unwrap());
        pool.post_with(TaskOptions::new().deadline_in(SECOND), move || drop(guard))
            .unwrap();
        mock.sleep(2 * SECOND);
        pool.post(|| ()).unwrap();
        pool.shutdown();
    });
}

#[test]
fn a_slow_drop_in_a_producers_shed_strands_nobody() {
    mock::explore(0..5, |mock| {
        let pool = busy(mock, 1, RejectionPolicy::Block, 10 * SECOND);
        let m = mock.clone();
        let guard = OnDrop(move || m.sleep(HOUR));
        pool.post_with(TaskOptions::new().deadline_in(SECOND), move || drop(guard))
            .unwrap();
        mock.sleep(2 * SECOND);
        let p = pool.clone();
        let first = mock.spawn_thread(move || p.post(|| ()).unwrap());
        mock.sleep(20 * SECOND);
        pool.post(|| ()).unwrap(); // Empty queue, idle worker.
        let at = mock.elapsed();
        first.join();
        pool.shutdown();
        assert_eq!(at, 23 * SECOND);
    });
}

#[test]
fn a_neglected_future_does_not_hide_dead_tasks() {
    mock::explore(0..5, |mock| {
        let pool = busy(mock, 3, RejectionPolicy::Block, HOUR);
        for _ in 0..3 {
            pool.post_with(TaskOptions::new().deadline_in(5 * SECOND), || ())
                .unwrap();
        }
        let mut future = Box::pin(pool.submit_when_ready(TaskOptions::new(), || ()));
        assert!(
            future
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
        );
        pool.post(|| ()).unwrap();
        let at = mock.elapsed();
        drop(future);
        pool.shutdown();
        assert_eq!(at, 6 * SECOND);
    });
}

#[test]
fn a_retry_after_cancel_all_is_not_flagged() {
    mock::explore(0..1500, |mock| {
        let pool = Arc::new(
            ThreadPool::builder()
                .thread_count(2)
                .build_on(mock.clone())
                .unwrap(),
        );
        let m = mock.clone();
        pool.post_with(worker(1), move || m.sleep(HOUR)).unwrap();
        mock.sleep(SECOND);
        let victim = pool.submit_with(worker(1), || ());
        let (p, m) = (pool.clone(), mock.clone());
        let t = mock.spawn_thread(move || {
            assert!(victim.join().is_err());
            p.handle_with(worker(2), move |cx| {
                m.sleep(SECOND);
                cx.is_cancelled()
            })
            .join()
            .ok()
        });
        mock.sleep(SECOND);
        pool.cancel_all();
        let flagged = t.join();
        pool.shutdown();
        assert_eq!(flagged, Some(false));
    });
}

#[test]
fn a_task_behind_a_busy_owners_urgent_stream_is_stolen() {
    fn stream(pool: Pool, m: MockPlatform, o: TaskOptions, left: usize, n: Arc<AtomicUsize>) {
        let (p, next) = (pool.clone(), o.clone());
        if left > 0 {
            _ = pool.post_with(o, move || {
                m.sleep(Duration::from_millis(1));
                n.fetch_add(1, SeqCst);
                stream(p, m, next, left - 1, n)
            });
        }
    }
    mock::explore(0..1, |mock| {
        let pool = Arc::new(
            ThreadPool::builder()
                .thread_count(2)
                .build_on(mock.clone())
                .unwrap(),
        );
        let n = Arc::new(AtomicUsize::new(0));
        let seen = Arc::new(AtomicUsize::new(0));
        stream(
            pool.clone(),
            mock.clone(),
            TaskOptions::from(worker(1)).priority(Priority::High),
            3000,
            Arc::default(),
        );
        stream(
            pool.clone(),
            mock.clone(),
            worker(2).into(),
            3000,
            n.clone(),
        );
        mock.sleep(Duration::from_millis(5));
        let (p, s) = (pool.clone(), seen.clone());
        pool.post_with(
            TaskOptions::from(worker(1)).priority(Priority::High),
            move || {
                p.post(move || s.store(n.load(SeqCst), SeqCst)).unwrap();
            },
        )
        .unwrap();
        pool.wait_idle().unwrap();
        pool.shutdown();
        assert!(
            seen.load(SeqCst) <= 1100,
            "waited for {} equal tasks of worker 2",
            seen.load(SeqCst)
        );
    });
}

#[test]
fn whoever_has_seen_a_token_cancelled_finds_its_places_free() {
    mock::explore(0..1000, |mock| {
        let pool = ThreadPool::builder()
            .thread_count(2)
            .max_queue_size(1)
            .build_on(mock.clone())
            .unwrap();
        let pool = Arc::new(pool);
        for n in 1..=2 {
            let m = mock.clone();
            pool.post_with(worker(n), move || m.sleep(HOUR)).unwrap();
        }
        mock.sleep(SECOND);
        let source = CancelSource::new();
        let with = |n| TaskOptions::from(worker(n)).cancel_token(source.token());
        let handle = pool.submit_with(with(1), || ());
        let p = pool.clone();
        let t = mock.spawn_thread(move || {
            handle.wait_timeout(SECOND);
            assert!(handle.join().is_err());
            p.post_with(worker(2), || ()).is_ok()
        });
        mock.sleep(2 * SECOND);
        pool.post_with(with(2), || ()).unwrap();
        source.cancel();
        let admitted = t.join();
        pool.shutdown();
        assert!(
            admitted,
            "QueueFull, though the only queued task is cancelled"
        );
    });
}

#[test]
fn a_static_producer_does_not_wait_for_a_cleared_strangers_drop() {
    mock::explore(0..5, |mock| {
        let config = millpond_core::Config::new().rejection_policy(RejectionPolicy::Block);
        let pool: &'static millpond_core::Scheduler<MockPlatform, 1, 4, 16, 0> = Box::leak(
            Box::new(millpond_core::Scheduler::new(mock.clone(), config)),
        );
        pool.start_with(1, 4).unwrap();
        let m = mock.clone();
        pool.post(move || m.sleep(10 * SECOND)).unwrap();
        mock.sleep(SECOND);
        let m = mock.clone();
        let guard = OnDrop(move || m.sleep(HOUR));
        pool.post(move || drop(guard)).unwrap();
        for _ in 0..3 {
            pool.post(|| ()).unwrap();
        }
        let t = mock.spawn_thread(move || pool.clear());
        mock.sleep(20 * SECOND);
        pool.worker(worker(1)).unwrap().set_max_queue_size(3);
        pool.post(|| ()).unwrap();
        let at = mock.elapsed();
        t.join();
        pool.shutdown();
        assert_eq!(at, 21 * SECOND);
    });
}

#[test]
fn a_deep_spawn_that_has_room_is_queued_at_once() {
    fn link<'s>(
        scope: &'s Scope<'s, '_, MockPlatform>,
        pool: &'s ThreadPool<MockPlatform>,
        left: usize,
        seen: &'s AtomicUsize,
    ) {
        if left > 0 {
            return scope.spawn(move || link(scope, pool, left - 1, seen));
        }
        pool.clear();
        scope.spawn(|| ());
        seen.store(pool.pending(), SeqCst);
    }
    mock::explore(0..1, |mock| {
        let pool = busy(mock, 1, RejectionPolicy::Reject, HOUR);
        pool.post(|| ()).unwrap();
        let seen = AtomicUsize::new(9);
        pool.scope(|scope| link(scope, &pool, 128, &seen)).unwrap();
        pool.shutdown();
        assert_eq!(seen.load(SeqCst), 1);
    });
}
