//! The rules of futures, held against the record of one run.

use std::time::Duration;

use millpond::{RejectionPolicy, TaskStatus};

use super::interpreter::{Journal, Record};
use super::program::{Op, Place, Program, Script, Step};
use crate::journal::{Span, Verdict, ensure};

pub fn check(program: &Program, journal: &Journal) -> Verdict {
    let see = |(id, (script, record)): (usize, (_, _))| {
        let record: &Record = record;
        Some(Seen {
            program,
            journal,
            id,
            script,
            record,
            call: record.call?,
        })
    };
    let all = program.futures.iter().zip(&journal.futures).enumerate();
    let all = Vec::from_iter(all.filter_map(see));
    for future in &all {
        future.polls()?;
        future.ending()?;
        future.death()?;
        future.waits()?;
    }
    counters(journal, &all)?;
    cap(program.setup.cap, &all)
}

/// A future that was spawned.
struct Seen<'a> {
    program: &'a Program,
    journal: &'a Journal,
    id: usize,
    script: &'a Script,
    record: &'a Record,
    call: Span,
}

impl Seen<'_> {
    /// They come one at a time, on the right worker, and then it is dropped once.
    fn polls(&self) -> Verdict {
        let (id, Record { polls, drops, .. }) = (self.id, self.record);
        ensure!(drops.len() == 1, "{id} was dropped {} times", drops.len());
        let next_events = polls.iter().skip(1).map(|it| it.0.from).chain([drops[0]]);
        for ((poll, worker), next) in polls.iter().zip(next_events) {
            ensure!(poll.to < next, "{id} was polled or dropped during a poll");
            ensure!(worker.is_some(), "{id} was polled off the workers");
            if let Place::Worker(own) = self.script.place {
                ensure!(*worker == Some(own), "{id} left its worker");
            }
        }
        Ok(())
    }

    /// It finished, or else something that it had reason to fear ended it.
    fn ending(&self) -> Verdict {
        use TaskStatus::{Cancelled, Completed, Discarded, Evicted, Expired, Panicked, Rejected};
        let (id, record, setup) = (self.id, self.record, self.program.setup);
        let dropped = record.drops[0];
        let came = |wanted: &dyn Fn(Op) -> bool| {
            (self.journal.ops.iter()).any(|&(op, span)| wanted(op) && span.from < dropped)
        };
        let is_unpolled = record.polls.is_empty();
        let was_stopped = came(&|op| op == Op::Stop);
        let may_be_refused = is_unpolled && (setup.bound > 0 || was_stopped);
        let is_possible = |status| match status {
            Completed => record.has_finished && !self.script.panics,
            Panicked => record.has_finished && self.script.panics,
            _ if record.has_finished => false,
            Cancelled => {
                was_stopped || came(&|op| self.is_doomed_by(op) || (is_unpolled && op == Op::Clear))
            }
            Expired => self.deadline().is_some_and(|at| at <= dropped.time),
            Discarded => may_be_refused && setup.rejection == RejectionPolicy::Discard,
            Evicted => may_be_refused && setup.rejection == RejectionPolicy::EvictLowest,
            _ => may_be_refused,
        };
        let all = [Completed, Panicked, Cancelled, Expired, Rejected];
        let is_explained =
            (record.reported).map_or_else(|| all.into_iter().any(is_possible), is_possible);
        ensure!(is_explained, "{id} had no cause to end as it did");
        Ok(())
    }

    /// Once it is dead, only a poll that was already under way may go on.
    fn death(&self) -> Verdict {
        let (id, Record { polls, drops, .. }) = (self.id, self.record);
        let is_prompt = !self.program.setup.has_work;
        for &(op, span) in &self.journal.ops {
            if self.is_doomed_by(op) && (self.call.to < span.from || op == Op::CancelToken) {
                let later = Vec::from_iter(polls.iter().filter(|it| it.0.from > span.to));
                let is_in_time = later.iter().all(|it| it.0.from.time == span.to.time);
                ensure!(later.len() <= 1 && is_in_time, "{id} ran on after {op:?}");
                // A token leaves the drop to a worker, and the others do it themselves.
                let last = polls.last().map_or(self.call.to, |it| it.0.to).max(span.to);
                let may_wait = op == Op::CancelToken && !is_prompt;
                ensure!(
                    may_wait || drops[0].time <= last.time,
                    "{id} outlived {op:?}"
                );
            }
        }
        if let Some(deadline) = self.deadline() {
            let is_in_time = polls.iter().all(|it| it.0.from.time < deadline);
            ensure!(is_in_time, "{id} was polled past its deadline");
            ensure!(
                !is_prompt || drops[0].time <= deadline,
                "{id} outlived its deadline"
            );
        }
        Ok(())
    }

    /// No wait ends early, nor late if the workers are free.
    fn waits(&self) -> Verdict {
        let (id, journal) = (self.id, self.journal);
        for (step, Span { from, to }) in self.script.steps.iter().zip(&self.record.steps) {
            let due = match step {
                Step::Yield | Step::Ring(_) => Some(from.time),
                Step::Sleep(duration) | Step::Work(duration) => Some(from.time + *duration),
                Step::Hear(bell) => journal.rings[*bell].map(|it| it.time.max(from.time)),
                Step::Gather(ids) => {
                    let ends = ids.iter().flat_map(|&id| &journal.futures[id].drops);
                    ends.map(|it| it.time).max()
                }
            };
            let may_be_late = self.program.setup.has_work;
            let is_on_time =
                due.is_some_and(|due| due == to.time || (may_be_late && due < to.time));
            ensure!(is_on_time, "{id} ended {step:?} at {to:?}, not at {due:?}");
        }
        Ok(())
    }

    fn is_doomed_by(&self, op: Op) -> bool {
        match op {
            Op::Cancel(id) => id == self.id,
            Op::CancelToken => self.script.token,
            Op::CancelGroup => self.script.place == Place::Group,
            Op::CancelAll => true,
            Op::Stop => !self.program.setup.drain,
            _ => false,
        }
    }

    fn deadline(&self) -> Option<Duration> {
        Some(self.call.from.time + self.script.deadline?)
    }
}

/// Each future is counted once, however often it was polled.
fn counters(journal: &Journal, all: &[Seen<'_>]) -> Verdict {
    let m = &journal.metrics;
    let finished = |panics| {
        let is_one = |it: &&Seen<'_>| it.record.has_finished && it.script.panics == panics;
        all.iter().filter(is_one).count() as u64
    };
    let unfinished = m.cancelled + m.expired + m.evicted + m.discarded + m.rejected;
    let counted = [
        m.submitted,
        m.completed + m.panicked + unfinished,
        m.completed,
        m.panicked,
    ];
    let seen = [
        all.len() as u64,
        all.len() as u64,
        finished(false),
        finished(true),
    ];
    ensure!(counted == seen, "counted {counted:?}, and saw {seen:?}");
    let left = (m.pending, m.active, journal.suspended);
    ensure!(left == (0, 0, 0), "pending, active and suspended: {left:?}");
    Ok(())
}

fn cap(cap: usize, all: &[Seen<'_>]) -> Verdict {
    let grouped = all.iter().filter(|it| it.script.place == Place::Group);
    let polls = Vec::from_iter(grouped.flat_map(|it| &it.record.polls).map(|it| it.0));
    for Span { from, .. } in &polls {
        let running = polls.iter().filter(|it| (it.from..it.to).contains(from));
        ensure!(
            cap == 0 || running.count() <= cap,
            "the cap was passed at {from:?}"
        );
    }
    Ok(())
}
