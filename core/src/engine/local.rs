//! What there is of each worker: what others can see, and what only it knows.

use crate::backlog::Backlog;
use crate::state::{Version, WorkerCounters};
use crate::sync::{Mutex, const_fn};
use crate::{Instant, Platform, WorkerId};

pub(crate) struct Seat<P: Platform> {
    pub(super) counters: WorkerCounters<P::Lock>,
    /// `None` until the thread has begun to run.
    pub(super) thread: Mutex<P::Lock, Option<P::Thread>>,
}

impl<P: Platform> Seat<P> {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { counters: WorkerCounters::new(), thread: Mutex::new(None) }
        }
    }
}

pub(crate) struct Local<'a, B: Backlog> {
    pub(super) seat: &'a Seat<B::Platform>,
    pub(super) search: Search,
    pub(super) cursor: B::Cursor<'a>,
    pub(super) clock: ClockView,
}

pub(super) struct Search {
    pub(super) worker: WorkerId,
    /// Whether it is counted among the searchers.
    pub(super) is_searching: bool,
}

#[derive(Default)]
pub(super) struct ClockView {
    /// When something was next due, as of this version.
    pub(super) next_wake: Option<(Version, Instant)>,
    /// Since it last ran out of work.
    pub(super) readings: u32,
    /// Timed and queued work take turns, so that neither can starve the other.
    pub(super) ran_timed_last: bool,
}
