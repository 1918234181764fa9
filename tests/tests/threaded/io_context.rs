//! Running futures and callbacks on an `IoContext`.

use std::cell::Cell;
use std::future::{pending, poll_fn, ready};
use std::panic::{AssertUnwindSafe, catch_unwind, panic_any};
use std::rc::Rc;
use std::task::Poll;
use std::thread;

use futures::channel::oneshot;
use millpond::{ContextHandle, IoContext, JoinHandle, TaskError, when_all};
use millpond_tests::{
    DropCounter, Log, OnDrop, Probe, locks_held, poll_with, waker_from, watchdog,
};
use smol::future::yield_now;

fn panic_message<T>(outcome: Result<T, TaskError>) -> String {
    match outcome {
        Err(TaskError::Panicked(panic)) => panic.message().unwrap().to_owned(),
        _ => panic!("the task should have panicked"),
    }
}

#[test]
fn handles_can_cross_threads() {
    fn shared<T: Clone + Send + Sync>(_: &T) {}
    let _watchdog = watchdog();
    let context = IoContext::new();
    let handle: ContextHandle = context.handle();
    shared(&handle);
    let task: JoinHandle<u32> = context.spawn(async { 7 });
    let awaiter = thread::spawn(move || smol::block_on(task));
    context.run();
    assert_eq!(awaiter.join().unwrap(), Ok(7));
}

#[test]
fn futures_and_callbacks_run_in_the_order_they_became_ready() {
    let _watchdog = watchdog();
    let (context, log) = (IoContext::new(), Log::new());
    let (first_half, second_half) = (log.task("future"), log.task("future again"));
    context.post(log.task("callback")).unwrap();
    context.spawn(async move {
        first_half();
        yield_now().await;
        second_half();
    });
    context.handle().post(log.task("from a handle")).unwrap();
    assert_eq!(log.count(), 0);
    context.block_on(async {
        log.push("root");
        yield_now().await;
        log.push("root again");
    });
    let first_round = ["callback", "future", "from a handle", "root"];
    let second_round = ["future again", "root again"];
    assert_eq!(log.take(), [&first_round[..], &second_round].concat());
}

#[test]
fn endless_callbacks_and_endless_futures_take_turns() {
    fn repost(handle: ContextHandle, log: Log<char>) {
        log.push('c');
        let next = handle.clone();
        drop(handle.post(move || repost(next, log)));
    }
    let _watchdog = watchdog();
    let (context, log) = (IoContext::new(), Log::new());
    let from_future = log.clone();
    repost(context.handle(), log.clone());
    context.spawn(async move {
        loop {
            from_future.push('f');
            yield_now().await;
        }
    });
    context.block_on(async {
        yield_now().await;
        yield_now().await;
    });
    assert_eq!(String::from_iter(log.take()), "ccfcfcf");
}

#[test]
fn a_late_wake_of_an_earlier_root_lets_no_later_one_jump_the_queue() {
    let _watchdog = watchdog();
    let (context, log) = (IoContext::new(), Log::new());
    let stale = context.block_on(poll_fn(|cx| Poll::Ready(cx.waker().clone())));
    stale.wake();
    context.post(log.task("callback")).unwrap();
    context.block_on(async { log.push("root") });
    assert_eq!(log.take(), ["callback", "root"]);
}

#[test]
fn local_work_need_not_be_send() {
    let _watchdog = watchdog();
    let context = IoContext::new();
    let count = Rc::new(Cell::new(0));
    let (in_callback, in_future) = (Rc::clone(&count), Rc::clone(&count));
    context.post(move || in_callback.set(7)).unwrap();
    let task = context.spawn(async move { in_future });
    assert_eq!(context.block_on(task).unwrap().get(), 7);
}

#[test]
fn work_from_other_threads_runs_on_the_contexts_own() {
    let _watchdog = watchdog();
    let (context, log) = (IoContext::new(), Log::new());
    let (handle, seen) = (context.handle(), log.clone());
    let job = context.cpu_pool().submit(move || {
        let callback = move || seen.push(thread::current().id());
        handle.post(callback).unwrap();
        handle.spawn(async { thread::current().id() })
    });
    log.push(context.block_on(async { job.await.unwrap().await.unwrap() }));
    assert_eq!(log.take(), [thread::current().id(); 2]);
}

#[test]
fn run_sleeps_without_a_timeout_until_its_last_task_is_woken() {
    let _watchdog = watchdog();
    let probe = Probe::new();
    let context = IoContext::new_on(probe.clone());
    let (wake, woken) = oneshot::channel();
    let log = Log::new();
    let seen = log.clone();
    drop(context.spawn(async move { seen.push(woken.await) }));
    thread::scope(|scope| {
        scope.spawn(|| {
            probe.wait_until_parked(1);
            wake.send(7).unwrap();
        });
        context.run();
    });
    assert_eq!(log.take(), [Ok(7)]);
    assert_eq!((probe.parks(), probe.timed_parks()), (1, 0));
}

#[test]
fn stop_from_another_thread_ends_a_sleeping_run() {
    let _watchdog = watchdog();
    let probe = Probe::new();
    let context = IoContext::new_on(probe.clone());
    let (handle, futures) = (context.handle(), DropCounter::new());
    let token = futures.token();
    context.spawn(async move {
        let _token = token;
        pending::<()>().await;
    });
    thread::scope(|scope| {
        scope.spawn(|| {
            probe.wait_until_parked(1);
            handle.stop();
        });
        context.run();
    });
    assert_eq!(futures.count(), 0);
}

#[test]
fn stop_ends_exactly_one_run() {
    let _watchdog = watchdog();
    let (context, log) = (IoContext::new(), Log::new());
    let handle = context.handle();
    context.post(log.task("before")).unwrap();
    context.post(move || handle.stop()).unwrap();
    context.post(log.task("after")).unwrap();

    context.stop();
    context.stop();
    context.run();
    assert_eq!(log.count(), 0);
    context.run();
    assert_eq!(log.take(), ["before"]);
    context.run();
    assert_eq!(log.take(), ["after"]);
}

#[test]
fn stop_passes_over_block_on_and_ends_the_next_run() {
    let _watchdog = watchdog();
    let (context, log) = (IoContext::new(), Log::new());
    let answer = context.block_on(async {
        context.stop();
        context.spawn(async { 7 }).await
    });
    assert_eq!(answer, Ok(7));
    context.post(log.task(())).unwrap();
    context.run();
    assert_eq!(log.count(), 0);
}

#[test]
fn a_panic_leaves_the_rest_running() {
    let _watchdog = watchdog();
    let context = IoContext::new();
    context.post(|| panic!("callback")).unwrap();
    let failed = context.spawn(async { panic!("future") });
    let healthy = context.spawn(async { 7 });
    context.run();
    assert_eq!(panic_message::<()>(context.block_on(failed)), "future");
    assert_eq!(context.block_on(healthy), Ok(7));
}

#[test]
fn a_panicking_destructor_or_waker_leaves_the_rest_running() {
    let _watchdog = watchdog();
    let context = IoContext::new();
    let bomb = || OnDrop::new(|| panic!("destructor"));
    drop(context.spawn(ready(bomb())));
    context.post(move || panic_any(bomb())).unwrap();
    let captured = bomb();
    let finished = context.spawn(poll_fn(move |_| {
        let _ = &captured;
        Poll::Ready(1)
    }));
    let mut watched = context.spawn(async { 2 });
    assert!(poll_with(&mut watched, &waker_from(|| panic!("waker"))).is_pending());
    context.run();
    let results = context.block_on(when_all([finished, watched]));
    assert_eq!(results, [Ok(1), Ok(2)]);
}

#[test]
fn a_panic_of_the_root_future_reaches_the_caller_and_the_context_survives() {
    let _watchdog = watchdog();
    let context = IoContext::new();
    let root = AssertUnwindSafe(|| context.block_on(async { panic!("root") }));
    let payload = catch_unwind(root).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"root"));
    assert_eq!(context.block_on(async { 7 }), 7);
}

#[test]
fn re_entering_panics_with_a_clear_message() {
    let _watchdog = watchdog();
    let context = Rc::new(IoContext::new());
    let (first, second) = (Rc::clone(&context), Rc::clone(&context));
    let run = context.spawn(async move { first.run() });
    let block_on = context.spawn(async move { second.block_on(async {}) });
    context.run();
    for (task, method) in [(run, "run"), (block_on, "block_on")] {
        let message = panic_message(context.block_on(task));
        let expected = format!("IoContext::{method} called from code that the same context is");
        assert!(message.starts_with(&expected), "{message}");
    }
}

#[test]
fn no_user_code_runs_under_the_contexts_lock() {
    let _watchdog = watchdog();
    let context = IoContext::new_on(Probe::new());
    let log = Log::new();
    let witness = || {
        let log = log.clone();
        OnDrop::new(move || log.push(locks_held()))
    };
    drop(context.spawn(ready(witness())));
    let suspended = witness();
    context.spawn(async move {
        let _suspended = suspended;
        pending::<()>().await;
    });
    context.shutdown();
    context.spawn(ready(witness()));
    let refused = witness();
    assert!(context.post(move || drop(refused)).is_err());
    assert_eq!(log.take(), [0; 4]);
}

#[test]
fn the_pool_has_a_worker_a_core_and_is_shared_with_handles() {
    let context = IoContext::new();
    let cores = thread::available_parallelism().unwrap().get();
    assert_eq!(context.cpu_pool().thread_count(), cores);
    assert!(std::ptr::eq(
        context.cpu_pool(),
        context.handle().cpu_pool()
    ));
}

#[test]
fn no_thread_is_needed_until_the_pool_is_asked_for() {
    let _watchdog = watchdog();
    let context = IoContext::new_on(Probe::with_spawn_limit(0));
    assert_eq!(context.block_on(context.spawn(async { 7 })), Ok(7));
    for _attempt in 0..2 {
        let payload = catch_unwind(AssertUnwindSafe(|| _ = context.cpu_pool())).unwrap_err();
        let message = payload.downcast_ref::<String>().unwrap();
        assert!(message.contains("no more threads"), "{message}");
    }
}

#[test]
fn when_all_drives_its_futures_together_and_keeps_their_order() {
    let _watchdog = watchdog();
    for count in [0, 1, 3, 100] {
        // Each waits for the one after it, so they can only finish last to first.
        let turn = &Cell::new(count);
        let futures = (0..count).map(|n| async move {
            while turn.get() != n + 1 {
                yield_now().await;
            }
            turn.set(n);
            n
        });
        let outputs = IoContext::new().block_on(when_all(futures));
        assert_eq!(outputs, Vec::from_iter(0..count));
    }
}

#[test]
fn when_all_waits_for_the_rest_after_a_failure() {
    let _watchdog = watchdog();
    let context = IoContext::new();
    let failed = context.spawn(async { panic!("first") });
    let slow = context.spawn(async {
        yield_now().await;
        yield_now().await;
        7
    });
    let mut results = context.block_on(when_all([failed, slow]));
    assert_eq!(results.pop(), Some(Ok(7)));
    assert_eq!(panic_message(results.remove(0)), "first");
}
