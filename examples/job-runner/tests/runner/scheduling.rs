//! The order and timing of steps, in virtual time. Every attempt takes 10 seconds.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Error, Result, ensure};
use millpond::mock::{self, MockPlatform};
use millpond::{CancelSource, TaskContext, ThreadPool};
use millpond_job_runner::{Outcome, Plan, Site, Step, run};

use crate::step;

/// A step's name says how it behaves.
struct Pretence {
    mock: MockPlatform,
    events: Mutex<Vec<(u64, String)>>,
}

impl Pretence {
    fn note(&self, event: String) {
        let now = self.mock.elapsed().as_secs();
        self.events.lock().unwrap().push((now, event));
    }
}

impl Site for Pretence {
    fn attempt(&self, Step { name, .. }: &Step, task: &TaskContext) -> Result<()> {
        self.note(format!("{name} starts"));
        for _ in 0..5 {
            ensure!(!task.is_cancelled() || name == "deaf", "cancelled");
            self.mock.sleep(Duration::from_secs(2));
        }
        if name == "panicky" {
            std::panic::resume_unwind(Box::new("told to"));
        }
        ensure!(name != "broken", "no luck");
        ensure!(
            name != "flaky" || self.mock.elapsed().as_secs() > 60,
            "not yet"
        );
        Ok(())
    }

    fn will_retry(&self, step: &Step, _: &Error, backoff: Duration) {
        self.note(format!("{} waits {backoff:?}", step.name));
    }

    fn ended(&self, Step { name, .. }: &Step, outcome: &Outcome) {
        self.note(match outcome {
            Outcome::Failed(_) => format!("{name} Failed"),
            Outcome::Skipped(need) => format!("{name} Skipped for {need}"),
            other => format!("{name} {other:?}"),
        });
    }
}

/// Runs the steps under many schedules. `check` is given what happened, by time and then by name.
fn explore(workers: usize, cancel_at: Option<u64>, steps: &[String], check: fn(&[String])) {
    let plan = Plan::parse(&steps.concat(), Path::new("")).unwrap();
    mock::explore(0..30, move |mock| {
        let builder = ThreadPool::builder().thread_count(workers);
        let pool = builder.build_on(mock.clone()).unwrap();
        let (source, clock) = (CancelSource::new(), mock.clone());
        let token = source.token();
        let user = mock.spawn_thread(move || {
            if let Some(at) = cancel_at {
                clock.sleep(Duration::from_secs(at));
                source.cancel();
            }
        });
        let site = Arc::new(Pretence {
            mock: mock.clone(),
            events: Mutex::default(),
        });
        let done = run(&plan, &pool, &token, &site);
        user.join();
        let mut events = site.events.lock().unwrap().clone();
        events.sort();
        let events = Vec::from_iter(events.iter().map(|(at, event)| format!("{at} {event}")));
        assert_eq!(done, times_of("Done", &events).len());
        check(&events);
    });
}

fn times_of<'a>(ending: &str, events: &'a [String]) -> Vec<&'a str> {
    let chosen = events.iter().filter(|event| event.ends_with(ending));
    chosen.filter_map(|event| event.split(' ').next()).collect()
}

#[test]
fn a_step_starts_when_all_that_it_needs_or_reads_is_done() {
    let steps = [
        step("d", "hash", "needs = ['a', 'b', 'c']"),
        step("c", "hash", "").replace("c.in", "a.out"),
        step("b", "hash", "needs = ['a']"),
        step("a", "hash", ""),
    ];
    explore(2, None, &steps, |events| {
        let expected = "0 a starts, 10 a Done, 10 b starts, 10 c starts, \
                        20 b Done, 20 c Done, 20 d starts, 30 d Done";
        assert_eq!(events.join(", "), expected);
    });
}

#[test]
fn a_back_off_doubles_to_a_minute_and_its_failure_skips_what_follows() {
    let steps = [
        step("broken", "hash", "retries = 3\nbackoff = '20 Seconds'"),
        step("next", "hash", "needs = ['broken']"),
        step("then", "hash", "needs = ['next']"),
    ];
    explore(1, None, &steps, |events| {
        let expected = "0 broken starts, 10 broken waits 20s, 30 broken starts, \
                        40 broken waits 40s, 80 broken starts, 90 broken waits 60s, \
                        150 broken starts, 160 broken Failed, 160 next Skipped for broken, \
                        160 then Skipped for next";
        assert_eq!(events.join(", "), expected);
    });
}

#[test]
fn a_step_that_backs_off_holds_neither_the_only_worker_nor_the_disk() {
    let steps = [
        "max_copies = 1\n".into(),
        step("flaky", "copy", "retries = 5\nbackoff = '1h'"),
        step("a", "copy", ""),
        step("b", "copy", "needs = ['a']"),
    ];
    explore(1, None, &steps, |events| {
        assert_eq!(times_of("starts", events)[..3], ["0", "10", "20"]);
        assert_eq!(times_of("flaky starts", events).len(), 2);
        assert_eq!(times_of("Done", events).len(), 3);
    });
}

#[test]
fn copies_are_capped_and_leave_the_other_workers_free() {
    let copies = ["a", "b", "c", "d", "e"].map(|name| step(name, "copy", ""));
    let steps = [copies.concat(), step("cpu", "compress", "")];
    explore(4, None, &steps, |events| {
        assert_eq!(times_of("cpu starts", events), ["0"]);
        assert_eq!(
            times_of("starts", events),
            ["0", "0", "0", "10", "10", "20"]
        );
    });
}

#[test]
fn a_panic_fails_its_step_at_once_and_no_other() {
    let steps = [
        step("panicky", "hash", "retries = 3"),
        step("a", "hash", ""),
    ];
    explore(2, None, &steps, |events| {
        assert_eq!(events[2..], ["10 a Done", "10 panicky Failed"]);
    });
}

#[test]
fn a_cancel_starts_nothing_more_and_waits_only_for_running_attempts() {
    let steps = [
        step("a", "hash", ""),
        step("broken", "hash", "retries = 1\nbackoff = '1h'"),
        step("deaf", "hash", "needs = ['a']"),
        step("heedful", "hash", "needs = ['a']\nretries = 1"),
        step("last", "hash", "needs = ['deaf']"),
    ];
    explore(3, Some(15), &steps, |events| {
        assert_eq!(times_of("starts", events), ["0", "0", "10", "10"]);
        let expected = "15 broken Cancelled, 16 heedful Cancelled, 20 deaf Done, 20 last Cancelled";
        assert_eq!(events[6..].join(", "), expected);
    });
}
