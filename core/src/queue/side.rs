//! One side of a queue: a heap, and which of its lanes hold anything.

use core::ops::ControlFlow;

use super::{Bin, End, Heap, Lane, Lanes, Queued};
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

/// The lane among `lanes` whose item at `end` is the furthest that way. This is what gives pinned
/// and unpinned tasks one order.
#[inline]
pub(super) fn furthest<H: Heap>(heap: &H, mut lanes: Lanes, end: End) -> Option<Lane> {
    let first = lanes.next()?;
    let Some(second) = lanes.next() else {
        return Some(first);
    };
    let first_is_older = heap.peek(first, end)?.sequence < heap.peek(second, end)?.sequence;
    Some(if first_is_older == (end == End::Oldest) {
        first
    } else {
        second
    })
}

impl<H: Heap> Side<'_, H> {
    /// Takes the item at `end` of the highest level among `eligible`.
    #[inline]
    pub(super) fn pop(&mut self, eligible: Lanes, end: End) -> Option<Queued<H::Item>> {
        let lane = furthest(self.heap, (self.occupancy.get() & eligible).top(), end)?;
        let queued = self.heap.pop(lane, end)?;
        self.removed(lane, 1);
        Some(queued)
    }

    /// The lane and sequence number of the newest item in `lanes`, which are of one level.
    pub(super) fn newest(&self, lanes: Lanes) -> Option<(u64, Lane)> {
        let lane = furthest(self.heap, self.occupancy.get() & lanes, End::Newest)?;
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

    #[inline]
    fn removed(&mut self, lane: Lane, count: usize) {
        self.left
            .store(self.left.load(Relaxed).wrapping_add(count), Release);
        if self.heap.peek(lane, End::Oldest).is_none() {
            self.occupancy
                .set(self.occupancy.get() & !Lanes::from(lane));
        }
    }
}
