//! Timed work runs when it is due, and never after it was cancelled or left behind by a stop.

use std::time::Duration;

use crate::journal::{Journal, TimerRecord, Verdict, ensure};
use crate::outcomes::Ending;
use crate::program::{Op, Program, Timed};

pub fn check(program: &Program, journal: &Journal) -> Verdict {
    cases(program, journal).try_for_each(|case| {
        let verdict = case.check();
        verdict.map_err(|rule| format!("timer {} {rule}", case.id))
    })
}

/// The endings that timed work adds to the counters, and how many more cancellations it may add.
pub fn endings(program: &Program, journal: &Journal) -> (Vec<Ending>, usize) {
    let (mut endings, mut optional) = (Vec::new(), 0);
    for case in cases(program, journal) {
        let TimerRecord { accepted, runs, .. } = case.record;
        endings.extend(runs.iter().map(|_| Ending::Completed));
        let last_end = runs.last().map(|run| run.span.to.time);
        if !accepted {
            endings.push(Ending::Rejected);
        } else if case.timed.periodic && journal.stopped_at() <= last_end {
            // Nothing says whether a stop during a run cancels the next.
            optional += 1;
        } else if case.timed.periodic || runs.is_empty() {
            endings.push(Ending::Cancelled);
        }
    }
    (endings, optional)
}

/// The timed work that was scheduled.
pub fn cases<'a>(program: &'a Program, journal: &'a Journal) -> impl Iterator<Item = Case<'a>> {
    let pairs = program.timers.iter().zip(&journal.timers).enumerate();
    pairs.filter_map(move |(id, (timed, record))| {
        Some(Case {
            journal,
            id,
            timed,
            record,
            scheduled: record.call?.from.time,
        })
    })
}

pub struct Case<'a> {
    journal: &'a Journal,
    pub id: usize,
    timed: &'a Timed,
    record: &'a TimerRecord,
    scheduled: Duration,
}

impl Case<'_> {
    /// When the run that follows the first `runs` is due. Missed ticks are skipped.
    fn due(&self, runs: usize) -> Option<Duration> {
        let Some(last) = self.record.runs[..runs].last() else {
            return Some(self.scheduled + self.timed.delay);
        };
        let mut ticks = (1..).map(|n| self.scheduled + self.timed.delay * n);
        (self.timed.periodic).then(|| ticks.find(|&tick| tick > last.span.to.time))?
    }

    /// Whether a run was due, and had not started, when every thread had gone to sleep at `time`.
    pub fn is_overdue(&self, time: Duration) -> bool {
        let runs = self.record.runs.iter();
        let started = runs.filter(|run| run.span.from.time <= time).count();
        self.due(started).is_some_and(|due| due <= time) && time < self.record.drops[0].time
    }

    fn check(&self) -> Verdict {
        let (record, stop) = (self.record, self.journal.stopped_at().unwrap());
        let drops = record.drops.len();
        ensure!(drops == 1, "had its closure dropped {drops} times");
        if !record.accepted {
            ensure!(stop <= self.scheduled, "was refused before any stop");
            ensure!(record.runs.is_empty(), "ran, though it was refused");
            return Ok(());
        }

        let cancel = self.journal.first(Op::CancelTimer { timer: self.id });
        for (earlier, run) in record.runs.iter().enumerate() {
            let (due, start) = (self.due(earlier), run.span.from.time);
            ensure!(due.is_some_and(|due| due <= start), "ran when not due");
            ensure!(due <= Some(stop), "ran, though it was not due at the stop");
            ensure!(run.worker.is_some(), "ran on a client's thread");
            ensure!(
                cancel.is_none_or(|cancel| self.timed.periodic && start <= cancel.to.time),
                "outlived a successful cancel"
            );
        }

        let Some(next) = self.due(record.runs.len()) else {
            return Ok(());
        };
        let dropped = record.drops[0].time;
        let ended = cancel.map_or(stop, |cancel| stop.min(cancel.from.time));
        ensure!(ended <= dropped, "was lost");
        let last_end = record.runs.last().map(|run| run.span.to.time);
        ensure!(
            next <= stop || Some(dropped) <= last_end.max(Some(ended)),
            "was kept after its end"
        );
        Ok(())
    }
}
