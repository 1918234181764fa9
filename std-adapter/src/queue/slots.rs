//! A queue's bound, and how many tasks count against it.
//!
//! The length is the difference of two counts that only grow, each on its own side's cache line. A
//! producer reads the consumers' count only when the queue looks full. A group's counts include the
//! tasks of the groups inside it.

use super::Queue;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

impl Queue {
    /// 0 is none.
    #[inline]
    pub(crate) fn bound(&self) -> usize {
        self.bound.load(Relaxed)
    }

    pub(crate) fn set_bound(&self, bound: usize) {
        self.bound.store(bound, Relaxed);
    }

    pub(crate) fn admitted(&self) -> u64 {
        self.admitted.load(Acquire)
    }

    #[inline]
    fn freed(&self) -> u64 {
        self.left.load(Acquire) + self.popped_posts.load(Acquire)
    }

    /// Read so that it is never more than the queue has held.
    pub(crate) fn len(&self) -> usize {
        let admitted = self.admitted();
        admitted.saturating_sub(self.freed()) as usize
    }

    /// Read the other way round, so that it is 0 only if the queue has been empty.
    pub(crate) fn has_tasks(&self) -> bool {
        self.freed() != self.admitted()
    }

    pub(crate) fn free_slots(&self) -> usize {
        match self.bound() {
            0 => usize::MAX,
            bound => bound.saturating_sub(self.len()),
        }
    }

    /// For a producer, under the lock that guards admission to this queue.
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        let (bound, admitted) = (self.bound() as u64, self.admitted.load(Relaxed));
        bound != 0 && admitted - self.left_seen.load(Relaxed) >= bound && {
            let left = self.freed();
            self.left_seen.store(left, Relaxed);
            admitted - left >= bound
        }
    }

    /// Under the same lock.
    #[inline]
    pub(crate) fn take_slot(&self) {
        (self.admitted).store(self.admitted.load(Relaxed) + 1, Release);
    }

    /// The caller then looks for producers that wait.
    #[inline]
    pub(crate) fn free_slot(&self) {
        self.left.fetch_add(1, AcqRel);
    }

    /// For a producer that begins to wait. Whoever frees a slot after this call sees what the caller did
    /// before it, and the caller sees every slot that was freed earlier.
    pub(crate) fn meet_consumers(&self) {
        drop(self.outlet.lock());
        self.left.fetch_add(0, AcqRel);
    }
}
