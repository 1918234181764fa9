//! State that threads can wait on, inside a run or outside: what channels and barriers are made of.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crate::mock::time::Instant;
use crate::platform::simulation::{Effect, Identity, Member, Point};
use crate::sync::lock;

pub(super) struct Monitor<S> {
    identity: Identity,
    /// Never held across a switch point, or while the user's code runs.
    state: Mutex<S>,
    changed: Condvar,
}

impl<S> Monitor<S> {
    #[track_caller]
    pub(super) const fn new(kind: &'static str, state: S) -> Self {
        Self {
            identity: Identity::new(kind),
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    pub(super) fn switch(&self, point: Point) {
        self.identity.switch(point, Effect::Write);
    }

    /// Wakes nobody: follow it with `notify` if a thread may be waiting for the change.
    pub(super) fn with<R>(&self, f: impl FnOnce(&mut S) -> R) -> R {
        f(&mut lock(&self.state))
    }

    pub(super) fn notify(&self) {
        self.identity.in_run(|me, id| me.world().signal_all(id));
        self.changed.notify_all();
    }

    /// Blocks until `attempt` gives a value. It is tried once more when `limit` has passed.
    pub(super) fn wait_for<R>(
        &self,
        point: Point,
        limit: Duration,
        mut attempt: impl FnMut(&mut S) -> Option<R>,
    ) -> Option<R> {
        let start = Instant::without_switching();
        loop {
            let left = limit.saturating_sub(Instant::without_switching() - start);
            let mut state = lock(&self.state);
            let value = attempt(&mut state);
            if value.is_some() || left.is_zero() {
                return value;
            }
            if Member::with(|_| ()).is_some() {
                drop(state);
                self.identity.await_signal(point, left);
            } else {
                drop(self.changed.wait_timeout(state, left));
            }
        }
    }
}
