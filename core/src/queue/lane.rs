//! Lanes: the runs of tasks that a heap is made of.
//!
//! With five priorities, a priority queue needs no sifting. Each priority has one lane for pinned
//! tasks and one for the rest; a lane is in arrival order; and a bit mask finds the best lane.

use core::ops::{BitAnd, BitOr, Not};

use crate::{Priority, QueuePolicy};

/// One lane of a heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane(u8);

impl Lane {
    pub const COUNT: usize = 2 * Priority::ALL.len();

    /// Under an order that ignores priority, all tasks share one level.
    #[inline]
    pub(crate) const fn new(order: QueuePolicy, priority: Priority, pinned: bool) -> Self {
        let level = if order.uses_priority() {
            priority as u8
        } else {
            0
        };
        Level(level).lane(pinned)
    }

    pub(crate) const fn from_index(index: usize) -> Self {
        Self(index as u8)
    }

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub(crate) const fn is_pinned(self) -> bool {
        self.0 & 1 != 0
    }

    #[inline]
    pub(crate) const fn level(self) -> Level {
        Level(self.0 / 2)
    }
}

/// The two lanes of one priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Level(u8);

impl Level {
    pub(crate) const LOWEST: Self = Self(0);

    #[inline]
    pub(crate) const fn lane(self, pinned: bool) -> Lane {
        Lane(2 * self.0 + pinned as u8)
    }

    #[inline]
    pub(crate) const fn above(self) -> Lanes {
        Self(self.0 + 1).and_above()
    }

    #[inline]
    pub(crate) const fn lanes(self) -> Lanes {
        Lanes(0b11 << (2 * self.0))
    }

    #[inline]
    pub(crate) const fn and_above(self) -> Lanes {
        Lanes(Lanes::ALL.0 & (u16::MAX << (2 * self.0)))
    }
}

/// A set of lanes. It iterates from the highest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lanes(pub(crate) u16);

impl Lanes {
    pub(crate) const ALL: Self = Self((1 << Lane::COUNT) - 1);
    pub(crate) const UNPINNED: Self = Self(Self::ALL.0 & 0x5555);

    #[inline]
    pub(crate) const fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub(crate) const fn contains(self, lane: Lane) -> bool {
        self.0 & (1 << lane.0) != 0
    }

    #[inline]
    pub(crate) fn highest(mut self) -> Option<Level> {
        self.next().map(Lane::level)
    }

    pub(crate) fn lowest(self) -> Option<Level> {
        self.last().map(Lane::level)
    }

    /// As [`highest`](Self::highest). A right `guess` lets the processor run ahead on a predicted
    /// branch, where a bit scan would hold up everything that depends on it.
    #[inline(always)]
    pub(crate) fn highest_likely(self, guess: Level) -> Option<Level> {
        #[cold]
        #[inline(never)]
        fn scan(lanes: Lanes) -> Option<Level> {
            lanes.highest()
        }
        if (1..=0b11).contains(&(self.0 >> (2 * guess.0))) {
            Some(guess)
        } else {
            scan(self)
        }
    }
}

impl Iterator for Lanes {
    type Item = Lane;

    #[inline]
    fn next(&mut self) -> Option<Lane> {
        let lane = Lane(self.0.checked_ilog2()? as u8);
        *self = *self & !Self::from(lane);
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
