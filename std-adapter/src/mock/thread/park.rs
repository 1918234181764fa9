//! Naming a thread, parking it and waking it.

use std::ops::Deref;
use std::time::Duration;
use std::{fmt, thread};

use crate::platform::simulation::{Effect, Member, Point, RunThread};

/// As [`std::thread::Thread`], which gives it `id` and `name`.
#[derive(Clone)]
pub struct Thread {
    pub(super) real: thread::Thread,
    pub(super) in_run: Option<RunThread>,
}

impl Thread {
    /// Ends the thread's [`park`], or else its next one.
    #[track_caller]
    pub fn unpark(&self) {
        self.switch(Point::here("unpark"), Effect::Write);
        if let Some(RunThread { run, id }) = &self.in_run {
            run.world().threads[*id].user_token = true;
        }
        self.real.unpark();
    }

    /// A switch point, if this thread and the caller belong to one run.
    pub(super) fn switch(&self, point: Point, effect: Effect) {
        if matches!(&self.in_run, Some(thread) if thread.run.has_caller()) {
            point.switch(effect);
        }
    }
}

impl Deref for Thread {
    type Target = thread::Thread;

    fn deref(&self) -> &thread::Thread {
        &self.real
    }
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.real.fmt(f)
    }
}

/// As [`std::thread::current`].
#[must_use]
pub fn current() -> Thread {
    Thread {
        real: thread::current(),
        in_run: Member::with(Member::thread),
    }
}

/// As [`std::thread::park`]. Inside a run it ends for no reason only under
/// [`spurious_wakes`](crate::mock::Runner::spurious_wakes).
#[track_caller]
pub fn park() {
    let in_run = Point::here("park").switch(Effect::Park(None));
    in_run.unwrap_or_else(thread::park);
}

/// As [`park`], for `limit` at most. Inside a run that is virtual time.
#[track_caller]
pub fn park_timeout(limit: Duration) {
    let in_run = Point::here("park_timeout").switch(Effect::Park(Some(limit)));
    in_run.unwrap_or_else(|| thread::park_timeout(limit));
}

/// As [`park_timeout`], in milliseconds.
#[deprecated = "use `park_timeout`"]
#[track_caller]
pub fn park_timeout_ms(ms: u32) {
    park_timeout(Duration::from_millis(ms.into()));
}
