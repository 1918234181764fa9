//! Waiting for a change under a mutex.

use std::fmt;
use std::sync::{self, LockResult};
use std::time::Duration;

use super::claim;
use super::mutex::MutexGuard;
use crate::mock::time::Instant;
use crate::platform::simulation::{Effect, Identity, Member, Point};

/// As [`std::sync::Condvar`]. Inside a run it wakes for no reason only under
/// [`spurious_wakes`](crate::mock::Runner::spurious_wakes).
pub struct Condvar {
    identity: Identity,
    inner: sync::Condvar,
}

/// As [`std::sync::WaitTimeoutResult`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// Whether the wait ended because its time was up.
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

type Timed<'a, T> = LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)>;

impl Condvar {
    /// One that nobody waits on. Reports name it by the line of this call.
    #[track_caller]
    pub const fn new() -> Self {
        Self {
            identity: Identity::new("Condvar"),
            inner: sync::Condvar::new(),
        }
    }

    /// Releases the mutex, blocks until notified, and takes the mutex again.
    ///
    /// # Errors
    ///
    /// If the mutex is poisoned by then. The error holds the guard.
    #[track_caller]
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        let woken = self.wait_at(Point::here("wait"), guard, Duration::MAX);
        claim::map(woken, |(guard, _)| guard)
    }

    /// Waits for as long as `condition` holds.
    ///
    /// # Errors
    ///
    /// As [`wait`](Self::wait).
    #[track_caller]
    pub fn wait_while<'a, T, F>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: F,
    ) -> LockResult<MutexGuard<'a, T>>
    where
        F: FnMut(&mut T) -> bool,
    {
        while condition(&mut guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    /// Waits for `limit` at most.
    ///
    /// # Errors
    ///
    /// As [`wait`](Self::wait).
    #[track_caller]
    pub fn wait_timeout<'a, T>(&self, guard: MutexGuard<'a, T>, limit: Duration) -> Timed<'a, T> {
        self.wait_at(Point::here("wait_timeout"), guard, limit)
    }

    /// As [`wait_timeout`](Self::wait_timeout), in milliseconds. Gives false if the time was up.
    ///
    /// # Errors
    ///
    /// As [`wait`](Self::wait).
    #[deprecated = "use `wait_timeout`"]
    #[track_caller]
    pub fn wait_timeout_ms<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        ms: u32,
    ) -> LockResult<(MutexGuard<'a, T>, bool)> {
        let woken = self.wait_timeout(guard, Duration::from_millis(ms.into()));
        claim::map(woken, |(guard, wait)| (guard, !wait.timed_out()))
    }

    /// Waits for as long as `condition` holds, and for `limit` at most.
    ///
    /// # Errors
    ///
    /// As [`wait`](Self::wait).
    #[track_caller]
    pub fn wait_timeout_while<'a, T, F>(
        &self,
        mut guard: MutexGuard<'a, T>,
        limit: Duration,
        mut condition: F,
    ) -> Timed<'a, T>
    where
        F: FnMut(&mut T) -> bool,
    {
        let start = Instant::without_switching();
        while condition(&mut guard) {
            let left = limit.saturating_sub(Instant::without_switching() - start);
            if left.is_zero() {
                return Ok((guard, WaitTimeoutResult(true)));
            }
            guard = self.wait_timeout(guard, left)?.0;
        }
        Ok((guard, WaitTimeoutResult(false)))
    }

    /// Wakes one waiting thread, if there is any. Inside a run, the seed says which.
    #[track_caller]
    pub fn notify_one(&self) {
        let point = Point::here("notify_one");
        self.identity.switch(point, Effect::Write);
        self.identity.in_run(|me, id| me.world().signal_one(id));
        self.inner.notify_one();
    }

    /// Wakes every waiting thread.
    #[track_caller]
    pub fn notify_all(&self) {
        let point = Point::here("notify_all");
        self.identity.switch(point, Effect::Write);
        self.identity.in_run(|me, id| me.world().signal_all(id));
        self.inner.notify_all();
    }

    fn wait_at<'a, T>(&self, at: Point, guard: MutexGuard<'a, T>, limit: Duration) -> Timed<'a, T> {
        // A notification that comes here, from a thread that took no lock, is lost.
        self.identity.switch(at, Effect::Write);
        let (mutex, mut claim, inner) = (guard.mutex, guard.claim, guard.inner);
        let Some(is_spurious) = Member::with(|me| me.world().wakes_spuriously()) else {
            return claim::map(self.inner.wait_timeout(inner, limit), |(inner, wait)| {
                let result = WaitTimeoutResult(wait.timed_out());
                (mutex.guard(claim, inner), result)
            });
        };
        claim.release();
        drop(inner);
        let result = WaitTimeoutResult(!is_spurious && !self.identity.await_signal(at, limit));
        let locked = mutex.lock_at(Point { name: "lock", ..at });
        claim::map(locked, |guard| (guard, result))
    }
}

impl Default for Condvar {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
