//! The platform of operating-system threads.
#![allow(unsafe_code)]

#[cfg_attr(not(feature = "mock"), path = "unchecked.rs")]
pub(crate) mod checked;
mod linger;
mod os;
mod run_global;
#[cfg(feature = "mock")]
pub(crate) mod simulation;
mod thread;
mod yielding;

use std::io;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, PoisonError};
use std::time::Duration;

use millpond_core::{Entry, Instant, Lock, Panic, Platform, ThreadSettings};

pub(crate) use self::os::{ErasedPlatform, Os, SpawnError, Thread};
#[cfg(feature = "mock")]
use self::simulation::{Action, Member, Role};
use self::thread::{StdThread, thread_builder};
use self::yielding::detect_one_core;
pub(crate) use self::yielding::{Event, has_one_core};

/// Inside `mock::check`, returns this from the enclosing function instead.
macro_rules! if_checking {
    ($instead:expr) => {
        #[cfg(feature = "mock")]
        if let Some(value) = Member::checking($instead) {
            return value;
        }
    };
}

/// Operating-system threads, `std::sync::Mutex` and the monotonic clock. The default platform.
///
/// Inside a run of `mock::check`, its threads and its clock are that run's.
///
/// A pool that is [built on](crate::Builder::build_on) another platform takes its threads and its
/// clock from it, but not its `Lock`: the pools in this crate have mutexes of their own.
#[derive(Clone, Copy, Debug, Default)]
pub struct StdPlatform;

// SAFETY: parking ignores poison and survives the end of thread-local storage, so nothing unwinds.
// A handle is reference-counted, so it outlives its thread. `std::thread` orders the spawn. A step
// of a run never unwinds either: if the run has failed it blocks for ever.
unsafe impl Platform for StdPlatform {
    type Lock = StdLock;
    type Thread = StdThread;
    type SpawnError = io::Error;

    fn spawn(&self, settings: &ThreadSettings<'_>, entry: Entry) -> io::Result<()> {
        #[cfg(feature = "mock")]
        if let Some(run) = Member::checking(|me| me.run.clone()) {
            return run.spawn_worker(settings, entry).map(drop);
        }
        if entry.worker().index() == 0 {
            detect_one_core();
        }
        StdThread::spawn(settings, entry)
    }

    fn current(&self) -> StdThread {
        StdThread::current()
    }

    fn park(&self, thread: &StdThread, timeout: Option<Duration>) {
        if_checking!(|me| me.step(Action::Park(timeout)));
        thread.park(timeout);
    }

    fn unpark(thread: &StdThread) {
        thread.unpark();
    }

    fn now(&self) -> Instant {
        static ORIGIN: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
        if_checking!(|me| me.world().now);
        // Starts at a day, so that subtracting from an early reading does not saturate.
        Instant::from_nanos(24 * 60 * 60 * 1_000_000_000 + ORIGIN.elapsed().as_nanos() as u64)
    }

    fn join(&self, thread: &StdThread) {
        thread.join();
    }

    #[inline]
    fn catch_panic<R>(&self, f: impl FnOnce() -> R) -> Result<R, Panic> {
        let outcome = catch_unwind(AssertUnwindSafe(f)).map_err(Panic::from);
        outcome.inspect_err(checked::panic_caught)
    }

    fn parallelism(&self) -> NonZeroUsize {
        if_checking!(|_| simulation::PARALLELISM);
        std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
    }

    fn linger(&self, ready: impl FnMut() -> bool) -> bool {
        if_checking!(|_| false);
        linger::linger(ready)
    }

    fn pause(&self, duration: Duration) {
        if_checking!(|me| me.step(Action::Pause));
        linger::pause(duration);
    }

    fn give_way(&self) {
        if_checking!(|me| me.step(Action::Yield));
        yielding::yield_now();
    }
}

/// Starts a detached thread that will be a pool's worker. Inside `mock::check`, it joins the run.
pub(crate) fn spawn_worker(
    name: Option<String>,
    stack_size: Option<usize>,
    main: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    #[cfg(feature = "mock")]
    if let Some(run) = Member::checking(|me| me.run.clone()) {
        let name = name.as_deref().unwrap_or("worker");
        return run.spawn(name, Role::Worker, stack_size, main).map(drop);
    }
    detect_one_core();
    thread_builder(name, stack_size).spawn(main).map(drop)
}

/// The lock of [`StdPlatform`]. It sleeps when contended, which a spin lock beside busy
/// processes cannot match.
#[derive(Debug)]
pub struct StdLock(
    #[cfg(not(loom))] std::sync::Mutex<()>,
    // Made on first use, since loom's mutex cannot be a constant.
    #[cfg(loom)] LazyLock<loom::sync::Mutex<()>>,
);

// SAFETY: the mutex's guard is held throughout `f`, and poison is ignored.
unsafe impl Lock for StdLock {
    #[cfg(not(loom))]
    const UNLOCKED: Self = Self(std::sync::Mutex::new(()));
    #[cfg(loom)]
    const UNLOCKED: Self = Self(LazyLock::new(Default::default));

    #[inline(always)]
    fn with<R>(&self, f: impl FnOnce() -> R) -> R {
        let _locking = checked::Locking::begin();
        let _guard = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        f()
    }
}
