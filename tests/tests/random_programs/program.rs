//! What a seed asks of a pool. No program can deadlock a correct one.

use std::fmt;
use std::time::Duration;

use millpond::{Priority, QueuePolicy, RejectionPolicy, SchedulingPolicy};
use oorandom::Rand32;

/// The room in each queue of the static scheduler.
pub const FIXED_CAPACITY: usize = 4;
pub const MAX_WORKERS: usize = 3;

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
    SubmitWhenReady,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Body {
    Return,
    Sleep(Duration),
    Panic,
    /// Hands in another task, and joins it if that gives a handle.
    Nest(usize),
    Stop,
}

#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub call: Call,
    pub body: Body,
    pub priority: Priority,
    pub affinity: Option<usize>,
    pub deadline_in: Option<Duration>,
    /// Whether it carries the program's one cancel token.
    pub token: bool,
    pub allow_after_stop: bool,
    /// Whether dropping its closure calls the pool.
    pub reenters: bool,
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
    CancelToken,
    Clear,
    CancelAll,
    Resize { worker: usize, bound: usize },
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
    pub clients: Vec<Vec<Op>>,
    /// Whether the pool must go idle by itself. A shutdown wakes workers, and could hide a lost wake.
    pub waits_idle: bool,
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
        match (dice.below(if calm { 40 } else { 54 }), held) {
            (0..=2, Some(held)) => Op::Join(handles.remove(held)),
            (3..=4, Some(held)) => Op::Await(handles.remove(held)),
            (5, Some(held)) => Op::WaitTimeout(handles[held], dice.duration()),
            (6, Some(held)) => Op::Detach(handles.remove(held)),
            (7..=9, _) => Op::Sleep(dice.duration()),
            (10, _) => Op::WaitIdle,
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
                let id = self.add_task(dice, calm, false);
                if matches!(self.tasks[id].call, Call::Submit | Call::SubmitWhenReady) {
                    handles.push(id);
                }
                Op::HandIn(id)
            }
        }
    }

    fn add_task(&mut self, dice: &mut Dice, calm: bool, nested: bool) -> usize {
        let body = match dice.below(40) {
            0..=15 => Body::Sleep(dice.duration()),
            16..=19 => Body::Panic,
            20..=26 if !nested => Body::Nest(self.add_task(dice, calm, true)),
            27 if !calm => Body::Stop,
            _ => Body::Return,
        };
        let affinity = dice.one_in(3).then(|| dice.below(MAX_WORKERS + 1));
        let call = match dice.below(10) {
            0..=2 => Call::Post,
            3 => Call::TryPost,
            // A worker may wait only for a task that it could run itself.
            _ if nested && (affinity.is_some() || !self.setup.sharing) => Call::Post,
            4 if !nested && self.setup.kind != Kind::Static => Call::SubmitWhenReady,
            _ => Call::Submit,
        };
        use Priority::{High, Highest, Low, Lowest, Normal};
        self.tasks.push(Task {
            call,
            body,
            priority: dice.pick(&[Lowest, Low, Normal, Normal, Normal, High, Highest]),
            affinity,
            deadline_in: (!calm && dice.one_in(4)).then(|| dice.duration()),
            token: dice.one_in(3),
            allow_after_stop: dice.one_in(4),
            reenters: dice.one_in(6),
        });
        self.tasks.len() - 1
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?}, waits_idle: {}", self.setup, self.waits_idle)?;
        for (id, task) in self.tasks.iter().enumerate() {
            writeln!(f, "task {id}: {task:?}")?;
        }
        let mut clients = self.clients.iter();
        clients.try_for_each(|ops| writeln!(f, "client: {ops:?}"))
    }
}

struct Dice(Rand32);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0.rand_range(0..bound as u32) as usize
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Few values, so that sleeps, timeouts and deadlines often end together and race.
    fn duration(&mut self) -> Duration {
        Duration::from_secs(self.pick(&[0, 1, 1, 2, 2, 3]))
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
