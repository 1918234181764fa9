//! Lanes: the runs of tasks that a queue is made of.
//!
//! With five priorities, a priority queue needs no sifting. Each priority has one lane for pinned
//! tasks and one for the rest; a lane is in arrival order; and a bit mask finds the best lane.

use core::ops::{BitAnd, BitOr, Not};

use crate::{Priority, QueuePolicy};

/// One lane of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane(u8);

impl Lane {
    pub const COUNT: usize = 2 * Priority::ALL.len();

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
    pub const fn unpinned(priority: Priority) -> Self {
        Self(2 * priority as u8)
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
    pub const fn is_pinned(self) -> bool {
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

/// A set of lanes. It iterates from the highest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lanes(u16);

impl Lanes {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self((1 << Lane::COUNT) - 1);
    pub const UNPINNED: Self = Self(Self::ALL.0 & 0x5555);

    /// The two lanes of `priority`.
    #[inline]
    pub const fn of(priority: Priority) -> Self {
        Self(0b11 << (2 * priority as u8))
    }

    #[inline]
    pub const fn at_least(priority: Priority) -> Self {
        Self(Self::ALL.0 & (u16::MAX << (2 * priority as u8)))
    }

    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub const fn contains(self, lane: Lane) -> bool {
        self.0 & (1 << lane.0) != 0
    }

    #[inline]
    pub fn highest(mut self) -> Option<Priority> {
        self.next().map(Lane::priority)
    }

    pub fn lowest(self) -> Option<Priority> {
        self.last().map(Lane::priority)
    }

    /// Which of these lanes, all occupied, has the task that `order` takes first. `sequence` gives
    /// the number of the one that it would take from a lane. This is what gives pinned and unpinned
    /// tasks one order.
    #[inline]
    pub fn first_in(
        mut self,
        order: QueuePolicy,
        sequence: impl Fn(Lane) -> Option<u64>,
    ) -> Option<Lane> {
        let highest = self.next()?;
        let twin = Lane(highest.0 ^ 1);
        let twin_is_first =
            self.contains(twin) && (sequence(twin) < sequence(highest)) != order.is_lifo();
        Some(if twin_is_first { twin } else { highest })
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
