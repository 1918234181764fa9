//! Futures and task sets, in a pool whose threads come and go.

use std::future::poll_fn;
use std::task::Poll;

use futures::channel::oneshot;
use millpond::{Spawner, TaskSet, ThreadPool, blocking, mock, this_worker};
use millpond_tests::{Gate, Probe, millis, occupy, pinned, settle, watchdog, worker};

use crate::common::{blocked_at, start, threads};

async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(move |context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

#[test]
fn added_and_spare_threads_poll_futures() {
    let _watchdog = watchdog();
    for is_spare in [false, true] {
        let (pool, ..) = start(threads(1));
        let gate = Gate::new();
        if is_spare {
            pool.post(blocked_at(&gate)).unwrap();
        } else {
            pool.post(gate.waiter()).unwrap();
        }
        gate.wait_for(1);
        pool.set_thread_count(2 - usize::from(is_spare)).unwrap();
        let (sender, receiver) = oneshot::channel();
        let future = pool.spawn_future(async {
            yield_now().await;
            (receiver.await, this_worker::id())
        });
        pool.post(|| sender.send(42).unwrap()).unwrap();
        assert_eq!(future.join(), Ok((Ok(42), Some(worker(2)))));
    }
}

#[test]
fn a_worker_joins_a_future_inside_blocking_while_other_work_goes_on() {
    for max_spares in [0, 256] {
        mock::explore(0..40, move |platform| {
            let builder = threads(1).max_spare_threads(max_spares);
            let pool = builder.build_on(platform.clone()).unwrap();
            let (spawner, clock) = (pool.spawner(), platform.clone());
            let outer = pool.submit(move || {
                let inner = spawner.clone();
                let future = spawner.spawn_future(async move {
                    yield_now().await;
                    inner.sleep(millis(10)).await
                });
                let other = spawner.submit(move || clock.elapsed());
                (blocking(|| future.join()), other)
            });
            let (slept, other) = outer.join().unwrap();
            assert_eq!((slept, platform.elapsed()), (Ok(Ok(())), millis(10)));
            assert_eq!(
                other.join(),
                Ok(millis(if max_spares > 0 { 0 } else { 10 }))
            );
        });
    }
}

#[test]
fn a_pinned_future_stays_on_its_thread_through_resizes() {
    let _watchdog = watchdog();
    let (pool, ..) = start(threads(2));
    pool.set_thread_count(1).unwrap();
    let (sender, receiver) = oneshot::channel();
    let future = pool.with(pinned(2)).spawn_future(async {
        let first = this_worker::id();
        receiver.await.unwrap();
        [first, this_worker::id()]
    });
    pool.submit_with(pinned(2), || ()).join().unwrap();
    let _busy = occupy(&pool);
    pool.set_thread_count(2).unwrap();
    sender.send(()).unwrap();
    assert_eq!(future.join(), Ok([Some(worker(2)); 2]));
}

#[test]
fn the_last_worker_can_wait_for_futures_and_sets_that_are_pinned_to_a_parked_one() {
    let waits: [fn(Spawner<Probe>) -> bool; 3] = [
        |parked| parked.spawn_future(yield_now()).join().is_ok(),
        |parked| {
            let mut set = TaskSet::from_iter([parked.submit(|| ()), parked.submit(|| ())]);
            std::iter::from_fn(|| set.wait_next()).count() == 2
        },
        |parked| {
            let mut set = TaskSet::from_iter([parked.spawn_future(yield_now())]);
            set.wait_next() == Some((0, Ok(())))
        },
    ];
    let _watchdog = watchdog();
    for wait in waits {
        let (pool, ..) = start(threads(2).max_spare_threads(0));
        pool.set_thread_count(1).unwrap();
        let parked = pool.with(pinned(2));
        assert_eq!(pool.submit(move || wait(parked)).join(), Ok(true));
    }
}

#[test]
fn a_chain_of_sets_passes_from_spare_to_spare() {
    const LINKS: usize = 20_000;
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    let gate = occupy(&pool);
    let mut last = pool.submit(|| 0);
    for _ in 0..LINKS {
        let mut set = TaskSet::from_iter([last]);
        last = pool.submit(move || set.wait_next().unwrap().1.unwrap() + 1);
    }
    let reader = pool.submit_with(millpond::Priority::Highest, || last.join());
    gate.open();
    assert_eq!(reader.join(), Ok(Ok(LINKS)));
    settle(&pool);
}
