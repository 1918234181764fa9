//! A span belongs to its task and its subscriber, whichever thread ends or runs the task.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Waker;

use millpond::{CancelSource, Priority, RejectionPolicy, TaskOptions, ThreadPool};
use millpond_tests::{HOUR, Log, occupy, poll_with, settle, watchdog};
use tracing::dispatcher::{self, Dispatch, with_default};
use tracing::{Event, Span, Subscriber, info, info_span, span};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::{LookupSpan, Registry};

/// Writes `event in SPAN` and `close SPAN`.
struct Recorder(Log<String>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let name = context.event_span(event).map_or("none", |it| it.name());
        self.0.push(format!("event in {name}"));
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        let name = context.span(&id).unwrap().name();
        self.0.push(format!("close {name}"));
    }
}

fn subscriber() -> (Dispatch, Log<String>) {
    let log = Log::new();
    let dispatch = Dispatch::new(Registry::default().with(Recorder(log.clone())));
    (dispatch, log)
}

fn current() -> Option<&'static str> {
    Span::current().metadata().map(|span| span.name())
}

/// Calls `submit` inside two spans of a local subscriber, and `end` under another one.
#[track_caller]
fn assert_spans_close<T>(submit: impl FnOnce(&ThreadPool) -> T, end: impl FnOnce(&ThreadPool, T)) {
    let _watchdog = watchdog();
    let builder = ThreadPool::builder().thread_count(1).max_queue_size(1);
    let builder = builder.rejection_policy(RejectionPolicy::EvictLowest);
    let pool = builder.build().unwrap();
    let _gate = occupy(&pool);
    let ((own, log), (stranger, strangers_log)) = (subscriber(), subscriber());
    let submitted = with_default(&own, || {
        let _outer = info_span!("outer").entered();
        info_span!("inner").in_scope(|| submit(&pool))
    });
    with_default(&stranger, || {
        // It has the same id as `outer`.
        let _bystander = info_span!("bystander");
        end(&pool, submitted);
        assert_eq!(strangers_log.count(), 0);
    });
    assert_eq!(log.take(), ["close inner", "close outer"]);
}

#[test]
fn a_task_that_never_runs_closes_its_spans_on_their_own_subscriber() {
    let submit = |pool: &ThreadPool| pool.submit(|| ());
    assert_spans_close(submit, |_, handle| assert!(handle.cancel()));
    assert_spans_close(submit, |pool, _| assert_eq!(pool.clear(), 1));
    assert_spans_close(submit, |pool, _| {
        pool.post_with(Priority::High, || ()).unwrap();
    });
    let source = CancelSource::new();
    assert_spans_close(
        |pool| pool.submit_with(source.token(), || ()),
        |_, handle| {
            source.cancel();
            handle.join().unwrap_err();
        },
    );
}

#[test]
fn a_task_that_is_handed_back_keeps_no_span_open() {
    let refuse = |pool: &ThreadPool| {
        pool.stop();
        let timer = pool.post_after(HOUR, || ()).unwrap_err();
        (pool.post(|| ()).unwrap_err(), timer)
    };
    assert_spans_close(refuse, |_, _still_held| ());
}

#[test]
fn a_timer_that_never_runs_closes_its_spans_on_their_own_subscriber() {
    let once = |pool: &ThreadPool| pool.post_after(HOUR, || ()).unwrap();
    let periodic = |pool: &ThreadPool| pool.post_every(HOUR, || ()).unwrap();
    for schedule in [once, periodic] {
        assert_spans_close(schedule, |_, timer| assert!(timer.cancel()));
        assert_spans_close(schedule, |pool, _| pool.stop());
    }
}

#[test]
fn a_dropped_wait_for_room_closes_its_spans_on_their_own_subscriber() {
    let full = ThreadPool::builder().thread_count(1).max_queue_size(1);
    let full = full.build().unwrap();
    let _gate = occupy(&full);
    full.post(|| ()).unwrap();
    let wait = |_: &ThreadPool| Box::pin(full.submit_when_ready(TaskOptions::new(), || ()));
    assert_spans_close(wait, |_, unpolled| drop(unpolled));
    assert_spans_close(wait, |_, mut room| {
        assert!(poll_with(&mut room, Waker::noop()).is_pending());
    });
}

/// One worker, whose own subscriber is `dispatch`.
fn pool_under(dispatch: &Dispatch) -> Arc<ThreadPool> {
    let dispatch = dispatch.clone();
    let adopt = move |_| std::mem::forget(dispatcher::set_default(&dispatch));
    let builder = ThreadPool::builder().thread_count(1).on_thread_start(adopt);
    Arc::new(builder.build().unwrap())
}

#[test]
fn a_helped_task_sees_none_of_its_joiners_spans() {
    let _watchdog = watchdog();
    let (dispatch, _log) = subscriber();
    let (pool, _default) = (pool_under(&dispatch), dispatcher::set_default(&dispatch));
    let gate = occupy(&pool);
    let request = info_span!("request");
    let helped = [
        pool.submit(current),
        request.in_scope(|| pool.submit(current)),
    ];
    let joiner = request.in_scope(|| {
        pool.submit_with(Priority::High, || {
            let step = info_span!("step").entered();
            let [bare, spanned] = helped.map(|handle| handle.join().unwrap());
            let after = current();
            drop(step);
            [bare, spanned, after, current()]
        })
    });
    gate.open();
    let expected = [None, Some("request"), Some("step"), Some("request")];
    assert_eq!(joiner.join(), Ok(expected));
    assert_eq!(pool.submit(current).join(), Ok(None));
}

#[test]
fn a_helped_task_reports_to_the_workers_subscriber_and_not_to_its_joiners() {
    let _watchdog = watchdog();
    let ((workers, workers_log), (local, local_log)) = (subscriber(), subscriber());
    let pool = pool_under(&workers);
    let gate = occupy(&pool);
    let helped = pool.submit(|| {
        info!("helped");
        panic!("and the joiner gets its span back all the same");
    });
    with_default(&local, || {
        let _span = info_span!("joiner").entered();
        pool.submit_with(Priority::High, || {
            helped.join().unwrap_err();
            info!("joined");
        })
    });
    gate.open();
    settle(&pool);
    assert_eq!(workers_log.take(), ["event in none"]);
    assert_eq!(local_log.take(), ["event in joiner", "close joiner"]);
}

#[test]
fn a_scoped_task_with_no_span_does_not_see_its_owners() {
    let _watchdog = watchdog();
    let (dispatch, log) = subscriber();
    let pool = pool_under(&dispatch);
    let inner = Arc::clone(&pool);
    let owner = pool.submit(move || {
        let span = info_span!("owner");
        let entered = inner.scope(|scope| {
            scope.spawn(|| info!("helped"));
            span.enter()
        });
        info!("owner");
        entered.map(drop)
    });
    assert_eq!(owner.join(), Ok(Ok(())));
    let expected = ["event in none", "event in owner", "close owner"];
    assert_eq!(log.take(), expected);
}

#[test]
fn a_subscriber_that_panics_as_a_joiner_steps_aside_loses_no_task() {
    struct Panics(Arc<AtomicBool>);
    impl<S: Subscriber> Layer<S> for Panics {
        fn on_enter(&self, _: &span::Id, _: Context<'_, S>) {
            assert!(!self.0.load(SeqCst));
        }
        fn on_exit(&self, _: &span::Id, _: Context<'_, S>) {
            assert!(!self.0.load(SeqCst));
        }
    }
    let _watchdog = watchdog();
    let armed = Arc::new(AtomicBool::new(false));
    let dispatch = Dispatch::new(Registry::default().with(Panics(Arc::clone(&armed))));
    let pool = pool_under(&dispatch);
    let gate = occupy(&pool);
    let helped = pool.submit(|| 42);
    let joiner = pool.submit_with(Priority::High, move || {
        let _span = info_span!("joiner").entered();
        armed.store(true, SeqCst);
        let value = helped.join();
        armed.store(false, SeqCst);
        (value, current())
    });
    gate.open();
    assert_eq!(joiner.join(), Ok((Ok(42), Some("joiner"))));
}
