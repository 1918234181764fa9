//! The rules of groups, held against the record of one run.

use std::time::Duration;

use millpond::{QueuePolicy, RejectReason, RejectionPolicy, TaskError};

use super::interpreter::{Journal, Record, Run};
use super::program::{Call, Op, Program, Task};
use crate::journal::{Moment, Span, Verdict, ensure};

pub fn check(program: &Program, journal: &Journal) -> Verdict {
    let case = Case { program, journal };
    case.endings()?;
    case.counters()?;
    case.caps()?;
    case.lane_order()?;
    case.idleness()?;
    // The clock moves only when every thread sleeps, so the pool has then done all that it will.
    let end = case
        .tasks()
        .map(|it| it.left().time)
        .max()
        .unwrap_or_default();
    (0..=end.as_secs().min(300)).try_for_each(|time| case.at_rest(Duration::from_secs(time)))
}

struct Case<'a> {
    program: &'a Program,
    journal: &'a Journal,
}

/// A task that was handed in.
#[derive(Clone, Copy)]
struct Seen<'a> {
    id: usize,
    task: &'a Task,
    record: &'a Record,
    call: Span,
}

impl<'a> Seen<'a> {
    fn run(self) -> Option<&'a Run> {
        self.record.runs.first()
    }

    /// When it started, or was dropped.
    fn left(self) -> Moment {
        self.run()
            .map_or_else(|| self.record.drops[0], |run| run.span.from)
    }

    fn is_plain(self) -> bool {
        !matches!(self.task.call, Call::Scoped | Call::After(_))
    }

    fn is_waiting(self, time: Duration) -> bool {
        let from = match self.task.call {
            Call::After(delay) => self.call.to.time + delay,
            _ => self.call.to.time,
        };
        from <= time && time < self.left().time
    }
}

impl Case<'_> {
    fn tasks(&self) -> impl Iterator<Item = Seen<'_>> {
        let all = self
            .program
            .tasks
            .iter()
            .zip(&self.journal.tasks)
            .enumerate();
        all.filter_map(|(id, (task, record))| {
            Some(Seen {
                id,
                task,
                record,
                call: record.call?,
            })
        })
    }

    fn members(&self, group: usize) -> impl Iterator<Item = Seen<'_>> {
        self.tasks().filter(move |it| it.task.group == Some(group))
    }

    /// The runs that take a place in `group`, and do not borrow one from a task that they run inside.
    fn places(&self, group: usize) -> impl Iterator<Item = Span> {
        let lends = move |&outer: &usize| self.program.tasks[outer].group == Some(group);
        let runs = self.members(group).filter_map(Seen::run);
        runs.filter(move |run| !run.within.iter().any(lends))
            .map(|run| run.span)
    }

    /// Each value that a limit may have had between two moments, with 0 as the greatest.
    fn limits(
        &self,
        first: usize,
        set: impl Fn(&Op) -> Option<usize>,
        from: Moment,
        to: Moment,
    ) -> Vec<usize> {
        let steps = self.journal.steps.iter();
        let changes = Vec::from_iter(steps.filter_map(|(op, span, _)| Some((set(op)?, *span))));
        let is_replaced = |since: Option<Moment>| {
            changes
                .iter()
                .any(|(_, span)| since < Some(span.from) && span.to < from)
        };
        let live = changes
            .iter()
            .filter(|(_, span)| span.from <= to && !is_replaced(Some(span.to)));
        let values = live
            .map(|it| it.0)
            .chain((!is_replaced(None)).then_some(first));
        values
            .map(|it| if it == 0 { usize::MAX } else { it })
            .collect()
    }

    /// The caps that `group` may have had from the start of `time`, or else only at its end.
    fn caps_at(&self, group: usize, time: Duration, throughout: bool) -> Vec<usize> {
        let steps = self
            .journal
            .steps
            .iter()
            .flat_map(|step| [step.1.from, step.1.to]);
        let last_tick = |is_past: &dyn Fn(Duration) -> bool| {
            let ticks = steps
                .clone()
                .filter(|it| is_past(it.time))
                .map(|it| it.tick);
            Moment {
                tick: ticks.max().unwrap_or(0),
                time: Duration::MAX,
            }
        };
        let to = last_tick(&|it| it <= time);
        let from = if throughout {
            last_tick(&|it| it < time)
        } else {
            to
        };
        let set = |op: &Op| match *op {
            Op::SetCap(id, cap) if id == group => Some(cap),
            _ => None,
        };
        self.limits(self.program.groups[group].cap, set, from, to)
    }

    fn did(&self, by: Moment, wanted: impl Fn(&Op) -> bool) -> bool {
        self.journal
            .steps
            .iter()
            .any(|(op, span, _)| span.from < by && wanted(op))
    }

    fn may_be_cancelled(&self, it: Seen<'_>) -> bool {
        self.did(it.left(), |op| match *op {
            Op::Cancel(id) => id == it.id,
            Op::CancelAll(group) => it.task.group == Some(group),
            Op::CancelToken => it.task.token,
            Op::CancelEverything => true,
            Op::Stop => !self.program.drain || matches!(it.task.call, Call::After(_)),
            _ => false,
        })
    }

    /// Every task ends once, and for a reason.
    fn endings(&self) -> Verdict {
        for it @ Seen {
            id,
            task,
            record,
            call,
        } in self.tasks()
        {
            ensure!(
                record.drops.len() == 1 && record.runs.len() <= 1,
                "task {id} did not end once"
            );
            let (terms, ran) = (self.program.terms_of(task), it.run().is_some());
            let is_late = it.is_plain() && it.left().time - call.from.time >= terms.delay;
            // One that runs inline may have waited for a place since its last check.
            ensure!(
                !(ran && is_late) || it.left() < call.to,
                "task {id} started too late"
            );
            let is_stopped = self.did(it.left(), |op| *op == Op::Stop);
            let is_resized = self.did(it.left(), |op| matches!(op, Op::SetBound(..)));
            let may_be_full = terms.bound > 0 || is_resized;
            let may_discard =
                terms.rejection == RejectionPolicy::Discard && (may_be_full || is_stopped);
            let may_evict = terms.rejection == RejectionPolicy::EvictLowest && may_be_full;
            let is_justified = match &record.outcome {
                Some(Ok(())) => ran && !task.panics,
                Some(Err(TaskError::Panicked(_))) => ran && task.panics,
                Some(Err(_)) if ran => false,
                Some(Err(TaskError::Cancelled)) => self.may_be_cancelled(it),
                Some(Err(TaskError::Expired)) => is_late,
                Some(Err(TaskError::Evicted)) => may_evict,
                Some(Err(TaskError::Discarded)) => may_discard,
                Some(Err(TaskError::Rejected(RejectReason::Stopped))) => is_stopped,
                Some(Err(_)) => may_be_full,
                None => {
                    ran || is_late
                        || may_evict
                        || self.may_be_cancelled(it)
                        || (may_discard && it.is_plain())
                }
            };
            ensure!(is_justified, "task {id} ended so for no reason");
        }
        for (tasks, succeeded) in &self.journal.scopes {
            let is_done = |&id: &usize| {
                !self.journal.tasks[id].runs.is_empty() && !self.program.tasks[id].panics
            };
            ensure!(
                tasks.iter().all(is_done) == *succeeded,
                "the scope of {tasks:?} misreported"
            );
        }
        Ok(())
    }

    fn counters(&self) -> Verdict {
        for (group, m) in &self.journal.metrics {
            let tasks = || {
                self.tasks()
                    .filter(|it| group.is_none() || it.task.group == *group)
            };
            let runs = |panics| {
                tasks()
                    .filter(|it| it.run().is_some() && it.task.panics == panics)
                    .count() as u64
            };
            let unrun = m.cancelled + m.expired + m.evicted + m.discarded + m.rejected;
            ensure!(
                (m.completed, m.panicked, m.pending, m.active) == (runs(false), runs(true), 0, 0)
                    && m.submitted == m.completed + m.panicked + unrun
                    && (tasks()
                        .filter(|it| !matches!(it.task.call, Call::After(_)))
                        .count()..=tasks().count())
                        .contains(&(m.submitted as usize)),
                "the counters of {group:?} are wrong"
            );
        }
        Ok(())
    }

    fn caps(&self) -> Verdict {
        for group in 0..self.program.groups.len() {
            for start in self.places(group).map(|span| span.from) {
                let running = self
                    .places(group)
                    .filter(|it| it.from <= start && start < it.to)
                    .count();
                let caps = self.caps_at(group, start.time, true);
                ensure!(
                    caps.iter().any(|&cap| running <= cap),
                    "group {group} passed its cap at {start:?}"
                );
            }
        }
        Ok(())
    }

    /// A first-in, first-out lane starts its queued tasks in order of arrival, helped or not.
    fn lane_order(&self) -> Verdict {
        for (group, terms) in self.program.groups.iter().enumerate() {
            let changes = |(op, ..): &(Op, _, _)| matches!(*op, Op::SetCap(id, _) if id == group);
            let is_lane = terms.cap == 1 && !self.journal.steps.iter().any(changes);
            if !is_lane || terms.queue != QueuePolicy::Fifo || terms.adaptive {
                continue;
            }
            let queued = || {
                self.members(group)
                    .filter(|it| it.is_plain() && it.run().is_some() && it.call.to < it.left())
            };
            for (a, b) in queued().flat_map(|a| queued().map(move |b| (a, b))) {
                ensure!(
                    a.call.to > b.call.from || a.left() < b.left(),
                    "task {} overtook task {}",
                    b.id,
                    a.id
                );
            }
        }
        Ok(())
    }

    fn idleness(&self) -> Verdict {
        for (op, wait, _) in &self.journal.steps {
            let Op::WaitIdle(group) = *op else { continue };
            let untimed = self
                .members(group)
                .filter(|it| !matches!(it.task.call, Call::After(_)));
            for it in untimed.filter(|it| it.call.to < wait.from) {
                ensure!(
                    it.record.drops[0] < wait.to,
                    "a wait for idleness missed task {}",
                    it.id
                );
            }
        }
        Ok(())
    }

    /// Once every thread sleeps, no queue is past its bound, and no task waits that could start.
    fn at_rest(&self, time: Duration) -> Verdict {
        let running = || {
            self.tasks()
                .filter_map(|it| Some((it.id, it.run()?)))
                .filter(|(_, run)| run.span.outlasts(time))
        };
        let has_free_worker = (0..self.program.workers)
            .any(|index| running().all(|(_, run)| run.worker != Some(index)));
        for (group, terms) in self.program.groups.iter().enumerate() {
            let waiting = || self.members(group).filter(|it| it.is_waiting(time));
            let bounds = self
                .journal
                .steps
                .iter()
                .filter_map(|(op, span, _)| match *op {
                    Op::SetBound(id, bound) if id == group && span.from.time <= time => Some(bound),
                    _ => None,
                });
            // A task may evict one that entered past the bound, and so take its place.
            let evicts = terms.rejection == RejectionPolicy::EvictLowest;
            let unbounded = self.members(group).filter(|it| evicts && !it.is_plain());
            let queued = waiting().filter(|it| it.is_plain()).count();
            let queued = queued.saturating_sub(unbounded.filter(|it| it.run().is_none()).count());
            let mut bounds = bounds.chain([terms.bound]);
            ensure!(
                bounds.any(|it| it == 0 || queued <= it),
                "group {group} is past its bound at {time:?}"
            );

            let taken = self.places(group).filter(|it| it.outlasts(time)).count();
            let has_place = self
                .caps_at(group, time, false)
                .iter()
                .all(|&cap| taken < cap);
            for it in waiting() {
                let id = it.id;
                ensure!(
                    !(has_place && has_free_worker),
                    "task {id} waits beside a free worker at {time:?}"
                );
                let waits_for_it = |op: &Op| {
                    *op == Op::Join(id) || matches!(op, Op::Scope(tasks) if tasks.contains(&id))
                };
                let mut steps = self.journal.steps.iter();
                let Some((op, _, waiter)) =
                    steps.find(|(op, span, _)| waits_for_it(op) && span.outlasts(time))
                else {
                    continue;
                };
                // A waiter that is inside another task can do nothing until that ends.
                let is_occupied =
                    running().any(|(_, run)| waiter.is_some_and(|it| run.within.contains(&it)));
                let is_on_worker =
                    running().any(|(id, run)| Some(id) == *waiter && run.worker.is_some());
                ensure!(
                    is_occupied || !(is_on_worker && has_place),
                    "task {id} is not helped at {time:?}"
                );
                let is_late = it.is_plain() && time - it.call.from.time >= terms.delay;
                ensure!(
                    is_occupied || !is_late,
                    "{op:?} outlasts its task's delay at {time:?}"
                );
            }
        }
        Ok(())
    }
}
