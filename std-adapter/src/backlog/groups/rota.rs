//! The order within the common share: by priority, and among equals by turns.
//!
//! Its members are the groups with no weight, and the workers' own queues taken together.

use std::collections::VecDeque;

use millpond_core::internal::{Lane, Lanes, QueueId};
use millpond_core::{Priority, WorkerId};

use crate::backlog::directory::PRIORITIES;

/// A group's place. The rota lists it for as long as the group remembers it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Turn {
    pub(super) priority: Priority,
    number: u64,
}

pub(super) enum Member {
    Ungrouped,
    Group(QueueId),
}

#[derive(Default)]
pub(super) struct Rota {
    levels: [Level; PRIORITIES],
    occupied: Lanes,
    turns_given: u64,
    /// By worker and priority, how many groups' turns it has served since its own queue's.
    since_ungrouped: Vec<[usize; PRIORITIES]>,
}

#[derive(Default)]
struct Level {
    /// Some have been given up, and are passed over.
    turns: VecDeque<(QueueId, Turn)>,
    members: usize,
}

impl Rota {
    pub(super) fn is_empty(&self) -> bool {
        self.occupied.is_empty()
    }

    /// Puts `group` last at `priority`.
    #[inline]
    pub(super) fn join(&mut self, group: QueueId, priority: Priority) -> Turn {
        self.turns_given += 1;
        let (turn, level) = (
            Turn {
                priority,
                number: self.turns_given,
            },
            &mut self.levels[priority as usize],
        );
        level.turns.push_back((group, turn));
        level.members += 1;
        self.occupied = self.occupied | Lane::unpinned(priority).into();
        turn
    }

    /// `is_held` says whether a group still remembers a turn.
    pub(super) fn leave(&mut self, turn: Turn, is_held: impl Fn(QueueId, Turn) -> bool) {
        let level = &mut self.levels[turn.priority as usize];
        level.members -= 1;
        if level.turns.front().is_some_and(|&(_, first)| first == turn) {
            level.turns.pop_front();
        }
        if level.turns.len() > 2 * level.members {
            level.turns.retain(|&(group, turn)| is_held(group, turn));
        }
        if level.members == 0 {
            level.turns.shrink_to(1024);
            self.occupied = self.occupied & !Lanes::of(turn.priority);
        }
    }

    /// Whose turn it is, if the asking worker's best ungrouped task has priority `ungrouped`. A group
    /// that is chosen should [`leave`](Self::leave), and join again if it has more.
    #[inline]
    pub(super) fn next(
        &mut self,
        worker: WorkerId,
        ungrouped: Option<Priority>,
        is_held: impl Fn(QueueId, Turn) -> bool,
    ) -> Option<Member> {
        let best = self.occupied.highest();
        if ungrouped > best {
            return Some(Member::Ungrouped);
        }
        let level = &mut self.levels[best? as usize];
        if ungrouped == best {
            if self.since_ungrouped.len() <= worker.index() {
                self.since_ungrouped
                    .resize(worker.index() + 1, [0; PRIORITIES]);
            }
            let served = &mut self.since_ungrouped[worker.index()][best? as usize];
            if *served >= level.members {
                *served = 0;
                return Some(Member::Ungrouped);
            }
            *served += 1;
        }
        // With no turn given up, the first needs no checking.
        while let &(group, turn) = level.turns.front()?
            && level.turns.len() > level.members
            && !is_held(group, turn)
        {
            level.turns.pop_front();
        }
        level.turns.front().map(|&(group, _)| Member::Group(group))
    }
}
