//! Choosing, starting and finishing the groups' tasks.

use std::sync::Arc;

use millpond_core::internal::{Generation, Group, Help, QueueId, Ticket};
use millpond_core::{Instant, Platform, Priority, WorkerId};

use super::{Table, holds_turn};
use crate::backlog::groups::meters::Charge;
use crate::backlog::groups::queue::{GroupQueue, Spares, Task};
use crate::backlog::groups::record::Record;
use crate::backlog::groups::rota::Member;
use crate::backlog::groups::shares::COMMON;
use crate::stack;

/// What a worker is to run next.
pub(in crate::backlog::groups) enum Choice<P: Platform> {
    Task(Started<P>),
    /// The best that the workers' own queues have.
    Ungrouped(Option<Charge>),
    Nothing,
    /// It must ask again, and say what time it is.
    NeedsTime,
}

/// A group's task that has been started, and must be [finished](Table::finish).
pub(in crate::backlog::groups) struct Started<P: Platform> {
    pub(in crate::backlog::groups) group: Arc<Group<P>>,
    pub(in crate::backlog::groups) generation: Generation,
    pub(in crate::backlog::groups) charge: Option<Charge>,
    is_on_worker: bool,
    took_place: bool,
    is_weighted: bool,
}

/// What somebody who waits for a group's task is to that group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::backlog::groups) enum Helper {
    Outsider,
    /// One of its running tasks, which lends its place.
    Lender,
    /// One that must not run the tasks ahead: each may wait in turn, and overflow the stack.
    DeepLender,
}

impl<P: Platform> Table<P> {
    /// `ungrouped` is the priority of the best task that `worker` has outside all groups. A group's
    /// task is moved into the vacant `into`.
    #[inline(always)]
    pub(in crate::backlog::groups) fn choose(
        &mut self,
        worker: WorkerId,
        ungrouped: Option<Priority>,
        now: Option<Instant>,
        into: &mut Option<Task>,
    ) -> Choice<P> {
        let share = match now {
            _ if !self.needs_time() => Some(COMMON),
            None => return Choice::NeedsTime,
            Some(now) => {
                if self.meters.are_due(now) {
                    self.meters.read_all(now, &mut self.shares);
                }
                self.shares
                    .set_common_runnable(ungrouped.is_some() || !self.rota.is_empty());
                self.shares.next()
            }
        };
        let id = match share {
            None => return Choice::Nothing,
            Some(COMMON) => match self.rota.next(worker, ungrouped, holds_turn(&self.records)) {
                None => return Choice::Nothing,
                Some(Member::Ungrouped) => {
                    return Choice::Ungrouped(self.start_meter(Some(worker), COMMON, now));
                }
                Some(Member::Group(id)) => id,
            },
            Some(id) => id,
        };
        // A runnable group has a task, so only the want of the time can keep it from giving one.
        let started = self.start(
            id,
            Some(worker),
            false,
            now,
            #[inline(always)]
            |record, spares| {
                (now.is_some() || !record.may_fall_behind()) && record.pop(now, spares, into)
            },
        );
        debug_assert!(started.is_some() || now.is_none());
        started.map_or(Choice::NeedsTime, Choice::Task)
    }

    /// Starts a task for `worker`, which waits for it, or else one that must come first.
    pub(in crate::backlog::groups) fn help(
        &mut self,
        ticket: Ticket,
        worker: Option<WorkerId>,
        helper: Helper,
        now: Option<Instant>,
        into: &mut Option<Task>,
    ) -> Result<Started<P>, Help> {
        let (id, place) = (ticket.queue(), (ticket.lane(), ticket.sequence()));
        let has_place = helper != Helper::Outsider;
        let record = self.get(id).ok_or(Help::Impossible)?;
        let (may_start, is_serial) = (has_place || record.has_place(), record.terms.cap == 1);
        let found = record
            .queue
            .find(place)
            .or_else(|| record.begun.find(place));
        let (job, is_scoped) = found.ok_or(Help::Impossible)?;
        if !may_start {
            let notice = job.notice().map(|notice| (place.1, notice));
            record.waiters().helpers.extend(notice);
            return Err(Help::Later);
        }
        // No spare can take a chain over from a helper that holds a place, but from the front it is flat.
        let keeps_order = match is_serial {
            true => !(is_scoped && has_place) && helper != Helper::DeepLender,
            false => record.terms.cap > 1 && stack::is_short(),
        };
        let started = self.start(id, worker, has_place, now, |record, spares| {
            if keeps_order {
                return record.pop(now, spares, into);
            }
            let remove = |queue: &mut GroupQueue, spares: &mut _| queue.remove(place, spares);
            *into =
                remove(&mut record.queue, spares).or_else(|| record.begun.change(spares, remove));
            into.is_some()
        });
        started.ok_or(Help::Impossible)
    }

    /// Starts a task, if `take` finds one, on `worker` if it is not being run inline.
    #[inline(always)]
    pub(in crate::backlog::groups) fn start(
        &mut self,
        id: QueueId,
        worker: Option<WorkerId>,
        has_place: bool,
        now: Option<Instant>,
        take: impl FnOnce(&mut Record<P>, &mut Spares) -> bool,
    ) -> Option<Started<P>> {
        let (group, is_weighted, keeps_turn) = self.change(
            id,
            #[inline(always)]
            |record, spares| {
                take(record, spares).then_some(())?;
                record.places += usize::from(!has_place);
                record.active += usize::from(worker.is_some());
                let is_weighted = record.terms.weight.is_some() && worker.is_some();
                let keeps_turn = record.turn.is_some() && record.has_work() && record.has_place();
                Some((Arc::clone(&record.group), is_weighted, keeps_turn))
            },
        )??;
        if keeps_turn {
            self.set_runnable(id, true);
        }
        self.weighted_busy += usize::from(is_weighted);
        let charge = self.start_meter(worker, if is_weighted { id } else { COMMON }, now);
        Some(Started {
            generation: group.generation(),
            group,
            charge,
            is_on_worker: worker.is_some(),
            took_place: !has_place,
            is_weighted,
        })
    }

    #[inline(always)]
    pub(in crate::backlog::groups) fn finish(
        &mut self,
        started: &Started<P>,
        now: Option<Instant>,
    ) {
        self.stop_meter(started.charge, now);
        self.weighted_busy -= usize::from(started.is_weighted);
        self.change(started.group.id(), |record, _| {
            record.places -= usize::from(started.took_place);
            record.active -= usize::from(started.is_on_worker);
        });
    }

    #[inline(always)]
    fn start_meter(
        &mut self,
        worker: Option<WorkerId>,
        share: QueueId,
        now: Option<Instant>,
    ) -> Option<Charge> {
        let (worker, now) = worker.zip(now).filter(|_| self.needs_time())?;
        Some(self.meters.start(worker, share, now, &mut self.shares))
    }

    pub(in crate::backlog::groups) fn pause_meter(
        &mut self,
        worker: WorkerId,
        now: Instant,
    ) -> Option<Charge> {
        self.meters.pause(worker, now, &mut self.shares)
    }

    #[inline(always)]
    pub(in crate::backlog::groups) fn stop_meter(
        &mut self,
        charge: Option<Charge>,
        now: Option<Instant>,
    ) {
        if let Some((charge, now)) = charge.zip(now) {
            self.meters.stop(charge, now, &mut self.shares);
        }
    }
}
