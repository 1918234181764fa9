//! One side of a queue: its lanes, and what it tells those who do not hold its lock.

use std::mem;

use millpond_core::QueuePolicy;
use millpond_core::internal::{AtomicLanes, Item, Lane, Lanes, Queued};

use super::chunks::{ChunkedLane, End, Remains, Spares};
use super::mortals::Visitor;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{Relaxed, Release};

#[repr(C)]
pub(super) struct Store<T> {
    lanes: [ChunkedLane<T>; Lane::COUNT],
    spares: Spares<T>,
}

impl<T> Store<T> {
    pub(super) const fn new() -> Self {
        Self {
            lanes: [const { ChunkedLane::new() }; Lane::COUNT],
            spares: Spares::new(),
        }
    }

    /// Returns whether the lane was empty. `queued` is a closure so that it is copied once.
    #[inline(always)]
    pub(super) fn push(&mut self, lane: Lane, queued: impl FnOnce() -> Queued<T>) -> bool {
        let lane = &mut self.lanes[lane.index()];
        let was_empty = lane.is_empty();
        lane.push(queued, &mut self.spares);
        was_empty
    }

    /// The first item in `order` among `lanes`, which are all occupied.
    #[inline]
    pub(super) fn first(&self, order: QueuePolicy, lanes: Lanes) -> Option<(Lane, &Queued<T>)> {
        let peek = |lane: Lane| self.lanes[lane.index()].peek(End::of(order));
        let lane = lanes.first_in(order, |lane| Some(peek(lane)?.sequence))?;
        Some((lane, peek(lane)?))
    }

    #[inline]
    pub(super) fn newest_mut(&mut self, lane: Lane) -> Option<&mut T> {
        Some(&mut self.lanes[lane.index()].newest_mut()?.item)
    }

    pub(super) fn oldest_mut(&mut self, lane: Lane) -> Option<&mut T> {
        Some(&mut self.lanes[lane.index()].iter_mut().next()?.item)
    }

    /// The items of each lane, oldest first.
    pub(super) fn each_lane(&mut self) -> impl Iterator<Item = impl Iterator<Item = &mut T>> {
        let lanes = self.lanes.iter_mut();
        lanes.map(|lane| lane.iter_mut().map(|queued| &mut queued.item))
    }

    fn for_each(&mut self, mut visit: impl FnMut(Lane, &mut Queued<T>)) {
        for lane in Lanes::ALL {
            self.lanes[lane.index()]
                .iter_mut()
                .for_each(|queued| visit(lane, queued));
        }
    }

    /// Moves whole `lanes` to `outlet`, where they are empty, in constant time.
    #[inline]
    pub(super) fn hand_over(&mut self, lanes: Lanes, outlet: &mut Self) {
        // Chunks are emptied at the outlet and needed at the intake. Settling that is one more
        // cache miss, so it waits until there are, or soon will be, some to move.
        let mut settle_spares = !outlet.spares.is_empty();
        for lane in lanes {
            let handed = &mut outlet.lanes[lane.index()];
            debug_assert!(handed.is_empty());
            mem::swap(&mut self.lanes[lane.index()], handed);
            settle_spares |= handed.has_many_chunks();
        }
        if settle_spares {
            self.spares.take_all(&mut outlet.spares);
        }
    }

    pub(super) fn prefetch(&self, lane: Lane) {
        self.lanes[lane.index()].fetch_oldest();
    }
}

/// A side whose lock is held. Every removal goes through here, to keep what is published true.
pub(super) struct Side<'a, T> {
    pub(super) store: &'a mut Store<T>,
    pub(super) occupied: &'a AtomicLanes,
    /// Counts, with wrapping, the items that have left the queue from this side.
    pub(super) left: &'a AtomicUsize,
}

impl<T> Side<'_, T> {
    /// Moves the first item in `order` among `eligible` into the vacant `into`.
    #[inline]
    pub(super) fn pop(
        &mut self,
        order: QueuePolicy,
        eligible: Lanes,
        into: &mut Option<Queued<T>>,
    ) -> Option<Lane> {
        let (lane, _) = self.store.first(order, self.occupied.get() & eligible)?;
        self.pop_from(lane, End::of(order), into, || ());
        Some(lane)
    }

    /// Moves the item at `end` of `lane`, if there is one, into the vacant `into`. Calls `on_last`
    /// if that empties the lane.
    #[inline(always)]
    pub(super) fn pop_from(
        &mut self,
        lane: Lane,
        end: End,
        into: &mut Option<Queued<T>>,
        on_last: impl FnOnce(),
    ) {
        let chunks = &mut self.store.lanes[lane.index()];
        if let Some(remains) = chunks.pop(end, &mut self.store.spares, into) {
            self.removed_from(lane, remains, on_last);
        }
    }

    pub(super) fn remove(&mut self, lane: Lane, sequence: u64) -> Option<Queued<T>> {
        let (chunks, mut removed) = (&mut self.store.lanes[lane.index()], None);
        let remains = chunks.remove(sequence, &mut self.store.spares, &mut removed)?;
        self.removed_from(lane, remains, || ());
        removed
    }

    /// The sequence number and lane of the newest item among `lanes`.
    pub(super) fn newest(&self, lanes: Lanes) -> Option<(u64, Lane)> {
        let (lane, queued) = self
            .store
            .first(QueuePolicy::Lifo, self.occupied.get() & lanes)?;
        Some((queued.sequence, lane))
    }

    pub(super) fn drain(&mut self, into: &mut Vec<(Lane, Queued<T>)>) {
        let mut popped = None;
        while let Some(lane) = self.pop(QueuePolicy::Priority, Lanes::ALL, &mut popped) {
            into.extend(popped.take().map(|queued| (lane, queued)));
        }
    }

    #[inline(always)]
    fn removed_from(&mut self, lane: Lane, remains: Remains, on_last: impl FnOnce()) {
        self.left
            .store(self.left.load(Relaxed).wrapping_add(1), Release);
        if remains == Remains::Nothing {
            self.occupied.set(self.occupied.get() & !Lanes::from(lane));
            on_last();
        }
    }
}

/// The [`Census`](super::mortals::Census) of a queue with these two sides.
pub(super) fn census<T: Item>(mut sides: [&mut Store<T>; 2]) -> impl FnMut(Visitor<'_>) {
    move |visit| {
        for side in &mut sides {
            side.for_each(|lane, queued| {
                if let Some(limits) = queued.item.limits() {
                    visit((lane, queued.sequence), limits);
                }
            });
        }
    }
}
