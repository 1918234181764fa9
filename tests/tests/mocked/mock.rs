//! The mock platform itself: replay, the virtual clock, failure reports and injected faults.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{env, thread};

use millpond::mock::{self, MockPlatform, Runner};
use millpond_core::{Lock, Platform};

type MockLock = <MockPlatform as Platform>::Lock;

const HOUR: Duration = Duration::from_secs(3600);

fn new_lock() -> MockLock {
    MockLock::UNLOCKED
}

/// The report of a run that must fail.
#[track_caller]
fn report_of(run: impl FnOnce()) -> String {
    let payload = catch_unwind(AssertUnwindSafe(run)).expect_err("the run passed");
    *payload.downcast().expect("the payload is a String")
}

#[track_caller]
fn assert_mentions(report: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(report.contains(phrase), "no {phrase:?} in:\n{report}");
    }
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

fn busy_trace(mock: &MockPlatform) -> String {
    let lock = Arc::new(new_lock());
    let threads = [1, 2, 3].map(|n| {
        let (inner, lock) = (mock.clone(), lock.clone());
        mock.spawn_thread(move || {
            for _ in 0..3 {
                lock.with(|| new_lock().with(|| ()));
                inner.sleep(HOUR * (n % 2));
            }
        })
    });
    threads.into_iter().for_each(|thread| thread.join());
    mock.trace()
}

#[test]
fn a_seed_gives_one_trace_even_beside_other_mocks() {
    let traces = || Vec::from_iter((0..50).map(|seed| mock::run(seed, busy_trace)));
    let alone = traces();
    for beside in [thread::spawn(traces), thread::spawn(traces)] {
        assert_eq!(beside.join().unwrap(), alone);
    }
    assert!(BTreeSet::from_iter(alone).len() > 40, "seeds should differ");
}

/// Runs `explore_obeys_the_seed_variable` in a process of its own, and returns what it printed.
fn explore_in_a_child(seed: &str) -> String {
    let output = Command::new(env::current_exe().unwrap())
        .args([
            "--exact",
            "mock::explore_obeys_the_seed_variable",
            "--nocapture",
        ])
        .env("MILLPOND_SEED", seed)
        .output()
        .unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn explore_obeys_the_seed_variable() {
    let traces = Arc::new(Mutex::new(Vec::new()));
    let seen = traces.clone();
    mock::explore(3..6, move |mock| {
        let trace = busy_trace(mock);
        seen.lock().unwrap().push(trace);
    });
    let seeds = env::var("MILLPOND_SEED").map_or(vec![3, 4, 5], |s| vec![s.parse().unwrap()]);
    let expected = Vec::from_iter(seeds.into_iter().map(|seed| mock::run(seed, busy_trace)));
    assert_eq!(*traces.lock().unwrap(), expected);
    println!("{expected:?}");
}

#[test]
fn another_process_replays_the_same_trace() {
    let expected = format!("{:?}", [mock::run(77, busy_trace)]);
    assert_mentions(&explore_in_a_child("77"), &[&expected, "1 passed"]);
}

#[test]
fn bad_settings_are_named() {
    let output = explore_in_a_child("seven");
    assert_mentions(&output, &["MILLPOND_SEED=\"seven\" is not a seed"]);
    let report = report_of(|| mock::explore(5..5, |_| ()));
    assert_mentions(&report, &["no seeds", "5..5"]);
    assert!(catch_unwind(|| Runner::new().watchdog(Duration::ZERO)).is_err());
}

#[test]
fn seeds_reach_every_order_of_three_threads() {
    let order = |mock: &MockPlatform| {
        let order = Arc::new(Mutex::new(Vec::new()));
        for n in 0..3 {
            let order = order.clone();
            mock.spawn_thread(move || order.lock().unwrap().push(n));
        }
        order
    };
    let orders = (0..200).map(|seed| mock::run(seed, order).lock().unwrap().clone());
    assert_eq!(BTreeSet::from_iter(orders).len(), 6);
}

#[test]
fn only_one_thread_runs_at_a_time() {
    mock::explore(0..50, |mock| {
        let running = Arc::new(AtomicBool::new(false));
        for _ in 0..3 {
            let (inner, running) = (mock.clone(), running.clone());
            mock.spawn_thread(move || {
                for _ in 0..3 {
                    assert!(!running.swap(true, SeqCst));
                    thread::yield_now();
                    running.store(false, SeqCst);
                    inner.yield_now();
                }
            });
        }
    });
}

#[test]
fn the_clock_jumps_only_when_every_thread_sleeps() {
    mock::explore(0..50, |mock| {
        let start = mock.now();
        let sleepers = [3, 1, 2].map(|hours| {
            let inner = mock.clone();
            mock.spawn_thread(move || {
                inner.sleep(HOUR * hours);
                inner.elapsed()
            })
        });
        (0..20).for_each(|_| mock.yield_now());
        assert_eq!(mock.elapsed(), Duration::ZERO);
        assert_eq!(sleepers.map(|s| s.join()), [HOUR * 3, HOUR, HOUR * 2]);
        assert_eq!(mock.now() - start, HOUR * 3);
    });
}

#[test]
fn parallelism_is_the_same_on_every_machine() {
    assert_eq!(mock::run(0, |mock| mock.parallelism().get()), 4);
}

#[test]
fn a_deadlock_names_the_seed_and_each_wait_and_unwinds_nothing() {
    let unwound = Arc::new(AtomicBool::new(false));
    let flag = unwound.clone();
    let report = report_of(|| {
        mock::run(41, move |mock| {
            let _guard = OnDrop(|| flag.store(true, SeqCst));
            let (parker, sleeper) = (mock.clone(), mock.clone());
            let parked = mock.spawn_thread(move || parker.park(&parker.current(), None));
            mock.spawn_thread(move || sleeper.sleep(Duration::MAX));
            mock.spawn_thread(|| {
                let lock = new_lock();
                lock.with(|| lock.with(|| ()));
            });
            parked.join();
        });
    });
    let phrases = [
        "seed 41 failed: deadlock",
        "thread 0 (test) waits for thread 1 to end",
        "thread 1 (spawned) is parked with no timeout",
        "thread 2 (spawned) sleeps with no timeout",
        "thread 3 (spawned) waits for lock 1, held by thread 3",
        "MILLPOND_SEED=41",
    ];
    assert_mentions(&report, &phrases);
    assert!(!unwound.load(SeqCst));
}

#[test]
fn a_thread_that_outlives_the_test_for_ever_fails_the_run() {
    let report = report_of(|| {
        mock::run(0, |mock| {
            let inner = mock.clone();
            mock.spawn_thread(move || inner.park(&inner.current(), None));
        });
    });
    assert_mentions(&report, &["the test has returned", "thread 1 (spawned)"]);
}

#[test]
fn a_deadlock_during_a_panic_says_so() {
    let report = report_of(|| {
        mock::run(0, |mock| {
            let _guard = OnDrop(|| mock.park(&mock.current(), None));
            panic!("the first cause");
        })
    });
    assert_mentions(&report, &["deadlock", "while unwinding from a panic"]);
}

#[test]
fn a_livelock_exhausts_the_step_budget() {
    let runner = Runner::new().step_budget(500);
    let report = report_of(|| {
        runner.run(9, |mock| {
            let end = mock.now() + HOUR;
            while mock.now() < end {}
        });
    });
    assert_mentions(
        &report,
        &["seed 9", "step budget of 500", "MILLPOND_SEED=9"],
    );
}

#[test]
fn a_panic_on_any_thread_fails_the_run_with_its_message() {
    let report = report_of(|| mock::run(5, |mock| drop(mock.spawn_thread(|| panic!("lost")))));
    assert_mentions(&report, &["seed 5", "thread 1 (spawned) panicked: lost"]);
}

#[test]
fn blocking_outside_the_mock_trips_the_watchdog() {
    let (_sender, receiver) = mpsc::channel::<()>();
    let runner = Runner::new().watchdog(Duration::from_millis(50));
    let report = report_of(|| runner.run(2, move |_| receiver.recv().unwrap_or_default()));
    assert_mentions(&report, &["seed 2", "(test)", "blocked outside the mock"]);
}

#[test]
fn sleeping_under_a_lock_fails_the_run() {
    let report = report_of(|| mock::run(0, |mock| new_lock().with(|| mock.sleep(HOUR))));
    assert_mentions(&report, &["with a platform lock held"]);
}

#[test]
fn spurious_wakes_come_only_on_request_and_never_shorten_a_sleep() {
    let early_wakes = |runner: Runner| {
        runner.run(1, |mock| {
            (0..40).for_each(|_| mock.sleep(HOUR));
            assert_eq!(mock.elapsed(), HOUR * 40);
            (0..40).for_each(|_| mock.park(&mock.current(), Some(HOUR)));
            80 - mock.elapsed().as_secs() / HOUR.as_secs()
        })
    };
    assert_eq!(early_wakes(Runner::new()), 0);
    assert!((1..40).contains(&early_wakes(Runner::new().spurious_wakes(true))));
}

#[test]
fn lingering_sometimes_sees_another_thread_act() {
    let linger = |mock: &MockPlatform| {
        let flag = Arc::new(AtomicBool::new(false));
        let setter = flag.clone();
        mock.spawn_thread(move || setter.store(true, SeqCst));
        (!flag.load(SeqCst)).then(|| mock.linger(|| flag.load(SeqCst)))
    };
    let answers = BTreeSet::from_iter((0..100).filter_map(|seed| mock::run(seed, linger)));
    assert_eq!(answers, BTreeSet::from([false, true]));
}

#[test]
fn thread_local_destructors_take_turns_and_end_before_a_join_does() {
    thread_local!(static LOCAL: RefCell<Option<Box<dyn Send>>> = const { RefCell::new(None) });
    mock::explore(0..50, |mock| {
        let dropped = Arc::new(AtomicUsize::new(0));
        let threads = [1, 2].map(|hours| {
            let (inner, dropped) = (mock.clone(), dropped.clone());
            let guard = OnDrop(move || {
                inner.sleep(HOUR * hours);
                new_lock().with(|| dropped.fetch_add(1, SeqCst));
            });
            mock.spawn_thread(move || assert!(LOCAL.replace(Some(Box::new(guard))).is_none()))
        });
        threads.into_iter().for_each(|thread| thread.join());
        assert_eq!((dropped.load(SeqCst), mock.elapsed()), (2, HOUR * 2));
    });
}

#[test]
fn a_platform_is_harmless_after_its_run() {
    let (mock, ended) = mock::run(0, |mock| (mock.clone(), mock.current()));
    assert_eq!(new_lock().with(|| 7), 7);
    MockPlatform::unpark(&ended);
    mock.join(&ended);
    assert_ne!(mock.current(), ended);
    mock.park(&mock.current(), Some(HOUR));
    assert_eq!(mock.elapsed(), HOUR);
    assert_mentions(&report_of(|| mock.yield_now()), &["outside its run"]);
}
