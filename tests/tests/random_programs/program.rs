//! What a seed asks of a pool. No program can deadlock a correct one.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use millpond::{Priority, QueuePolicy, RejectionPolicy, SchedulingPolicy};
use oorandom::Rand32;

/// The room in each queue of the static scheduler.
pub const FIXED_CAPACITY: usize = 4;
pub const MAX_WORKERS: usize = 3;
pub const MAX_TIMERS: usize = 3;
/// Every duration in a program is a whole number of seconds, and none is longer than this.
pub const LONGEST: Duration = Duration::from_secs(3);
/// How many runs of periodic work take time. If all did, the pool might never be idle.
pub const SLOW_RUNS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Hosted,
    Static,
    Cpu,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub kind: Kind,
    pub workers: usize,
    pub max_queue_size: usize,
    pub queue: QueuePolicy,
    pub scheduling: SchedulingPolicy,
    pub rejection: RejectionPolicy,
    pub sharing: bool,
    pub drain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Post,
    TryPost,
    Submit,
    SubmitWhenReady(Polling),
    /// `spawn_with`, in the scope that lists the task.
    Spawn,
}

/// How a client treats a future that has found no room.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Polling {
    Prompt,
    /// Leaves it unpolled for this long, and then awaits it.
    Late(Duration),
    /// Leaves it unpolled for this long, and then drops it.
    Never(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Body {
    Return,
    Sleep(Duration),
    Panic,
    /// Hands in another task, and joins it if that gives a handle.
    Nest(usize),
    /// Owns a scope.
    Scope(usize),
    Stop,
}

#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub call: Call,
    pub body: Body,
    pub priority: Priority,
    pub affinity: Option<usize>,
    pub deadline_in: Option<Duration>,
    pub run_budget: Option<Duration>,
    /// Whether it carries the program's one cancel token.
    pub token: bool,
    pub allow_after_stop: bool,
    /// The step that dropping its closure takes. It takes no time.
    pub on_drop: Option<Op>,
}

#[derive(Clone, Copy, Debug)]
pub struct Timed {
    /// Also the period.
    pub delay: Duration,
    pub periodic: bool,
    pub run_time: Duration,
}

#[derive(Clone, Debug)]
pub struct Scope {
    pub tasks: Range<usize>,
    /// How many tasks its body spawns before it cancels the scope, if it does.
    pub cancel_after: Option<usize>,
}

/// One step of a client. The numbers are tasks, unless named.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    HandIn(usize),
    Join(usize),
    Await(usize),
    WaitTimeout(usize, Duration),
    Cancel(usize),
    Detach(usize),
    Schedule {
        timer: usize,
    },
    CancelTimer {
        timer: usize,
    },
    Scope {
        scope: usize,
    },
    /// Only ever taken by that scope's body.
    CancelScope {
        scope: usize,
    },
    Metrics,
    CancelToken,
    Clear,
    CancelAll,
    Resize {
        worker: usize,
        bound: usize,
    },
    Sleep(Duration),
    WaitIdle,
    Stop,
    Shutdown,
    ShutdownTimeout(Duration),
}

#[derive(Clone, Debug)]
pub struct Program {
    pub setup: Setup,
    pub tasks: Vec<Task>,
    pub timers: Vec<Timed>,
    pub scopes: Vec<Scope>,
    pub clients: Vec<Vec<Op>>,
    /// Whether the pool must go idle by itself. A shutdown wakes workers, and could hide a lost wake.
    pub waits_idle: bool,
}

/// Who hands a task in, which limits what the task may do.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Client,
    Task,
    ClientScope,
    TaskScope,
    Drop,
}

impl Setup {
    pub fn queues(&self) -> usize {
        if self.kind == Kind::Cpu {
            1
        } else {
            self.workers
        }
    }

    /// How many tasks a queue holds when its bound is set to `bound`.
    pub fn room(&self, bound: usize) -> usize {
        match (bound, self.kind) {
            (0, Kind::Static) => FIXED_CAPACITY,
            (0, _) => usize::MAX,
            _ => bound,
        }
    }

    /// The worker that `task` is pinned to.
    pub fn pin(&self, task: &Task) -> Option<usize> {
        use SchedulingPolicy::{Affinity, AffinityThenLeastLoaded};
        let honoured = matches!(self.scheduling, Affinity | AffinityThenLeastLoaded);
        let affinity = task.affinity.filter(|_| honoured && self.kind != Kind::Cpu);
        affinity.map(|index| index % self.workers)
    }

    /// The queue that `task` must go to, if there is only one it can.
    pub fn queue_of(&self, task: &Task) -> Option<usize> {
        self.pin(task).or((self.queues() == 1).then_some(0))
    }
}

impl Program {
    pub fn generate(kind: Kind, seed: u64) -> Self {
        // A stream of its own, or the program would be correlated with its schedule.
        let mut dice = Dice(Rand32::new_inc(seed, 0x6d69_6c6c));
        let mut program = Self {
            setup: dice.setup(kind),
            tasks: Vec::new(),
            timers: Vec::new(),
            scopes: Vec::new(),
            clients: Vec::new(),
            waits_idle: dice.one_in(2),
        };
        // Calm programs leave few excuses for a missing task, so the rules bite hardest on them.
        let calm = dice.one_in(3);
        let clients = 1 + dice.below(3);
        for _ in 0..clients {
            let mut handles = Vec::new();
            let length = 2 + dice.below(24 / clients);
            let ops = (0..length).map(|_| program.op(&mut dice, calm, &mut handles));
            let ops = ops.collect();
            program.clients.push(ops);
        }
        program
    }

    fn op(&mut self, dice: &mut Dice, calm: bool, handles: &mut Vec<usize>) -> Op {
        let per_worker = self.setup.kind != Kind::Cpu;
        let held = (!handles.is_empty()).then(|| dice.below(handles.len()));
        let timers = self.timers.len();
        match (dice.below(if calm { 40 } else { 54 }), held) {
            (0..=2, Some(held)) => Op::Join(handles.remove(held)),
            (3..=4, Some(held)) => Op::Await(handles.remove(held)),
            (5, Some(held)) => Op::WaitTimeout(handles[held], dice.duration()),
            (6, Some(held)) => Op::Detach(handles.remove(held)),
            (7..=9, _) => Op::Sleep(dice.duration()),
            (10, _) => Op::WaitIdle,
            (11..=12, _) if per_worker && timers < MAX_TIMERS => self.add_timer(dice),
            (13, _) if timers > 0 => Op::CancelTimer {
                timer: dice.below(timers),
            },
            (14..=15, _) if self.setup.kind == Kind::Hosted => Op::Scope {
                scope: self.add_scope(dice, calm, Origin::ClientScope),
            },
            (40..=44, Some(held)) => Op::Cancel(handles[held]),
            (45, _) => Op::CancelToken,
            (46, _) if per_worker => Op::Clear,
            (47, _) => Op::CancelAll,
            (48..=50, _) if per_worker => Op::Resize {
                worker: dice.below(self.setup.workers),
                bound: dice.below(FIXED_CAPACITY),
            },
            (51, _) => Op::Stop,
            (52, _) => {
                let limit = dice.duration();
                dice.pick(&[Op::Shutdown, Op::ShutdownTimeout(limit)])
            }
            _ => {
                let id = self.add_task(dice, calm, Origin::Client);
                if let Call::Submit | Call::SubmitWhenReady(Polling::Prompt | Polling::Late(_)) =
                    self.tasks[id].call
                {
                    handles.push(id);
                }
                Op::HandIn(id)
            }
        }
    }

    fn add_timer(&mut self, dice: &mut Dice) -> Op {
        let delay = dice.duration();
        self.timers.push(Timed {
            delay,
            periodic: !delay.is_zero() && dice.one_in(2),
            run_time: dice.duration(),
        });
        let timer = self.timers.len() - 1;
        Op::Schedule { timer }
    }

    fn add_scope(&mut self, dice: &mut Dice, calm: bool, origin: Origin) -> usize {
        let count = 1 + dice.below(3);
        // Whatever these add comes first, so that their own numbers are consecutive.
        let tasks = Vec::from_iter((0..count).map(|_| self.task(dice, calm, origin)));
        let first = self.tasks.len();
        self.tasks.extend(tasks);
        self.scopes.push(Scope {
            tasks: first..first + count,
            cancel_after: (!calm && dice.one_in(4)).then(|| dice.below(count + 1)),
        });
        self.scopes.len() - 1
    }

    fn add_task(&mut self, dice: &mut Dice, calm: bool, origin: Origin) -> usize {
        let task = self.task(dice, calm, origin);
        self.tasks.push(task);
        self.tasks.len() - 1
    }

    fn task(&mut self, dice: &mut Dice, calm: bool, origin: Origin) -> Task {
        let Setup { kind, sharing, .. } = self.setup;
        let outermost = origin == Origin::Client;
        let body = match dice.below(40) {
            0..=15 => Body::Sleep(dice.duration()),
            16..=19 => Body::Panic,
            20..=26 if outermost => Body::Nest(self.add_task(dice, calm, Origin::Task)),
            27 if !calm => Body::Stop,
            28..=29 if outermost && sharing && kind == Kind::Hosted => {
                Body::Scope(self.add_scope(dice, calm, Origin::TaskScope))
            }
            _ => Body::Return,
        };
        // A worker may wait only for a task that it could run itself.
        let pinnable = origin != Origin::TaskScope;
        let affinity = (pinnable && dice.one_in(3)).then(|| dice.below(MAX_WORKERS + 1));
        let call = match (origin, dice.below(11)) {
            (Origin::ClientScope | Origin::TaskScope, _) => Call::Spawn,
            (Origin::Drop, _) | (_, 3) => Call::TryPost,
            (_, 0..=2) => Call::Post,
            (Origin::Task, _) if affinity.is_some() || !sharing => Call::Post,
            (Origin::Client, 4..=6) if kind != Kind::Static => {
                let pause = dice.duration();
                let ways = [Polling::Prompt, Polling::Late(pause), Polling::Never(pause)];
                Call::SubmitWhenReady(dice.pick(&ways))
            }
            _ => Call::Submit,
        };
        let on_drop = match dice.below(40) {
            0..=3 => Some(Op::Metrics),
            4..=5 if origin != Origin::Drop => {
                Some(Op::HandIn(self.add_task(dice, calm, Origin::Drop)))
            }
            6 if !calm => Some(dice.pick(&[Op::CancelToken, Op::CancelAll, Op::Stop])),
            7 if !self.timers.is_empty() => Some(Op::CancelTimer {
                timer: dice.below(self.timers.len()),
            }),
            _ => None,
        };
        use Priority::{High, Highest, Low, Lowest, Normal};
        Task {
            call,
            body,
            priority: dice.pick(&[Lowest, Low, Normal, Normal, Normal, High, Highest]),
            affinity,
            deadline_in: (!calm && dice.one_in(4)).then(|| dice.duration()),
            run_budget: dice.one_in(5).then(|| dice.duration()),
            token: dice.one_in(3),
            allow_after_stop: dice.one_in(4),
            on_drop,
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?}, waits_idle: {}", self.setup, self.waits_idle)?;
        for (id, task) in self.tasks.iter().enumerate() {
            writeln!(f, "task {id}: {task:?}")?;
        }
        writeln!(f, "timers: {:?}\nscopes: {:?}", self.timers, self.scopes)?;
        let mut clients = self.clients.iter();
        clients.try_for_each(|ops| writeln!(f, "client: {ops:?}"))
    }
}

pub struct Dice(pub Rand32);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0.rand_range(0..bound as u32) as usize
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Few values, so that sleeps, timeouts and deadlines often end together and race.
    pub fn duration(&mut self) -> Duration {
        Duration::from_secs(self.pick(&[0, 1, 1, 2, 2, LONGEST.as_secs()]))
    }

    fn setup(&mut self, kind: Kind) -> Setup {
        use RejectionPolicy::{Block, CallerRuns, Discard, EvictLowest, Reject};
        use SchedulingPolicy::{Affinity, AffinityThenLeastLoaded, LeastLoaded, RoundRobin};
        let by_priority = QueuePolicy::Priority;
        let setup = Setup {
            kind,
            workers: 1 + self.below(MAX_WORKERS),
            max_queue_size: self.pick(&[0, 0, 1, 1, 2, 3]),
            queue: self.pick(&[
                by_priority,
                by_priority,
                QueuePolicy::Fifo,
                QueuePolicy::Lifo,
            ]),
            scheduling: self.pick(&[RoundRobin, LeastLoaded, Affinity, AffinityThenLeastLoaded]),
            rejection: self.pick(&[Reject, CallerRuns, Discard, Block, EvictLowest]),
            sharing: !self.one_in(3),
            drain: !self.one_in(4),
        };
        match kind {
            Kind::Cpu => Setup {
                queue: QueuePolicy::Fifo,
                rejection: Reject,
                sharing: true,
                ..setup
            },
            _ => setup,
        }
    }
}
