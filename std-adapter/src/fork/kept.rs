//! The boards that a thread keeps between uses.

use std::cell::RefCell;
use std::sync::Arc;

use crate::Priority;
use crate::scheduler::PoolId;

/// Where a task's steal requests wait. A group is known by its serial.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Lineage {
    pub(super) pool: PoolId,
    pub(super) group: u64,
    pub(super) priority: Priority,
}

/// A joiner that helps needs one board for each level of nesting.
const MOST_KEPT: usize = 32;

/// Each with the lineage that it last served, the most recently used last.
pub(super) struct Kept<B>(RefCell<Vec<(Lineage, Arc<B>)>>);

impl<B> Kept<B> {
    pub(super) const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    pub(super) fn take(&self, lineage: Lineage) -> Option<(Lineage, Arc<B>)> {
        let mut kept = self.0.borrow_mut();
        // With no steal request out, a board can serve any task of its pool.
        let is_free =
            |(its, board): &(Lineage, _)| its.pool == lineage.pool && Arc::strong_count(board) == 1;
        let same = kept.iter().rposition(|(its, _)| *its == lineage);
        let index = same.or_else(|| kept.iter().position(is_free))?;
        Some(kept.remove(index))
    }

    /// Returns the oldest, if that makes too many.
    pub(super) fn put(&self, board: (Lineage, Arc<B>)) -> Option<Arc<B>> {
        let mut kept = self.0.borrow_mut();
        kept.push(board);
        (kept.len() > MOST_KEPT).then(|| kept.remove(0).1)
    }
}
