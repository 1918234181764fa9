//! Positions in an engine's list of workers.

use crate::WorkerId;

/// A worker, or the queue that it owns. Unlike a [`WorkerId`], it never wraps round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkerIndex(pub(super) usize);

impl WorkerIndex {
    pub const FIRST: Self = Self(0);

    /// `id` must be that of one of the engine's own workers, not an affinity.
    #[inline]
    pub fn of(id: WorkerId) -> Self {
        Self(id.index())
    }

    /// Each of `count` workers, in order.
    #[inline]
    pub(super) fn all(count: usize) -> impl Iterator<Item = Self> {
        (0..count).map(Self)
    }

    /// Each of `count` workers, starting from this one.
    #[inline]
    pub(super) fn rotation(self, count: usize) -> impl Iterator<Item = Self> {
        (0..count).map(move |steps| self.advance(steps, count))
    }

    /// The worker up to `count` steps on, among `count`. It takes no division.
    #[inline]
    pub(super) fn advance(self, steps: usize, count: usize) -> Self {
        let index = self.0 + steps;
        Self(if index < count { index } else { index - count })
    }
}
