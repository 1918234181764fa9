//! The task heap of the hosted pools.

use std::mem;
use std::ops::ControlFlow;

use millpond_core::internal::{Bin, End, Heap, Lane, Lanes, Queued, Storage};

use super::lane::{ChunkedLane, Spares};

#[repr(C)]
pub(crate) struct GrowableHeap<T> {
    lanes: [ChunkedLane<T>; Lane::COUNT],
    spares: Spares<T>,
}

impl<T: Send> Heap for GrowableHeap<T> {
    type Item = T;

    const EMPTY: Self = Self {
        lanes: [const { ChunkedLane::new() }; Lane::COUNT],
        spares: Spares::new(),
    };
    const CAPACITY: usize = usize::MAX;

    #[inline(always)]
    fn push(&mut self, lane: Lane, queued: impl FnOnce() -> Queued<T>) {
        self.lanes[lane.index()].push(queued, &mut self.spares);
    }

    #[inline]
    fn peek(&self, lane: Lane, end: End) -> Option<&Queued<T>> {
        self.lanes[lane.index()].peek(end)
    }

    #[inline(always)]
    fn pop(&mut self, lane: Lane, end: End, into: &mut Option<Queued<T>>) {
        self.lanes[lane.index()].pop(end, &mut self.spares, into);
    }

    fn remove(&mut self, lane: Lane, sequence: u64) -> Option<Queued<T>> {
        self.lanes[lane.index()].remove(sequence, &mut self.spares)
    }

    /// Rebuilds the lane from the items that stay, which also packs its chunks.
    fn extract(
        &mut self,
        lane: Lane,
        select: &mut dyn FnMut(&mut Queued<T>) -> bool,
        bin: &mut dyn Bin<T>,
    ) -> ControlFlow<()> {
        let mut unseen = mem::replace(&mut self.lanes[lane.index()], ChunkedLane::new());
        let mut flow = ControlFlow::Continue(());
        loop {
            let mut oldest = None;
            unseen.pop(End::Oldest, &mut self.spares, &mut oldest);
            let Some(mut queued) = oldest else {
                return flow;
            };
            if flow.is_continue() && select(&mut queued) {
                flow = bin.put(queued.item);
            } else {
                self.push(lane, || queued);
            }
        }
    }
}

impl<T: Send> Storage for GrowableHeap<T> {
    type Outlet = Self;

    #[inline]
    fn hand_over(&mut self, lanes: Lanes, outlet: &mut Self) {
        // Chunks are emptied at the outlet and needed at the intake. Settling that is one more
        // cache miss, so it waits until there are, or soon will be, some to move.
        let mut settle_spares = !outlet.spares.is_empty();
        for lane in lanes {
            let handed = &mut outlet.lanes[lane.index()];
            mem::swap(&mut self.lanes[lane.index()], handed);
            settle_spares |= handed.has_many_chunks();
        }
        if settle_spares {
            self.spares.take_all(&mut outlet.spares);
        }
    }

    fn prefetch(outlet: &Self, lane: Lane) {
        outlet.lanes[lane.index()].fetch_oldest();
    }
}
