//! The parts, put together behind the engine's seam.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use millpond_core::internal::{
    Backlog, Condemn, Fate, Groups, Growable, Lane, Next, Notice, Origin, Policies, Queue, QueueId,
    Queued, Queues, Reach, Ticket,
};
use millpond_core::{Instant, Platform, Priority, WorkerId};

use super::begun::Kind;
use super::condemned::{Batch, Condemned};
use super::groups::GroupLayer;
use super::mortals::OnCancel;
use super::pick::QueueOf;
use super::ungrouped::{Cursor, Ungrouped};
use super::{favourite, pace};
use crate::job::{Buffer, Job};
use crate::this_worker::{self, PoolId};

/// Where a task's begun work waits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Footing {
    pub(crate) priority: Priority,
    pub(crate) group: Option<QueueId>,
    /// Never in a group.
    pub(crate) pinned_to: Option<WorkerId>,
}

pub(crate) struct HostedBacklog<P: Platform> {
    pool: PoolId,
    ungrouped: Ungrouped<P>,
    groups: GroupLayer<P>,
    condemned: Condemned<P::Lock>,
    clearings: AtomicUsize,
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
            ungrouped: Ungrouped::new(policies, workers, &on_cancel),
            groups: GroupLayer::new(pool, &policies, workers, on_cancel),
            condemned: Condemned::new(),
            clearings: AtomicUsize::new(0),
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

    /// Queues begun work. Also returns whether it must be announced. Only an invitation can find that
    /// its group has gone, and is then dropped.
    ///
    /// `job` may be called under a queue's lock. Copying one that has just been written would stall
    /// the processor for longer than the lock does.
    #[inline(always)]
    pub(crate) fn resume(
        &self,
        footing: Footing,
        kind: Kind,
        job: impl FnOnce() -> Job,
    ) -> Option<(Ticket, bool)> {
        if let Some(group) = footing.group {
            return self.groups.resume(group, footing.priority, kind, job());
        }
        self.groups.detours.expect_begun();
        let worker = footing.pinned_to.or_else(|| this_worker::id_in(self.pool));
        let order = self.queues().policies().order;
        let lane = Lane::new(order, footing.priority, footing.pinned_to.is_some());
        let worker = worker.unwrap_or(QueueId::FIRST.owner());
        Some(self.ungrouped.push(worker, lane, kind, job))
    }

    /// Takes a poll out of turn.
    pub(crate) fn withdraw(&self, ticket: Ticket) -> Option<Job> {
        match ticket.queue() < self.groups.first_id() {
            true => self.ungrouped.begun.remove(ticket),
            false => self.groups.withdraw(ticket),
        }
    }

    /// Whether `worker`, which is busy with work on this `footing`, might be given other work instead
    /// if it asked.
    pub(crate) fn may_prefer_other_work(&self, footing: Footing, worker: WorkerId) -> bool {
        let order = self.queues().policies().order;
        let rank = Lane::new(order, footing.priority, false).priority();
        let Ungrouped { tasks, begun } = &self.ungrouped;
        if footing.group.is_some() {
            return self.groups.pending() > 0
                || self.has_shared_work()
                || !tasks.held_for(worker).is_empty()
                || self.has_begun_work(Some(worker));
        }
        self.groups.detours.groups_are_runnable()
            || tasks.may_hold_any_above(rank, worker)
            || begun.may_hold_any_above(rank)
            || begun.held_for(worker).highest() > Some(rank)
    }

    /// It moves whenever the whole pool's waiting tasks are cancelled.
    pub(crate) fn clearings(&self) -> usize {
        self.clearings.load(Acquire)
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
        &self.ungrouped.tasks.queues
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
        self.ungrouped.tasks.bounds_changed();
    }

    fn cursor(&self, worker: WorkerId) -> Cursor<'_, P> {
        self.ungrouped.cursor(worker)
    }

    fn move_cursor<'a>(&'a self, cursor: &mut Cursor<'a, P>, owner: Option<WorkerId>) {
        self.ungrouped.move_cursor(cursor, owner);
    }

    fn oldest_beside(&self, ticket: Ticket) -> Option<Ticket> {
        let (queue, lane) = (ticket.queue(), ticket.lane());
        let oldest = self.queues().get(queue).oldest(lane.into())?;
        (oldest < ticket.sequence()).then(|| Ticket::new(queue, lane, oldest))
    }

    fn divert(&self, divert: bool) {
        self.groups.detours.divert(divert);
    }

    #[inline(always)]
    fn next<'a>(
        &'a self,
        cursor: &mut Cursor<'a, P>,
        platform: &P,
        run: impl FnOnce(&mut Job, Origin<'_, P>),
    ) -> Next {
        self.ungrouped.tasks.next(&mut cursor.tasks, platform, run)
    }

    #[inline]
    fn has_detours(&self) -> bool {
        self.groups.detours.any()
    }

    #[inline]
    fn next_with_detours<'a>(
        &'a self,
        cursor: &mut Cursor<'a, P>,
        platform: &P,
        run: impl FnOnce(&mut Job, Origin<'_, P>),
    ) -> Next {
        if !self.groups.detours.groups_are_busy() {
            return self.ungrouped.next(cursor, platform, run);
        }
        let best = match self.groups.detours.may_have_begun() {
            true => self.ungrouped.best_priority(cursor),
            false => self.ungrouped.tasks.best_priority(&cursor.tasks),
        };
        (self.groups).next((cursor.tasks.worker, best), platform, run, |run| {
            self.ungrouped.next(cursor, platform, run)
        })
    }

    fn has_shared_work(&self) -> bool {
        let detours = &self.groups.detours;
        self.ungrouped.tasks.has_unpinned_work()
            || detours.groups_are_runnable()
            || (detours.may_have_begun() && self.ungrouped.begun.has_unpinned())
    }

    fn has_begun_work(&self, worker: Option<WorkerId>) -> bool {
        let begun = &self.ungrouped.begun;
        self.groups.detours.may_have_begun()
            && worker.map_or_else(|| !begun.is_empty(), |it| !begun.held_for(it).is_empty())
    }

    fn pending_polls(&self) -> usize {
        self.ungrouped.begun.polls()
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
        if reach == Reach::All && dead_by.is_none() {
            self.clearings.fetch_add(1, Release);
        }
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
