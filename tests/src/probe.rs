//! Real threads, on a platform that a test can watch and steer.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::io;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use millpond::StdPlatform;
use millpond_core::{Entry, Instant, Lock, Panic, Platform, ThreadSettings};

use crate::watchdog::fail_without_unwinding;
use crate::{OnDrop, eventually};

type Thread = <StdPlatform as Platform>::Thread;
/// A parked thread and its timeout.
type Sleeper = (Thread, Option<Duration>);

/// [`StdPlatform`] with counters, spawns that can fail, and a clock that moves only when
/// [advanced](Self::advance). Clones share all of these.
///
/// It also holds the users of its lock, the static schedulers and `IoContext`, to what they promise a
/// porter. It fails the test binary if one calls the platform under a lock or takes three locks at once.
#[derive(Clone, Debug, Default)]
pub struct Probe(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    nanos: AtomicU64,
    clock_readings: AtomicUsize,
    identity_checks: AtomicUsize,
    parks: AtomicUsize,
    timed_parks: AtomicUsize,
    spawns: AtomicUsize,
    spawn_limit: Option<usize>,
    parked: Mutex<Vec<Sleeper>>,
}

impl Probe {
    /// A platform whose clock reads zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// A platform that starts `limit` threads, then fails with "no more threads".
    pub fn with_spawn_limit(limit: usize) -> Self {
        Self(Arc::new(Shared {
            spawn_limit: Some(limit),
            ..Shared::default()
        }))
    }

    /// Moves the clock on, waking nobody: only a thread that reads the clock will notice.
    pub fn advance(&self, by: Duration) {
        let nanos = u64::try_from(by.as_nanos()).unwrap();
        self.0.nanos.fetch_add(nanos, SeqCst);
    }

    /// Wakes every parked thread for no reason, as any platform may.
    pub fn wake_everyone(&self) {
        for (thread, _) in self.parked().iter() {
            StdPlatform::unpark(thread);
        }
    }

    /// Waits until exactly `count` threads are parked.
    #[track_caller]
    pub fn wait_until_parked(&self, count: usize) {
        eventually("the threads park", || self.parked().len() == count);
    }

    /// Waits until exactly `count` threads are parked, and none has stirred for a while.
    #[track_caller]
    pub fn wait_until_quiet(&self, count: usize) {
        eventually("the threads stay parked", || {
            let parks = self.parks();
            self.wait_until_parked(count);
            std::thread::sleep(Duration::from_millis(50));
            self.parked().len() == count && self.parks() == parks
        });
    }

    /// The timeout of each thread that is parked now.
    pub fn timeouts(&self) -> Vec<Option<Duration>> {
        self.parked().iter().map(|&(_, timeout)| timeout).collect()
    }

    /// How often the clock has been read.
    pub fn clock_readings(&self) -> usize {
        self.0.clock_readings.load(SeqCst)
    }

    /// How often a pool has asked which thread is calling.
    pub fn identity_checks(&self) -> usize {
        self.0.identity_checks.load(SeqCst)
    }

    /// How many threads have been asked for.
    pub fn spawns(&self) -> usize {
        self.0.spawns.load(SeqCst)
    }

    /// How often a thread has parked.
    pub fn parks(&self) -> usize {
        self.0.parks.load(SeqCst)
    }

    /// How many of those parks had a timeout.
    pub fn timed_parks(&self) -> usize {
        self.0.timed_parks.load(SeqCst)
    }

    /// The longest that the calling thread has been offered to pause for since it last asked.
    pub fn take_longest_pause(&self) -> Duration {
        LONGEST_PAUSE.take()
    }

    fn parked(&self) -> MutexGuard<'_, Vec<Sleeper>> {
        self.0.parked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

// SAFETY: threads, parking and panics are `StdPlatform`'s, and the bookkeeping never unwinds.
unsafe impl Platform for Probe {
    type Lock = ProbeLock;
    type Thread = Thread;
    type SpawnError = io::Error;

    fn spawn(&self, settings: &ThreadSettings<'_>, entry: Entry) -> io::Result<()> {
        expect_no_lock();
        let earlier = self.0.spawns.fetch_add(1, SeqCst);
        if self.0.spawn_limit.is_some_and(|limit| earlier >= limit) {
            return Err(io::Error::other("no more threads"));
        }
        StdPlatform.spawn(settings, entry)
    }

    fn current(&self) -> Thread {
        expect_no_lock();
        self.0.identity_checks.fetch_add(1, SeqCst);
        StdPlatform.current()
    }

    fn park(&self, thread: &Thread, timeout: Option<Duration>) {
        expect_no_lock();
        self.0.parks.fetch_add(1, SeqCst);
        if timeout.is_some() {
            self.0.timed_parks.fetch_add(1, SeqCst);
        }
        self.parked().push((thread.clone(), timeout));
        StdPlatform.park(thread, timeout);
        self.parked().retain(|(parked, _)| parked != thread);
    }

    fn unpark(thread: &Thread) {
        expect_no_lock();
        StdPlatform::unpark(thread);
    }

    fn now(&self) -> Instant {
        expect_no_lock();
        self.0.clock_readings.fetch_add(1, SeqCst);
        Instant::from_nanos(self.0.nanos.load(SeqCst))
    }

    fn pause(&self, duration: Duration) {
        LONGEST_PAUSE.set(LONGEST_PAUSE.get().max(duration));
    }

    fn join(&self, thread: &Thread) {
        expect_no_lock();
        StdPlatform.join(thread);
    }

    fn catch_panic<R>(&self, f: impl FnOnce() -> R) -> Result<R, Panic> {
        expect_no_lock();
        StdPlatform.catch_panic(f)
    }
}

thread_local! {
    static LOCKS_HELD: Cell<usize> = const { Cell::new(0) };
    static LONGEST_PAUSE: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// How many of a [`Probe`]'s locks the calling thread holds. Hosted pools do not use those.
pub fn locks_held() -> usize {
    LOCKS_HELD.get()
}

fn expect_no_lock() {
    if locks_held() > 0 {
        fail_without_unwinding("a pool called its platform under a lock");
    }
}

/// The lock of [`StdPlatform`], reporting to [`locks_held`].
pub struct ProbeLock(<StdPlatform as Platform>::Lock);

// SAFETY: the inner lock is held throughout `f`.
unsafe impl Lock for ProbeLock {
    const UNLOCKED: Self = Self(Lock::UNLOCKED);

    fn with<R>(&self, f: impl FnOnce() -> R) -> R {
        if locks_held() == 2 {
            fail_without_unwinding("a pool took three locks at once");
        }
        LOCKS_HELD.set(locks_held() + 1);
        let _released = OnDrop::new(|| LOCKS_HELD.set(locks_held() - 1));
        self.0.with(f)
    }
}
