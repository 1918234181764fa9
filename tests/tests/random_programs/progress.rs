//! Nobody is left waiting while what they wait for is possible.
//!
//! The clock moves only when every thread sleeps, so whoever is still waiting then needs an excuse.
//! A lost wake shows here even if a later event happens to mend it.

use std::time::Duration;

use crate::journal::{Journal, Span, Verdict, ensure};
use crate::program::{Kind, Op, Program};
use crate::queues::Queues;
use crate::timers;

pub fn check(program: &Program, journal: &Journal) -> Verdict {
    journal.times().try_for_each(|time| {
        let lull = Lull {
            program,
            journal,
            queues: Queues { program, journal },
            time,
        };
        lull.check().map_err(|rule| format!("at {time:?}, {rule}"))
    })
}

/// The pool, when every thread had gone to sleep at `time`.
struct Lull<'a> {
    program: &'a Program,
    journal: &'a Journal,
    queues: Queues<'a>,
    time: Duration,
}

impl Lull<'_> {
    fn check(&self) -> Verdict {
        self.check_queued_tasks()?;
        self.check_expired_tasks()?;
        self.check_timers()?;
        self.check_producers()?;
        self.check_joiners()?;
        self.check_scope_owners()
    }

    fn workers(&self) -> impl Iterator<Item = usize> {
        0..self.program.setup.workers
    }

    fn is_busy(&self, worker: usize) -> bool {
        self.journal.busy_since(worker, self.time).is_some()
    }

    fn is_hosted(&self) -> bool {
        self.program.setup.kind != Kind::Static
    }

    fn lasts(&self, span: Option<Span>) -> bool {
        span.is_some_and(|span| span.outlasts(self.time))
    }

    /// The deadline of task `id`, if it has passed.
    fn expiry(&self, id: usize) -> Option<Duration> {
        let deadline = self.journal.tasks[id].deadline(&self.program.tasks[id]);
        deadline.filter(|&deadline| deadline <= self.time)
    }

    /// Whether task `id` can no longer start, in a way that the pool must notice for a waiter.
    fn is_dead(&self, id: usize) -> bool {
        let watched = self.is_hosted() && self.program.tasks[id].token;
        let cancel = self.journal.first(Op::CancelToken).filter(|_| watched);
        self.expiry(id).is_some() || cancel.is_some_and(|cancel| cancel.from.time <= self.time)
    }

    /// Whether task `id` is running, or is queued and may yet run.
    fn is_worth_waiting_for(&self, id: usize) -> bool {
        let record = &self.journal.tasks[id];
        self.lasts(record.execution().map(|run| run.span))
            || self.lasts(record.wait()) && !self.is_dead(id)
    }

    fn check_queued_tasks(&self) -> Verdict {
        let (setup, busy) = (&self.program.setup, |worker| self.is_busy(worker));
        for (id, task) in self.queues.waiting(self.time) {
            let excused = match setup.pin(task) {
                Some(worker) => busy(worker),
                None if setup.sharing => self.workers().all(busy),
                None => self.workers().any(busy),
            };
            ensure!(excused, "task {id} waited while a worker slept");
        }
        Ok(())
    }

    fn check_expired_tasks(&self) -> Verdict {
        for (id, _) in self.queues.waiting(self.time) {
            let Some(expiry) = self.expiry(id).filter(|_| self.program.setup.sharing) else {
                continue;
            };
            let had_no_chance = |worker| {
                let since = self.journal.busy_since(worker, self.time);
                since.is_some_and(|since| since <= expiry)
            };
            ensure!(
                self.workers().all(had_no_chance),
                "task {id} stayed queued, though a worker had been between tasks since it expired"
            );
        }
        Ok(())
    }

    fn check_timers(&self) -> Verdict {
        for timer in timers::cases(self.program, self.journal) {
            ensure!(
                !timer.is_overdue(self.time) || self.workers().all(|worker| self.is_busy(worker)),
                "timer {} was overdue while a worker slept",
                timer.id
            );
        }
        Ok(())
    }

    /// How many places are taken by live tasks, or may be held back for futures that nobody polls.
    fn places_taken(&self) -> usize {
        let tasks = self.journal.tasks.iter();
        let unpolled = tasks.filter(|task| self.lasts(task.unpolled)).count();
        let out_of_work = !self.workers().any(|worker| self.is_busy(worker));
        let unpolled = if out_of_work { 0 } else { unpolled };
        // The first in line sheds the dead, and may be such a future.
        let queued = self.queues.waiting(self.time);
        unpolled
            + queued
                .filter(|&(id, _)| unpolled > 0 || !self.is_dead(id))
                .count()
    }

    fn check_producers(&self) -> Verdict {
        let stopped = self.journal.stopped_at().is_some_and(|at| at <= self.time);
        for (id, task, record) in self.queues.tasks() {
            let inline = record.execution().is_some_and(|run| run.inline);
            let running = inline && self.lasts(record.execution().map(|run| run.span));
            if !self.lasts(record.call) || self.lasts(record.unpolled) || running {
                continue;
            }
            ensure!(!self.is_dead(id), "dead task {id} waited for room");
            ensure!(
                !stopped || task.allow_after_stop,
                "task {id} waited for room in a stopped pool"
            );
            ensure!(
                self.places_taken() >= self.queues.crowd(task, self.time),
                "task {id} waited for room that was there"
            );
        }
        Ok(())
    }

    fn check_joiners(&self) -> Verdict {
        for step in &self.journal.steps {
            let id = match step.op {
                Op::Join(id) | Op::WaitTimeout(id, _) => id,
                Op::Await(id) if self.is_hosted() => id,
                _ => continue,
            };
            ensure!(
                !step.span.outlasts(self.time) || self.is_worth_waiting_for(id),
                "{:?} waited for nothing",
                step.op
            );
        }
        Ok(())
    }

    fn check_scope_owners(&self) -> Verdict {
        let scopes = self.program.scopes.iter().zip(&self.journal.scopes);
        for (id, (scope, record)) in scopes.enumerate() {
            let mut tasks = scope.tasks.clone();
            ensure!(
                !self.lasts(record.map(|record| record.wait))
                    || tasks.any(|task| self.is_worth_waiting_for(task)),
                "the owner of scope {id} waited for nothing"
            );
        }
        Ok(())
    }
}
