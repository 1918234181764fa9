//! The `tracing` feature, as `tracing-subscriber`'s own formatter shows it.

use std::io;
use std::sync::mpsc;
use std::time::Duration;

use millpond::{CpuPool, RejectionPolicy, ThreadPool};
use millpond_tests::{Log, PATIENCE, occupy, settle, watchdog};
use tracing::subscriber::{DefaultGuard, set_default};
use tracing::{Span, Subscriber, info, info_span, span};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

struct Lines(Log<String>);

impl io::Write for Lines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.push(String::from_utf8_lossy(line).trim().to_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes `outer:inner: message` for each event, and `outer:inner: close` as a span closes.
fn formatter(lines: &Log<String>) -> impl Subscriber + Send + Sync + use<> {
    let lines = lines.clone();
    tracing_subscriber::fmt()
        .without_time()
        .with_level(false)
        .with_target(false)
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(move || Lines(lines.clone()))
        .finish()
}

fn subscribe() -> (Log<String>, DefaultGuard) {
    let lines = Log::new();
    let guard = set_default(formatter(&lines));
    (lines, guard)
}

#[test]
fn every_way_of_submitting_carries_the_span() {
    let _watchdog = watchdog();
    let (lines, _subscriber) = subscribe();
    let (pool, cpu_pool) = (ThreadPool::new(1), CpuPool::new(1));
    let _outer = info_span!("outer").entered();
    let _inner = info_span!("inner").entered();
    pool.post(|| info!("post")).unwrap();
    pool.submit(|| info!("submit")).join().unwrap();
    pool.scope(|scope| scope.spawn(|| info!("scope"))).unwrap();
    cpu_pool.handle(|_| info!("cpu")).join().unwrap();
    let awaited = async {
        cpu_pool
            .submit_when_ready(millpond::Priority::Low, || info!("ready"))
            .await
            .await
    };
    futures::executor::block_on(awaited).unwrap();
    let expected = ["post", "submit", "scope", "cpu", "ready"];
    assert_eq!(
        lines.take(),
        expected.map(|call| format!("outer:inner: {call}"))
    );
}

#[test]
fn a_span_stays_open_until_its_task_ends_and_leaks_to_no_other_even_after_a_panic() {
    let _watchdog = watchdog();
    let (lines, _subscriber) = subscribe();
    let pool = ThreadPool::new(1);
    // The worker keeps this subscriber, so a span that leaked would show.
    let dispatch = tracing::dispatcher::get_default(Clone::clone);
    let adopt = move || std::mem::forget(tracing::dispatcher::set_default(&dispatch));
    pool.submit(adopt).join().unwrap();

    let gate = occupy(&pool);
    info_span!("first").in_scope(|| {
        pool.submit(|| {
            info!("failing");
            panic!("in a span");
        })
    });
    pool.post(|| info!("in none")).unwrap();
    info_span!("second").in_scope(|| pool.post(|| info!("working")).unwrap());
    gate.open();
    settle(&pool);
    let expected = [
        "first: failing",
        "first: close",
        "in none",
        "second: working",
        "second: close",
    ];
    assert_eq!(lines.take(), expected);
}

#[test]
fn a_caller_run_leaves_the_caller_in_its_own_span() {
    let _watchdog = watchdog();
    let (lines, _subscriber) = subscribe();
    let builder = ThreadPool::builder().rejection_policy(RejectionPolicy::CallerRuns);
    let pool = builder.build().unwrap();
    pool.shutdown();
    info_span!("caller").in_scope(|| {
        pool.post(|| info!("inline")).unwrap();
        pool.post(|| panic!("inline")).unwrap();
        info!("after");
    });
    assert!(Span::current().is_none());
    assert_eq!(
        lines.take(),
        ["caller: inline", "caller: after", "caller: close"]
    );
}

#[test]
fn a_task_that_never_runs_lets_its_span_close() {
    let _watchdog = watchdog();
    let (lines, _subscriber) = subscribe();
    let pool = ThreadPool::builder()
        .thread_count(1)
        .max_queue_size(1)
        .build()
        .unwrap();
    let _gate = occupy(&pool);
    let waiting = info_span!("cancelled").in_scope(|| pool.submit(|| ()));
    let refused = info_span!("refused").in_scope(|| pool.post(|| info!("handed back")));
    refused.unwrap_err().into_inner()();
    assert!(waiting.cancel());
    assert_eq!(
        lines.take(),
        ["refused: close", "handed back", "cancelled: close"]
    );
}

#[test]
fn timed_work_runs_in_its_span_every_time() {
    let _watchdog = watchdog();
    let (_lines, _subscriber) = subscribe();
    let (sender, names) = mpsc::channel();
    let report = move || _ = sender.send(Span::current().metadata().map(|span| span.name()));
    let (pool, soon) = (ThreadPool::new(1), Duration::from_millis(1));
    info_span!("once").in_scope(|| pool.post_after(soon, report.clone()).unwrap());
    assert_eq!(names.recv_timeout(PATIENCE), Ok(Some("once")));
    info_span!("tick").in_scope(|| pool.post_every(soon, report.clone()).unwrap());
    for _ in 0..3 {
        assert_eq!(names.recv_timeout(PATIENCE), Ok(Some("tick")));
    }
    pool.shutdown();
    let refused = info_span!("late").in_scope(|| pool.post_every(soon, report));
    assert!(refused.is_err());
}

#[test]
fn the_worker_survives_a_subscriber_that_panics() {
    struct PanicsOnWorkers;
    impl<S: Subscriber> Layer<S> for PanicsOnWorkers {
        fn on_enter(&self, _: &span::Id, _: Context<'_, S>) {
            assert!(!millpond::this_worker::inside());
        }
    }
    let _watchdog = watchdog();
    let _subscriber = set_default(formatter(&Log::new()).with(PanicsOnWorkers));
    let pool = ThreadPool::new(1);
    assert_eq!(
        info_span!("hostile").in_scope(|| pool.submit(|| 1)).join(),
        Ok(1)
    );
    assert_eq!(pool.submit(|| 2).join(), Ok(2));
}
