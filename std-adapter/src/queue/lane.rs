//! The lanes of a hosted queue, each in order of arrival.
//!
//! They are the core's lanes, one for each priority and pinned or not, and each has a twin for
//! *begun work*: a future's later poll, a steal request, or a task that a pool's thread waits for.
//! That takes no slot, is never refused, and is all that a lent permit or turn may start.

use std::ops::{BitAnd, BitOr, Not};

use millpond_core::internal::Lane as CoreLane;

use crate::task::{Job, Task};
use crate::{Priority, QueuePolicy};

const BEGUN: u8 = 1;
const PINNED: u8 = 2;
const PER_PRIORITY: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Lane(u8);

impl Lane {
    /// Under an order that ignores priority, every task is in the lanes of the lowest.
    #[inline]
    pub(crate) const fn new(order: QueuePolicy, priority: Priority, is_pinned: bool) -> Self {
        Self(2 * CoreLane::new(order, priority, is_pinned).index() as u8)
    }

    #[inline]
    pub(crate) const fn begun(self) -> Self {
        Self(self.0 | BEGUN)
    }

    /// In a group, where no task has a worker of its own, pinned begun work may not use a lent turn.
    #[inline]
    pub(crate) const fn pinned(self) -> Self {
        Self(self.0 | PINNED)
    }

    #[inline]
    pub(crate) fn is_begun(self) -> bool {
        self.0 & BEGUN != 0
    }

    #[inline]
    pub(crate) fn is_pinned(self) -> bool {
        self.0 & PINNED != 0
    }

    #[inline]
    pub(crate) fn priority(self) -> Priority {
        Self::priority_at(self.index() / PER_PRIORITY as usize)
    }

    /// Whether popping `job` from this lane would give nothing to run.
    #[inline]
    pub(crate) fn is_tombstone(self, job: &Job) -> bool {
        job.task().map(Task::state).is_some_and(|state| {
            if self.is_begun() {
                !state.is_queued()
            } else {
                !state.takes_slot()
            }
        })
    }

    /// The inverse of `priority as usize`.
    #[inline]
    pub(crate) fn priority_at(level: usize) -> Priority {
        CoreLane::from_index(2 * level).priority()
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        self.0.into()
    }
}

/// A set of lanes. It iterates from the highest priority.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Lanes(pub(super) u32);

impl Lanes {
    pub(crate) const ALL: Self = Self(0xF_FFFF);
    pub(crate) const UNPINNED: Self = Self(0x3_3333);
    pub(crate) const BEGUN: Self = Self(0xA_AAAA);

    #[inline]
    pub(crate) fn of(priority: Priority) -> Self {
        Self(0xF << (PER_PRIORITY * priority as u32))
    }

    #[inline]
    pub(crate) fn at_least(priority: Priority) -> Self {
        Self::ALL & Self(u32::MAX << (PER_PRIORITY * priority as u32))
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub(crate) fn highest(mut self) -> Option<Priority> {
        self.next().map(Lane::priority)
    }

    pub(crate) fn lowest(self) -> Option<Priority> {
        self.last().map(Lane::priority)
    }

    /// Those of the highest priority among them.
    #[inline]
    pub(super) fn top(self) -> Self {
        let shift = (self.0 | 1).ilog2() & !(PER_PRIORITY - 1);
        Self(self.0 & (0xF << shift))
    }

    /// All the lanes of the priority that these have.
    pub(super) fn widened(self) -> Self {
        self.highest().map_or(self, Self::of)
    }

    #[inline]
    pub(super) fn only(self) -> Option<Lane> {
        (self.0.is_power_of_two()).then(|| Lane(self.0.trailing_zeros() as u8))
    }
}

impl Iterator for Lanes {
    type Item = Lane;

    #[inline]
    fn next(&mut self) -> Option<Lane> {
        let lane = Lane(self.0.checked_ilog2()? as u8);
        self.0 ^= 1 << lane.0;
        Some(lane)
    }
}

impl From<Lane> for Lanes {
    #[inline]
    fn from(lane: Lane) -> Self {
        Self(1 << lane.0)
    }
}

impl BitAnd for Lanes {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Lanes {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Not for Lanes {
    type Output = Self;

    #[inline]
    fn not(self) -> Self {
        Self(Self::ALL.0 & !self.0)
    }
}
