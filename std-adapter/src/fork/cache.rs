//! Each thread's unused deques, so that a task's first fork seldom allocates.

use std::cell::RefCell;
use std::sync::Arc;

use crate::Priority;
use crate::scheduler::PoolId;

/// The queue that a deque's steal requests go to. `group` is the group's serial, or 0 for none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    pub(super) pool: PoolId,
    pub(super) group: u64,
    pub(super) priority: Priority,
}

/// A joiner that helps needs one deque for each level of nesting.
const CAPACITY: usize = 32;

/// Each deque with the key that it last had, the most recently used last.
pub(super) struct Cache<D>(RefCell<Vec<(Key, Arc<D>)>>);

impl<D> Cache<D> {
    pub(super) const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    pub(super) fn take(&self, key: Key) -> Option<(Key, Arc<D>)> {
        let mut cached = self.0.borrow_mut();
        // With no steal request out, a deque can serve any task of its pool.
        let is_free =
            |(its, deque): &(Key, _)| its.pool == key.pool && Arc::strong_count(deque) == 1;
        let same = cached.iter().rposition(|(its, _)| *its == key);
        let index = same.or_else(|| cached.iter().position(is_free))?;
        Some(cached.remove(index))
    }

    /// Returns the oldest deque if the cache is now over its capacity.
    pub(super) fn put(&self, deque: (Key, Arc<D>)) -> Option<Arc<D>> {
        let mut cached = self.0.borrow_mut();
        cached.push(deque);
        (cached.len() > CAPACITY).then(|| cached.remove(0).1)
    }
}
