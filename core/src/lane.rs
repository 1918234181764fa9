//! Lanes: the runs of tasks that a queue is made of.
//!
//! With five priorities, a priority queue needs no sifting. Each priority has one lane for pinned
//! tasks and one for the rest; a lane is in arrival order; and a bit mask finds the best lane.

use core::ops::BitAnd;

use crate::{Priority, QueuePolicy};

/// One lane of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane(u8);

impl Lane {
    pub(crate) const COUNT: usize = 2 * Priority::ALL.len();

    /// Under an order that ignores priority, all tasks count as the lowest.
    #[inline]
    pub const fn new(order: QueuePolicy, priority: Priority, pinned: bool) -> Self {
        let level = if order.uses_priority() {
            priority as u8
        } else {
            0
        };
        Self(2 * level + pinned as u8)
    }

    #[inline]
    pub(crate) const fn unpinned(priority: Priority) -> Self {
        Self(2 * priority as u8)
    }

    #[inline]
    pub(crate) const fn pinned(priority: Priority) -> Self {
        Self(2 * priority as u8 + 1)
    }

    #[inline]
    pub const fn from_index(index: usize) -> Self {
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
    pub(crate) const fn has_priority_of(self, other: Self) -> bool {
        self.0 ^ other.0 < 2
    }

    #[inline]
    pub const fn priority(self) -> Priority {
        match self.0 / 2 {
            0 => Priority::Lowest,
            1 => Priority::Low,
            2 => Priority::Normal,
            3 => Priority::High,
            _ => Priority::Highest,
        }
    }
}

/// A set of lanes.
#[derive(Clone, Copy)]
pub(crate) struct Lanes(u16);

impl Lanes {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const ALL: Self = Self(u16::MAX);
    pub(crate) const UNPINNED: Self = Self(0b01_01_01_01_01);
    pub(crate) const PINNED: Self = Self(Self::UNPINNED.0 << 1);

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub(crate) fn insert(&mut self, lane: Lane) {
        self.0 |= 1 << lane.0;
    }

    #[inline]
    pub(crate) fn remove(&mut self, lane: Lane) {
        self.0 &= !(1 << lane.0);
    }

    #[inline]
    pub(crate) fn highest(self) -> Option<Lane> {
        Some(Lane(self.0.checked_ilog2()? as u8))
    }

    pub(crate) fn lowest(self) -> Option<Lane> {
        (!self.is_empty()).then(|| Lane(self.0.trailing_zeros() as u8))
    }
}

impl BitAnd for Lanes {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}
