//! Which queues may hold unpinned tasks of each priority, so that no worker need look at them all.
//!
//! A lane is listed, under its queue's intake lock, before the push that opens it returns. It is
//! unlisted under the same lock, and only when it is empty and in somebody's way. So a pool that is
//! in a steady state reads the directory, and never writes it.

use std::iter;
use std::sync::Arc;

use millpond_core::Priority;
use millpond_core::internal::{Lane, Lanes, QueueId};

use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicU8, AtomicUsize};

pub(super) const PRIORITIES: usize = Priority::Highest as usize + 1;
/// A search for work leaves this many empty lanes listed, since they may well be used again.
pub(super) const TOLERATED_LISTINGS: usize = 4;
const WORD: usize = usize::BITS as usize;

pub(super) struct Directory {
    /// The highest priority that has ever been listed. Most pools need look no further than this.
    highest_ever: AtomicU8,
    /// For each priority, how many queues are listed.
    counts: [AtomicUsize; PRIORITIES],
    /// For each priority, a bit for each queue.
    bits: [Box<[AtomicUsize]>; PRIORITIES],
}

impl Directory {
    pub(super) fn new(queues: usize) -> Self {
        let words = |_| {
            (0..queues.div_ceil(WORD))
                .map(|_| AtomicUsize::new(0))
                .collect()
        };
        Self {
            highest_ever: AtomicU8::new(0),
            counts: Default::default(),
            bits: std::array::from_fn(words),
        }
    }

    #[inline]
    pub(super) fn lists_any_above(&self, priority: Priority) -> bool {
        self.highest_ever.load(Acquire) > priority as u8
            && self.counts[priority as usize + 1..]
                .iter()
                .any(|count| count.load(Acquire) > 0)
    }

    #[inline]
    pub(super) fn lists_any_from(&self, priority: Priority) -> bool {
        self.counts[priority as usize].load(Acquire) > 0 || self.lists_any_above(priority)
    }

    /// The priorities at which anything is listed, from the highest.
    #[inline]
    pub(super) fn priorities(&self) -> impl Iterator<Item = Priority> {
        use Priority::{High, Highest, Low, Lowest, Normal};
        [Highest, High, Normal, Low, Lowest]
            .into_iter()
            .filter(|&priority| self.counts[priority as usize].load(Acquire) > 0)
    }

    /// The queues listed at `priority`, in rotation from `first`.
    #[inline]
    pub(super) fn queues(
        &self,
        priority: Priority,
        first: QueueId,
    ) -> impl Iterator<Item = QueueId> {
        let words = &*self.bits[priority as usize];
        let (first_word, from_first) = (first.index() / WORD, usize::MAX << (first.index() % WORD));
        // The first word comes twice: its high bits at the start, and its low bits at the end.
        let (mut step, mut word) = (0, first_word);
        let mut bits = words[word].load(Acquire) & from_first;
        iter::from_fn(move || {
            while bits == 0 {
                if step == words.len() {
                    return None;
                }
                step += 1;
                word = if word + 1 == words.len() { 0 } else { word + 1 };
                bits = words[word].load(Acquire)
                    & if word == first_word {
                        !from_first
                    } else {
                        usize::MAX
                    };
            }
            let bit = bits.trailing_zeros() as usize;
            bits &= bits - 1;
            Some(QueueId::new(word * WORD + bit))
        })
    }
}

/// One queue's entries in a directory.
pub(super) struct Listing {
    /// The lanes that need no listing, or have one.
    settled: Lanes,
    place: Option<(Arc<Directory>, QueueId)>,
}

impl Listing {
    /// For a queue from which nobody steals.
    pub(super) const NONE: Self = Self {
        settled: Lanes::ALL,
        place: None,
    };

    pub(super) fn new(directory: Arc<Directory>, queue: QueueId) -> Self {
        Self {
            settled: !Lanes::UNPINNED,
            place: Some((directory, queue)),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, lane: Lane) {
        if !self.settled.contains(lane) {
            self.toggle(lane);
        }
    }

    pub(super) fn remove(&mut self, lanes: Lanes) {
        (lanes & self.settled & Lanes::UNPINNED).for_each(|lane| self.toggle(lane));
    }

    #[cold]
    fn toggle(&mut self, lane: Lane) {
        let Some((directory, queue)) = &self.place else {
            return;
        };
        let level = lane.priority() as usize;
        directory.bits[level][queue.index() / WORD].fetch_xor(1 << (queue.index() % WORD), Release);
        if self.settled.contains(lane) {
            self.settled = self.settled & !Lanes::from(lane);
            directory.counts[level].fetch_sub(1, Relaxed);
        } else {
            self.settled = self.settled | lane.into();
            directory.counts[level].fetch_add(1, Release);
            directory.highest_ever.fetch_max(level as u8, Release);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn queues_come_in_rotation_until_they_are_unlisted() {
        let (directory, high) = (
            Arc::new(Directory::new(200)),
            Lane::unpinned(Priority::High),
        );
        let mut listings =
            [3, 64, 70, 199].map(|n| Listing::new(directory.clone(), QueueId::new(n)));
        listings
            .iter_mut()
            .for_each(|listing| (0..2).for_each(|_| listing.add(high)));
        let from = |n| {
            Vec::from_iter(
                directory
                    .queues(Priority::High, QueueId::new(n))
                    .map(QueueId::index),
            )
        };
        assert_eq!(
            (from(0), from(65)),
            (vec![3, 64, 70, 199], vec![70, 199, 3, 64])
        );
        assert!(
            directory.lists_any_above(Priority::Normal)
                && !directory.lists_any_above(Priority::High)
        );

        listings
            .iter_mut()
            .for_each(|listing| listing.remove(Lanes::ALL));
        assert_eq!((from(0), directory.priorities().next()), (vec![], None));
        assert!(!directory.lists_any_above(Priority::Lowest));
    }
}
