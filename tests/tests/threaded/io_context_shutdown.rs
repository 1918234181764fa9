//! The ordered shutdown of an `IoContext`.

use std::cell::RefCell;
use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::thread;

use millpond::{ContextHandle, IoContext, RejectReason, TaskError};
use millpond_tests::{DropCounter, Gate, Log, OnDrop, eventually, watchdog};
use smol::future::yield_now;

const STOPPED: TaskError = TaskError::Rejected(RejectReason::Stopped);

async fn hold_for_ever<T>(_value: T) {
    pending().await
}

#[test]
fn drop_resumes_the_futures_that_await_accepted_jobs() {
    let _watchdog = watchdog();
    let (context, log) = (IoContext::new(), Log::new());
    for n in 0..20 {
        let (handle, log) = (context.handle(), log.clone());
        let job = context.cpu_pool().submit(move || {
            eventually("shutdown begins", || handle.cpu_pool().is_stopped());
            n
        });
        context.spawn(async move { log.push(job.await.unwrap()) });
    }
    drop(context);
    let mut resumed = log.take();
    resumed.sort_unstable();
    assert_eq!(resumed, Vec::from_iter(0..20));
}

#[test]
fn a_draining_job_can_wait_for_the_context_as_often_as_it_likes() {
    let _watchdog = watchdog();
    let context = IoContext::new();
    let handle = context.handle();
    let job = context.cpu_pool().submit(move || {
        let round_trip = |n| smol::block_on(handle.spawn(async move { n })).unwrap();
        (1..=500).map(round_trip).sum::<u32>()
    });
    context.shutdown();
    assert!(job.is_finished());
    assert_eq!(job.join(), Ok(125_250));
}

#[test]
fn shutdown_waits_for_the_workers_to_end() {
    thread_local!(static AT_EXIT: RefCell<Option<OnDrop>> = const { RefCell::new(None) });
    let _watchdog = watchdog();
    let (context, log) = (IoContext::new(), Log::new());
    let at_exit = Some(OnDrop::new(log.task("worker ended")));
    context.cpu_pool().post(|| AT_EXIT.set(at_exit)).unwrap();
    context.shutdown();
    assert_eq!(log.take(), ["worker ended"]);
}

#[test]
fn a_future_gets_128_passes_to_finish() {
    let _watchdog = watchdog();
    let context = IoContext::new();
    let [in_time, too_late] = [127, 128].map(|yields| {
        context.spawn(async move {
            for _ in 0..yields {
                yield_now().await;
            }
        })
    });
    context.shutdown();
    assert_eq!(context.block_on(in_time), Ok(()));
    assert_eq!(context.block_on(too_late), Err(TaskError::Cancelled));
}

#[test]
fn a_callback_that_reposts_itself_is_refused_in_the_end_and_never_lost() {
    fn repost(handle: ContextHandle, log: Log<RejectReason>) {
        let (next, next_log) = (handle.clone(), log.clone());
        if let Err(refused) = handle.post(move || repost(next, next_log)) {
            log.push(refused.reason());
        }
    }
    let _watchdog = watchdog();
    let (context, log) = (IoContext::new(), Log::new());
    repost(context.handle(), log.clone());
    context.shutdown();
    assert_eq!(log.take(), [RejectReason::Stopped]);
}

#[test]
fn suspended_futures_are_dropped_on_the_contexts_thread_whatever_their_drop_does() {
    let _watchdog = watchdog();
    let (context, log) = (IoContext::new(), Log::new());
    let (handle, seen) = (context.handle(), log.clone());
    let panics = context.spawn(hold_for_ever(OnDrop::new(|| panic!("destructor"))));
    let posts = context.spawn(hold_for_ever(OnDrop::new(move || {
        seen.push((thread::current().id(), handle.post(|| ()).is_ok()));
    })));
    context.shutdown();
    assert_eq!(log.take(), [(thread::current().id(), false)]);
    assert_eq!(smol::block_on(panics), Err(TaskError::Cancelled));
    assert_eq!(smol::block_on(posts), Err(TaskError::Cancelled));
}

#[test]
fn a_future_that_holds_a_handle_is_not_kept_alive_by_it() {
    let _watchdog = watchdog();
    let (context, futures) = (IoContext::new(), DropCounter::new());
    context.spawn(hold_for_ever((context.handle(), futures.token())));
    drop(context);
    assert_eq!(futures.count(), 1);
}

#[test]
fn everything_is_refused_after_shutdown_whether_or_not_the_pool_was_used() {
    let _watchdog = watchdog();
    for used in [false, true] {
        let (context, log) = (IoContext::new(), Log::new());
        if used {
            context.cpu_pool();
        }
        context.shutdown();
        context.shutdown();

        let refused = context.post(log.task("handed back")).unwrap_err();
        assert_eq!(refused.reason(), RejectReason::Stopped);
        refused.into_inner()();
        assert_eq!(log.take(), ["handed back"]);
        assert_eq!(context.block_on(context.spawn(async {})), Err(STOPPED));
        assert!(context.cpu_pool().is_stopped());
        context.run();
    }
}

#[test]
fn a_handle_outlives_its_context() {
    let _watchdog = watchdog();
    let handle = IoContext::new().handle();
    handle.stop();
    assert!(handle.post(|| ()).is_err());
    assert_eq!(smol::block_on(handle.spawn(async {})), Err(STOPPED));
    assert_eq!(handle.cpu_pool().submit(|| ()).join(), Err(STOPPED));
}

#[test]
fn shutdown_from_a_task_is_carried_out_by_the_enclosing_run() {
    let _watchdog = watchdog();
    let context = Rc::new(IoContext::new());
    let gate = Gate::new();
    let job = context.cpu_pool().submit(gate.waiter());
    let suspended = context.spawn(pending::<()>());
    let inner = Rc::clone(&context);
    let caller = context.spawn(async move {
        inner.shutdown();
        gate.open();
        job.await
    });
    context.run();
    assert!(context.cpu_pool().is_stopped());
    assert_eq!(smol::block_on(caller), Ok(Ok(())));
    assert_eq!(smol::block_on(suspended), Err(TaskError::Cancelled));
}

#[test]
fn the_root_future_keeps_running_through_a_shutdown_it_requested() {
    let _watchdog = watchdog();
    let context = IoContext::new();
    let gate = Gate::new();
    let outcomes = context.block_on(async {
        let job = context.cpu_pool().submit(gate.waiter());
        let suspended = context.spawn(pending::<()>());
        context.shutdown();
        yield_now().await;
        gate.open();
        (job.await, suspended.await)
    });
    assert_eq!(outcomes, (Ok(()), Err(TaskError::Cancelled)));
}

#[test]
fn a_shutdown_cut_short_by_a_panic_is_finished_by_drop() {
    let _watchdog = watchdog();
    let (context, futures) = (IoContext::new(), DropCounter::new());
    context.cpu_pool();
    context.spawn(hold_for_ever(futures.token()));
    let root = async {
        context.shutdown();
        yield_now().await;
        panic!("root");
    };
    assert!(catch_unwind(AssertUnwindSafe(|| context.block_on(root))).is_err());
    assert_eq!(futures.count(), 0);
    drop(context);
    assert_eq!(futures.count(), 1);
}

#[test]
fn a_context_can_be_dropped_as_a_thread_local() {
    thread_local!(static CONTEXT: IoContext = IoContext::new());
    let _watchdog = watchdog();
    let log = Log::new();
    let seen = log.clone();
    let owner = thread::spawn(move || {
        CONTEXT.with(|context| {
            let job = context.cpu_pool().submit(|| 7);
            context.spawn(async move { seen.push(job.await) });
        });
    });
    owner.join().unwrap();
    assert_eq!(log.take(), [Ok(7)]);
}
