//! Other crates' channels, locks and executors, on real threads.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::Poll;
use std::thread;

use futures::{SinkExt, StreamExt};
use millpond::{Sleep, TaskSet, ThreadPool};
use millpond_tests::{millis, settle, watchdog};

use crate::props::{Bell, yield_now};

#[test]
fn tokios_channels_and_locks_work_with_no_runtime() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(3);
    let (sender, mut receiver) = tokio::sync::mpsc::channel(2);
    let count = Arc::new(tokio::sync::Mutex::new(0));
    for _ in 0..10 {
        let (sender, count) = (sender.clone(), count.clone());
        pool.spawn_future(async move {
            for _ in 0..100 {
                let mut count = count.lock().await;
                *count += 1;
                sender.send(*count).await.unwrap();
            }
        });
    }
    drop(sender);
    let received = pool.spawn_future(async move {
        let mut all = Vec::new();
        while receiver.recv_many(&mut all, 8).await > 0 {}
        all
    });
    assert!(received.join().unwrap().into_iter().eq(1..=1000));
    assert_eq!(settle(&pool).completed, 11);
}

#[test]
fn the_futures_crates_channels_and_locks_work() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(3);
    let (sender, receiver) = futures::channel::mpsc::channel(0);
    let count = Arc::new(futures::lock::Mutex::new(0));
    for _ in 0..10 {
        let (mut sender, count) = (sender.clone(), count.clone());
        pool.spawn_future(async move {
            for _ in 0..100 {
                let mut count = count.lock().await;
                *count += 1;
                sender.send(*count).await.unwrap();
            }
        });
    }
    drop(sender);
    let received = pool.spawn_future(receiver.collect::<Vec<_>>());
    assert!(received.join().unwrap().into_iter().eq(1..=1000));
}

#[test]
fn handles_sleeps_and_sets_work_under_tokio_and_smol() {
    fn assert_portable<T: Send + Sync + Unpin + 'static>() {}
    assert_portable::<(Sleep, TaskSet<u8>)>();

    let _watchdog = watchdog();
    let pool = ThreadPool::new(2);
    let client = || {
        let spawner = pool.spawner();
        async move {
            let later = |n| spawner.spawn_future(futures::FutureExt::map(yield_now(), move |()| n));
            spawner.sleep(millis(1)).await.unwrap();
            let set: TaskSet<u32> = (0..100).map(later).collect();
            let sum = set.fold(0, async |sum, (_, n)| sum + n.unwrap()).await;
            sum + later(50).await.unwrap()
        }
    };
    let tokio = tokio::runtime::Builder::new_multi_thread().build().unwrap();
    assert_eq!(tokio.block_on(tokio.spawn(client())).unwrap(), 5000);
    assert_eq!(smol::block_on(client()), 5000);
}

#[test]
fn no_wake_is_lost_and_no_two_polls_overlap_when_many_threads_wake_at_once() {
    const THREADS: usize = 3;
    const WAKES: usize = 5_000;
    let _watchdog = watchdog();
    let (pool, bell) = (ThreadPool::new(3), Bell::default());
    let (wakes, is_polled) = (Arc::new(AtomicUsize::new(0)), AtomicBool::new(false));
    let (seen, mut first) = (wakes.clone(), Some(Box::pin(bell.heard())));
    let handle = pool.spawn_future(poll_fn(move |context| {
        assert!(!is_polled.swap(true, SeqCst));
        first.take().map(|mut it| it.as_mut().poll(context));
        let is_done = seen.load(SeqCst) == THREADS * WAKES;
        is_polled.store(false, SeqCst);
        if is_done {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }));
    pool.wait_idle().unwrap();
    let waker = bell.wakers().remove(0);
    let wake_often = || {
        for _ in 0..WAKES {
            wakes.fetch_add(1, SeqCst);
            waker.wake_by_ref();
        }
    };
    thread::scope(|scope| (0..THREADS).for_each(|_| _ = scope.spawn(wake_often)));
    assert_eq!(handle.join(), Ok(()));
    assert_eq!(settle(&pool).submitted, 1);
    drop(pool);
    waker.wake();
}
