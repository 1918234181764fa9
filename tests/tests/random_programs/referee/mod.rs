//! Follows a run event by event, and keeps the first rule that it breaks.
//!
//! This file keeps the record. The rules are about [`starts`], [`endings`], [`controls`] such as a
//! stop, and the [`lulls`] in which every thread sleeps.

mod controls;
mod endings;
mod lulls;
mod starts;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use millpond::RejectReason;

pub use self::endings::Ending;
use crate::program::{Call, FIXED_CAPACITY, Id, Kind, Op, Place, Program, Setting, Task};

/// Notes a violation unless the condition holds.
macro_rules! ensure {
    ($referee:expr, $holds:expr, $($rule:tt)+) => {
        if !$holds {
            $referee.violation.get_or_init(|| (format!($($rule)+), $referee.now));
        }
    };
}
use ensure;

/// The virtual time of an event, and its place among all events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    time: Duration,
    tick: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Unborn,
    /// It has been handed in, and has not started.
    Waiting,
    Running,
    Suspended,
    Ended,
}

/// What a task that has begun is in the middle of.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Doing {
    #[default]
    Computing,
    /// Handing this task in, which may wait for room or run it inline.
    Calling(Id),
    Waiting(Vec<Id>, Wait),
    Sleeping(Duration),
    Yielding,
}

/// How a task waits for others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    Join,
    Until(Duration),
    /// For the next of a set. A task may give way during this wait, and the two below.
    Next,
    Scope,
    Split,
}

#[derive(Clone, Debug, Default)]
struct Record {
    state: State,
    doing: Doing,
    parent: Id,
    /// When the call that handed it in began, and when it returned.
    called: Moment,
    returned: Option<Moment>,
    /// When timed work is next due.
    due: Duration,
    /// When it started, or was dropped unstarted.
    left: Option<Moment>,
    worker: Option<usize>,
    runs: usize,
    /// Bounds on how much of its run budget it has used. Time that it gave away does not count, and
    /// it may have given way whenever it was not computing.
    least_run_time: Duration,
    most_run_time: Duration,
    drops: usize,
    panics_delivered: usize,
    refusal: Option<RejectReason>,
    reported: Option<Ending>,
    /// Why it may have ended, as things stood when its closure was dropped.
    causes: Vec<Ending>,
    /// Whether a task has waited for it, which lets it start out of turn.
    is_wanted: bool,
    /// Whether it started ahead of such a task in its group, and so perhaps on that one's behalf.
    is_in_the_way: bool,
    /// Whether it began before the call that handed it in returned, so perhaps on its caller.
    may_be_inline: bool,
    /// Whether it has been anywhere that could cost it its permit.
    has_paused: bool,
    has_passed_checkpoint: bool,
    blocking_depth: usize,
    /// A task that went ahead of it. That is no fault if it too is on its way out of the queue.
    passed_by: Option<Id>,
    /// Whether it must leave the queue before the clock moves.
    is_doomed: bool,
}

/// A step that acts on other tasks.
struct Control {
    op: Op,
    from: Moment,
    to: Option<Moment>,
}

/// The values that a setting has had. No limit is `usize::MAX`.
#[derive(Clone, Copy)]
struct Limit {
    current: usize,
    least: usize,
    most: usize,
}

pub struct Referee {
    program: Arc<Program>,
    records: Vec<Record>,
    controls: Vec<Control>,
    limits: BTreeMap<Setting, Limit>,
    now: Moment,
    /// Whether `blocking` may have let tasks of a serial pool overlap.
    has_blocked: bool,
    violation: OnceCell<(String, Moment)>,
    log: String,
}

impl Referee {
    pub fn new(program: &Arc<Program>) -> Self {
        let mut referee = Self {
            program: Arc::clone(program),
            records: vec![Record::default(); program.tasks.len()],
            controls: Vec::new(),
            limits: BTreeMap::new(),
            now: Moment::default(),
            has_blocked: false,
            violation: OnceCell::new(),
            log: String::new(),
        };
        referee.set_limit(Setting::Threads, program.setup.workers);
        referee.set_limit(Setting::Bound(None), program.setup.rules.bound);
        for (index, group) in program.groups.iter().enumerate() {
            referee.set_limit(Setting::Cap(index), group.cap);
            referee.set_limit(Setting::Bound(Some(index)), group.rules.bound);
        }
        referee
    }

    pub fn violation(&self) -> Option<String> {
        let (rule, at) = self.violation.get()?;
        Some(format!("{rule}, at {:?}", at.time))
    }

    /// Comes before each event.
    pub fn advance(&mut self, time: Duration) {
        if time > self.now.time {
            self.check_lull(time);
            for record in &mut self.records {
                record.passed_by = None;
                if record.state == State::Running {
                    record.most_run_time += time - self.now.time;
                    if record.doing == Doing::Computing {
                        record.least_run_time += time - self.now.time;
                    }
                }
            }
        }
        let tick = self.now.tick + 1;
        self.now = Moment { time, tick };
    }

    pub fn note(&mut self, id: Id, event: impl fmt::Debug) {
        if self.violation.get().is_none() {
            writeln!(self.log, "{:?} task {id}: {event:?}", self.now.time).unwrap();
        }
    }

    pub fn runs(&self, id: Id) -> usize {
        self.records[id].runs
    }

    pub fn begin_call(&mut self, parent: Id, id: Id) {
        self.set_doing(parent, Doing::Calling(id));
        let record = &mut self.records[id];
        (record.state, record.parent, record.called) = (State::Waiting, parent, self.now);
        if let Call::After(delay) | Call::Every(delay) = self.program.tasks[id].call {
            record.due = self.now.time + delay;
        }
    }

    pub fn end_call(&mut self, id: Id, refusal: Option<RejectReason>) {
        (self.records[id].returned, self.records[id].refusal) = (Some(self.now), refusal);
        if let Some(reason) = refusal {
            self.note(id, reason);
            self.check_refusal(id, reason);
        }
    }

    pub fn set_doing(&mut self, id: Id, doing: Doing) -> Moment {
        let record = &mut self.records[id];
        record.has_paused |= doing != Doing::Computing;
        record.doing = doing;
        self.check_exclusion(id);
        self.now
    }

    pub fn wait(&mut self, me: Id, ids: &[Id], wait: Wait) {
        self.set_doing(me, Doing::Waiting(ids.to_vec(), wait));
        for &id in ids {
            self.records[id].is_wanted |= self.program.tasks[me].call != Call::Client;
        }
    }

    pub fn block(&mut self, id: Id, begins: bool) {
        let record = &mut self.records[id];
        record.blocking_depth = record.blocking_depth + 2 * usize::from(begins) - 1;
        record.has_paused = true;
        self.has_blocked |= record.worker.is_some();
    }

    pub fn enter(&mut self, id: Id, worker: Option<usize>) {
        self.note(id, format_args!("runs on {worker:?}"));
        let record = &mut self.records[id];
        let before = std::mem::replace(&mut record.state, State::Running);
        record.worker = worker;
        if before == State::Waiting {
            (record.left, record.may_be_inline) = (Some(self.now), record.returned.is_none());
            self.check_start(id);
        }
        let may_run = matches!(before, State::Waiting | State::Suspended);
        ensure!(self, may_run, "task {id} ran while it was {before:?}");
        self.check_entry(id);
    }

    pub fn suspend(&mut self, id: Id) {
        self.note(id, State::Suspended);
        self.records[id].state = State::Suspended;
    }

    pub fn finish(&mut self, id: Id) {
        self.note(id, State::Ended);
        let record = &mut self.records[id];
        (record.state, record.runs) = (State::Ended, record.runs + 1);
        if let Call::Every(period) = self.program.tasks[id].call {
            record.state = State::Waiting;
            while record.due <= self.now.time {
                record.due += period;
            }
        }
        let is_busy = self.running().next().is_some();
        self.has_blocked &= is_busy;
    }

    fn set_limit(&mut self, setting: Setting, value: usize) {
        let current = match (value, self.program.setup.kind) {
            (0, Kind::Static) => FIXED_CAPACITY,
            (0, _) => usize::MAX,
            _ => value,
        };
        let before = self.limits.get(&setting);
        let least = before.map_or(current, |it| it.least.min(current));
        let most = before.map_or(current, |it| it.most.max(current));
        self.limits.insert(
            setting,
            Limit {
                current,
                least,
                most,
            },
        );
    }

    /// The tasks that have been handed in.
    fn tasks(&self) -> impl Iterator<Item = (Id, &Task, &Record)> {
        let pairs = self.program.tasks.iter().zip(&self.records).enumerate();
        let all = pairs.map(|(id, (task, record))| (id, task, record));
        all.filter(|(_, task, it)| it.state != State::Unborn && task.call != Call::Client)
    }

    fn running(&self) -> impl Iterator<Item = (Id, &Task, &Record)> {
        self.tasks().filter(|(.., it)| it.state == State::Running)
    }

    /// The tasks that are surely in a queue, once the clock is about to move.
    fn queued(&self) -> impl Iterator<Item = (Id, &Task, &Record)> {
        self.tasks().filter(|(_, task, it)| {
            let is_due = !task.call.is_timed() || it.due <= self.now.time;
            // A clear takes one run of periodic work, and nobody can tell which.
            let is_unsure = it.is_doomed && matches!(task.call, Call::Every(_));
            it.state == State::Waiting && it.returned.is_some() && is_due && !is_unsure
        })
    }

    fn is_within(&self, id: Id, place: Place) -> bool {
        self.program.is_within(self.program.tasks[id].place, place)
    }

    /// The task's parent, and so on up to its client.
    fn ancestors(&self, id: Id) -> impl Iterator<Item = Id> {
        let parent_of = |&id: &Id| {
            (self.program.tasks[id].call != Call::Client).then(|| self.records[id].parent)
        };
        std::iter::successors(parent_of(&id), parent_of)
    }

    fn has_begun(&self, wanted: impl Fn(&Op) -> bool) -> bool {
        self.controls.iter().any(|it| wanted(&it.op))
    }

    fn is_stopping(&self) -> bool {
        self.has_begun(Op::stops)
    }

    fn is_serial(&self) -> bool {
        let setup = &self.program.setup;
        setup.workers == 1 && self.limits[&Setting::Threads].most == 1
    }

    /// Whether a thread that gives up its permit is sure to find another to take it.
    fn has_spares(&self) -> bool {
        let setup = &self.program.setup;
        let is_unlimited = setup.spares.is_none() && setup.refused_threads.is_empty();
        setup.kind != Kind::Static && setup.workers > 1 && is_unlimited
    }

    /// When the task expires, if it has not begun.
    fn expiry(&self, id: Id) -> Option<Duration> {
        let (task, record) = (&self.program.tasks[id], &self.records[id]);
        let is_subject = task.call.is_bounded() && record.state != State::Suspended;
        let delay = self
            .program
            .rules(task.place)
            .max_delay
            .filter(|_| is_subject);
        let limit = task.deadline.into_iter().chain(delay).min()?;
        Some(record.called.time + limit)
    }

    fn is_token_cancelled(&self, id: Id) -> bool {
        self.has_begun(|op| op.cancels_token_of(&self.program.tasks[id]))
    }

    /// The bounds that the task needs room under: a group's, a pinned task's queue, or all queues.
    fn bounds(&self, id: Id) -> Vec<Bound> {
        let (task, setup) = (&self.program.tasks[id], &self.program.setup);
        let bound = |place, pin, queues| Bound {
            place,
            pin,
            queues,
            limit: self.limits[&Setting::Bound(place)],
        };
        let queues = if setup.kind == Kind::Cpu {
            1
        } else {
            setup.workers
        };
        match (task.place, task.pin) {
            (None, None) => vec![bound(None, None, queues)],
            (None, pin) => vec![bound(None, pin, 1)],
            (place, _) => {
                Vec::from_iter(self.program.path(place).map(|it| bound(Some(it), None, 1)))
            }
        }
    }

    /// Whether as many tasks as one of its bounds allows could be in the task's way.
    fn may_be_full(&self, id: Id, is_there: impl Fn(&Record) -> bool) -> bool {
        self.bounds(id).iter().any(|bound| {
            let rivals = self.tasks().filter(|&(other, task, record)| {
                let is_covered = bound.place.is_some() || task.place.is_none();
                let is_elsewhere =
                    bound.pin.is_some() && task.pin.is_some_and(|it| Some(it) != bound.pin);
                // The helpers of a loop are tasks too, and may stay queued after it.
                let is_there = matches!(task.call, Call::Part | Call::Every(_)) || is_there(record);
                other != id
                    && is_covered
                    && !is_elsewhere
                    && self.is_within(other, bound.place)
                    && is_there
            });
            let weights = rivals.map(|(_, task, _)| if task.call == Call::Part { 3 } else { 1 });
            let queues = if self.program.setup.sharing {
                bound.queues
            } else {
                1
            };
            weights.sum::<usize>() >= bound.limit.least.saturating_mul(queues)
        })
    }
}

struct Bound {
    place: Place,
    pin: Option<usize>,
    queues: usize,
    limit: Limit,
}

impl fmt::Display for Referee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A run that hangs beside a periodic timer has no end of events.
        (self.log.lines().take(300)).try_for_each(|line| writeln!(f, "{line}"))
    }
}
