//! What an operator sees of futures.

use std::future::pending;

use millpond::{Priority, TaskOptions, ThreadPool};
use millpond_tests::{Stage, millis, watchdog, workers};

use crate::props::{Bell, yield_now};

#[test]
fn each_poll_is_listed_while_it_runs_and_is_timed_from_its_wake() {
    let builder = || workers(1).collect_timings(true).record_timeline(10);
    Stage::explore(3, builder, |stage| {
        let (bell, poll) = (Bell::default(), stage.lasting(7));
        let (group, heard) = (stage.group().name("acme").build().unwrap(), bell.heard());
        let options = TaskOptions::from(Priority::High).label("report");
        let handle = group.with(options).spawn_future(async move {
            heard.await;
            poll();
        });
        stage.wait_idle().unwrap();
        assert_eq!(stage.running(), []);
        stage.occupy(10);
        stage.sleep_until(6);
        bell.ring();
        stage.sleep_until(15);
        let [it] = &stage.running()[..] else {
            panic!("{:?}", stage.running())
        };
        let expected = (handle.id(), Some("report"), Some("acme"), millis(5));
        assert_eq!((it.id, it.label, it.group.as_deref(), it.elapsed), expected);

        stage.wait_idle().unwrap();
        let stats = stage.stats();
        let (waits, runs) = (
            stats.queue_wait(Some(Priority::High)),
            stats.run_time(Some(Priority::High)),
        );
        assert_eq!(
            (waits.max(), runs.max(), runs.count()),
            (millis(4), millis(7), 2)
        );

        let mut trace = Vec::new();
        stage.write_timeline(&mut trace).unwrap();
        let trace: serde_json::Value = serde_json::from_slice(&trace).unwrap();
        let events = trace["traceEvents"].as_array().unwrap().iter();
        let polls = events.filter(|it| it["ph"] == "X" && it["name"] == "report");
        let outcomes = Vec::from_iter(polls.map(|it| &it["args"]["outcome"]));
        assert_eq!(outcomes, ["running", "completed"]);
    });
}

#[test]
fn suspended_futures_are_on_the_metrics_page() {
    Stage::explore(
        1,
        || workers(1),
        |stage| {
            let group = stage.group().name("acme").build().unwrap();
            group.spawn_future(pending::<()>());
            stage.spawn_future(pending::<()>());
            stage.wait_idle().unwrap();
            let mut page = String::new();
            stage.write_prometheus("p", &mut page).unwrap();
            assert!(page.contains("\np_suspended 2\n"), "{page}");
            assert!(
                page.contains("\np_group_suspended{group=\"acme\"} 1\n"),
                "{page}"
            );
        },
    );
}

#[test]
fn every_poll_is_in_the_spawners_span_and_nothing_between_them_is() {
    let _watchdog = watchdog();
    let pool = ThreadPool::new(1);
    let name = || tracing::Span::current().metadata().map(|it| it.name());
    let (spawner, subscriber) = (pool.spawner(), tracing_subscriber::registry());
    let bell = Bell::default();
    let heard = bell.heard();
    let handle = tracing::subscriber::with_default(subscriber, || {
        let _entered = tracing::info_span!("request").entered();
        spawner.spawn_future(async move {
            let first = name();
            yield_now().await;
            heard.await;
            [first, name()]
        })
    });
    pool.wait_idle().unwrap();
    assert_eq!(pool.submit(name).join(), Ok(None));
    bell.ring();
    assert_eq!(handle.join(), Ok([Some("request"); 2]));
}
