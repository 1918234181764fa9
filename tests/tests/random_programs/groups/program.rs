//! What a seed asks of a pool's groups. A group's task waits only for its own group, so no program
//! can deadlock a correct pool.

use std::fmt;
use std::time::Duration;

use millpond::{Priority, QueuePolicy, RejectionPolicy};
use oorandom::Rand32;

use crate::program::Dice;

/// The settings of a group, or of the pool, which has no weight and no cap.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub weight: Option<u32>,
    pub cap: usize,
    pub bound: usize,
    pub queue: QueuePolicy,
    pub rejection: RejectionPolicy,
    pub delay: Duration,
    pub adaptive: bool,
    /// Whether only the clients hold it, so that it may be dropped while it is busy.
    pub detached: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Post,
    Submit,
    WhenReady,
    Scoped,
    After(Duration),
}

#[derive(Clone, Debug)]
pub struct Task {
    pub group: Option<usize>,
    pub call: Call,
    pub priority: Priority,
    /// Whether its spawner has a child of the program's one token.
    pub token: bool,
    /// What it does: a sleep, or handing in other tasks and waiting for them.
    pub body: Vec<Op>,
    pub panics: bool,
}

/// The numbers are tasks, and from `SetWeight` on, groups.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    HandIn(usize),
    Join(usize),
    Cancel(usize),
    Scope(Vec<usize>),
    Sleep(Duration),
    CancelToken,
    CancelEverything,
    Stop,
    SetWeight(usize, u32),
    SetCap(usize, usize),
    SetBound(usize, usize),
    CancelAll(usize),
    WaitIdle(usize),
}

#[derive(Clone, Debug)]
pub struct Program {
    pub workers: usize,
    pub sharing: bool,
    pub drain: bool,
    pub pool: Terms,
    pub groups: Vec<Terms>,
    pub tasks: Vec<Task>,
    pub clients: Vec<Vec<Op>>,
}

impl Program {
    pub fn generate(seed: u64) -> Self {
        let dice = &mut Dice(Rand32::new_inc(seed, 0x6772_6f75));
        let mut program = Self {
            workers: 1 + dice.below(3),
            sharing: !dice.one_in(4),
            drain: !dice.one_in(4),
            pool: Terms {
                weight: None,
                cap: 0,
                detached: false,
                ..terms(dice)
            },
            groups: (0..=dice.below(3)).map(|_| terms(dice)).collect(),
            tasks: Vec::new(),
            clients: Vec::new(),
        };
        let (calm, clients) = (dice.one_in(3), 1 + dice.below(3));
        for _ in 0..clients {
            let (mut handles, length) = (Vec::new(), 3 + dice.below(24 / clients));
            let ops = (0..length)
                .map(|_| program.op(dice, calm, &mut handles))
                .collect();
            program.clients.push(ops);
        }
        program
    }

    pub fn terms_of(&self, task: &Task) -> &Terms {
        task.group.map_or(&self.pool, |group| &self.groups[group])
    }

    fn op(&mut self, dice: &mut Dice, calm: bool, handles: &mut Vec<usize>) -> Op {
        let group = dice.below(self.groups.len());
        let held = (!handles.is_empty()).then(|| dice.below(handles.len()));
        match (dice.below(if calm { 30 } else { 42 }), held) {
            (0..=2, Some(held)) => Op::Join(handles.remove(held)),
            (3..=5, _) => Op::Sleep(dice.duration()),
            (6, _) => Op::WaitIdle(group),
            (7..=8, _) => self.scope(dice, group, true),
            (9, _) => Op::SetWeight(group, dice.pick(&[1, 3, 10_000])),
            (30..=32, Some(held)) => Op::Cancel(handles[held]),
            (33..=35, _) => Op::SetCap(group, dice.below(3)),
            (36..=37, _) => Op::SetBound(group, dice.below(3)),
            (38, _) => Op::CancelAll(group),
            (39, _) => Op::CancelToken,
            (40, _) => Op::CancelEverything,
            (41, _) => Op::Stop,
            _ => {
                let later = Call::After(dice.duration());
                let call = dice.pick(&[
                    Call::Post,
                    Call::Submit,
                    Call::Submit,
                    Call::WhenReady,
                    later,
                ]);
                let group = (!dice.one_in(4)).then_some(group);
                let task = self.add_task(dice, group, call, true);
                handles.extend(matches!(call, Call::Submit | Call::WhenReady).then_some(task));
                Op::HandIn(task)
            }
        }
    }

    fn scope(&mut self, dice: &mut Dice, group: usize, nests: bool) -> Op {
        let tasks =
            (0..=dice.below(3)).map(|_| self.add_task(dice, Some(group), Call::Scoped, nests));
        Op::Scope(tasks.collect())
    }

    fn add_task(
        &mut self,
        dice: &mut Dice,
        group: Option<usize>,
        call: Call,
        nests: bool,
    ) -> usize {
        let inner = group.unwrap_or_else(|| dice.below(self.groups.len()));
        let body = match dice.below(10) {
            0..=4 => vec![Op::Sleep(dice.duration())],
            5..=6 if nests => {
                let child = self.add_task(dice, Some(inner), Call::Submit, false);
                vec![Op::HandIn(child), Op::Join(child)]
            }
            7 if nests => vec![self.scope(dice, inner, false)],
            _ => Vec::new(),
        };
        use Priority::{High, Low, Normal};
        self.tasks.push(Task {
            group,
            call,
            priority: dice.pick(&[Low, Normal, Normal, High]),
            token: dice.one_in(3),
            body,
            panics: dice.one_in(10),
        });
        self.tasks.len() - 1
    }
}

fn terms(dice: &mut Dice) -> Terms {
    use RejectionPolicy::{Block, CallerRuns, Discard, EvictLowest, Reject};
    Terms {
        weight: dice.pick(&[None, None, Some(1), Some(5)]),
        cap: dice.pick(&[0, 1, 1, 2]),
        bound: dice.pick(&[0, 0, 1, 2]),
        queue: dice.pick(&[QueuePolicy::Priority, QueuePolicy::Fifo, QueuePolicy::Lifo]),
        rejection: dice.pick(&[Reject, CallerRuns, Discard, Block, EvictLowest]),
        delay: if dice.one_in(3) {
            dice.duration()
        } else {
            Duration::MAX
        },
        adaptive: dice.one_in(3),
        detached: dice.one_in(3),
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            workers,
            sharing,
            drain,
            pool,
            ..
        } = self;
        writeln!(
            f,
            "{workers} workers, sharing: {sharing}, drain: {drain}, {pool:?}"
        )?;
        for (id, group) in self.groups.iter().enumerate() {
            writeln!(f, "group {id}: {group:?}")?;
        }
        for (id, task) in self.tasks.iter().enumerate() {
            writeln!(f, "task {id}: {task:?}")?;
        }
        let mut clients = self.clients.iter();
        clients.try_for_each(|ops| writeln!(f, "client: {ops:?}"))
    }
}
