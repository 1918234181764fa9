//! The parts, put together behind the engine's seam.

use std::time::Duration;

use millpond_core::internal::{
    Backlog, Condemn, Fate, Growable, Notice, Origin, Policies, Queue, QueueId, Queues, Reach,
    Ticket,
};
use millpond_core::{Platform, WorkerId};

use super::condemned::{Batch, Condemned};
use super::pick::{Cursor, Picker, QueueOf};
use super::{favourite, pace};
use crate::job::{Buffer, Job};
use crate::this_worker::PoolId;

pub(crate) struct HostedBacklog<P: Platform> {
    pool: PoolId,
    picker: Picker<P>,
    condemned: Condemned<P::Lock>,
}

impl<P: Platform> HostedBacklog<P> {
    /// `on_cancel` is told of a queue in which a token may have killed a task.
    pub(crate) fn new(
        pool: PoolId,
        policies: Policies,
        workers: usize,
        on_cancel: impl Fn(QueueId) + Clone + Send + Sync + 'static,
    ) -> Self {
        Self {
            pool,
            picker: Picker::new(policies, workers, on_cancel),
            condemned: Condemned::new(),
        }
    }

    pub(crate) fn condemned(&self) -> &Condemned<P::Lock> {
        &self.condemned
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
        run: impl FnOnce(&mut Job, Origin),
    ) -> bool {
        self.picker.next(cursor, platform, run)
    }

    fn has_shared_work(&self) -> bool {
        self.picker.has_unpinned_work()
    }

    fn condemn(&self, which: Condemn, batch: &mut Batch, notify: &mut dyn FnMut(Notice)) -> usize {
        let (reach, fate) = match which {
            Condemn::All => (Reach::All, Fate::CANCEL),
            Condemn::Dead(reach, _) => (reach, Fate::EXPIRE),
        };
        let jobs = self.queues().ids(reach).flat_map(|id| {
            let taken = match which {
                Condemn::All => self.queues().get(id).take_all(),
                Condemn::Dead(_, now) => self.queues().get(id).take_dead(now),
            };
            (taken.into_iter())
                .map(move |(lane, task)| (Ticket::new(id, lane, task.sequence), task.item))
        });
        self.condemned
            .add_all(jobs, fate, batch)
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
