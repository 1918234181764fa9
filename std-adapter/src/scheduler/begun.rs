//! Queueing *begun work*: what accepted tasks need in order to finish. It takes no slot, and is never refused.

use std::sync::Arc;

use super::{Home, Scheduler};
use crate::group::Node;
use crate::sync::atomic::Ordering::Relaxed;
use crate::task::{Inline, Job, Route};
use crate::{Priority, QueuePolicy};

impl Scheduler {
    /// It is dropped if the pool has closed. Returns whether the caller must announce it.
    #[inline(always)]
    #[must_use]
    pub(super) fn push_begun(&self, home: Home<'_>, route: Route, job: impl Into<Job>) -> bool {
        let queue = self.queue(home);
        let mut intake = queue.intake();
        if self.is_closed.load(Relaxed) {
            drop(intake); // Before the job, whose destructor may be user code.
            return false;
        }
        let has_risen = home.raise_rank(&mut intake, route.priority);
        let (opens_lane, ()) = queue.push(&mut intake, route.lane.begun(), || (job, ()));
        opens_lane || has_risen
    }

    /// Queues it in `home`, and announces it.
    pub(super) fn queue_begun_in(self: &Arc<Self>, home: Home<'_>, route: Route, job: Job) {
        if self.push_begun(home, route, job) {
            self.announce_lane(home, route.lane);
        }
    }

    /// Queues begun work, beside the caller if that is a worker.
    pub(crate) fn queue_begun(
        self: &Arc<Self>,
        group: Option<&Arc<Node>>,
        priority: Priority,
        job: Job,
    ) {
        let route = Route::new(group.unwrap_or(&self.root).rules.order, priority);
        let near = self.own_queue().unwrap_or(0);
        let home = Home::new(near as u16, group);
        self.queue_begun_in(home, route, job);
        self.wake_helpers();
    }

    /// Has a worker call `chore` between two tasks, however long the queues are.
    pub(super) fn queue_chore(self: &Arc<Self>, chore: impl FnOnce() + Send + 'static) {
        let route = Route::new(QueuePolicy::Fifo, Priority::Lowest);
        self.queue_begun_in(Home::Due, route, Inline::new(chore).into());
    }
}
