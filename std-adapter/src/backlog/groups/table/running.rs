//! Choosing, starting and finishing the groups' tasks.

use std::sync::Arc;

use millpond_core::internal::{Generation, Group, Help, QueueId};
use millpond_core::{Instant, Platform, Priority, WorkerId};

use super::{Charge, Table, holds_turn};
use crate::backlog::groups::queue::{Spares, Task};
use crate::backlog::groups::record::Record;
use crate::backlog::groups::rota::Member;
use crate::backlog::groups::shares::{COMMON, SLICE};
use crate::backlog::mortals::Place;

/// What a worker is to run next.
pub(in crate::backlog::groups) enum Choice<P: Platform> {
    Task(Task, Started<P>),
    /// The best that the workers' own queues have.
    Ungrouped(Charge),
    Nothing,
    /// It must ask again, and say what time it is.
    NeedsTime,
}

/// A group's task that has been started, and must be [finished](Table::finish).
pub(in crate::backlog::groups) struct Started<P: Platform> {
    pub(in crate::backlog::groups) group: Arc<Group<P>>,
    pub(in crate::backlog::groups) generation: Generation,
    pub(in crate::backlog::groups) charge: Charge,
    took_place: bool,
    is_weighted: bool,
}

impl<P: Platform> Table<P> {
    /// `ungrouped` is the priority of the best task that `worker` has outside all groups.
    pub(in crate::backlog::groups) fn choose(
        &mut self,
        worker: WorkerId,
        ungrouped: Option<Priority>,
        now: Option<Instant>,
    ) -> Choice<P> {
        let share = match now {
            _ if !self.needs_time() => Some(COMMON),
            None => return Choice::NeedsTime,
            Some(now) => {
                if now - self.last_reading >= SLICE {
                    self.read_meters(now);
                }
                self.shares
                    .set_runnable(COMMON, ungrouped.is_some() || !self.rota.is_empty());
                self.shares.next()
            }
        };
        let id = match share {
            None => return Choice::Nothing,
            Some(COMMON) => match self.rota.next(ungrouped, holds_turn(&self.records)) {
                None => return Choice::Nothing,
                Some(Member::Ungrouped) => {
                    return Choice::Ungrouped(self.start_meter(Some(worker), COMMON, now));
                }
                Some(Member::Group(id)) => id,
            },
            Some(id) => id,
        };
        if now.is_none() && self.records[&id].may_fall_behind() {
            return Choice::NeedsTime;
        }
        let started = self.start(id, Some(worker), false, now, |record, spares| {
            record.pop(now, spares)
        });
        started.map_or(Choice::Nothing, |(task, started)| {
            Choice::Task(task, started)
        })
    }

    /// Starts the task at `place` for `worker`, which waits for it, or else one that must come first.
    pub(in crate::backlog::groups) fn help(
        &mut self,
        id: QueueId,
        place: Place,
        worker: WorkerId,
        has_place: bool,
        now: Option<Instant>,
    ) -> Result<(Task, Started<P>), Help> {
        let record = self.get(id).ok_or(Help::Impossible)?;
        let (may_start, is_serial) = (has_place || record.has_place(), record.terms.cap == 1);
        let (job, is_scoped) = record.queue.find(place).ok_or(Help::Impossible)?;
        if !may_start {
            let helper = job.notice().map(|notice| (place.1, notice));
            record.waiters().helpers.extend(helper);
            return Err(Help::Later);
        }
        let keeps_order = is_serial && !(is_scoped && has_place);
        let started =
            self.start(
                id,
                Some(worker),
                has_place,
                now,
                |record, spares| match keeps_order {
                    true => record.pop(now, spares),
                    false => record.queue.remove(place, spares),
                },
            );
        started.ok_or(Help::Impossible)
    }

    /// Starts what `take` gives, on `worker` if it is not being run inline.
    pub(in crate::backlog::groups) fn start<T>(
        &mut self,
        id: QueueId,
        worker: Option<WorkerId>,
        has_place: bool,
        now: Option<Instant>,
        take: impl FnOnce(&mut Record<P>, &mut Spares) -> Option<T>,
    ) -> Option<(T, Started<P>)> {
        let (taken, group, is_weighted, turn) = self.change(id, |record, spares| {
            let taken = take(record, spares)?;
            record.places += usize::from(!has_place);
            record.active += usize::from(worker.is_some());
            let is_weighted = record.terms.weight.is_some() && worker.is_some();
            let stays = record.queue.len() > 0 && record.has_place();
            Some((
                taken,
                Arc::clone(&record.group),
                is_weighted,
                record.turn.filter(|_| stays),
            ))
        })??;
        if turn.is_some() {
            self.set_runnable(id, true);
        }
        self.weighted_busy += usize::from(is_weighted);
        let charge = self.start_meter(worker, if is_weighted { id } else { COMMON }, now);
        let generation = group.generation();
        Some((
            taken,
            Started {
                group,
                generation,
                charge,
                took_place: !has_place,
                is_weighted,
            },
        ))
    }

    pub(in crate::backlog::groups) fn finish(
        &mut self,
        started: &Started<P>,
        now: Option<Instant>,
    ) {
        self.stop_meter(started.charge, now);
        self.weighted_busy -= usize::from(started.is_weighted);
        self.change(started.group.id(), |record, _| {
            record.places -= usize::from(started.took_place);
            record.active -= usize::from(started.charge.worker.is_some());
        });
    }
}
