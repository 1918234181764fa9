//! The parts, put together behind the engine's seam.

use std::time::Duration;

use millpond_core::internal::{
    Backlog, Condemn, Fate, Groups, Growable, Next, Notice, Origin, Policies, Queue, QueueId,
    Queued, Queues, Reach, Ticket,
};
use millpond_core::{Instant, Platform, WorkerId};

use super::condemned::{Batch, Condemned};
use super::groups::GroupLayer;
use super::mortals::OnCancel;
use super::pick::{Cursor, Picker, QueueOf};
use super::{favourite, pace};
use crate::job::{Buffer, Job};
use crate::this_worker::PoolId;

pub(crate) struct HostedBacklog<P: Platform> {
    pool: PoolId,
    picker: Picker<P>,
    groups: GroupLayer<P>,
    condemned: Condemned<P::Lock>,
}

impl<P: Platform> HostedBacklog<P> {
    pub(crate) fn new(
        pool: PoolId,
        policies: Policies,
        workers: usize,
        on_cancel: OnCancel,
    ) -> Self {
        Self {
            pool,
            picker: Picker::new(policies, workers, &on_cancel),
            groups: GroupLayer::new(pool, &policies, workers, on_cancel),
            condemned: Condemned::new(),
        }
    }

    pub(crate) fn condemned(&self) -> &Condemned<P::Lock> {
        &self.condemned
    }

    pub(crate) fn group_layer(&self) -> &GroupLayer<P> {
        &self.groups
    }

    /// When the oldest queued task was handed over, if the pool notes that.
    pub(crate) fn waiting_since(&self, platform: &P) -> Option<Instant> {
        let queues = self
            .queues()
            .ids(Reach::All)
            .map(|id| self.queues().get(id));
        let ungrouped = queues.filter_map(|queue| queue.waiting_since());
        ungrouped.chain(self.groups.waiting_since(platform)).min()
    }
}

impl<P: Platform> Backlog for HostedBacklog<P> {
    type Platform = P;
    type Memory = Growable;
    type Buffer = Buffer;
    type Queue = QueueOf<P>;
    type Cursor<'a> = Cursor<'a, P>;
    type Batch = Batch;

    /// Long enough for a worker to get from one task to the next, and a small part of a wake-up.
    const WAKE_DELAY: Option<Duration> = Some(Duration::from_micros(1));

    /// Otherwise it would take places one by one as they appear, with a cache miss for each.
    const RETRY_DELAY: Option<Duration> = Some(pace::PAUSE);

    const CONDEMNED_KEEP_PLACES: bool = false;

    #[inline]
    fn groups(&self) -> Option<&dyn Groups<P, Buffer>> {
        Some(&self.groups)
    }

    #[inline]
    fn queues(&self) -> &Queues<P, Self::Queue, Growable> {
        &self.picker.queues
    }

    #[inline(always)]
    fn suggest_queue(&self) -> QueueId {
        favourite::next(
            self.pool,
            || self.queues().count(),
            |queue| self.queues().get(queue).len(),
        )
    }

    fn spilled_to(&self, queue: QueueId) {
        favourite::adopt(self.pool, queue);
    }

    fn bounds_changed(&self) {
        self.picker.bounds_changed();
    }

    fn cursor(&self, worker: WorkerId) -> Cursor<'_, P> {
        self.picker.cursor(worker)
    }

    #[inline(always)]
    fn next<'a>(
        &'a self,
        cursor: &mut Cursor<'a, P>,
        platform: &P,
        run: impl FnOnce(&mut Job, Origin<'_, P>),
    ) -> Next {
        self.picker.next(cursor, platform, run)
    }

    #[inline]
    fn has_busy_groups(&self) -> bool {
        self.groups.is_busy()
    }

    #[inline]
    fn next_among_groups<'a>(
        &'a self,
        cursor: &mut Cursor<'a, P>,
        platform: &P,
        run: impl FnOnce(&mut Job, Origin<'_, P>),
    ) -> Next {
        let asker = (cursor.worker, self.picker.best_priority(cursor));
        self.groups.next(asker, platform, run, |run| {
            self.picker.next(cursor, platform, run)
        })
    }

    fn has_shared_work(&self) -> bool {
        self.picker.has_unpinned_work() || self.groups.has_runnable()
    }

    fn condemn(
        &self,
        which: Condemn,
        batch: &mut Batch,
        once_condemned: &mut dyn FnMut(),
        notify: &mut dyn FnMut(Notice),
    ) -> usize {
        let (reach, dead_by, fate) = match which {
            Condemn::All(reach) => (reach, None, Fate::CANCEL),
            Condemn::Dead(reach, now) => (reach, Some(now), Fate::EXPIRE),
        };
        let mut jobs = Vec::new();
        let group = match reach {
            Reach::Only(id) if id.index() >= self.queues().count() => Some(id),
            _ => None,
        };
        for id in self.queues().ids(reach).filter(|_| group.is_none()) {
            let queue = self.queues().get(id);
            let taken = dead_by.map_or_else(|| queue.take_all(), |now| queue.take_dead(now));
            let ticketed =
                |(lane, task): (_, Queued<Job>)| (Ticket::new(id, lane, task.sequence), task.item);
            jobs.extend(taken.into_iter().map(ticketed));
        }
        if group.is_some() || reach == Reach::All {
            self.groups.take_many(group, dead_by, &mut jobs);
        }
        once_condemned();
        self.condemned
            .add_all(jobs.into_iter(), fate, batch)
            .into_iter()
            .for_each(notify);
        batch.len()
    }

    fn next_condemned(&self, batch: &mut Batch) -> Option<(QueueId, Job, Fate)> {
        let (ticket, (job, fate)) = self.condemned.take_next(batch)?;
        Some((ticket.queue(), job, fate))
    }

    #[inline]
    fn is_condemned(&self, _: Ticket) -> bool {
        self.condemned.has_any()
    }

    fn reclaim(&self, ticket: Ticket) -> Option<(Job, Fate)> {
        self.condemned.take(ticket)
    }
}
