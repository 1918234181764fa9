//! Every task ends exactly once, for a reason, and its handle and the counters say how.

use std::time::Duration;

use millpond::{Metrics, RejectReason, RejectionPolicy, TaskError};

use super::{Referee, State, ensure};
use crate::program::{Call, Id, Op, Place};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Completed,
    Panicked,
    Cancelled,
    Expired,
    Evicted,
    Discarded,
    Rejected,
}

use Ending::{Cancelled, Completed, Discarded, Evicted, Expired, Panicked, Rejected};

impl Ending {
    pub const ALL: [Self; 7] = [
        Completed, Panicked, Cancelled, Expired, Evicted, Discarded, Rejected,
    ];

    fn of(result: &Result<(), TaskError>) -> Self {
        match result {
            Ok(()) => Completed,
            Err(TaskError::Panicked(_)) => Panicked,
            Err(TaskError::Cancelled) => Cancelled,
            Err(TaskError::Expired) => Expired,
            Err(TaskError::Evicted) => Evicted,
            Err(TaskError::Discarded) => Discarded,
            Err(TaskError::Rejected(_)) => Rejected,
            Err(other) => panic!("these tests do not know {other:?}"),
        }
    }

    /// The counters, in the order of [`ALL`](Self::ALL).
    fn counts(it: &Metrics) -> [u64; 7] {
        [
            it.completed,
            it.panicked,
            it.cancelled,
            it.expired,
            it.evicted,
            it.discarded,
            it.rejected,
        ]
    }
}

impl Referee {
    pub fn endings(&self) -> Vec<Ending> {
        self.records.iter().filter_map(|it| it.reported).collect()
    }

    pub fn drop_closure(&mut self, id: Id) {
        self.note(id, format_args!("is dropped"));
        let causes = Ending::ALL
            .into_iter()
            .filter(|&it| self.may_end(id, it))
            .collect();
        let record = &mut self.records[id];
        (record.state, record.drops, record.causes) = (State::Ended, record.drops + 1, causes);
        record.left.get_or_insert(self.now);
    }

    fn may_end(&self, id: Id, ending: Ending) -> bool {
        let (task, record) = (&self.program.tasks[id], &self.records[id]);
        let is_in_call = record.returned.is_none() && record.left.is_none();
        let policy = |id: Id| self.program.rules(self.program.tasks[id].place).rejection;
        let may_be_full = || {
            self.may_be_full(id, |it| {
                it.left.is_none_or(|at| at.time >= record.called.time)
            })
        };
        match ending {
            Completed => record.runs > 0 && !task.panics,
            Panicked => record.runs > 0 && task.panics,
            _ if record.runs > 0 => false,
            Cancelled => self.may_be_cancelled(id),
            Expired => {
                let delay = self.program.rules(task.place).max_delay;
                let mut limits = task.deadline.into_iter().chain(delay);
                limits.any(|it| record.called.time + it <= self.now.time)
            }
            Evicted => self.tasks().any(|(other, rival, it)| {
                // The task's joiner may be the one that drops it, just after the evicting call.
                let is_recent = it.returned.is_none_or(|at| at.time == self.now.time);
                let evicts = policy(other) == RejectionPolicy::EvictLowest && is_recent;
                evicts && (rival.priority > task.priority || rival.call == Call::Part)
            }),
            Discarded => {
                let discards = policy(id) == RejectionPolicy::Discard;
                is_in_call && discards && (self.is_stopping() || may_be_full())
            }
            Rejected => is_in_call && (self.is_stopping() || may_be_full()),
        }
    }

    pub(super) fn check_refusal(&self, id: Id, reason: RejectReason) {
        use RejectionPolicy::{Block, CallerRuns, Discard};
        let (task, record) = (&self.program.tasks[id], &self.records[id]);
        let is_capped = task.place.is_some();
        let must_queue = task.pin.is_some() || is_capped || task.call == Call::Future;
        let is_allowed = match (reason, task.call, self.program.rules(task.place).rejection) {
            (RejectReason::Cancelled | RejectReason::Expired, ..) => true,
            (RejectReason::Stopped, ..) if !self.is_stopping() || self.is_follow_up(id) => false,
            (RejectReason::QueueFull, ..) if !record.causes.contains(&Rejected) => false,
            (RejectReason::QueueFull, Call::WhenReady, _) => false,
            (_, Call::TryPost | Call::WhenReady | Call::After(_) | Call::Every(_), _) => true,
            (_, _, Discard) => false,
            (_, _, CallerRuns) | (RejectReason::QueueFull, _, Block) => must_queue,
            _ => true,
        };
        ensure!(
            self,
            is_allowed,
            "a refusal as {reason:?} of task {id} was against the rules"
        );
    }

    /// What its handle gave.
    pub fn report(&mut self, id: Id, result: &Result<(), TaskError>) {
        let ending = Ending::of(result);
        self.note(id, ending);
        let record = &self.records[id];
        ensure!(
            self,
            record.drops == 1,
            "task {id} resolved before its closure was dropped"
        );
        ensure!(
            self,
            record.causes.contains(&ending),
            "{ending:?} had no cause in task {id}"
        );
        self.records[id].reported = Some(ending);
    }

    /// What a scope, a loop or a pipeline gave.
    pub fn report_all(&mut self, ids: &[Id], result: &Result<(), TaskError>, was_cancelled: bool) {
        let ending = Ending::of(result);
        self.note(
            ids[0],
            format_args!("and the rest of {ids:?} are {ending:?}"),
        );
        let is_scope = self.program.tasks[ids[0]].call == Call::Scoped;
        let ended_so = |ending, id: Id| match is_scope {
            true => self.records[id].causes.contains(&ending),
            false if matches!(ending, Completed | Panicked) => self.may_end(id, ending),
            // The pool may drop a helper, though every item has run.
            false => self.may_be_cancelled(id) || ending != Cancelled || self.has_unrest(),
        };
        let any = |ending| ids.iter().any(|&id| ended_so(ending, id));
        let is_right = match ending {
            Completed => !was_cancelled && ids.iter().all(|&id| ended_so(Completed, id)),
            _ if any(Panicked) && is_scope => ending == Panicked,
            _ => any(ending) || was_cancelled && ending == Cancelled,
        };
        ensure!(
            self,
            is_right,
            "{ending:?} was the wrong result for {ids:?}"
        );
        self.end_parts(ids);
    }

    fn has_unrest(&self) -> bool {
        self.has_begun(|op| !matches!(op, Op::Set(..) | Op::WaitIdle(_)))
    }

    fn end_parts(&mut self, ids: &[Id]) {
        for &id in ids {
            let (is_part, record) = (self.program.tasks[id].call == Call::Part, &self.records[id]);
            let is_over = record.state == State::Ended || is_part && record.state == State::Waiting;
            ensure!(
                self,
                is_over,
                "task {id} outlived the call that it borrows from"
            );
            let record = &mut self.records[id];
            record.state = State::Ended;
            record.returned.get_or_insert(self.now);
            record.drops += usize::from(is_part);
        }
    }

    pub fn end_fork(&mut self, halves: &[Id]) {
        let have_run = halves.iter().all(|&id| self.records[id].runs == 1);
        ensure!(self, have_run, "a fork skipped one of {halves:?}");
        self.end_parts(halves);
    }

    pub fn end_pipeline(&mut self, parts: &[Id], sunk: &[usize], succeeded: bool) {
        let is_in_order = sunk.iter().copied().eq(0..sunk.len());
        let tasks = || parts.iter().map(|&id| &self.program.tasks[id]);
        let owed = tasks().take_while(|it| !it.panics).count();
        let rules = self.program.rules(self.program.tasks[parts[0]].place);
        let is_mortal = rules.max_delay.is_some()
            || tasks().any(|task| task.deadline.or(task.budget).is_some());
        let may_be_evicted = (self.bounds(parts[0]).iter()).any(|it| it.limit.least != usize::MAX);
        let may_stop_short = !succeeded && (self.has_unrest() || is_mortal || may_be_evicted);
        let is_whole = sunk.len() == owed || sunk.len() < owed && may_stop_short;
        ensure!(
            self,
            is_in_order && is_whole,
            "a pipeline sank {sunk:?} of {parts:?}"
        );
    }

    pub fn deliver_panic(&mut self, id: Id) {
        self.records[id].panics_delivered += 1;
    }

    pub fn end_timed_wait(&mut self, id: Id, limit: Duration, is_finished: bool) {
        let is_right = if is_finished {
            self.records[id].drops == 1
        } else {
            self.now.time >= limit
        };
        ensure!(
            self,
            is_right,
            "a timed wait for task {id} wrongly gave {is_finished}"
        );
    }

    pub fn wake(&mut self, id: Id, due: Duration, succeeded: bool) {
        let is_right = if succeeded {
            self.now.time >= due
        } else {
            self.is_stopping()
        };
        ensure!(self, is_right, "the sleep of task {id} ended early");
    }

    /// Comes once the pool has shut down, with its counters and those of its groups.
    pub fn close(&mut self, metrics: &[(Place, Metrics)]) {
        for (id, task, it) in self.tasks() {
            ensure!(
                self,
                it.drops == 1,
                "task {id} was dropped {} times",
                it.drops
            );
            if task.call != Call::Part && it.returned.is_some() {
                ensure!(self, !it.causes.is_empty(), "task {id} was lost");
                let panics = usize::from(it.causes == [Panicked]);
                ensure!(
                    self,
                    it.panics_delivered == panics,
                    "the panic of task {id} went astray"
                );
            }
        }
        for (place, metrics) in metrics {
            self.check_counters(*place, metrics);
        }
    }

    fn check_overruns(&self, place: Place, count: usize) {
        let (mut least, mut most) = (0, 0);
        for (id, task, record) in self.tasks() {
            let Some(budget) = task.budget.filter(|_| self.is_within(id, place)) else {
                continue;
            };
            if task.call == Call::Part {
                // How many tasks these make is up to the pool.
                most += 1_000;
            } else {
                least += usize::from(record.least_run_time > budget);
                most += usize::from(record.most_run_time > budget);
            }
        }
        let is_right = (least..=most).contains(&count);
        ensure!(self, is_right, "{count} overruns in {place:?} is wrong");
    }

    fn check_counters(&self, place: Place, metrics: &Metrics) {
        let counts = Ending::counts(metrics);
        let is_balanced = counts.iter().sum::<u64>() == metrics.submitted;
        let is_idle = (metrics.pending, metrics.active) == (0, 0);
        ensure!(
            self,
            is_balanced && is_idle,
            "the counters of {place:?} do not add up: {metrics:?}"
        );

        self.check_overruns(place, metrics.overran as usize);

        // Nobody is told how a posted task ended, so there may be several candidates for each.
        let (mut candidates, mut optional) = (Vec::new(), 0);
        for (id, task, it) in self.tasks().filter(|&(id, ..)| self.is_within(id, place)) {
            match task.call {
                // How many tasks these make is up to the pool.
                Call::Part => optional += 1_000,
                // Its wait for room was dropped.
                _ if it.returned.is_none() => {}
                // A clear may cancel a queued run. So may its end, and the next run too.
                Call::Every(_) => {
                    candidates.extend(vec![vec![Completed]; self.runs(id)]);
                    optional += 2 + self
                        .controls
                        .iter()
                        .filter(|it| self.clears(&it.op, id))
                        .count();
                }
                _ => candidates.push(it.reported.map_or(it.causes.clone(), |it| vec![it])),
            }
        }
        let is_all = (candidates.len()..=candidates.len() + optional)
            .contains(&(metrics.submitted as usize));
        ensure!(
            self,
            is_all,
            "the count of submissions to {place:?} is wrong: {metrics:?}"
        );
        for (ending, count) in Ending::ALL.into_iter().zip(counts) {
            let least = candidates.iter().filter(|it| **it == [ending]).count();
            let most = candidates.iter().filter(|it| it.contains(&ending)).count() + optional;
            let is_right = (least..=most).contains(&(count as usize));
            ensure!(
                self,
                is_right,
                "the count of {ending:?} in {place:?} is wrong: {metrics:?}"
            );
        }
    }
}
