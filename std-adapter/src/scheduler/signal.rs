//! One word that tells a busy worker whether anything needs its attention.
//!
//! A worker loads it once between tasks, and a running task once at each yield point. It is written
//! only when something changes, so those loads hit the cache.

use crate::Priority;
use crate::queue::Lane;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use crate::sync::atomic::{AtomicU64, fence};

/// A *hint* for each priority, which is set whenever a worker's queue holds an unpinned entry of it.
/// Hints are cleared lazily, so a pool that has one priority never writes them.
const HINTS: u64 = 0x1F;
/// The same bits again: a worker is checking whether that hint can go.
const DOUBTS: u32 = 5;

/// Some group is runnable, or some parked task can go on.
const TREE: u64 = 1 << 10;
/// Timed work or a chore is due, or the workers have to keep time themselves.
const DUE: u64 = 1 << 11;
/// More permits are held than the pool has, or a thread waits for one.
const PERMITS: u64 = 1 << 12;
const NO_TIMER: u64 = 1 << 13;

/// The rest counts the arrivals of work that may outrank a running task.
const NEWS: u64 = 1 << 16;

#[derive(Default)]
pub(crate) struct Signal(AtomicU64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Reading(u64);

impl Reading {
    /// No word is ever this.
    pub(crate) const NONE: Self = Self(u64::MAX);

    /// Whether the workers' queues are all that there is to see to.
    #[inline]
    pub(super) fn is_plain(self) -> bool {
        self.0 & (TREE | DUE | PERMITS | NO_TIMER) == 0
    }

    /// Whether it is plain, and nothing above `priority` is hinted.
    #[inline]
    pub(super) fn is_plain_at(self, priority: Priority) -> bool {
        self.0 & (TREE | DUE | PERMITS | NO_TIMER | HINTS & (!1 << priority as u32)) == 0
    }

    #[inline]
    pub(super) fn has_tree_work(self) -> bool {
        self.0 & TREE != 0
    }

    #[inline]
    pub(super) fn has_due_work(self) -> bool {
        self.0 & DUE != 0
    }

    #[inline]
    pub(super) fn wants_permit(self) -> bool {
        self.0 & PERMITS != 0
    }

    #[inline]
    pub(super) fn lacks_timer(self) -> bool {
        self.0 & NO_TIMER != 0
    }

    /// Whether a worker that is running a slice should choose again.
    #[inline]
    pub(super) fn interrupts(self, earlier: Self) -> bool {
        self.0 & (DUE | PERMITS | NO_TIMER) != 0 || self.0 / NEWS != earlier.0 / NEWS
    }

    /// The hinted priorities above `floor`, the highest first.
    #[inline]
    pub(super) fn hints_above(self, floor: Option<Priority>) -> impl Iterator<Item = Priority> {
        let mut hints = self.0 & HINTS & (u64::MAX << floor.map_or(0, |floor| floor as u32 + 1));
        std::iter::from_fn(move || {
            let level = hints.checked_ilog2()?;
            hints ^= 1 << level;
            Some(Lane::priority_at(level as usize))
        })
    }
}

impl Signal {
    #[inline]
    pub(crate) fn read(&self) -> Reading {
        Reading(self.0.load(Acquire))
    }

    #[inline]
    pub(crate) fn glance(&self) -> Reading {
        Reading(self.0.load(Relaxed))
    }

    /// Follows a push that opened a lane of `priority`.
    #[inline]
    pub(super) fn hint(&self, priority: Priority) {
        let (hint, doubt) = (1 << priority as u32, 1 << (priority as u32 + DOUBTS));
        // With the fence in `unhint`: either this sees the doubt, or that look sees the push.
        fence(SeqCst);
        if self.0.load(Relaxed) & (hint | doubt) != hint {
            let renew = |word: u64| Some((word & !doubt | hint).wrapping_add(NEWS));
            _ = self.0.fetch_update(AcqRel, Relaxed, renew);
            fence(SeqCst);
        }
    }

    /// Clears the hint of `priority` if `is_gone`. It stays set meanwhile, so that no worker can pass
    /// over an urgent task.
    pub(super) fn unhint(&self, priority: Priority, is_gone: impl FnOnce() -> bool) {
        let (hint, doubt) = (1 << priority as u32, 1 << (priority as u32 + DOUBTS));
        let news = self.0.fetch_or(doubt, AcqRel) / NEWS;
        fence(SeqCst);
        if is_gone() {
            let clear = |word: u64| (word / NEWS == news).then_some(word & !(hint | doubt));
            _ = self.0.fetch_update(AcqRel, Relaxed, clear);
        }
    }

    /// Has every running task look again at its next yield point.
    pub(super) fn add_news(&self) {
        self.0.fetch_add(NEWS, AcqRel);
    }

    /// Each flag is written under one lock: this one under the tree's.
    #[inline]
    pub(crate) fn set_tree(&self, has_work: bool, has_news: bool) {
        self.set(TREE, has_work);
        if has_news {
            self.add_news();
        }
    }

    pub(super) fn set_due(&self, is_due: bool) {
        self.set(DUE, is_due);
    }

    pub(super) fn set_permits(&self, is_wanted: bool) {
        self.set(PERMITS, is_wanted);
    }

    pub(super) fn set_no_timer(&self) {
        self.set(NO_TIMER, true);
    }

    #[inline]
    fn set(&self, flag: u64, is_set: bool) {
        match (self.0.load(Relaxed) & flag != 0, is_set) {
            (false, true) => _ = self.0.fetch_or(flag, AcqRel),
            (true, false) => _ = self.0.fetch_and(!flag, AcqRel),
            _ => {}
        }
    }
}
