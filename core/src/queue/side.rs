//! One side of a queue: a heap, and which of its lanes hold anything.

use core::ops::ControlFlow;

use super::{Bin, End, Heap, Lane, Lanes, Level, Queued};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicU16, AtomicUsize};
use crate::sync::const_fn;

/// A set of lanes that one lock's holder writes, and anyone reads.
pub(crate) struct Occupancy(AtomicU16);

impl Occupancy {
    const_fn! {
        pub(super) fn new() -> Self {
            Self(AtomicU16::new(0))
        }
    }

    #[inline]
    pub(super) fn get(&self) -> Lanes {
        Lanes(self.0.load(Acquire))
    }

    #[inline]
    pub(super) fn set(&self, lanes: Lanes) {
        self.0.store(lanes.0, Release);
    }
}

/// A side whose lock is held. Every removal goes through here, to keep what is published true.
pub(super) struct Side<'a, H> {
    pub(super) heap: &'a mut H,
    pub(super) occupancy: &'a Occupancy,
    /// Counts, with wrapping, the items that have left the queue from this side.
    pub(super) left: &'a AtomicUsize,
}

/// Which of the `occupied` lanes at `level` has the item furthest towards `end`. This is what gives
/// pinned and unpinned tasks one order.
#[inline(always)]
pub(super) fn furthest<H: Heap>(heap: &H, occupied: Lanes, level: Level, end: End) -> Option<Lane> {
    let (unpinned, pinned) = (level.lane(false), level.lane(true));
    if !occupied.contains(pinned) {
        return occupied.contains(unpinned).then_some(unpinned);
    }
    if !occupied.contains(unpinned) {
        return Some(pinned);
    }
    let pinned_is_older = heap.peek(pinned, end)?.sequence < heap.peek(unpinned, end)?.sequence;
    Some(if pinned_is_older == (end == End::Oldest) {
        pinned
    } else {
        unpinned
    })
}

impl<H: Heap> Side<'_, H> {
    /// Moves the item at `end` of the highest level among `eligible` into the vacant `into`.
    #[inline(always)]
    pub(super) fn pop(
        &mut self,
        eligible: Lanes,
        likely: Level,
        end: End,
        into: &mut Option<Queued<H::Item>>,
    ) {
        let occupied = self.occupancy.get() & eligible;
        if let Some(level) = occupied.highest_likely(likely)
            && let Some(lane) = furthest(self.heap, occupied, level, end)
        {
            self.heap.pop(lane, end, into);
            self.removed(lane, 1);
        }
    }

    /// The lane and sequence number of the newest item at `level`.
    pub(super) fn newest(&self, level: Level) -> Option<(u64, Lane)> {
        let lane = furthest(self.heap, self.occupancy.get(), level, End::Newest)?;
        Some((self.heap.peek(lane, End::Newest)?.sequence, lane))
    }

    pub(super) fn remove(&mut self, lane: Lane, sequence: u64) -> Option<Queued<H::Item>> {
        let queued = self.heap.remove(lane, sequence)?;
        self.removed(lane, 1);
        Some(queued)
    }

    pub(super) fn extract(
        &mut self,
        select: &mut dyn FnMut(&mut Queued<H::Item>) -> bool,
        bin: &mut dyn Bin<H::Item>,
    ) -> ControlFlow<()> {
        self.occupancy.get().try_for_each(|lane| {
            let mut count = 0;
            let mut counting = |queued: &mut _| {
                let selected = select(queued);
                count += usize::from(selected);
                selected
            };
            let flow = self.heap.extract(lane, &mut counting, bin);
            self.removed(lane, count);
            flow
        })
    }

    #[inline(always)]
    pub(super) fn removed(&mut self, lane: Lane, count: usize) {
        self.left
            .store(self.left.load(Relaxed).wrapping_add(count), Release);
        if self.heap.peek(lane, End::Newest).is_none() {
            self.occupancy
                .set(self.occupancy.get() & !Lanes::from(lane));
        }
    }
}
