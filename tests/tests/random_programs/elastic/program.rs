//! What a seed asks of an elastic pool. Only one task waits for a pinned one, and the tasks that are
//! waited for wait for none, so no program can deadlock a correct pool.

use std::time::Duration;

use oorandom::Rand32;

use crate::program::Dice;

/// At the start. A resize may ask for one more.
pub const MAX_WORKERS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Free,
    /// To the queue at this index.
    Pinned(usize),
    Lane,
    Weighted,
    Timed(Duration),
}

#[derive(Clone, Debug)]
pub struct Task {
    pub place: Place,
    pub body: Vec<Op>,
}

#[derive(Clone, Debug)]
pub enum Op {
    Post(Task),
    Join(Task),
    Sleep(Duration),
    Blocking(Vec<Op>),
    Resize(usize),
    Stop,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub workers: usize,
    pub max_spares: usize,
    pub drain: bool,
    pub threads_are_refused: bool,
    pub clients: Vec<Vec<Op>>,
}

struct Author {
    dice: Dice,
    workers: usize,
    may_join_pinned: bool,
}

impl Program {
    pub fn generate(seed: u64, threads_are_refused: bool) -> Self {
        let mut dice = Dice(Rand32::new(seed));
        let workers = 1 + dice.below(MAX_WORKERS);
        let (max_spares, drain) = (dice.pick(&[0, 1, 256, 256]), !dice.one_in(4));
        let mut author = Author {
            dice,
            workers,
            // Such a join may need a spare.
            may_join_pinned: !threads_are_refused,
        };
        Self {
            workers,
            max_spares,
            drain,
            threads_are_refused,
            clients: author.some(2, |it| it.some(10, Author::client_op)),
        }
    }
}

impl Author {
    fn some<T>(&mut self, most: usize, one: fn(&mut Self) -> T) -> Vec<T> {
        (0..=self.dice.below(most)).map(|_| one(self)).collect()
    }

    fn client_op(&mut self) -> Op {
        match self.dice.below(40) {
            0 => Op::Stop,
            1..9 => self.resize(),
            9..15 => Op::Sleep(self.dice.duration()),
            // Long enough for spares to end, and at times just that long.
            15 => Op::Sleep(Duration::from_secs(self.dice.pick(&[9, 10, 11]))),
            _ => {
                let (pinned, timed) = (self.pinned(), Place::Timed(self.dice.duration()));
                let places = [
                    Place::Free,
                    Place::Free,
                    pinned,
                    pinned,
                    Place::Lane,
                    Place::Weighted,
                    timed,
                ];
                Op::Post(Task {
                    place: self.dice.pick(&places),
                    body: self.some(2, Self::task_op),
                })
            }
        }
    }

    fn task_op(&mut self) -> Op {
        let place = match self.dice.below(12) {
            0 => return self.resize(),
            1 => return Op::Blocking(self.some(2, Self::task_op)),
            2 => Place::Free,
            3 | 4 if std::mem::take(&mut self.may_join_pinned) => self.pinned(),
            _ => return self.wait(),
        };
        Op::Join(Task {
            place,
            body: vec![self.wait()],
        })
    }

    fn wait(&mut self) -> Op {
        let sleep = Op::Sleep(self.dice.duration());
        match self.dice.one_in(2) {
            true => Op::Blocking(vec![sleep]),
            false => sleep,
        }
    }

    fn pinned(&mut self) -> Place {
        Place::Pinned(self.dice.below(self.workers))
    }

    fn resize(&mut self) -> Op {
        Op::Resize(self.dice.pick(&[1, 1, 2, 2, 3, MAX_WORKERS + 1]))
    }
}
