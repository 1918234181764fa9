//! A work item merges requests, loses none, never overlaps itself, and keeps its place in the order.

use std::sync::Mutex;
use std::time::Duration;

use millpond::mock::{self, MockPlatform, PolledPlatform, Poller};
use millpond_core::Priority::{High, Low, Normal};
use millpond_core::{Config, QueuePolicy, Scheduler, TimerErrorKind, WorkItem, polled};
use millpond_tests::{HOUR, Log, SECOND, assert_balanced, block_on, millis};

use super::leak;

/// What an item's function, which captures nothing, can reach. The scenarios take turns with it.
#[derive(Clone)]
struct Scene {
    mock: MockPlatform,
    events: Log<(&'static str, Duration)>,
}

static TURN: Mutex<()> = Mutex::new(());
static SCENE: Mutex<Option<Scene>> = Mutex::new(None);

fn scene() -> Scene {
    SCENE.lock().unwrap().clone().unwrap()
}

fn note(event: &'static str) {
    let Scene { mock, events } = scene();
    events.push((event, mock.elapsed()));
}

/// A run that takes 10 ms.
fn slow_run() {
    note("start");
    scene().mock.sleep(millis(10));
    note("end");
}

/// The events so far, each with its millisecond.
fn timeline() -> Vec<(&'static str, u128)> {
    let events = scene().events.take().into_iter();
    events.map(|(event, at)| (event, at.as_millis())).collect()
}

fn names() -> Vec<&'static str> {
    timeline().into_iter().map(|(event, _)| event).collect()
}

fn explore(seeds: u64, scenario: impl Fn(&MockPlatform) + Send + Sync + 'static) {
    let _turn = TURN.lock();
    mock::explore(0..seeds, move |mock| {
        let (events, own) = (Log::new(), mock.clone());
        *SCENE.lock().unwrap() = Some(Scene { mock: own, events });
        scenario(mock);
    });
}

/// Runs a scenario on a scheduler with `$workers` threads, and then on a polled one. Each has four slots.
macro_rules! on_both {
    ($workers:literal, $config:expr, |$mock:ident, $pool:ident| $scenario:expr) => {{
        let config = $config;
        explore(40, move |$mock| {
            let $pool = leak(Scheduler::<_, $workers, 4>::new($mock.clone(), config));
            $pool.start().unwrap();
            $scenario;
            $pool.shutdown();
            assert_balanced(&$pool.metrics());
        });
        explore(20, move |$mock| {
            let $pool = leak(polled::Scheduler::<_, 4>::new(
                PolledPlatform::new($mock),
                config,
            ));
            $pool.start().unwrap();
            let _poller = Poller::spawn($pool);
            $scenario;
            block_on($mock, $pool.shutdown_async());
            assert_balanced(&$pool.metrics());
        });
    }};
}

#[test]
fn requests_during_a_run_bring_exactly_one_more_which_does_not_overlap_it() {
    on_both!(3, Config::new(), |mock, pool| {
        let item = leak(WorkItem::new(pool, Normal, slow_run));
        assert_eq!(item.submit(), Ok(true));
        mock.sleep(millis(3));
        assert_eq!([(); 2].map(|()| item.submit()), [Ok(true), Ok(false)]);
        block_on(mock, item.finished());
        assert_eq!(
            timeline(),
            [("start", 0), ("end", 10), ("start", 10), ("end", 20)]
        );
        assert!(item.is_idle());
    });
}

#[test]
fn a_run_always_begins_after_the_last_of_racing_requests() {
    on_both!(2, Config::new(), |mock, pool| {
        let item = leak(WorkItem::new(pool, Normal, || note("run")));
        let handlers = [0, 1, 2].map(|way| {
            mock.spawn_thread(move || {
                note("event");
                match way {
                    0 => item.submit().map(drop),
                    1 => item.schedule(Duration::ZERO).map(drop),
                    _ => item.reschedule(Duration::ZERO),
                }
            })
        });
        handlers.into_iter().for_each(|it| it.join().unwrap());
        mock.sleep(SECOND);
        assert_eq!(names().last(), Some(&"run"));
    });
}

#[test]
fn an_item_needs_no_room_and_takes_its_turn_by_priority_and_arrival() {
    for (order, expected) in [
        (
            QueuePolicy::Priority,
            ["high item", "a", "item", "b", "c", "low item", "low"],
        ),
        (
            QueuePolicy::Fifo,
            ["low item", "low", "a", "item", "b", "c", "high item"],
        ),
        (
            QueuePolicy::Lifo,
            ["high item", "c", "b", "item", "a", "low", "low item"],
        ),
    ] {
        on_both!(1, Config::new().queue_policy(order), |mock, pool| {
            let item = |priority, run| leak(WorkItem::new(pool, priority, run));
            pool.post(|| scene().mock.sleep(SECOND)).unwrap();
            mock.sleep(millis(1));
            item(Low, || note("low item")).submit().unwrap();
            pool.post_with(Low, || note("low")).unwrap();
            pool.post(|| note("a")).unwrap();
            let merged = item(Normal, || note("item"));
            merged.submit().unwrap();
            pool.post(|| note("b")).unwrap();
            pool.post(|| note("c")).unwrap();
            assert!(pool.post(|| ()).is_err(), "the queue is full");
            item(High, || note("high item")).submit().unwrap();
            assert_eq!(merged.submit(), Ok(false));
            mock.sleep(HOUR);
            assert_eq!(names(), expected);
        });
    }
}

#[test]
fn schedule_counts_from_the_first_call_and_reschedule_from_the_last() {
    on_both!(2, Config::new(), |mock, pool| {
        let first = leak(WorkItem::new(pool, Normal, || note("first")));
        let last = leak(WorkItem::new(pool, Normal, || note("last")));
        for call in 0..3 {
            assert_eq!(first.schedule(millis(20)), Ok(call == 0));
            last.reschedule(millis(20)).unwrap();
            mock.sleep(millis(5));
        }
        block_on(mock, last.finished());
        last.reschedule(HOUR).unwrap();
        last.reschedule(millis(1)).unwrap();
        first.schedule(HOUR).unwrap();
        first.submit().unwrap();
        mock.sleep(2 * HOUR);
        assert_eq!(
            timeline(),
            [("first", 20), ("last", 30), ("first", 30), ("last", 31)]
        );
    });
}

#[test]
fn items_that_are_scheduled_at_once_by_several_callers_each_run_on_time() {
    on_both!(1, Config::new(), |mock, pool| {
        let callers = [[9, 2, 6], [7, 8, 1], [3, 5, 4]].map(|delays| {
            mock.spawn_thread(move || {
                for delay in delays {
                    let item = leak(WorkItem::new(pool, Normal, || note("run")));
                    item.schedule(millis(10 - delay)).unwrap();
                    item.reschedule(millis(delay)).unwrap();
                }
            })
        });
        callers.into_iter().for_each(|caller| caller.join());
        mock.sleep(SECOND);
        assert_eq!(timeline(), Vec::from_iter((1..=9).map(|at| ("run", at))));
    });
}

#[test]
fn a_periodic_item_keeps_its_rhythm_and_counts_the_periods_that_it_misses() {
    on_both!(2, Config::new(), |mock, pool| {
        let item = leak(WorkItem::new(pool, Normal, slow_run));
        assert_eq!(
            item.schedule_every(Duration::ZERO),
            Err(TimerErrorKind::ZeroPeriod)
        );
        item.schedule_every(millis(4)).unwrap();
        mock.sleep(millis(27));
        assert_eq!(
            timeline(),
            [("start", 4), ("end", 14), ("start", 16), ("end", 26)]
        );
        assert_eq!(item.missed_periods(), 4);

        item.schedule_every(millis(100)).unwrap();
        item.submit().unwrap();
        mock.sleep(millis(105));
        assert!(item.cancel() && !item.cancel() && !item.is_idle());
        block_on(mock, item.finished());
        assert_eq!(mock.elapsed(), millis(137));
        mock.sleep(HOUR);
        assert_eq!(
            timeline(),
            [("start", 27), ("end", 37), ("start", 127), ("end", 137)]
        );
        assert_eq!(item.missed_periods(), 4);
    });
}

#[test]
fn a_cancel_releases_those_who_await_a_run_that_has_not_started() {
    on_both!(1, Config::new(), |mock, pool| {
        let item = leak(WorkItem::new(pool, Normal, slow_run));
        block_on(mock, item.finished());
        item.schedule(HOUR).unwrap();
        let waiters =
            [(); 2].map(|()| mock.spawn_thread(|| block_on(&scene().mock, item.finished())));
        mock.sleep(SECOND);
        assert!(item.cancel());
        waiters.into_iter().for_each(|waiter| waiter.join());
        assert_eq!((mock.elapsed(), pool.metrics().cancelled), (SECOND, 1));
        mock.sleep(2 * HOUR);
        assert_eq!(names(), [""; 0]);
    });
}

#[test]
fn a_stop_cancels_what_is_scheduled_and_drains_or_cancels_what_is_queued() {
    for drain in [true, false] {
        on_both!(1, Config::new().drain_on_shutdown(drain), |mock, pool| {
            let runs: [fn(); 3] = [slow_run, || note("queued"), || note("scheduled")];
            let items = runs.map(|run| leak(WorkItem::new(pool, Normal, run)));
            items[0].schedule_every(millis(1)).unwrap();
            mock.sleep(millis(2));
            items[0].submit().unwrap();
            items[1].submit().unwrap();
            items[2].schedule(millis(5)).unwrap();
            let finished = items.map(|item| item.finished());
            pool.stop();
            assert_eq!(items[1].submit(), Err(TimerErrorKind::Stopped));
            finished.into_iter().for_each(|it| block_on(mock, it));
            mock.sleep(HOUR);
            let drained = ["start", "end", "queued", "start", "end"];
            assert_eq!(names(), drained[..if drain { 5 } else { 2 }]);
            assert!(items.iter().all(|item| item.is_idle()));
        });
    }
}

#[test]
fn a_thread_can_block_for_an_item_but_a_worker_cannot() {
    explore(40, |mock| {
        let pool = leak(Scheduler::<_, 2, 4>::new(mock.clone(), Config::new()));
        let item = leak(WorkItem::new(pool, Normal, slow_run));
        assert_eq!(item.submit(), Err(TimerErrorKind::NotStarted));
        pool.start().unwrap();
        item.schedule(SECOND).unwrap();
        pool.post(|| assert!(item.wait().is_err())).unwrap();
        item.wait().unwrap();
        assert_eq!(mock.elapsed(), SECOND + millis(10));
        item.submit().unwrap();
        pool.wait_idle().unwrap();
        assert_eq!(
            (mock.elapsed(), pool.metrics().completed),
            (SECOND + millis(20), 3)
        );
        pool.shutdown();
    });
}
