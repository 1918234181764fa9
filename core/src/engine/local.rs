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
    #[cfg(feature = "std")]
    pub(super) post: Post,
}

impl<B: Backlog> Local<'_, B> {
    /// Whether the pinned work of the queue with its id is its to run.
    #[inline]
    pub(super) fn keeps_queue(&self) -> bool {
        #[cfg(feature = "std")]
        return self.post.keeps_queue;
        #[cfg(not(feature = "std"))]
        true
    }

    /// Whether it has been told to end before the pool does.
    #[cfg(feature = "std")]
    pub(crate) fn is_leaving(&self) -> bool {
        self.post.is_leaving
    }
}

/// What a worker knows of its place in an elastic pool.
#[cfg(feature = "std")]
pub(super) struct Post {
    pub(super) keeps_queue: bool,
    pub(super) visited_last: bool,
    pub(super) is_leaving: bool,
    /// When a spare that is asleep is to end.
    pub(super) idle_limit: Instant,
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
