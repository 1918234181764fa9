//! Jobs for one thread, which it runs between tasks or while it waits in a [layer](crate::layer).
//!
//! A pinned task would not do: the thread may be waiting for the very task that sent the job, and
//! such a wait must run no other pinned work.

use std::collections::VecDeque;
use std::sync::Arc;

use super::help::Levels;
use super::{Home, Scheduler, context};
use crate::platform::Thread;
use crate::task::{Inline, Job, Route};
use crate::{Priority, WorkerId};

pub(super) type Inbox = VecDeque<Inline>;

/// A numbered thread that is parked in a wait, and will run other work if it is woken for it.
pub(super) struct Listener {
    id: WorkerId,
    thread: Thread,
    takes: Takes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Takes {
    Inbox,
    /// Only in a fixed pool, which has no spare to run that work instead.
    InboxAndBegunWork,
}

impl Scheduler {
    /// Whether each built thread has a queue, through which it can be woken.
    pub(crate) fn has_inboxes(&self) -> bool {
        self.queues.len() == self.built
    }

    /// Has each built thread run the job at its index. The caller holds the pool open, and says whether it
    /// `will_wait` for the jobs.
    pub(crate) fn send_to_all(
        self: &Arc<Self>,
        priority: Priority,
        will_wait: bool,
        jobs: Vec<Inline>,
    ) {
        // Under one lock, so that every thread has two broadcasts in the same order. Each may hold a barrier.
        self.permits.with(|permits| {
            for (seat, job) in permits.seats.iter().zip(jobs) {
                seat.worker.inbox.with(|inbox| inbox.push_back(job));
            }
        });
        // The caller reads its own as it waits. A pinned chore would be left over, and keep it from giving way.
        let reader = self.worker_id().filter(|_| will_wait);
        for id in (0..self.built).map(WorkerId::from_index) {
            if !self.wake_listeners(|listener| listener.id == id) && reader != Some(id) {
                let mut route = Route::new(self.root.rules.order, priority);
                route.lane = route.lane.pinned();
                let chore = Job::Inline(Inline::new(|| _ = read()));
                self.queue_begun_in(Home::Worker(id.index()), route, chore);
            }
        }
    }

    /// Begun work has been queued.
    pub(super) fn wake_helpers(&self) {
        if self.is_fixed() {
            self.wake_listeners(|listener| listener.takes == Takes::InboxAndBegunWork);
        }
    }

    /// Returns whether there were any.
    fn wake_listeners(&self, is_wanted: impl Fn(&Listener) -> bool) -> bool {
        let threads = self.layered.listeners.with(|listeners| {
            let wanted = listeners.iter().filter(|listener| is_wanted(listener));
            Vec::from_iter(wanted.map(|listener| listener.thread.clone()))
        });
        threads.iter().for_each(Thread::unpark);
        !threads.is_empty()
    }
}

/// Calls `wait`, which parks until it is over or its argument says that a job has come, and then runs
/// any that has. A thread that is not numbered gets none.
pub(crate) fn listening(takes: Takes, wait: impl FnOnce(&dyn Fn() -> bool)) {
    context::with(|cx| {
        let Some(me) = cx.local.filter(|me| me.is_numbered.get()) else {
            return wait(&|| false);
        };
        let (id, thread) = (me.worker.id, me.pool.current_thread());
        let listeners = &me.pool.layered.listeners;
        listeners.with(|listeners| listeners.push(Listener { id, thread, takes }));
        wait(&|| me.worker.inbox.with(|inbox| !inbox.is_empty()));
        listeners.with(|listeners| listeners.retain(|listener| listener.id != id));
        read();
    });
}

/// Runs the jobs that have been sent to the caller, outside any group. Returns whether there were any.
pub(crate) fn read() -> bool {
    context::with(|cx| {
        let Some(me) = cx.local else {
            return false;
        };
        let mut has_run = false;
        while let Some(mut job) = me.worker.inbox.with(Inbox::pop_front) {
            (me.pool).in_turn(None, Levels::NONE, &mut |_| job.call_in_place());
            has_run = true;
        }
        has_run
    })
}
