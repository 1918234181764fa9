//! What has ended keeps neither memory nor the pool's hooks alive.

use std::collections::VecDeque;
use std::task::Waker;
use std::time::Duration;

use millpond::{CancelSource, CpuPool, QueuePolicy, TaskHandle, TaskOptions, ThreadPool};
use millpond_tests::{
    DropCounter, Gate, HOUR, Ledger, Log, Probe, SECOND, occupy, pinned, poll_with, watchdog,
    worker,
};

const SURVIVORS: usize = 4_000;
const NEIGHBOURS: usize = 40;

/// The bytes that the calling thread allocates in `f`, and does not free.
fn retained(f: impl FnOnce()) -> usize {
    let ledger: &Ledger = Box::leak(Box::default());
    ledger.enrol();
    f();
    ledger.live_bytes().max(0) as usize
}

#[track_caller]
fn assert_survivors_are_small(queue_them: impl FnOnce()) {
    let each = retained(queue_them) / SURVIVORS;
    assert!(each <= 256, "each survivor holds {each} bytes");
}

/// Cancels each neighbour once later tasks have been queued, so that it leaves a hole.
fn cancel_neighbours(post: impl Fn(), submit: impl Fn() -> TaskHandle<()>) {
    let mut recent = VecDeque::new();
    for _ in 0..SURVIVORS {
        post();
        recent.extend((0..NEIGHBOURS).map(|_| submit().cancel_on_drop()));
        recent.drain(..recent.len().saturating_sub(4 * NEIGHBOURS));
    }
}

#[test]
fn survivors_among_cancelled_neighbours_hold_little_in_a_thread_pool() {
    let _watchdog = watchdog();
    let limited = TaskOptions::from(CancelSource::new().token()).deadline_in(HOUR);
    for (policy, survivor, neighbour) in [
        (
            QueuePolicy::Priority,
            TaskOptions::new(),
            TaskOptions::new(),
        ),
        (QueuePolicy::Lifo, pinned(1), pinned(1)),
        (QueuePolicy::Fifo, TaskOptions::new(), limited),
    ] {
        let builder = ThreadPool::builder().thread_count(1).queue_policy(policy);
        let pool = builder.build().unwrap();
        let _gate = occupy(&pool);
        let post = || pool.post_with(survivor.clone(), || ()).unwrap();
        let submit = || pool.submit_with(neighbour.clone(), || ());
        assert_survivors_are_small(|| cancel_neighbours(post, submit));
    }
}

#[test]
fn survivors_among_cancelled_neighbours_hold_little_in_a_cpu_pool() {
    let _watchdog = watchdog();
    let (pool, gate) = (CpuPool::new(1), Gate::new());
    pool.post(gate.waiter()).unwrap();
    gate.wait_for(1);
    let post = || pool.post(|| ()).unwrap();
    assert_survivors_are_small(|| cancel_neighbours(post, || pool.submit(|| ())));
}

#[test]
fn survivors_among_shed_neighbours_hold_little() {
    let _watchdog = watchdog();
    let (probe, builder) = (Probe::new(), ThreadPool::builder().thread_count(1));
    let pool = builder.build_on(probe.clone()).unwrap();
    let (_gate, queue) = (occupy(&pool), pool.worker(worker(1)).unwrap());
    assert_survivors_are_small(|| {
        for _ in 0..SURVIVORS / 10 {
            queue.set_max_queue_size(0);
            for _ in 0..10 {
                pool.post(|| ()).unwrap();
                let brief = TaskOptions::new().deadline_in(SECOND);
                (0..NEIGHBOURS).for_each(|_| pool.post_with(brief.clone(), || ()).unwrap());
            }
            probe.advance(SECOND);
            queue.set_max_queue_size(1);
            pool.post(|| ()).unwrap_err();
        }
        assert_eq!(pool.pending(), SURVIVORS);
    });
}

#[test]
fn a_token_and_a_deadline_keep_nothing_of_the_waits_that_are_over() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(1).max_queue_size(1);
    let (pool, source) = (builder.build().unwrap(), CancelSource::new());
    let _gate = occupy(&pool);
    let options = TaskOptions::from(source.token()).deadline_in(HOUR);
    let wait = |_| {
        let mut handle = pool.submit_with(options.clone(), || ());
        let mut room = Box::pin(pool.submit_when_ready(options.clone(), || ()));
        assert!(poll_with(&mut handle, Waker::noop()).is_pending());
        assert!(poll_with(&mut room, Waker::noop()).is_pending());
        assert!(handle.cancel());
    };
    (0..100).for_each(wait);
    let bytes = retained(|| (0..10_000).for_each(wait));
    assert!(bytes < 40_000, "{bytes} bytes are left");
}

/// A pool whose three hooks each own a token of `$drops`.
macro_rules! with_hooks {
    ($Pool:ident, $drops:expr) => {{
        let [start, stop, panic] = [(); 3].map(|()| $drops.token());
        $Pool::builder()
            .thread_count(1)
            .on_thread_start(move |_| _ = &start)
            .on_thread_stop(move |_| _ = &stop)
            .on_panic(move |_| _ = &panic)
            .build()
            .unwrap()
    }};
}

#[test]
fn spent_handles_do_not_keep_the_hooks_of_a_pool_that_has_gone() {
    macro_rules! check {
        ($Pool:ident) => {{
            let hooks = DropCounter::new();
            let (pool, gate) = (with_hooks!($Pool, hooks), Gate::new());
            let [mut read, unread] = [(); 2].map(|()| pool.submit(gate.waiter()));
            let cancelled = pool.submit(|| ());
            assert!(cancelled.cancel());
            gate.open();
            pool.shutdown();
            let refused = pool.submit(|| ());
            assert!(poll_with(&mut read, Waker::noop()).is_ready());
            drop(pool);

            assert_eq!(hooks.count(), 3);
            assert!(read.id() != unread.id() && !cancelled.cancel() && refused.is_finished());
            assert_eq!(unread.join(), Ok(()));
        }};
    }
    let _watchdog = watchdog();
    check!(ThreadPool);
    check!(CpuPool);
}

#[test]
fn spent_timers_do_not_keep_the_hooks_of_a_pool_that_has_gone() {
    let _watchdog = watchdog();
    let hooks = DropCounter::new();
    let (pool, gate) = (with_hooks!(ThreadPool, hooks), Gate::new());
    let ran = pool.post_after(Duration::ZERO, gate.waiter()).unwrap();
    let [cancelled, stopped] = [(); 2].map(|()| pool.post_every(HOUR, || ()).unwrap());
    assert!(cancelled.cancel());
    gate.wait_for(1);
    gate.open();
    drop(pool);
    assert_eq!(hooks.count(), 3);
    assert!(![ran, cancelled, stopped].iter().any(|timer| timer.cancel()));
}

#[test]
fn an_unread_panic_still_reaches_the_hook_of_a_pool_that_has_gone() {
    let _watchdog = watchdog();
    let (panics, builder) = (Log::new(), ThreadPool::builder().thread_count(1));
    let log = panics.clone();
    let pool = builder.on_panic(move |_| log.push(())).build().unwrap();
    let unread = pool.submit::<()>(|| std::panic::resume_unwind(Box::new("unprinted")));
    drop(pool);
    drop(unread);
    assert_eq!(panics.count(), 1);
}
