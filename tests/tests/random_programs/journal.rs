//! What happened, as seen from outside the pool. One thread runs at a time, so events have one order.

use std::fmt;
use std::time::Duration;

use millpond::{Metrics, RejectReason};

use crate::outcomes::Ending;
use crate::program::{Op, Program, Task};

/// A place in the order of events, and the virtual time there.
///
/// The clock moves only when every thread sleeps. So between two moments of different `time`, the
/// pool has done everything that it was going to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub tick: u32,
    pub time: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub from: Moment,
    pub to: Moment,
}

#[derive(Clone, Copy, Debug)]
pub struct Execution {
    pub span: Span,
    pub worker: Option<usize>,
    /// Whether it ran inside another task: inline, or because that one joined it.
    pub nested: bool,
    /// Whether it ran inside the call that handed it in.
    pub inline: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    /// The call that handed it in. `None` if its parent never ran.
    pub call: Option<Span>,
    pub executions: Vec<Execution>,
    pub drops: Vec<Moment>,
    /// What its handle, or a refused post, reported.
    pub ending: Option<Ending>,
    pub reason: Option<RejectReason>,
    /// When the ending was reported.
    pub reported: Option<Moment>,
    /// How often its panic reached the hook.
    pub hooked: usize,
    /// Whether its context said that it was cancelled as its run ended, if it had one.
    pub flagged: Option<bool>,
    /// While its wait for room went unpolled.
    pub unpolled: Option<Span>,
    /// Whether its wait for room was dropped, so that the pool never had it.
    pub withdrawn: bool,
}

#[derive(Clone, Debug, Default)]
pub struct TimerRecord {
    /// The call that scheduled it.
    pub call: Option<Span>,
    pub accepted: bool,
    pub runs: Vec<Execution>,
    pub drops: Vec<Moment>,
}

#[derive(Clone, Copy, Debug)]
pub struct ScopeRecord {
    /// From the end of its body until it returned.
    pub wait: Span,
    pub ending: Ending,
}

/// A client's step, or one that a task or a closure's drop took.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub op: Op,
    pub span: Span,
    /// What a cancel or a timed wait returned. True for the rest.
    pub succeeded: bool,
}

#[derive(Debug, Default)]
pub struct Journal {
    pub ticks: u32,
    pub tasks: Vec<Record>,
    pub timers: Vec<TimerRecord>,
    /// `None` if its owner never ran.
    pub scopes: Vec<Option<ScopeRecord>>,
    pub steps: Vec<Step>,
    /// Taken after the last `wait_idle`, and after shutdown.
    pub metrics: Vec<Metrics>,
}

impl Record {
    pub fn execution(&self) -> Option<Execution> {
        self.executions.first().copied()
    }

    /// From the end of its submission until it started or was dropped, if that came later.
    pub fn wait(&self) -> Option<Span> {
        let (from, to) = (self.call?.to, self.left()?);
        (from < to && self.reason.is_none()).then_some(Span { from, to })
    }

    /// The deadline of `task`, whose record this is.
    pub fn deadline(&self, task: &Task) -> Option<Duration> {
        Some(self.call?.from.time + task.deadline_in?)
    }

    /// When it was first seen to be out of the pool's hands.
    pub fn left(&self) -> Option<Moment> {
        let start = self.execution().map(|execution| execution.span.from);
        start.or(self.drops.first().copied())
    }
}

impl Span {
    /// Whether it was under way when every thread had gone to sleep at `time`.
    pub fn outlasts(&self, time: Duration) -> bool {
        self.from.time <= time && time < self.to.time
    }
}

impl Journal {
    pub fn new(program: &Program) -> Self {
        Self {
            tasks: vec![Record::default(); program.tasks.len()],
            timers: vec![TimerRecord::default(); program.timers.len()],
            scopes: vec![None; program.scopes.len()],
            ..Self::default()
        }
    }

    /// Every time at which anything can have happened. Each is a whole number of seconds.
    pub fn times(&self) -> impl Iterator<Item = Duration> + use<> {
        let end = self.steps.iter().map(|step| step.span.to.time).max();
        (0..=end.unwrap_or_default().as_secs()).map(Duration::from_secs)
    }

    /// Every run, of a task or of timed work.
    pub fn executions(&self) -> impl Iterator<Item = Execution> {
        let timed = self.timers.iter().flat_map(|timer| &timer.runs).copied();
        self.tasks.iter().filter_map(Record::execution).chain(timed)
    }

    /// Since when `worker` had been inside one task, when every thread had gone to sleep at `time`.
    pub fn busy_since(&self, worker: usize, time: Duration) -> Option<Duration> {
        let running = |run: &Execution| run.worker == Some(worker) && run.span.outlasts(time);
        let starts = self.executions().filter(running);
        starts.map(|run| run.span.from.time).min()
    }

    /// When `op` was first done with success.
    pub fn first(&self, op: Op) -> Option<Span> {
        let steps = self.steps.iter().filter(|it| it.op == op && it.succeeded);
        steps.map(|step| step.span).min_by_key(|span| span.from)
    }

    /// The time of the first stop.
    pub fn stopped_at(&self) -> Option<Duration> {
        self.stops().map(|stop| stop.from.time).min()
    }

    pub fn spans(&self, wanted: impl Fn(Op) -> bool) -> impl Iterator<Item = Span> {
        let steps = self.steps.iter().filter(move |step| wanted(step.op));
        steps.map(|step| step.span)
    }

    pub fn stops(&self) -> impl Iterator<Item = Span> {
        self.spans(|op| matches!(op, Op::Stop | Op::Shutdown | Op::ShutdownTimeout(_)))
    }
}

impl fmt::Debug for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}@{:?}", self.tick, self.time)
    }
}

impl fmt::Display for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (id, record) in self.tasks.iter().enumerate() {
            writeln!(f, "task {id}: {record:?}")?;
        }
        for (id, record) in self.timers.iter().enumerate() {
            writeln!(f, "timer {id}: {record:?}")?;
        }
        writeln!(f, "scopes: {:?}", self.scopes)?;
        for step in &self.steps {
            writeln!(f, "{step:?}")?;
        }
        write!(f, "{:?}", self.metrics)
    }
}

/// The error names the rule that was broken.
pub type Verdict = Result<(), String>;

macro_rules! ensure {
    ($holds:expr, $($violation:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($violation)+));
        }
    };
}
pub(crate) use ensure;
