//! Naming a thread, parking it and waking it.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, thread};

use crate::mock::switch::Point;
use crate::platform::simulation::{Effect, Member, Run};

/// As [`std::thread::Thread`], which gives it `id` and `name`.
#[derive(Clone)]
pub struct Thread {
    pub(super) real: thread::Thread,
    /// The run that it belongs to, and its number there.
    pub(super) seat: Option<(Arc<Run>, usize)>,
}

impl Thread {
    /// Ends the thread's [`park`], or else its next one.
    #[track_caller]
    pub fn unpark(&self) {
        if let Some((run, id)) = &self.seat {
            Point::here("unpark").step_in(run, Effect::Write);
            run.world().threads[*id].user_token = true;
        }
        self.real.unpark();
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
        seat: Member::with(|me| (Arc::clone(&me.run), me.id)),
    }
}

/// As [`std::thread::park`]. Inside a run it ends for no reason only under
/// [`spurious_wakes`](crate::mock::Runner::spurious_wakes).
#[track_caller]
pub fn park() {
    let point = Point::here("park");
    Member::with(|me| point.step(me, None, Effect::Park(None))).unwrap_or_else(thread::park);
}

/// As [`park`], for `limit` at most. Inside a run that is virtual time.
#[track_caller]
pub fn park_timeout(limit: Duration) {
    let point = Point::here("park_timeout");
    Member::with(|me| point.step(me, None, Effect::Park(Some(limit))))
        .unwrap_or_else(|| thread::park_timeout(limit));
}

/// As [`park_timeout`], in milliseconds.
#[deprecated = "use `park_timeout`"]
#[track_caller]
pub fn park_timeout_ms(ms: u32) {
    park_timeout(Duration::from_millis(ms.into()));
}
