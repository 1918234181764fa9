//! The real pools on the mock: replay, injected faults, and races that random programs have found.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use millpond::mock::{self, MockPlatform, Runner};
use millpond::{CancelSource, RejectionPolicy, TaskOptions, ThreadPool};
use millpond_tests::OnDrop;

const HOUR: Duration = Duration::from_secs(3600);

/// Overfills a pool with tasks that have tokens and deadlines, and cancels some.
fn overload_trace(mock: &MockPlatform) -> String {
    let pool = ThreadPool::builder()
        .thread_count(2)
        .max_queue_size(1)
        .rejection_policy(RejectionPolicy::Block)
        .build_on(mock.clone())
        .unwrap();
    for n in 0..8 {
        let (source, clock) = (CancelSource::new(), mock.clone());
        let options = TaskOptions::from(source.token()).deadline_in(HOUR * (1 + n % 3));
        pool.submit_with(options, move || clock.sleep(HOUR));
        if n % 3 == 0 {
            source.cancel();
        }
    }
    pool.shutdown();
    mock.trace()
}

#[test]
fn a_pools_trace_depends_on_neither_earlier_nor_neighbouring_runs() {
    let traces = || Vec::from_iter((0..40).map(|seed| mock::run(seed, overload_trace)));
    let first = traces();
    for beside in [thread::spawn(traces), thread::spawn(traces)] {
        assert!(beside.join().unwrap() == first);
    }
}

#[test]
fn a_refused_spawn_fails_one_build_and_leaves_no_thread() {
    for index in 0..3 {
        // The run itself fails if a thread is left behind.
        Runner::new().fail_spawn(index).explore(0..30, |mock| {
            let build = || ThreadPool::builder().thread_count(3).build_on(mock.clone());
            let error = build().unwrap_err().to_string();
            assert!(error.contains("told to fail this spawn"), "{error}");
            assert_eq!(build().unwrap().submit(|| 7).join(), Ok(7));
        });
    }
}

#[test]
fn a_handle_and_a_stopped_pool_can_outlive_their_run() {
    let (pool, handle) = mock::run(0, |mock| {
        let pool = ThreadPool::builder().build_on(mock.clone()).unwrap();
        let handle = pool.submit(|| 7);
        pool.shutdown();
        (pool, handle)
    });
    assert_eq!(handle.join(), Ok(7));
    assert_eq!(pool.metrics().completed, 1);
    assert!(pool.post(|| ()).is_err());
}

#[test]
fn wait_idle_outlasts_a_cancel_during_which_the_pool_closes() {
    mock::explore(0..30, |mock| {
        let builder = ThreadPool::builder().thread_count(1);
        let pool = Arc::new(builder.build_on(mock.clone()).unwrap());
        let (busy, slow) = (mock.clone(), mock.clone());
        pool.post(move || busy.sleep(HOUR)).unwrap();
        let capture = OnDrop::new(move || slow.sleep(2 * HOUR));
        let waiting = pool.submit(move || drop(capture));
        pool.stop();
        mock.spawn_thread(move || assert!(waiting.cancel()));

        pool.wait_idle().unwrap();
        assert_eq!((pool.metrics().cancelled, mock.elapsed()), (1, 2 * HOUR));
    });
}

#[test]
fn a_dead_task_causes_no_refusal_even_if_a_worker_removes_it_first() {
    mock::explore(0..300, |mock| {
        let builder = ThreadPool::builder().thread_count(1).max_queue_size(1);
        let pool = builder.build_on(mock.clone()).unwrap();
        let busy = mock.clone();
        pool.post(move || busy.sleep(3 * HOUR)).unwrap();
        mock.sleep(HOUR);
        pool.post_with(TaskOptions::new().deadline_in(HOUR), || ())
            .unwrap();

        // Wakes together with the worker.
        mock.sleep(2 * HOUR);
        pool.post(|| ()).unwrap();
    });
}

#[test]
fn a_small_pool_gives_every_result_under_any_seed() {
    mock::explore(0..2_000, |mock| {
        let builder = ThreadPool::builder().thread_count(2);
        let pool = builder.build_on(mock.clone()).unwrap();
        let handles = [1, 2, 3, 4].map(|n| pool.submit(move || n));
        assert_eq!(handles.map(|handle| handle.join().unwrap()), [1, 2, 3, 4]);
    });
}
