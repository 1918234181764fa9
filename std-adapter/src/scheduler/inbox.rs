//! Jobs for one thread, which it runs between tasks or while it waits in a [layer](crate::layer).
//!
//! A pinned task would not do: the thread may be waiting for the very task that sent the job.

use std::collections::VecDeque;
use std::sync::Arc;

use super::wait::Levels;
use super::worker::Worker;
use super::{Home, Local, Scheduler, context};
use crate::Priority;
use crate::platform::Thread;
use crate::queue::Lane;
use crate::task::{Inline, Job};

#[derive(Default)]
pub(super) struct Inbox {
    jobs: VecDeque<Inline>,
    /// Its thread, while that is in a wait after which it will look here.
    listener: Option<Thread>,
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
        let workers = self.permits.with(|permits| {
            Vec::from_iter(permits.seats.iter().zip(jobs).map(|(seat, job)| {
                seat.worker.inbox.with(|inbox| inbox.jobs.push_back(job));
                Arc::clone(&seat.worker)
            }))
        });
        for worker in workers {
            self.announce_mail(&worker, priority, will_wait);
        }
    }

    fn announce_mail(self: &Arc<Self>, worker: &Arc<Worker>, priority: Priority, will_wait: bool) {
        let listener = worker.inbox.with(|inbox| inbox.listener.clone());
        let is_target = |me: &Local| Arc::ptr_eq(&me.worker, worker);
        if let Some(listener) = listener {
            return listener.unpark();
        } else if will_wait && context::with(|it| it.local.is_some_and(is_target)) {
            // A pinned chore would be left over, and keep the caller from giving way.
            return;
        }
        let (home, lane) = (
            Home::Worker(worker.id.index()),
            Lane::new(self.root.rules.order, priority, true),
        );
        let chore = Job::Inline(Inline::new(|| _ = read_inbox()));
        self.queue_begun_in(home, lane, priority, chore);
    }
}

/// Calls `wait`, which parks until it is over or its argument says that a job has come, and then runs
/// any that has. A thread that is not numbered gets none.
pub(crate) fn listening(wait: impl FnOnce(&dyn Fn() -> bool)) {
    context::with(|context| {
        let Some(me) = context.local.filter(|me| me.is_numbered.get()) else {
            return wait(&|| false);
        };
        let (inbox, thread) = (&me.worker.inbox, me.pool.current_thread());
        inbox.with(|it| it.listener = Some(thread));
        wait(&|| inbox.with(|it| !it.jobs.is_empty()));
        inbox.with(|it| it.listener = None);
        read_inbox();
    });
}

/// Runs the jobs that have been sent to the caller, outside any group. Returns whether there were any.
pub(crate) fn read_inbox() -> bool {
    context::with(|context| {
        let Some(me) = context.local else {
            return false;
        };
        let mut has_run = false;
        while let mut job @ Some(_) = me.worker.inbox.with(|it| it.jobs.pop_front()) {
            let mut run = |_: Option<&_>| job.take().into_iter().for_each(Inline::call);
            me.pool.in_turn(None, Levels::NONE, &mut run);
            has_run = true;
        }
        has_run
    })
}
