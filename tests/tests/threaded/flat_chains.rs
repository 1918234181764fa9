//! A chain that is flat in the user's code does not overflow the stack. One that does aborts this
//! binary, with the name of the thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use millpond::{CpuPool, Priority, Scope, TaskHandle, ThreadPool};
use millpond_tests::{DropCounter, Gate, Log, OnDrop, assert_balanced, occupy, settle, watchdog};

const LINKS: usize = 100_000;

fn one_worker_and_one_place() -> Arc<ThreadPool> {
    let builder = ThreadPool::builder().thread_count(1).max_queue_size(1);
    Arc::new(builder.build().unwrap())
}

/// Returns how many tasks had run when a scope of tasks that each spawn the next returned.
fn scoped_chain(pool: &ThreadPool) -> usize {
    fn link<'scope>(scope: &'scope Scope<'scope, '_>, ran: &'scope AtomicUsize) {
        scope.spawn(move || {
            if ran.fetch_add(1, SeqCst) + 1 < LINKS {
                link(scope, ran);
            }
        });
    }
    let ran = AtomicUsize::new(0);
    pool.scope(|scope| link(scope, &ran)).unwrap();
    ran.into_inner()
}

/// Runs the chain in a task, once `prepare` has been called.
fn scoped_chain_on_a_worker(prepare: fn(&ThreadPool)) {
    let _watchdog = watchdog();
    let pool = one_worker_and_one_place();
    let inner = Arc::clone(&pool);
    let chain = pool.submit(move || {
        prepare(&inner);
        scoped_chain(&inner)
    });
    assert_eq!(chain.join(), Ok(LINKS));
    assert_eq!(settle(&pool).caller_runs, LINKS as u64);
}

#[test]
fn scoped_successors_run_on_a_stopped_pool() {
    let _watchdog = watchdog();
    let pool = one_worker_and_one_place();
    pool.shutdown();
    assert_eq!(scoped_chain(&pool), LINKS);
    assert_eq!(settle(&pool).completed, LINKS as u64);
}

#[test]
fn scoped_successors_run_on_a_full_pool() {
    let _watchdog = watchdog();
    let pool = one_worker_and_one_place();
    let _gate = occupy(&pool);
    pool.post(|| ()).unwrap();
    assert_eq!(scoped_chain(&pool), LINKS);
}

#[test]
fn scoped_successors_run_on_a_worker_of_a_stopped_pool() {
    scoped_chain_on_a_worker(ThreadPool::stop);
}

#[test]
fn scoped_successors_run_on_a_worker_of_a_full_pool() {
    scoped_chain_on_a_worker(|pool| pool.post(|| ()).unwrap());
}

#[test]
fn scoped_successors_that_each_open_a_scope_of_their_own_see_it_finish() {
    fn link<'scope>(scope: &'scope Scope<'scope, '_>, pool: &'scope ThreadPool, left: usize) {
        scope.spawn(move || {
            let mut ran = false;
            pool.scope(|inner| inner.spawn(|| ran = true)).unwrap();
            assert!(ran);
            if left > 0 {
                link(scope, pool, left - 1);
            }
        });
    }
    let _watchdog = watchdog();
    let pool = one_worker_and_one_place();
    pool.shutdown();
    pool.scope(|scope| link(scope, &pool, LINKS / 10)).unwrap();
}

/// Queues tasks that each own the handle of the one before, and returns the last handle.
fn cancelling_chain(
    links: usize,
    drops: &DropCounter,
    submit: impl Fn(Box<dyn FnOnce() + Send>) -> TaskHandle<()>,
) -> TaskHandle<()> {
    let link = |previous: Option<TaskHandle<()>>, _| {
        let captures = (previous, drops.token());
        Some(submit(Box::new(|| drop(captures))).cancel_on_drop())
    };
    (0..links).fold(None, link).unwrap()
}

/// Checks that `$end` has cancelled a whole chain, behind a busy worker, by the time it returns.
macro_rules! assert_cancels_a_chain {
    ($Pool:ident, |$pool:ident, $last:ident| $end:expr) => {{
        let _watchdog = watchdog();
        let builder = $Pool::builder().thread_count(1).drain_on_shutdown(false);
        let ($pool, gate, drops) = (builder.build().unwrap(), Gate::new(), DropCounter::new());
        $pool.post(gate.waiter()).unwrap();
        gate.wait_for(1);
        let $last = cancelling_chain(LINKS, &drops, |task| $pool.submit(task));
        $end;
        let cancelled = $pool.metrics().cancelled as usize;
        assert_eq!((drops.count(), cancelled), (LINKS, LINKS));
        gate.open();
        $pool.shutdown();
        assert_balanced(&$pool.metrics());
    }};
}

#[test]
fn dropping_the_last_handle_cancels_a_whole_chain() {
    assert_cancels_a_chain!(ThreadPool, |pool, last| drop(last));
}

#[test]
fn cancelling_the_last_handle_cancels_a_whole_chain() {
    assert_cancels_a_chain!(CpuPool, |pool, last| assert!(last.cancel()));
}

#[test]
fn a_stop_cancels_a_whole_chain_that_an_urgent_task_holds() {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(1);
    let pool = builder.drain_on_shutdown(false).build().unwrap();
    let (_gate, drops) = (occupy(&pool), DropCounter::new());
    let last = cancelling_chain(LINKS, &drops, |task| pool.submit(task));
    pool.post_with(Priority::Highest, || drop(last)).unwrap();
    pool.stop();
    assert_eq!(drops.count(), LINKS);
}

#[test]
fn a_worker_cancels_a_whole_chain_that_spans_two_pools() {
    let _watchdog = watchdog();
    let (pools, drops) = ([1, 1].map(ThreadPool::new), DropCounter::new());
    let (_gates, turn) = (pools.each_ref().map(occupy), AtomicUsize::new(0));
    let submit = |task| pools[turn.fetch_xor(1, SeqCst)].submit(task);
    let last = cancelling_chain(LINKS, &drops, submit);
    CpuPool::new(1).submit(|| drop(last)).join().unwrap();
    assert_eq!(drops.count(), LINKS);
}

#[test]
fn a_shallow_inline_run_or_cancel_is_over_when_its_call_returns() {
    let _watchdog = watchdog();
    let (pool, drops, log) = (ThreadPool::new(1), DropCounter::new(), Log::new());
    let _gate = occupy(&pool);
    let inner = cancelling_chain(3, &drops, |task| pool.submit(task));
    let (counted, seen) = (drops.clone(), log.clone());
    let capture = OnDrop::new(move || {
        drop(inner);
        seen.push(counted.count());
    });
    assert!(pool.submit(|| drop(capture)).cancel());
    assert_eq!(log.take(), [3]);

    pool.stop();
    let nested = pool.scope(|scope| {
        scope.spawn(|| {
            scope.spawn(log.task(1));
            log.push(2);
        });
        log.push(3);
    });
    assert_eq!((nested, log.take()), (Ok(()), vec![1, 2, 3]));
}
