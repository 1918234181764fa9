//! State that threads can wait on, inside a run or outside: what channels and barriers are made of.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::mock::switch::{Identity, Point};
use crate::mock::time::Instant;
use crate::platform::simulation::{Effect, Member};
use crate::sync::lock;

pub(super) struct Monitor<S> {
    identity: Identity,
    kind: &'static str,
    /// Never held across a switch point, or while the user's code runs.
    state: Mutex<S>,
    changed: Condvar,
}

impl<S> Monitor<S> {
    #[track_caller]
    pub(super) const fn new(kind: &'static str, state: S) -> Self {
        Self {
            identity: Identity::new(),
            kind,
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    pub(super) fn switch(&self, point: Point) {
        self.identity.touch(self.kind, point, Effect::Write);
    }

    /// For a change that nobody waits for.
    pub(super) fn with<R>(&self, f: impl FnOnce(&mut S) -> R) -> R {
        f(&mut lock(&self.state))
    }

    pub(super) fn notify(&self) {
        self.identity.signal_all(self.kind);
        self.changed.notify_all();
    }

    /// Blocks until `attempt` gives a value. It is tried once more when `limit` has passed.
    pub(super) fn wait_for<R>(
        &self,
        point: Point,
        limit: Option<Duration>,
        mut attempt: impl FnMut(&mut S) -> Option<R>,
    ) -> Option<R> {
        let start = Instant::without_switching();
        loop {
            let left = limit.map(|it| it.saturating_sub(Instant::without_switching() - start));
            let mut state = lock(&self.state);
            let value = attempt(&mut state);
            if value.is_some() || left == Some(Duration::ZERO) {
                return value;
            }
            if Member::with(|_| ()).is_some() {
                drop(state);
                Member::with(|me| self.identity.await_signal(me, self.kind, point, left));
            } else {
                let woken = (self.changed).wait_timeout(state, left.unwrap_or(Duration::MAX));
                drop(woken.unwrap_or_else(PoisonError::into_inner));
            }
        }
    }
}
