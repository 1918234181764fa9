//! The mock as pools and tests see it.
#![allow(unsafe_code)]

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;
use std::{fmt, io};

use millpond_core::{Entry, Instant, Panic, Platform, ThreadSettings};

use super::lock::MockLock;
use super::report;
use crate::StdPlatform;
use crate::platform::simulation::{Action, Member, PARALLELISM, Role, Run, RunThread};

/// The platform of one run. Pass a clone to `build_on`.
///
/// It reports a parallelism of 4 on every machine. Its clock stands still while any thread can
/// run, and jumps to the next timeout when none can.
///
/// Handles and stopped pools may be read and dropped after their run has ended, but no pool can be
/// started then.
#[derive(Clone)]
pub struct MockPlatform {
    pub(super) run: Arc<Run>,
}

impl MockPlatform {
    /// Starts a thread that takes turns with the others. If it panics, the run fails.
    ///
    /// # Panics
    ///
    /// If the caller is not a thread of this run, or the operating system refuses a thread.
    #[track_caller]
    pub fn spawn_thread<T: Send + 'static>(
        &self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> MockThread<T> {
        expect_member(&self.run, "spawn_thread");
        let handle = MockThread::start(&self.run, "spawned", Role::Thread, f);
        self.run.step(Action::Spawn(handle.thread.id));
        handle
    }

    /// Blocks for exactly `duration` of virtual time.
    ///
    /// # Panics
    ///
    /// If the caller is not a thread of this run.
    #[track_caller]
    pub fn sleep(&self, duration: Duration) {
        expect_member(&self.run, "sleep");
        self.run.step(Action::Sleep(duration));
    }

    /// Lets the seed switch threads here. The clock does not move, so a loop that waits for a
    /// sleeping thread must [`sleep`](Self::sleep) instead.
    ///
    /// # Panics
    ///
    /// If the caller is not a thread of this run.
    #[track_caller]
    pub fn yield_now(&self) {
        expect_member(&self.run, "yield_now");
        self.run.step(Action::Yield);
    }

    /// The run's seed. Derive a test's random inputs from it, and a replay repeats them too.
    pub fn seed(&self) -> u64 {
        self.run.world().seed
    }

    /// The virtual time since the run began.
    pub fn elapsed(&self) -> Duration {
        self.run.world().elapsed()
    }

    /// Every event so far, one to a line. Thread 0 is the test; the others are numbered as they
    /// start. The text is for reading and comparing, and its wording may change.
    pub fn trace(&self) -> String {
        report::trace(&self.run.world())
    }
}

impl fmt::Debug for MockPlatform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MockPlatform")
            .field("elapsed", &self.elapsed())
            .finish_non_exhaustive()
    }
}

// SAFETY: a step never unwinds: in a run that has failed it blocks for ever. A handle keeps its run
// alive, and a run never forgets a thread. `std::thread` orders the spawn. Threads outside the run
// are left to `StdPlatform`.
unsafe impl Platform for MockPlatform {
    type Lock = MockLock;
    type Thread = ThreadRef;
    type SpawnError = io::Error;

    fn spawn(&self, settings: &ThreadSettings<'_>, entry: Entry) -> io::Result<()> {
        if !self.run.has_caller() {
            return Err(io::Error::other("the caller is outside the mock's run"));
        }
        let worker = self.run.spawn_worker(settings, entry)?;
        self.run.step(Action::Spawn(worker.id));
        Ok(())
    }

    fn current(&self) -> ThreadRef {
        ThreadRef(match Member::with(Member::thread) {
            Some(thread) if thread.run == self.run => AnyThread::Inside(thread),
            _ => AnyThread::Outside(StdPlatform.current()),
        })
    }

    fn park(&self, thread: &ThreadRef, timeout: Option<Duration>) {
        let AnyThread::Outside(thread) = &thread.0 else {
            self.run.step(Action::Park(timeout));
            return;
        };
        let over = self.run.world().outcome.is_some();
        match timeout {
            // No thread of the run is left to move the clock for this wait.
            Some(timeout) if over => {
                let now = &mut self.run.world().now;
                *now = *now + timeout;
            }
            _ => StdPlatform.park(thread, timeout),
        }
    }

    fn unpark(thread: &ThreadRef) {
        match &thread.0 {
            AnyThread::Inside(RunThread { run, id }) => {
                if !run.step(Action::Unpark(*id)) {
                    run.world().threads[*id].token = true;
                }
            }
            AnyThread::Outside(thread) => StdPlatform::unpark(thread),
        }
    }

    fn now(&self) -> Instant {
        // A step, so that a loop that polls the clock exhausts the budget instead of hanging.
        self.run.step(Action::ReadClock);
        self.run.world().now
    }

    fn join(&self, thread: &ThreadRef) {
        if let AnyThread::Inside(RunThread { run, id }) = &thread.0 {
            run.step(Action::Join(*id));
        }
    }

    fn catch_panic<R>(&self, f: impl FnOnce() -> R) -> Result<R, Panic> {
        StdPlatform.catch_panic(f)
    }

    fn parallelism(&self) -> NonZeroUsize {
        PARALLELISM
    }

    fn linger(&self, mut ready: impl FnMut() -> bool) -> bool {
        if !self.run.has_caller() {
            return false;
        }
        let polls = self.run.world().below(4);
        (0..polls).any(|_| self.run.step(Action::Linger) && ready())
    }

    fn pause(&self, _: Duration) {
        self.run.step(Action::Pause);
    }

    fn give_way(&self) {
        self.run.step(Action::Yield);
    }
}

/// A thread, as [`MockPlatform`] names it to a pool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadRef(AnyThread);

#[derive(Clone, Debug, PartialEq, Eq)]
enum AnyThread {
    Inside(RunThread),
    Outside(<StdPlatform as Platform>::Thread),
}

/// A thread started by [`MockPlatform::spawn_thread`]. If this is dropped the thread goes on, and
/// the run still waits for it.
pub struct MockThread<T> {
    thread: RunThread,
    value: Receiver<T>,
}

impl<T: Send + 'static> MockThread<T> {
    #[track_caller]
    pub(super) fn start(
        run: &Arc<Run>,
        name: &str,
        role: Role,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> Self {
        let (sender, value) = sync_channel(1);
        let spawned = run.spawn(name, role, None, move || drop(sender.send(f())));
        let thread = spawned.expect("the operating system refused the mock a thread");
        Self { thread, value }
    }
}

impl<T> MockThread<T> {
    /// Blocks until the thread has ended, its thread-local destructors included, and returns its
    /// value.
    ///
    /// # Panics
    ///
    /// If the caller is not a thread of the same run.
    #[track_caller]
    pub fn join(self) -> T {
        expect_member(&self.thread.run, "join");
        self.thread.run.step(Action::Join(self.thread.id));
        self.into_value()
    }

    pub(super) fn into_value(self) -> T {
        let value = self.value.try_recv();
        value.expect("a thread that ends without failing its run has sent its value")
    }
}

impl<T> fmt::Debug for MockThread<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MockThread")
            .field("id", &self.thread.id)
            .finish_non_exhaustive()
    }
}

#[track_caller]
fn expect_member(run: &Run, call: &str) {
    assert!(
        run.has_caller(),
        "the mock's `{call}` was called from outside its run: start threads with `spawn_thread`"
    );
}
