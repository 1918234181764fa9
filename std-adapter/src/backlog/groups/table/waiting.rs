//! Tasks entering a group's queue, and leaving it unrun.

use millpond_core::internal::{Entrance, Lane, Pushed, QueueId, Ticket};
use millpond_core::{Instant, Platform, Priority, RejectReason};

use super::Table;
use crate::backlog::begun::Kind;
use crate::backlog::chunks::End;
use crate::backlog::groups::queue::{Standing, Task};
use crate::backlog::mortals::{Deaths, Mortals, Place};
use crate::job::Job;

impl<P: Platform> Table<P> {
    #[inline(always)]
    pub(in crate::backlog::groups) fn push(
        &mut self,
        id: QueueId,
        job: &mut Option<Job>,
        priority: Priority,
        entrance: Entrance,
        new_deaths: impl FnOnce() -> Deaths,
    ) -> Result<Pushed, RejectReason> {
        let (sequence, had_runnable) = (self.next_sequence, self.has_runnable());
        let pushed = self.change(
            id,
            #[inline(always)]
            |record, spares| {
                let lane = Lane::new(record.group.policies().order, priority, false);
                let must_evict = match entrance {
                    _ if record.free_places() > 0 => false,
                    Entrance::Due => false,
                    Entrance::Scoped if record.terms.cap > 0 => false,
                    Entrance::Evicting if record.queue.holds_any_below(lane) => true,
                    _ => return Err(RejectReason::QueueFull),
                };
                record.accepted += 1;
                let lowered_deadline = job.as_mut().and_then(Job::limits).is_some_and(|limits| {
                    let (mortals, deaths) = &mut **record
                        .index
                        .get_or_insert_with(|| Box::new((Mortals::default(), new_deaths())));
                    let lowered = mortals.is_stale(|| record.queue.len())
                        && mortals.rebuild(
                            deaths,
                            &mut |visit| record.queue.each_mortal(visit),
                            true,
                        );
                    lowered | mortals.note(deaths, (lane, sequence), limits, true)
                });
                let standing = match entrance {
                    Entrance::Scoped => Standing::Scoped,
                    _ => Standing::Itself,
                };
                record
                    .queue
                    .push(job, (lane, sequence), priority, standing, spares);
                if must_evict {
                    *job = record.queue.evict(spares).map(|task| task.job);
                    record.unended += 1;
                }
                Ok(lowered_deadline)
            },
        );
        let lowered_deadline = pushed.unwrap_or(Err(RejectReason::Stopped))?;
        self.next_sequence += 1;
        let opened_lane = !had_runnable && self.has_runnable();
        Ok(Pushed {
            opened_lane,
            lowered_deadline,
            sequence,
        })
    }

    /// Takes begun work out of `job`, unless the group has gone.
    pub(in crate::backlog::groups) fn resume(
        &mut self,
        id: QueueId,
        priority: Priority,
        kind: Kind,
        job: &mut Option<Job>,
    ) -> Option<Ticket> {
        let sequence = self.next_sequence;
        (self.next_sequence, self.resumed) = (sequence + 1, self.resumed + 1);
        let standing = match kind {
            Kind::Poll => Standing::Itself,
            Kind::Invitation => Standing::Invitation,
        };
        self.change(id, |record, spares| {
            let lane = Lane::new(record.group.policies().order, priority, false);
            record.begun.change(spares, |begun, spares| {
                begun.push(job, (lane, sequence), priority, standing, spares);
            });
            Ticket::new(id, lane, sequence)
        })
    }

    pub(in crate::backlog::groups) fn withdraw(&mut self, ticket: Ticket) -> Option<Job> {
        self.change(ticket.queue(), |record, spares| {
            let place = (ticket.lane(), ticket.sequence());
            let task = record
                .begun
                .change(spares, |begun, spares| begun.remove(place, spares));
            Some(task?.job)
        })?
    }

    pub(in crate::backlog::groups) fn take(&mut self, id: QueueId, place: Place) -> Option<Job> {
        self.change(id, |record, spares| {
            let task = record.queue.remove(place, spares)?;
            record.unended += 1;
            Some(task.job)
        })?
    }

    /// Takes the tasks of one group, or else of all: those that are dead by `now`, or else all.
    pub(in crate::backlog::groups) fn take_many(
        &mut self,
        only: Option<QueueId>,
        now: Option<Instant>,
        into: &mut Vec<(Ticket, Job)>,
    ) {
        let ids: Vec<_> = match (only, now) {
            (Some(id), _) => vec![id],
            (None, Some(now)) => self
                .by_deadline
                .range(..=(now, QueueId::LAST))
                .map(|&(_, id)| id)
                .collect(),
            (None, None) if self.pending == 0 => return,
            (None, None) => self.records.keys().copied().collect(),
        };
        for id in ids {
            self.change(id, |record, spares| {
                let (queue, before) = (&mut record.queue, into.len());
                let entry = |task: Task| (Ticket::new(id, task.lane, task.sequence), task.job);
                match (now, record.index.as_deref_mut()) {
                    (None, _) => into
                        .extend(std::iter::from_fn(|| queue.pop(End::Oldest, spares)).map(entry)),
                    (Some(now), Some((mortals, deaths))) => {
                        let dead =
                            mortals.find_dead(deaths, now, &mut |visit| queue.each_mortal(visit));
                        into.extend(
                            dead.into_iter()
                                .filter_map(|place| queue.remove(place, spares))
                                .map(entry),
                        );
                    }
                    (Some(_), None) => {}
                }
                record.unended += into.len() - before;
            });
        }
    }
}
