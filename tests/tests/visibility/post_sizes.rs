//! A post keeps its times, label and priority beside its closure if there is room, and else in a cell.
//! Nothing that can be seen depends on which.

use std::collections::HashSet;

use millpond::{Priority, QueuePolicy, RejectionPolicy, Spawner, TaskOptions, ThreadPool};
use millpond_tests::{Gate, Log, Probe, millis, settle, watchdog};
use serde_json::{Value, json};

use crate::common::{hold, label, start, timed};

/// On each side of the sizes at which a label, the times, and then the closure itself no longer fit.
const SIZES: [usize; 7] = [8, 16, 24, 32, 40, 48, 104];

/// Each size, with a label and without.
fn cases() -> impl Iterator<Item = (usize, Option<&'static str>)> {
    SIZES
        .into_iter()
        .flat_map(|size| [(size, None), (size, Some("sized"))])
}

fn options(name: Option<&'static str>, priority: Priority) -> TaskOptions {
    name.map_or_else(TaskOptions::new, label).priority(priority)
}

/// Posts a closure of `size` bytes, which calls `f` if all of those bytes are intact.
fn post_sized(
    spawner: &Spawner<Probe>,
    size: usize,
    options: TaskOptions,
    f: impl FnOnce() + Send + 'static,
) {
    fn post<const PADDING: usize>(
        spawner: &Spawner<Probe>,
        options: TaskOptions,
        f: impl FnOnce() + Send + 'static,
    ) {
        let (f, padding) = (Box::new(f), [0xA5_u8; PADDING]);
        let padded = move || {
            assert_eq!(padding, [0xA5; PADDING]);
            f();
        };
        assert_eq!(size_of_val(&padded), size_of::<usize>() + PADDING);
        spawner.post_with(options, padded).unwrap();
    }

    let post = match size {
        8 => post::<0>,
        16 => post::<8>,
        24 => post::<16>,
        32 => post::<24>,
        40 => post::<32>,
        48 => post::<40>,
        104 => post::<96>,
        _ => unreachable!("{size} is not among the sizes"),
    };
    post(spawner, options, f);
}

/// The newest event of `phase` in the pool's timeline.
fn last_event(pool: &ThreadPool<Probe>, phase: &str) -> Value {
    let mut bytes = Vec::new();
    pool.write_timeline(&mut bytes).unwrap();
    let trace: Value = serde_json::from_slice(&bytes).unwrap();
    let mut events = trace["traceEvents"].as_array().unwrap().iter();
    events.rfind(|event| event["ph"] == phase).unwrap().clone()
}

#[test]
fn times_are_kept_under_the_posts_own_priority_in_any_order() {
    let _watchdog = watchdog();
    for order in [QueuePolicy::Priority, QueuePolicy::Fifo] {
        for (size, name) in cases() {
            let (pool, clock) = start(timed().queue_policy(order).record_timeline(4));
            let gate = hold(&pool.spawner(), TaskOptions::new());
            clock.advance(millis(2));
            let own_clock = clock.clone();
            let run = move || own_clock.advance(millis(7));
            post_sized(&pool.spawner(), size, options(name, Priority::High), run);
            clock.advance(millis(3));
            assert_eq!(pool.stats().oldest_waiting(), millis(3), "{size} {name:?}");
            gate.open();
            settle(&pool);

            let (stats, high) = (pool.stats(), Some(Priority::High));
            let times = [stats.queue_wait(high), stats.run_time(high)];
            let times = times.map(|timing| (timing.count(), timing.max()));
            assert_eq!(times, [(1, millis(3)), (1, millis(7))], "{size} {name:?}");
            let run = last_event(&pool, "X");
            assert_eq!(run["name"], name.unwrap_or("task"), "{size}");
            let details = json!({
                "task": 2, "outcome": "completed", "priority": "high", "waited_us": 3_000.0
            });
            assert_eq!(run["args"], details, "{size} {name:?}");
        }
    }
}

#[test]
fn a_running_post_is_listed_with_its_label_and_an_id_of_its_own() {
    let _watchdog = watchdog();
    let (pool, _) = start(timed());
    let group = pool.group().name("acme").build().unwrap();
    let mut ids = HashSet::new();
    for (size, name) in cases() {
        let (gate, options) = (Gate::new(), options(name, Priority::Low));
        post_sized(&group.spawner(), size, options, gate.waiter());
        gate.wait_for(1);
        let running = pool.running();
        let [post] = &running[..] else {
            panic!("{size} {name:?}: {running:?}");
        };
        assert_eq!((post.label, post.group.as_deref()), (name, Some("acme")));
        assert_eq!(pool.running(), running, "its id does not change");
        assert!(ids.insert(post.id) && ids.insert(pool.submit(|| ()).id()));
        gate.open();
        settle(&pool);
    }
    assert_eq!(pool.running(), []);
    let low = group.stats().run_time(Some(Priority::Low));
    assert_eq!(low.count(), cases().count() as u64);
}

#[test]
fn a_post_that_never_runs_keeps_its_label_priority_and_wait() {
    let _watchdog = watchdog();
    for outcome in ["cancelled", "expired"] {
        for (size, name) in cases() {
            let builder = timed().queue_policy(QueuePolicy::Fifo).record_timeline(4);
            let builder = builder.max_queue_size(1).max_queue_delay(millis(5));
            let (pool, clock) = start(builder.rejection_policy(RejectionPolicy::Reject));
            let (gate, log) = (hold(&pool.spawner(), TaskOptions::new()), Log::new());
            let options = options(name, Priority::High);
            post_sized(&pool.spawner(), size, options, log.task("ran"));
            let waited = if outcome == "cancelled" {
                clock.advance(millis(4));
                assert_eq!(pool.clear(), 1);
                4_000.0
            } else {
                clock.advance(millis(5));
                // A full queue is swept, which moves a post to a cell.
                pool.post(|| ()).unwrap();
                5_000.0
            };
            gate.open();
            settle(&pool);

            assert_eq!(log.count(), 0);
            let end = last_event(&pool, "i");
            assert_eq!(end["name"], name.unwrap_or("task"), "{size}");
            let details = ["outcome", "priority", "waited_us"].map(|key| &end["args"][key]);
            let expected = json!([outcome, "high", waited]);
            assert_eq!(json!(details), expected, "{size} {name:?}");
        }
    }
}
