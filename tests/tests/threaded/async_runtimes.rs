//! Awaiting a pool on each executor: every scenario runs as a spawned task on all of them.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use futures::channel::oneshot;
use futures::task::SpawnExt;
use futures::{join, poll};
use millpond::{
    CancelSource, CpuPool, IoContext, RejectReason, TaskError, TaskOptions, ThreadPool,
    this_worker, when_all,
};
use millpond_tests::{DropCounter, Gate, Log, watchdog};

trait Scenario: Future<Output = ()> + Send + 'static {}
impl<F: Future<Output = ()> + Send + 'static> Scenario for F {}

fn on_tokio(mut builder: tokio::runtime::Builder, scenario: impl Scenario) {
    let runtime = builder.build().unwrap();
    runtime.block_on(runtime.spawn(scenario)).unwrap();
}

fn on_smol(scenario: impl Scenario) {
    let executor = smol::Executor::new();
    smol::block_on(executor.run(executor.spawn(scenario)));
}

fn on_futures(scenario: impl Scenario) {
    let mut executor = futures::executor::LocalPool::new();
    let task = executor.spawner().spawn_with_handle(scenario).unwrap();
    executor.run_until(task);
}

fn on_io_context(scenario: impl Scenario) {
    let context = IoContext::new();
    context.block_on(context.spawn(scenario)).unwrap();
}

macro_rules! on_every_executor {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            use tokio::runtime::Builder;

            use super::*;

            #[test]
            fn tokio_current_thread() {
                let _watchdog = watchdog();
                on_tokio(Builder::new_current_thread(), $scenario());
            }

            #[test]
            fn tokio_multi_thread() {
                let _watchdog = watchdog();
                on_tokio(Builder::new_multi_thread(), $scenario());
            }

            #[test]
            fn smol() {
                let _watchdog = watchdog();
                on_smol($scenario());
            }

            #[test]
            fn futures() {
                let _watchdog = watchdog();
                on_futures($scenario());
            }

            #[test]
            fn io_context() {
                let _watchdog = watchdog();
                on_io_context($scenario());
            }
        }
    )*};
}

on_every_executor!(
    the_awaiter_resumes_off_the_worker,
    a_panic_reaches_the_awaiter,
    every_way_of_not_running_wakes_the_awaiter,
    a_thousand_jobs_in_flight_all_resolve,
    back_pressure_suspends_the_task_and_not_the_thread,
    back_pressure_ends_when_the_pool_stops,
    many_producers_pass_through_one_place,
    shutdown_async_leaves_the_thread_free,
);

/// Runs `$body` with each kind of pool, made with one worker and room for one task.
macro_rules! with_each_pool {
    (|$pool:ident| $body:block) => {{
        let builder = CpuPool::builder().thread_count(1).max_queue_size(1);
        let $pool = builder.build().unwrap();
        $body
        let builder = ThreadPool::builder().thread_count(1).max_queue_size(1);
        let $pool = builder.build().unwrap();
        $body
    }};
}

/// Keeps the pool's only worker at the returned gate.
macro_rules! occupy {
    ($pool:expr) => {{
        let gate = Gate::new();
        $pool.post(gate.waiter()).unwrap();
        gate.wait_for(1);
        gate
    }};
}

async fn the_awaiter_resumes_off_the_worker() {
    with_each_pool!(|pool| {
        let gate = occupy!(pool);
        let job = pool.submit(|| (this_worker::inside(), thread::current().id()));
        // `join!` polls in order, so the job is awaited before it can finish.
        let (result, ()) = join!(job, async { gate.open() });
        let (ran_on_a_worker, worker) = result.unwrap();
        assert!(ran_on_a_worker);
        assert!(!this_worker::inside());
        assert_ne!(thread::current().id(), worker);
    });
}

async fn a_panic_reaches_the_awaiter() {
    let pool = CpuPool::new(1);
    let Err(TaskError::Panicked(panic)) = pool.submit(|| panic!("boom")).await else {
        panic!("the job should have panicked");
    };
    assert_eq!(panic.message(), Some("boom"));
    assert_eq!(pool.submit(|| 7).await, Ok(7));
}

async fn every_way_of_not_running_wakes_the_awaiter() {
    with_each_pool!(|pool| {
        let gate = occupy!(pool);
        let (cleared, _) = join!(pool.submit(|| ()), async { pool.cancel_all() });
        assert_eq!(cleared, Err(TaskError::Cancelled));

        let source = CancelSource::new();
        let doomed = pool.submit_with(source.token(), || ());
        let full = pool.submit(|| ()).await;
        assert_eq!(full, Err(TaskError::Rejected(RejectReason::QueueFull)));
        let (doomed, ()) = join!(doomed, async {
            source.cancel();
            gate.open();
        });
        assert_eq!(doomed, Err(TaskError::Cancelled));

        let late = TaskOptions::new().deadline_in(Duration::ZERO);
        assert_eq!(pool.submit_with(late, || ()).await, Err(TaskError::Expired));

        pool.stop();
        let stopped = pool.submit(|| ()).await;
        assert_eq!(stopped, Err(TaskError::Rejected(RejectReason::Stopped)));
    });
}

async fn a_thousand_jobs_in_flight_all_resolve() {
    let pool = CpuPool::new(3);
    let results = when_all((0..1000).map(|n| pool.submit(move || n * 2))).await;
    assert_eq!(results, (0..1000).map(|n| Ok(n * 2)).collect::<Vec<_>>());
}

async fn back_pressure_suspends_the_task_and_not_the_thread() {
    with_each_pool!(|pool| {
        let gate = occupy!(pool);
        let log = Log::new();
        pool.post(log.task("queued")).unwrap();

        let mut waiting = pin!(pool.submit_when_ready(TaskOptions::new(), log.task("waited")));
        assert!(poll!(&mut waiting).is_pending());
        assert_eq!(pool.pending(), 1);
        gate.open();
        assert_eq!(waiting.await.await, Ok(()));
        assert_eq!(log.take(), ["queued", "waited"]);
        assert_eq!(pool.metrics().rejected, 0);
    });
}

async fn back_pressure_ends_when_the_pool_stops() {
    with_each_pool!(|pool| {
        let _gate = occupy!(pool);
        pool.post(|| ()).unwrap();
        let waiting = pool.submit_when_ready(TaskOptions::new(), || ());
        let (job, ()) = join!(waiting, async { pool.stop() });
        assert_eq!(job.await, Err(TaskError::Rejected(RejectReason::Stopped)));
    });
}

async fn many_producers_pass_through_one_place() {
    with_each_pool!(|pool| {
        let pool = &pool;
        let producers = (0..200).map(|n| async move {
            let job = pool.submit_when_ready(TaskOptions::new(), move || n).await;
            assert!(pool.pending() <= 1);
            job.await
        });
        let results = when_all(producers).await;
        assert_eq!(results, (0..200).map(Ok).collect::<Vec<_>>());
    });
}

async fn shutdown_async_leaves_the_thread_free() {
    with_each_pool!(|pool| {
        let gate = occupy!(pool);
        let queued = pool.submit(|| 7);
        let mut shutdown = pin!(pool.shutdown_async());
        assert!(poll!(&mut shutdown).is_pending());
        assert!(pool.is_stopped());
        join!(shutdown, pool.shutdown_async(), async { gate.open() });
        assert!(queued.is_finished());
        assert_eq!(queued.await, Ok(7));
    });
}

#[test]
fn a_handle_polled_by_one_task_wakes_the_task_it_moves_to() {
    let _watchdog = watchdog();
    let pool = CpuPool::new(1);
    let gate = occupy!(pool);
    let mut job = pool.submit(|| 7);
    let (moved, arrived) = oneshot::channel();
    on_smol(async move {
        assert!(poll!(&mut job).is_pending());
        moved.send(job).unwrap();
    });
    on_tokio(tokio::runtime::Builder::new_multi_thread(), async move {
        let (result, ()) = join!(arrived.await.unwrap(), async { gate.open() });
        assert_eq!(result, Ok(7));
    });
}

#[tokio::test]
async fn a_timeout_with_cancel_on_drop_takes_the_job_out_of_the_queue() {
    let _watchdog = watchdog();
    let pool = CpuPool::new(1);
    let _gate = occupy!(pool);
    let closures = DropCounter::new();
    let job = pool.submit(closures.task()).cancel_on_drop();
    let limited = tokio::time::timeout(Duration::from_millis(1), job).await;
    assert!(limited.is_err());
    assert_eq!((pool.pending(), closures.count()), (0, 1));
    assert_eq!(pool.metrics().cancelled, 1);
}

#[test]
fn a_job_outlives_the_runtime_that_awaited_it() {
    let _watchdog = watchdog();
    let pool = Arc::new(CpuPool::new(1));
    let gate = occupy!(pool);
    let log = Log::new();
    let mut job = pool.submit(log.task("ran"));
    let runtime = tokio::runtime::Builder::new_multi_thread().build().unwrap();
    let (polled, was_polled) = oneshot::channel();
    runtime.spawn(async move {
        polled.send(poll!(&mut job).is_pending()).unwrap();
        pending::<()>().await;
    });
    assert_eq!(runtime.block_on(was_polled), Ok(true));
    drop(runtime);

    gate.open();
    pool.shutdown();
    assert_eq!(log.take(), ["ran"]);
}
