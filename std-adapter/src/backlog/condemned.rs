//! Tasks that have left their queues unrun, and that whoever waits for one may end first.

use std::collections::{BTreeMap, VecDeque};

use millpond_core::Lock;
use millpond_core::internal::{Fate, Mutex, Notice, Ticket};

use crate::job::Job;
use crate::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Each task's job is here, unless it has waiters, and so is among the [`Condemned`].
pub(crate) type Batch = VecDeque<(Ticket, Option<(Job, Fate)>)>;

pub(crate) struct Condemned<L> {
    /// Written under the lock. A waiter is ordered after that by its notice.
    has_any: AtomicBool,
    jobs: Mutex<L, BTreeMap<Ticket, (Job, Fate)>>,
}

impl<L: Lock> Condemned<L> {
    pub(super) fn new() -> Self {
        Self {
            has_any: AtomicBool::new(false),
            jobs: Mutex::new(BTreeMap::new()),
        }
    }

    /// Adds `jobs` to `batch`. Their notices are returned, since delivering one may run user code.
    pub(super) fn add_all(
        &self,
        jobs: impl Iterator<Item = (Ticket, Job)>,
        fate: Fate,
        batch: &mut Batch,
    ) -> Vec<Notice> {
        let mut notices = Vec::new();
        for (ticket, mut job) in jobs {
            if let Some(notice) = job.notice() {
                notices.push(notice);
                self.add(ticket, job, fate);
                batch.push_back((ticket, None));
            } else {
                batch.push_back((ticket, Some((job, fate))));
            }
        }
        notices
    }

    pub(crate) fn add(&self, ticket: Ticket, job: Job, fate: Fate) {
        self.jobs.with(|jobs| {
            jobs.insert(ticket, (job, fate));
            self.has_any.store(true, Relaxed);
        });
    }

    #[inline]
    pub(super) fn has_any(&self) -> bool {
        self.has_any.load(Relaxed)
    }

    pub(super) fn take(&self, ticket: Ticket) -> Option<(Job, Fate)> {
        self.jobs.with(|jobs| {
            let taken = jobs.remove(&ticket);
            self.has_any.store(!jobs.is_empty(), Relaxed);
            taken
        })
    }

    pub(super) fn take_next(&self, batch: &mut Batch) -> Option<(Ticket, (Job, Fate))> {
        let mut tasks = std::iter::from_fn(|| batch.pop_front());
        tasks.find_map(|(ticket, job)| Some((ticket, job.or_else(|| self.take(ticket))?)))
    }
}
