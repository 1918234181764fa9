//! What a seed asks of futures. Every bell is rung in the end, so none waits for ever.

use std::fmt;
use std::time::Duration;

use millpond::{Priority, QueuePolicy, RejectionPolicy};
use oorandom::Rand32;

use crate::program::Dice;

pub const BELLS: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub workers: usize,
    pub sharing: bool,
    pub drain: bool,
    pub bound: usize,
    pub queue: QueuePolicy,
    pub rejection: RejectionPolicy,
    /// Of the one group.
    pub cap: usize,
    pub weight: Option<u32>,
    /// Whether a poll may take time. If none does, nothing has an excuse to be late.
    pub has_work: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Anywhere,
    Group,
    Worker(usize),
}

#[derive(Clone, Debug)]
pub struct Script {
    pub place: Place,
    pub priority: Priority,
    /// Whether it has the program's one token.
    pub token: bool,
    pub deadline: Option<Duration>,
    pub steps: Vec<Step>,
    pub panics: bool,
}

#[derive(Clone, Debug)]
pub enum Step {
    Yield,
    Sleep(Duration),
    /// Holds its worker.
    Work(Duration),
    Hear(usize),
    Ring(usize),
    /// Spawns these futures, and reads them from a set.
    Gather(Vec<usize>),
}

/// The numbers are futures, but for a bell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Spawn(usize),
    Join(usize),
    Await(usize),
    Cancel(usize),
    Detach(usize),
    Ring(usize),
    Sleep(Duration),
    WaitIdle,
    Clear,
    CancelToken,
    CancelGroup,
    CancelAll,
    Stop,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub setup: Setup,
    pub futures: Vec<Script>,
    pub clients: Vec<Vec<Op>>,
}

impl Program {
    pub fn generate(seed: u64) -> Self {
        use RejectionPolicy::{Block, CallerRuns, Discard, EvictLowest, Reject};
        let dice = &mut Dice(Rand32::new_inc(seed, 0x6675_7475));
        let setup = Setup {
            workers: 1 + dice.below(3),
            sharing: !dice.one_in(4),
            drain: !dice.one_in(4),
            bound: dice.pick(&[0, 0, 1, 2]),
            queue: dice.pick(&[QueuePolicy::Priority, QueuePolicy::Fifo, QueuePolicy::Lifo]),
            rejection: dice.pick(&[Reject, CallerRuns, Discard, Block, EvictLowest]),
            cap: dice.pick(&[0, 1, 1, 2]),
            weight: dice.pick(&[None, Some(3)]),
            has_work: dice.one_in(2),
        };
        let mut program = Self {
            setup,
            futures: Vec::new(),
            clients: Vec::new(),
        };
        let (calm, clients) = (dice.one_in(3), 1 + dice.below(3));
        for _ in 0..clients {
            let (mut handles, length) = (Vec::new(), 3 + dice.below(18 / clients));
            let ops = (0..length).map(|_| program.op(dice, calm, &mut handles));
            let ops = ops.collect();
            program.clients.push(ops);
        }
        program
    }

    fn op(&mut self, dice: &mut Dice, calm: bool, handles: &mut Vec<usize>) -> Op {
        let held = (!handles.is_empty()).then(|| dice.below(handles.len()));
        match (dice.below(if calm { 24 } else { 33 }), held) {
            (0, Some(held)) => Op::Join(handles.remove(held)),
            (1, Some(held)) => Op::Await(handles.remove(held)),
            (2, Some(held)) => Op::Detach(handles.remove(held)),
            (3..=5, _) => Op::Ring(dice.below(BELLS)),
            (6..=9, _) => Op::Sleep(dice.duration()),
            (10, _) => Op::WaitIdle,
            (24..=27, Some(held)) => Op::Cancel(handles[held]),
            (28, _) => Op::Clear,
            (29, _) => Op::CancelToken,
            (30, _) => Op::CancelGroup,
            (31, _) => Op::CancelAll,
            (32, _) => Op::Stop,
            _ => {
                let future = self.add_future(dice, true);
                handles.push(future);
                Op::Spawn(future)
            }
        }
    }

    fn add_future(&mut self, dice: &mut Dice, nests: bool) -> usize {
        use Priority::{High, Low, Normal};
        let steps = (0..dice.below(5)).map(|_| self.step(dice, nests)).collect();
        let pinned = Place::Worker(dice.below(self.setup.workers));
        self.futures.push(Script {
            place: dice.pick(&[Place::Anywhere, Place::Anywhere, Place::Group, pinned]),
            priority: dice.pick(&[Low, Normal, Normal, High]),
            token: dice.one_in(3),
            deadline: dice.one_in(4).then(|| dice.duration()),
            steps,
            panics: dice.one_in(8),
        });
        self.futures.len() - 1
    }

    fn step(&mut self, dice: &mut Dice, nests: bool) -> Step {
        match dice.below(12) {
            0..=2 => Step::Sleep(dice.duration()),
            3..=4 if self.setup.has_work => Step::Work(dice.duration()),
            5..=6 => Step::Hear(dice.below(BELLS)),
            7 => Step::Ring(dice.below(BELLS)),
            8 if nests => {
                let children = (0..=dice.below(3)).map(|_| self.add_future(dice, false));
                Step::Gather(children.collect())
            }
            _ => Step::Yield,
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?}", self.setup)?;
        for (id, future) in self.futures.iter().enumerate() {
            writeln!(f, "future {id}: {future:?}")?;
        }
        let mut clients = self.clients.iter();
        clients.try_for_each(|ops| writeln!(f, "client: {ops:?}"))
    }
}
