//! Every task ends exactly once, for a reason, and its handle and the counters say how.

use std::time::Duration;

use millpond::{Metrics, QueuePolicy, RejectReason, RejectionPolicy, TaskError};

use crate::journal::{Journal, Moment, Record, Span, Verdict, ensure};
use crate::program::{Body, Call, Op, Program, Task};
use crate::{scopes, timers};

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

impl Ending {
    pub const ALL: [Self; 7] = [
        Self::Completed,
        Self::Panicked,
        Self::Cancelled,
        Self::Expired,
        Self::Evicted,
        Self::Discarded,
        Self::Rejected,
    ];

    pub fn of(error: &TaskError) -> Self {
        match error {
            TaskError::Panicked(_) => Self::Panicked,
            TaskError::Cancelled => Self::Cancelled,
            TaskError::Expired => Self::Expired,
            TaskError::Evicted => Self::Evicted,
            TaskError::Discarded => Self::Discarded,
            TaskError::Rejected(_) => Self::Rejected,
            other => panic!("these tests do not know {other:?}"),
        }
    }

    fn count_in(self, metrics: &Metrics) -> usize {
        (match self {
            Self::Completed => metrics.completed,
            Self::Panicked => metrics.panicked,
            Self::Cancelled => metrics.cancelled,
            Self::Expired => metrics.expired,
            Self::Evicted => metrics.evicted,
            Self::Discarded => metrics.discarded,
            Self::Rejected => metrics.rejected,
        }) as usize
    }
}

pub fn check(program: &Program, journal: &Journal) -> Verdict {
    let mut endings = vec![Vec::new(); journal.tasks.len()];
    let mut overruns = 0;
    for (id, record) in journal.tasks.iter().enumerate() {
        let Some(call) = record.call else { continue };
        let case = Case {
            program,
            journal,
            id,
            task: &program.tasks[id],
            record,
            call,
        };
        endings[id] = case.check().map_err(|rule| format!("task {id} {rule}"))?;
        overruns += u64::from(case.overran());
    }
    scopes::check(program, journal, &endings)?;

    endings.retain(|candidates| !candidates.is_empty());
    let (timed, optional) = timers::endings(program, journal);
    endings.extend(timed.into_iter().map(|ending| vec![ending]));
    journal.metrics.iter().try_for_each(|metrics| {
        ensure!(metrics.overran == overruns, "{overruns} tasks overran");
        let surplus = (metrics.submitted as usize).saturating_sub(endings.len());
        let cancelled = vec![vec![Ending::Cancelled]; surplus.min(optional)];
        check_counters(metrics, &[&endings[..], &cancelled].concat())
    })
}

/// Nobody is told how a posted or detached task ended, so it may have several `candidates`.
fn check_counters(metrics: &Metrics, candidates: &[Vec<Ending>]) -> Verdict {
    let handed_in = candidates.len();
    let ended: usize = Ending::ALL.iter().map(|e| e.count_in(metrics)).sum();
    ensure!(
        (metrics.submitted as usize, ended) == (handed_in, handed_in),
        "{handed_in} tasks were handed in, but the counters have {} and {ended} endings",
        metrics.submitted
    );
    ensure!(
        (metrics.pending, metrics.active) == (0, 0),
        "an idle pool counts tasks as pending or active"
    );
    for ending in Ending::ALL {
        let surely = candidates.iter().filter(|c| **c == [ending]).count();
        let at_most = candidates.iter().filter(|c| c.contains(&ending)).count();
        ensure!(
            (surely..=at_most).contains(&ending.count_in(metrics)),
            "the counter of {ending:?} is outside {surely}..={at_most}"
        );
    }
    Ok(())
}

/// One task that was handed in.
struct Case<'a> {
    program: &'a Program,
    journal: &'a Journal,
    id: usize,
    task: &'a Task,
    record: &'a Record,
    call: Span,
}

impl Case<'_> {
    /// Returns the endings that it may have had: none, if the pool never had it.
    fn check(&self) -> Result<Vec<Ending>, String> {
        let record = self.record;
        let (drops, runs) = (record.drops.len(), record.executions.len());
        ensure!(drops == 1, "had its closure dropped {drops} times");
        ensure!(runs <= 1, "ran {runs} times");
        if record.withdrawn {
            ensure!(runs == 0, "ran, though its wait for room was dropped");
            return Ok(Vec::new());
        }

        let mut endings = Vec::from(Ending::ALL);
        endings.retain(|&ending| self.may_end(ending, record.drops[0]));
        ensure!(!endings.is_empty(), "was lost");
        if let Some(reported) = record.ending {
            ensure!(endings.contains(&reported), "is {reported:?} without cause");
            endings = vec![reported];
        }

        let unread_panic = endings == [Ending::Panicked] && record.ending.is_none();
        ensure!(
            record.hooked == usize::from(unread_panic),
            "reached the panic hook {} times",
            record.hooked
        );
        ensure!(
            record.reported.is_none_or(|at| record.drops[0] < at),
            "was resolved before its closure was dropped"
        );
        self.check_refusal()?;
        self.check_start()?;
        self.check_flag()?;
        self.check_waits()?;
        Ok(endings)
    }

    /// Whether `ending` had a cause by the time the closure was dropped.
    fn may_end(&self, ending: Ending, dropped: Moment) -> bool {
        let (setup, task) = (&self.program.setup, self.task);
        let ran = self.record.execution().is_some();
        let under_policy = matches!(task.call, Call::Post | Call::Submit);
        match ending {
            Ending::Completed => ran && task.body != Body::Panic,
            Ending::Panicked => ran && task.body == Body::Panic,
            _ if ran => false,
            Ending::Cancelled => self.journal.steps.iter().any(|step| {
                let overlaps = step.span.to > self.call.from;
                step.span.from < dropped
                    && match step.op {
                        Op::Cancel(id) => id == self.id && step.succeeded,
                        Op::CancelScope { scope } => {
                            self.program.scopes[scope].tasks.contains(&self.id)
                        }
                        Op::CancelToken => task.token,
                        Op::Clear | Op::CancelAll => overlaps,
                        Op::Stop | Op::Shutdown | Op::ShutdownTimeout(_) => !setup.drain,
                        _ => false,
                    }
            }),
            Ending::Expired => self.deadline().is_some_and(|at| at <= dropped.time),
            Ending::Evicted => {
                let mut others = self.program.tasks.iter().zip(&self.journal.tasks);
                setup.rejection == RejectionPolicy::EvictLowest
                    && setup.queue == QueuePolicy::Priority
                    && others.any(|(other, record)| {
                        let during = |call: Span| call.from < dropped && dropped < call.to;
                        other.priority > task.priority && record.call.is_some_and(during)
                    })
            }
            Ending::Discarded => {
                setup.rejection == RejectionPolicy::Discard
                    && under_policy
                    && dropped < self.call.to
            }
            Ending::Rejected if task.call == Call::Spawn => {
                setup.pin(task).is_some() && dropped < self.call.to
            }
            Ending::Rejected => self.record.reason.is_some(),
        }
    }

    fn deadline(&self) -> Option<Duration> {
        self.record.deadline(self.task)
    }

    /// When its run budget was spent, if it ran with one.
    fn budget_end(&self) -> Option<Duration> {
        Some(self.record.execution()?.span.from.time + self.task.run_budget?)
    }

    fn overran(&self) -> bool {
        (self.budget_end()).is_some_and(|end| end < self.record.drops[0].time)
    }

    /// What its context told it.
    fn check_flag(&self) -> Verdict {
        let (Some(flagged), Some(run)) = (self.record.flagged, self.record.execution()) else {
            return Ok(());
        };
        let end = run.span.to.time;
        let mut limits = self.budget_end().into_iter().chain(self.deadline());
        let out_of_time = limits.any(|limit| limit <= end);
        let mut cancels = self.journal.spans(|op| match op {
            Op::Cancel(id) => id == self.id,
            Op::CancelToken => self.task.token,
            Op::CancelAll => true,
            Op::Stop | Op::Shutdown | Op::ShutdownTimeout(_) => !self.program.setup.drain,
            _ => false,
        });
        let cancelled = cancels.any(|cancel| cancel.from.time <= end);
        ensure!(flagged || !out_of_time, "was not told that its time was up");
        ensure!(
            !flagged || out_of_time || cancelled,
            "was flagged without cause"
        );
        Ok(())
    }

    fn check_refusal(&self) -> Verdict {
        use RejectionPolicy::{Block, CallerRuns, Discard};
        let (setup, task) = (&self.program.setup, self.task);
        let Some(reason) = self.record.reason else {
            return Ok(());
        };
        let pinned = setup.pin(task).is_some();
        let allowed = match (reason, task.call, setup.rejection) {
            (RejectReason::Cancelled | RejectReason::Expired, ..) => true,
            (RejectReason::QueueFull, Call::SubmitWhenReady(_), _) => false,
            (_, Call::TryPost | Call::SubmitWhenReady(_), _) => true,
            (_, _, Discard) => false,
            (_, _, CallerRuns) | (RejectReason::QueueFull, _, Block) => pinned,
            _ => true,
        };
        ensure!(allowed, "was refused as {reason} against the policy");
        let stopping = self.journal.stops().any(|stop| stop.from < self.call.to);
        ensure!(
            reason != RejectReason::Stopped || stopping,
            "was refused as stopped before any stop"
        );
        ensure!(reason != RejectReason::NotStarted, "found no started pool");
        Ok(())
    }

    fn check_start(&self) -> Verdict {
        let (setup, task, journal) = (&self.program.setup, self.task, self.journal);
        let Some(execution) = self.record.execution() else {
            return Ok(());
        };
        let start = execution.span.from;
        ensure!(
            self.deadline().is_none_or(|deadline| start.time < deadline),
            "started after its deadline"
        );
        let mut cancels = journal.spans(|op| op == Op::CancelToken && task.token);
        ensure!(
            !cancels.any(|cancel| cancel.to < self.call.from || cancel.to.time < start.time),
            "started after its token was cancelled"
        );
        let mut clears = journal.spans(|op| match op {
            Op::Clear | Op::CancelAll => true,
            Op::Stop | Op::Shutdown => !setup.drain,
            _ => false,
        });
        ensure!(
            !clears.any(|clear| self.call.to < clear.from && clear.to.time < start.time),
            "survived a clear"
        );
        ensure!(
            setup
                .pin(task)
                .is_none_or(|pin| execution.worker == Some(pin)),
            "ran away from the worker it is pinned to"
        );

        if execution.inline {
            let allowed = match setup.rejection {
                RejectionPolicy::CallerRuns => true,
                RejectionPolicy::Block => execution.worker.is_some(),
                _ => false,
            };
            let under_policy = matches!(task.call, Call::Post | Call::Submit);
            let scoped = task.call == Call::Spawn;
            ensure!(
                scoped || allowed && under_policy,
                "ran inline against the policy"
            );
            return Ok(());
        }
        ensure!(execution.worker.is_some(), "ran on a client's thread");
        let late = journal.stops().any(|stop| stop.to < self.call.from);
        ensure!(
            !late || task.allow_after_stop && setup.drain,
            "was admitted after a stop"
        );
        Ok(())
    }

    /// What clients learnt from cancelling it and from waiting.
    fn check_waits(&self) -> Verdict {
        let record = self.record;
        let dropped = record.drops[0];
        for step in &self.journal.steps {
            let Span { from, to } = step.span;
            match step.op {
                Op::Cancel(id) if id == self.id && step.succeeded => {
                    let cancelled = record.ending.is_none_or(|e| e == Ending::Cancelled);
                    ensure!(
                        cancelled && record.execution().is_none() && dropped < to,
                        "outlived a successful cancel"
                    );
                }
                Op::Cancel(id) if id == self.id => {
                    ensure!(
                        record.left().is_some_and(|left| left.time <= to.time),
                        "could not be cancelled, though it was waiting"
                    );
                }
                Op::Join(id) | Op::Await(id) if id == self.id => {
                    ensure!(to.time == from.time.max(dropped.time), "was joined late");
                }
                Op::WaitTimeout(id, limit) if id == self.id => {
                    let end = (from.time + limit).min(dropped.time.max(from.time));
                    ensure!(to.time == end, "ended a timed wait at the wrong time");
                    ensure!(
                        if step.succeeded {
                            dropped < to
                        } else {
                            to.time <= dropped.time
                        },
                        "gave a timed wait the wrong answer"
                    );
                }
                Op::WaitIdle | Op::Shutdown | Op::ShutdownTimeout(_) if step.succeeded => {
                    let queued = record.execution().filter(|execution| !execution.inline);
                    let covered = step.op != Op::WaitIdle || self.call.to < from;
                    ensure!(
                        !covered || queued.is_none_or(|execution| execution.span.to < to),
                        "was unfinished when {:?} returned",
                        step.op
                    );
                }
                _ => {}
            }
        }
        Ok(())
    }
}
