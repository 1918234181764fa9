//! Waiting for a change under a mutex.

use std::fmt;
use std::sync::{self, LockResult};
use std::time::Duration;

use super::claim::{self, Held};
use super::mutex::MutexGuard;
use crate::mock::switch::{Identity, Point};
use crate::mock::time::Instant;
use crate::platform::simulation::{Effect, Member};

const KIND: &str = "Condvar";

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
            identity: Identity::new(),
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
        claim::map(self.wait_at(Point::here("wait"), guard, None), |it| it.0)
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
        self.wait_at(Point::here("wait_timeout"), guard, Some(limit))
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
        (self.identity).touch(KIND, Point::here("notify_one"), Effect::Write);
        Member::with(|me| {
            let id = self.identity.id(me, KIND);
            me.world().signal_one(id);
        });
        self.inner.notify_one();
    }

    /// Wakes every waiting thread.
    #[track_caller]
    pub fn notify_all(&self) {
        (self.identity).touch(KIND, Point::here("notify_all"), Effect::Write);
        self.identity.signal_all(KIND);
        self.inner.notify_all();
    }

    fn wait_at<'a, T>(
        &self,
        point: Point,
        guard: MutexGuard<'a, T>,
        limit: Option<Duration>,
    ) -> Timed<'a, T> {
        // A notification that comes here, from a thread that took no lock, is lost.
        self.identity.touch(KIND, point, Effect::Write);
        let (mutex, guard) = (guard.mutex, guard.held.into_guard());
        if Member::with(|_| ()).is_none() {
            let woken = match limit {
                None => claim::map(self.inner.wait(guard), |guard| (guard, false)),
                Some(limit) => claim::map(self.inner.wait_timeout(guard, limit), |(guard, it)| {
                    (guard, it.timed_out())
                }),
            };
            return claim::map(woken, |(guard, timed_out)| {
                let held = Held::new(guard, None);
                (MutexGuard { mutex, held }, WaitTimeoutResult(timed_out))
            });
        }
        drop(guard);
        let timed_out = Member::with(|me| {
            let is_spurious = me.world().wakes_spuriously();
            !is_spurious && !self.identity.await_signal(me, KIND, point, limit)
        });
        let result = WaitTimeoutResult(timed_out == Some(true));
        claim::map(mutex.lock_at(point.renamed("lock")), |guard| {
            (guard, result)
        })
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
