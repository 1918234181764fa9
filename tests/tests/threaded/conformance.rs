//! The conformance suite passes sound platforms, and names the fault in broken ones.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use millpond::StdPlatform;
use millpond::mock::{self, MockPlatform, Runner};
use millpond_core::conformance::{Check, Outcome, Suite};
use millpond_core::{Entry, Instant, Lock, Panic, Platform, ThreadSettings};

type MockLock = <MockPlatform as Platform>::Lock;

/// Keeps a suite reachable for good, as a `static` would be.
fn immortal<P: Platform>(platform: P) -> &'static Suite<P> {
    static SUITES: Mutex<Vec<&'static (dyn Send + Sync)>> = Mutex::new(Vec::new());
    let suite: &'static Suite<P> = Box::leak(Box::new(Suite::new(platform)));
    SUITES.lock().unwrap().push(suite);
    suite
}

fn failed_checks<P: Platform>(suite: &'static Suite<P>) -> Vec<Check> {
    let mut outcomes = Vec::new();
    let passed = suite.run(|check, outcome| {
        println!("{check}: {outcome}");
        outcomes.push((check, outcome));
    });
    assert_eq!(outcomes.len(), 9, "every check is reported");
    outcomes.retain(|(_, outcome)| matches!(outcome, Outcome::Failed(_)));
    assert_eq!(passed, outcomes.is_empty());
    outcomes.into_iter().map(|(check, _)| check).collect()
}

#[test]
fn the_std_platform_conforms_and_a_suite_runs_only_once() {
    static SUITE: Suite<StdPlatform> = Suite::new(StdPlatform);
    assert_eq!(failed_checks(&SUITE), []);
    assert_eq!(failed_checks(&SUITE).len(), 9);
}

#[test]
fn the_mock_conforms_with_and_without_spurious_wakes() {
    for spurious in [false, true] {
        Runner::new()
            .spurious_wakes(spurious)
            .explore(0..8, |mock| {
                assert_eq!(failed_checks(immortal(mock.clone())), []);
            });
    }
}

#[test]
fn a_refused_spawn_is_reported() {
    let runner = Runner::new().fail_spawn(0);
    let failed = runner.run(0, |mock| failed_checks(immortal(mock.clone())));
    assert_eq!(failed, [Check::Spawn]);
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    ForgetsEarlyUnpark,
    ClockGoesBackwards,
    ClockIsStopped,
    ClockDiffersByThread,
    ParkNeverSleeps,
    LongParksNeverSleep,
    TimedParksIgnoreOtherThreads,
    SpawnsNothing,
    HandlesAreAllEqual,
    JoinsOnlyOnce,
}

/// A platform with one thing wrong: its `fault`, or its lock.
struct Faulty<P: Platform, L> {
    inner: P,
    fault: Fault,
    caller: P::Thread,
    joins: AtomicU32,
    lock: PhantomData<L>,
}

#[derive(Clone)]
struct Handle<T> {
    thread: T,
    fault: Fault,
    /// Says whether an unpark from the calling thread gets through.
    heeds_only: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

impl<T: Eq> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.fault == Fault::HandlesAreAllEqual || self.thread == other.thread
    }
}

impl<T: Eq> Eq for Handle<T> {}

// SAFETY: only the suite is given this platform, and it relies on none of the contract for safety.
unsafe impl<P: Platform + Clone, L: Lock> Platform for Faulty<P, L> {
    type Lock = L;
    type Thread = Handle<P::Thread>;
    type SpawnError = P::SpawnError;

    fn spawn(&self, settings: &ThreadSettings<'_>, entry: Entry) -> Result<(), P::SpawnError> {
        match self.fault {
            Fault::SpawnsNothing => Ok(()),
            _ => self.inner.spawn(settings, entry),
        }
    }

    fn current(&self) -> Self::Thread {
        let (inner, caller) = (self.inner.clone(), self.caller.clone());
        let thread = inner.current();
        let deaf = self.fault == Fault::TimedParksIgnoreOtherThreads && thread == caller;
        Handle {
            thread,
            fault: self.fault,
            heeds_only: deaf.then(|| Arc::new(move || inner.current() == caller) as _),
        }
    }

    fn park(&self, Handle { thread, .. }: &Self::Thread, timeout: Option<Duration>) {
        match self.fault {
            Fault::ForgetsEarlyUnpark => self.inner.park(thread, Some(Duration::ZERO)),
            Fault::ParkNeverSleeps => return,
            Fault::LongParksNeverSleep if timeout.is_none_or(|t| t.as_secs() > 60) => return,
            _ => {}
        }
        self.inner.park(thread, timeout);
    }

    fn unpark(handle: &Self::Thread) {
        if handle.heeds_only.as_ref().is_none_or(|heeds| heeds()) {
            P::unpark(&handle.thread);
        }
    }

    fn now(&self) -> Instant {
        let now = self.inner.now();
        match self.fault {
            Fault::ClockGoesBackwards => Instant::from_nanos(now.as_nanos() % 5_000_000),
            Fault::ClockIsStopped => Instant::ZERO,
            Fault::ClockDiffersByThread if self.inner.current() == self.caller => {
                now + Duration::from_millis(1)
            }
            _ => now,
        }
    }

    fn join(&self, handle: &Self::Thread) {
        let joined_before = self.joins.fetch_add(1, SeqCst) > 0;
        assert!(!(joined_before && self.fault == Fault::JoinsOnlyOnce));
        self.inner.join(&handle.thread);
    }

    fn catch_panic<R>(&self, f: impl FnOnce() -> R) -> Result<R, Panic> {
        self.inner.catch_panic(f)
    }
}

/// Lets go before it calls `f`.
struct LeakyLock<L>(L);

// SAFETY: as for `Faulty`.
unsafe impl<L: Lock> Lock for LeakyLock<L> {
    const UNLOCKED: Self = Self(L::UNLOCKED);

    fn with<R>(&self, f: impl FnOnce() -> R) -> R {
        self.0.with(|| ());
        f()
    }
}

fn failed_checks_with<P: Platform + Clone, L: Lock>(inner: &P, fault: Fault) -> Vec<Check> {
    failed_checks(immortal(Faulty {
        inner: inner.clone(),
        fault,
        caller: inner.current(),
        joins: AtomicU32::new(0),
        lock: PhantomData::<L>,
    }))
}

#[track_caller]
fn assert_caught(fault: Fault, check: Check) {
    mock::explore(0..3, move |mock| {
        assert_eq!(failed_checks_with::<_, MockLock>(mock, fault), [check]);
    });
}

#[test]
fn a_platform_that_forgets_an_early_unpark_fails() {
    assert_caught(Fault::ForgetsEarlyUnpark, Check::EarlyUnpark);
}

#[test]
fn a_lock_that_does_not_exclude_fails() {
    mock::explore(0..3, |mock| {
        let failed = failed_checks_with::<_, LeakyLock<MockLock>>(mock, Fault::None);
        assert_eq!(failed, [Check::Exclusion]);
    });
}

#[test]
fn a_lock_that_does_not_exclude_fails_on_real_threads() {
    type Leaky = LeakyLock<<StdPlatform as Platform>::Lock>;
    // An overlap is up to the operating system, so it gets several chances.
    let caught =
        |_| failed_checks_with::<_, Leaky>(&StdPlatform, Fault::None) == [Check::Exclusion];
    assert!((0..20).any(caught));
}

#[test]
fn a_clock_that_goes_backwards_fails() {
    assert_caught(Fault::ClockGoesBackwards, Check::Clock);
    assert_caught(Fault::ClockDiffersByThread, Check::SharedClock);
}

#[test]
fn a_stopped_clock_fails() {
    assert_caught(Fault::ClockIsStopped, Check::TimedPark);
}

#[test]
fn a_park_that_never_sleeps_fails() {
    assert_caught(Fault::ParkNeverSleeps, Check::TimedPark);
    assert_caught(Fault::LongParksNeverSleep, Check::Wake);
}

#[test]
fn a_lost_wake_fails() {
    assert_caught(Fault::TimedParksIgnoreOtherThreads, Check::Wake);
}

#[test]
fn a_thread_that_never_starts_fails() {
    assert_caught(Fault::SpawnsNothing, Check::Spawn);
}

#[test]
fn threads_that_cannot_be_told_apart_fail() {
    assert_caught(Fault::HandlesAreAllEqual, Check::Identity);
}

#[test]
fn a_join_that_cannot_be_repeated_fails() {
    assert_caught(Fault::JoinsOnlyOnce, Check::LateUnpark);
}
