//! A program: a pool, its groups, and a tree of tasks whose roots are the client threads.

use std::ops::Range;
use std::time::Duration;
use std::{fmt, iter};

use millpond::{Priority, QueuePolicy, RejectionPolicy, SchedulingPolicy};

pub const MAX_WORKERS: usize = 3;
/// The slots in each queue of the static scheduler.
pub const FIXED_CAPACITY: usize = 4;
/// How many cancel sources there are. Each after the first is a child of the one before it.
pub const SOURCES: usize = 3;

/// An index into [`Program::tasks`].
pub type Id = usize;
/// An index into [`Program::groups`], or `None` for the pool itself.
pub type Place = Option<usize>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Thread,
    Cpu,
    Static,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    pub kind: Kind,
    pub workers: usize,
    pub rules: Rules,
    pub scheduling: SchedulingPolicy,
    pub sharing: bool,
    pub drain: bool,
    pub spares: Option<usize>,
    pub overtake_after: Option<Duration>,
    /// Which of the pool's requests for a thread fail.
    pub refused_threads: Range<usize>,
    pub spurious_wakes: bool,
}

/// The settings that a pool and a group both have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    pub bound: usize,
    pub order: QueuePolicy,
    pub rejection: RejectionPolicy,
    pub max_delay: Option<Duration>,
    pub adaptive_lifo: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Group {
    pub parent: Place,
    pub made_by: MadeBy,
    pub cap: usize,
    pub weight: Option<u32>,
    pub rules: Rules,
}

/// Those with a key are looked up for each use, so they come and go during a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MadeBy {
    Build,
    Key,
    Lane,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub call: Call,
    pub place: Place,
    pub priority: Priority,
    pub pin: Option<usize>,
    pub deadline: Option<Duration>,
    pub budget: Option<Duration>,
    /// Which source its token is from.
    pub token: Option<usize>,
    pub allow_after_stop: bool,
    pub panics: bool,
    pub body: Vec<Op>,
}

/// How a task is started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    /// It is a thread outside the pool.
    Client,
    Post,
    TryPost,
    Submit,
    WhenReady,
    Future,
    After(Duration),
    /// Only its first run has the body.
    Every(Duration),
    Scoped,
    /// It is half of a fork, or an item of a loop or pipeline.
    Part,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Split {
    /// The free function `join`.
    Fork,
    Join,
    Loop,
    Pipeline,
}

/// A setting that can change while the pool runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    Threads,
    Cap(usize),
    /// A group's, or that of each of the pool's queues.
    Bound(Place),
}

/// A step of a task. One that needs a handle does nothing if the task no longer has it.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// Takes this long, and keeps its thread.
    Work(Duration),
    /// Awaits the pool's `sleep`, or just yields if the time is zero.
    Sleep(Duration),
    Checkpoint,
    Blocking(Vec<Op>),
    /// Holds the program's one lock.
    Locked(Vec<Op>),
    Start(Id),
    Join(Id),
    Await(Id),
    WaitTimeout(Id, Duration),
    Cancel(Id),
    /// Reads a `TaskSet` to its end, as a stream if the flag is set.
    Gather(Vec<Id>, bool),
    /// Cancels the scope after the last spawn if the flag is set.
    Scope(Vec<Id>, bool),
    Split(Split, Vec<Id>),
    CancelSource(usize),
    CancelAll(Place),
    Clear,
    Set(Setting, usize),
    WaitIdle(Place),
    Stop,
    Shutdown,
    ShutdownTimeout(Duration),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub seed: u64,
    pub setup: Setup,
    /// Each is followed by those inside it.
    pub groups: Vec<Group>,
    pub tasks: Vec<Task>,
}

impl Call {
    /// Whether the task needs a free slot to be accepted.
    pub fn is_bounded(self) -> bool {
        !self.is_timed() && !matches!(self, Self::Client | Self::Scoped | Self::Part)
    }

    pub fn is_timed(self) -> bool {
        matches!(self, Self::After(_) | Self::Every(_))
    }

    pub fn gives_handle(self) -> bool {
        matches!(self, Self::Submit | Self::WhenReady | Self::Future)
    }
}

impl Op {
    pub fn stops(&self) -> bool {
        matches!(self, Self::Stop | Self::Shutdown | Self::ShutdownTimeout(_))
    }

    pub fn cancels_token_of(&self, task: &Task) -> bool {
        matches!((self, task.token), (Self::CancelSource(source), Some(own)) if *source <= own)
    }
}

impl Program {
    /// The group at `place` and those around it, from the inside out.
    pub fn path(&self, place: Place) -> impl Iterator<Item = usize> {
        iter::successors(place, |&group| self.groups[group].parent)
    }

    pub fn is_within(&self, place: Place, outer: Place) -> bool {
        outer.is_none_or(|outer| self.path(place).any(|it| it == outer))
    }

    pub fn rules(&self, place: Place) -> Rules {
        place.map_or(self.setup.rules, |group| self.groups[group].rules)
    }

    pub fn clients(&self) -> impl Iterator<Item = Id> {
        (0..self.tasks.len()).filter(|&id| self.tasks[id].call == Call::Client)
    }

    /// The tasks that are still part of it, after shrinking.
    pub fn reachable(&self) -> Vec<Id> {
        fn visit(program: &Program, ops: &[Op], found: &mut Vec<Id>) {
            for op in ops {
                let ids = match op {
                    Op::Start(id) => std::slice::from_ref(id),
                    Op::Scope(ids, _) | Op::Split(_, ids) => ids,
                    Op::Blocking(ops) | Op::Locked(ops) => {
                        visit(program, ops, found);
                        continue;
                    }
                    _ => continue,
                };
                for &id in ids {
                    found.push(id);
                    visit(program, &program.tasks[id].body, found);
                }
            }
        }
        let mut found = Vec::new();
        visit(
            self,
            &Vec::from_iter(self.clients().map(Op::Start)),
            &mut found,
        );
        found
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?}", self.setup)?;
        let ids = self.reachable();
        for (index, group) in self.groups.iter().enumerate() {
            if (ids.iter()).any(|&id| self.is_within(self.tasks[id].place, Some(index))) {
                writeln!(f, "group {index}: {group:?}")?;
            }
        }
        for id in ids {
            let mut text = format!("{:?}", self.tasks[id]);
            for field in ["place", "pin", "deadline", "budget", "token"] {
                text = text.replace(&format!(" {field}: None,"), "");
            }
            for field in ["allow_after_stop", "panics"] {
                text = text.replace(&format!(" {field}: false,"), "");
            }
            writeln!(f, "{id}: {}", text.replace(" priority: Normal,", ""))?;
        }
        Ok(())
    }
}
