//! The `timeline` feature.

use std::collections::BTreeMap;
use std::io;

use millpond::{Builder, CpuPool, Priority, RejectionPolicy, Spawner, TaskOptions, ThreadPool};
use millpond_tests::{Probe, millis, settle, watchdog, worker};
use serde_json::{Value, json};

use crate::common::{AWKWARD, hold, keep_sample, label, start, taking};

fn recording(tasks: usize) -> Builder {
    ThreadPool::builder().thread_count(1).record_timeline(tasks)
}

struct Trace {
    text: String,
    events: Vec<Value>,
}

impl Trace {
    fn of(pool: &ThreadPool<Probe>) -> Self {
        Self::written_by(|out| pool.write_timeline(out))
    }

    /// Checks what the Trace Event format asks of every trace.
    fn written_by(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Self {
        let mut bytes = Vec::new();
        write(&mut bytes).unwrap();
        let text = String::from_utf8(bytes).unwrap();
        let trace: Value = serde_json::from_str(&text).unwrap();
        let events = trace["traceEvents"].as_array().unwrap().clone();
        let mut open_waits = BTreeMap::new();
        for event in &events {
            assert!(event["pid"].is_u64() && event["tid"].is_u64(), "{event}");
            assert!(event["name"].is_string() && nanos(&event["ts"]) >= 0);
            let key = || format!("{} {} {}", event["cat"], event["id"], event["name"]);
            match event["ph"].as_str().unwrap() {
                "b" => assert_eq!(open_waits.insert(key(), nanos(&event["ts"])), None),
                "e" => assert!(open_waits.remove(&key()).unwrap() <= nanos(&event["ts"])),
                phase => assert!(["M", "X", "i"].contains(&phase)),
            }
        }
        assert_eq!(open_waits, BTreeMap::new());
        let trace = Self { text, events };
        trace.assert_runs_nest();
        trace
    }

    fn assert_runs_nest(&self) {
        let span = |run: &Value| {
            let start = nanos(&run["ts"]);
            (run["tid"].as_u64(), start, start + nanos(&run["dur"]))
        };
        let runs = Vec::from_iter(self.phase("X").map(span));
        for (track, start, end) in &runs {
            let crosses =
                |it: &(_, _, _)| it.0 == *track && *start < it.1 && it.1 < *end && *end < it.2;
            assert!(start <= end && !runs.iter().any(crosses));
        }
    }

    fn phase(&self, phase: &'static str) -> impl Iterator<Item = &Value> {
        self.events.iter().filter(move |event| event["ph"] == phase)
    }

    fn names(&self, phase: &'static str) -> Vec<&str> {
        let names = self.phase(phase).map(|it| it["name"].as_str().unwrap());
        names.collect()
    }

    fn event(&self, phase: &'static str, name: &str) -> &Value {
        let found = self.phase(phase).find(|event| event["name"] == name);
        found.unwrap_or_else(|| panic!("no {phase} event {name} in {}", self.text))
    }

    fn track_of(&self, run: &str) -> &Value {
        let track = &self.event("X", run)["tid"];
        let names_it = |it: &&Value| it["name"] == "thread_name" && it["tid"] == *track;
        &self.phase("M").find(names_it).unwrap()["args"]["name"]
    }
}

fn nanos(micros: &Value) -> i64 {
    (micros.as_f64().unwrap() * 1e3).round() as i64
}

#[test]
fn a_run_is_one_event_on_its_workers_track_with_its_wait_beside_it() {
    let _watchdog = watchdog();
    let (pool, clock) = start(recording(10).thread_count(2));
    let _busy = hold(&pool.spawner(), worker(1).into());
    let gate = hold(&pool.spawner(), label("first").affinity(worker(2)));
    clock.advance(millis(2));
    let group = pool.group().name("acme").build().unwrap();
    let task = group.submit_with(label("resize").priority(Priority::High), taking(&clock, 7));
    drop(group);
    clock.advance(millis(3));
    gate.open();
    task.join().unwrap();

    let trace = Trace::of(&pool);
    assert_eq!(trace.names("X"), ["first", "resize"]);
    assert_eq!(trace.track_of("resize"), "worker 2");
    let run = trace.event("X", "resize");
    assert_eq!([&run["ts"], &run["dur"]], [5_000.0, 7_000.0]);
    let details = json!({
        "task": 2, "outcome": "completed", "group": "acme", "priority": "high", "waited_us": 3_000.0
    });
    assert_eq!(run["args"], details);
    let wait = ["b", "e"].map(|phase| &trace.event(phase, "resize (waiting)")["ts"]);
    assert_eq!(wait, [2_000.0, 5_000.0]);
    assert_eq!(pool.stats().run_time(None).count(), 0);
}

#[test]
fn tasks_that_never_ran_are_there_once_with_their_outcomes() {
    let _watchdog = watchdog();
    let builder = recording(100).max_queue_size(1);
    let (pool, clock) = start(builder.rejection_policy(RejectionPolicy::EvictLowest));
    let group = pool.group().name("lossy");
    let group = group
        .rejection_policy(RejectionPolicy::Discard)
        .build()
        .unwrap();
    let gate = hold(&pool.spawner(), label("held"));

    assert!(pool.submit_with(label("by handle"), || ()).cancel());
    let late = pool.submit_with(label("late").deadline_in(millis(1)), || ());
    clock.advance(millis(1));
    late.join().unwrap_err();
    pool.post_with(label("victim").priority(Priority::Low), || ())
        .unwrap();
    pool.post_with(label("cleared"), || ()).unwrap();
    pool.submit_with(label("submitted"), || ())
        .join()
        .unwrap_err();
    group.post_with(label("detached"), || ()).unwrap();
    group.post_with(label("surplus"), || ()).unwrap();
    drop(group);
    pool.clear();
    gate.open();
    pool.shutdown();

    let trace = Trace::of(&pool);
    let expected = [
        ("by handle", "cancelled"),
        ("late", "expired"),
        ("victim", "evicted"),
        ("cleared", "cancelled"),
        ("submitted", "rejected"),
        ("detached", "cancelled"),
        ("surplus", "discarded"),
    ];
    for (name, outcome) in expected {
        assert_eq!(trace.event("i", name)["args"]["outcome"], outcome, "{name}");
    }
    assert_eq!(trace.names("i").len(), expected.len());
    assert_eq!(settle(&pool).submitted, expected.len() as u64 + 1);
    assert_eq!(trace.names("X"), ["held"]);
    assert_eq!(trace.event("i", "late")["args"]["waited_us"], 1_000.0);
    assert_eq!(trace.event("i", "detached")["args"]["group"], "lossy");
    keep_sample("never-ran.json", &trace.text);
}

#[test]
fn panics_callers_and_timed_work_are_there_too() {
    let _watchdog = watchdog();
    let (pool, _) = start(recording(10).rejection_policy(RejectionPolicy::CallerRuns));
    assert!(pool.submit(|| panic!("recorded")).join().is_err());
    pool.with(label("tick"))
        .post_after(millis(0), || ())
        .unwrap();
    pool.shutdown();
    pool.post_with(label("inline"), || ()).unwrap();

    let trace = Trace::of(&pool);
    assert_eq!(trace.names("X"), ["task", "tick", "inline"]);
    assert_eq!(trace.event("X", "task")["args"]["outcome"], "panicked");
    assert_eq!(
        [trace.track_of("tick"), trace.track_of("inline")],
        ["worker 1", "caller 1"]
    );
    assert_eq!(trace.names("b"), ["task (waiting)", "inline (waiting)"]);
}

#[test]
fn only_the_last_tasks_are_kept_and_their_names_stay_text() {
    let _watchdog = watchdog();
    let (pool, clock) = start(recording(AWKWARD.len()).thread_name(AWKWARD[0]));
    (0..20).for_each(|_| pool.submit(|| ()).join().unwrap());
    for name in AWKWARD {
        let group = pool.group().name(name).build().unwrap();
        group
            .submit_with(label(name), taking(&clock, 1))
            .join()
            .unwrap();
    }
    let trace = Trace::of(&pool);
    assert_eq!(trace.names("X"), AWKWARD);
    assert!(trace.phase("X").all(|it| it["args"]["group"] == it["name"]));
    assert_eq!(trace.event("M", "process_name")["args"]["name"], AWKWARD[0]);
    assert_eq!(Trace::of(&pool).text, trace.text);
    keep_sample("names.json", &trace.text);
}

#[test]
fn on_a_real_clock_joined_tasks_nest_in_every_snapshot() {
    fn tree(depth: u32) {
        let child = || {
            Spawner::current()
                .unwrap()
                .submit_with(label("node"), move || tree(depth - 1))
        };
        if depth > 0 {
            [child(), child()]
                .into_iter()
                .for_each(|it| it.join().unwrap());
        }
    }

    let _watchdog = watchdog();
    let builder = CpuPool::builder().thread_count(3);
    let pool = builder.record_timeline(usize::MAX).build().unwrap();
    let root = pool.submit(|| tree(8));
    let snapshot = || Trace::written_by(|out| pool.write_timeline(out));
    let meanwhile = snapshot().names("X").len();
    root.join().unwrap();
    let trace = snapshot();
    assert!(meanwhile <= 511);
    assert_eq!([trace.names("X").len(), trace.names("b").len()], [511; 2]);
    keep_sample("tree.json", &trace.text);
}

#[test]
fn when_off_the_trace_is_empty_and_no_clock_is_read() {
    let _watchdog = watchdog();
    let (pool, clock) = start(recording(0));
    pool.submit_with(label("unseen"), || ()).join().unwrap();
    assert!(Trace::of(&pool).events.is_empty());
    assert_eq!(clock.clock_readings(), 0);
}

#[test]
fn a_writer_may_use_the_pool_and_its_error_is_returned() {
    struct FullDisk<'a>(&'a ThreadPool<Probe>);

    impl io::Write for FullDisk<'_> {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            self.0
                .submit_with(TaskOptions::new(), || ())
                .join()
                .unwrap();
            Err(io::ErrorKind::StorageFull.into())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let _watchdog = watchdog();
    // The short trace fails as it is flushed, and the long one in the middle of an event.
    for tasks in [1, 200] {
        let (pool, _) = start(recording(tasks));
        (0..tasks).for_each(|_| pool.submit(|| ()).join().unwrap());
        let error = pool.write_timeline(FullDisk(&pool)).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    }
}
