//! Handles and wakers that are used after their pool has gone.

use std::collections::HashSet;
use std::task::{Poll, Waker};
use std::thread;

use millpond::{TaskError, TaskHandle, TaskSet, TaskStatus, ThreadPool};
use millpond_tests::{Bell, DropCounter, HOUR, Log, poll_with, watchdog};

/// A future that is suspended by the time that this returns.
fn suspend(pool: &ThreadPool, bell: &Bell) -> TaskHandle<()> {
    let handle = pool.spawn_future(bell.heard());
    pool.wait_idle().unwrap();
    handle
}

#[test]
fn ids_stay_the_same_and_new_ones_are_still_unique() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(2);
    let group = pool.group().build().unwrap();
    let handles = [
        pool.submit(|| ()),
        pool.submit(|| ()),
        group.submit(|| ()),
        group.submit(|| ()),
    ];
    let early = handles[0].id();
    drop((group, pool));
    let ids = handles.each_ref().map(TaskHandle::id);
    assert_eq!(ids[0], early);
    assert_eq!(HashSet::from(ids).len(), ids.len());
    assert_eq!(handles.each_ref().map(TaskHandle::id), ids);
}

#[test]
fn every_way_to_wait_gives_the_outcome() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    let mut awaited = pool.submit(|| 1);
    let panicked = pool.submit(|| panic!("kept"));
    let suspended = suspend(&pool, &Bell::default());
    drop(pool);
    assert_eq!(poll_with(&mut awaited, Waker::noop()), Poll::Ready(Ok(1)));
    assert!(matches!(panicked.join(), Err(TaskError::Panicked(_))));
    assert!(suspended.wait_timeout(HOUR));
    assert!(!suspended.cancel());
    assert_eq!(suspended.join(), Err(TaskError::Cancelled));
}

#[test]
fn an_unread_result_is_dropped_once_with_its_handle() {
    let _watchdog = watchdog();
    let (pool, drops) = (ThreadPool::new(1), DropCounter::new());
    let [plain, attached] = [drops.token(), drops.token()].map(|token| pool.submit(|| token));
    drop(pool);
    let attached = attached.cancel_on_drop();
    assert_eq!(drops.count(), 0);
    thread::spawn(|| drop((plain, attached))).join().unwrap();
    assert_eq!(drops.count(), 2);
}

#[test]
fn a_waker_does_nothing_even_on_another_pools_worker() {
    let _watchdog = watchdog();
    let (pool, bell) = (ThreadPool::new(1), Bell::default());
    let handle = suspend(&pool, &bell);
    drop(pool);
    bell.wakers()[0].wake_by_ref();
    let other = ThreadPool::new(1);
    other.submit(move || bell.ring()).join().unwrap();
    other.wait_idle().unwrap();
    let metrics = other.metrics();
    assert_eq!((metrics.submitted, metrics.pending), (1, 0));
    assert_eq!(handle.status(), TaskStatus::Cancelled);
}

#[test]
fn an_awaiter_is_woken_when_the_pool_goes() {
    let _watchdog = watchdog();
    let (pool, wakes) = (ThreadPool::new(1), Log::new());
    let mut handle = suspend(&pool, &Bell::default());
    let waker = wakes.waker(|| ());
    assert_eq!(poll_with(&mut handle, &waker), Poll::Pending);
    drop(pool);
    assert_eq!(wakes.count(), 1);
    let outcome = poll_with(&mut handle, &waker);
    assert_eq!(outcome, Poll::Ready(Err(TaskError::Cancelled)));
}

#[test]
fn a_set_gives_the_members_of_a_pool_that_has_gone_and_waits_for_the_rest() {
    let _watchdog = watchdog();
    let (gone, live, bell) = (ThreadPool::new(1), ThreadPool::new(1), Bell::default());
    let mut set = TaskSet::from_iter([suspend(&gone, &bell), suspend(&live, &bell)]);
    let pushed_late = gone.submit(|| ());
    drop(gone);
    set.push(pushed_late);
    assert_eq!(set.wait_next(), Some((0, Err(TaskError::Cancelled))));
    assert_eq!(set.wait_next(), Some((2, Ok(()))));
    bell.ring();
    assert_eq!(set.wait_next(), Some((1, Ok(()))));
    assert_eq!(set.wait_next(), None);
}

/// A thread reuses the references to a pool that the handles which it has dropped held.
#[test]
fn a_handle_never_takes_its_id_from_a_pool_that_its_thread_used_before() {
    let _watchdog = watchdog();
    let busy = ThreadPool::new(1);
    let mut ids_of_busy = HashSet::new();
    for _ in 0..20 {
        let fresh = ThreadPool::new(1);
        let handles = [&busy, &busy, &fresh, &busy].map(|pool| pool.submit(|| ()));
        drop(fresh);
        let [first, second, of_fresh, third] = handles.each_ref().map(TaskHandle::id);
        assert_eq!(of_fresh.get(), 1);
        for id in [first, second, third] {
            assert!(ids_of_busy.insert(id));
        }
        // Leaves this thread with references to spare.
        let spent = [(); 4].map(|()| busy.submit(|| ()));
        busy.wait_idle().unwrap();
        drop((handles, spent));
    }
}
