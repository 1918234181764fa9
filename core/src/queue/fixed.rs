//! The task heap of fixed capacity: lanes linked through one `heapless` slab.
//!
//! Pushing and popping take constant time, so how long an interrupt handler masks interrupts does
//! not depend on the capacity.

use core::marker::PhantomData;
use core::num::NonZeroU16;
use core::ops::ControlFlow;

use super::{Bin, End, Heap, Lane, Lanes, Queued, Storage};

/// A position in the slab, counting from 1.
type Link = Option<NonZeroU16>;

pub(crate) struct FixedHeap<T, const N: usize> {
    nodes: heapless::Vec<Option<Queued<T>>, N>,
    /// Each node's neighbour towards each [`End`]. Inside a node, it would be padded to 8 bytes.
    neighbours: [[Link; 2]; N],
    /// The oldest and newest node of each lane, indexed by [`End`].
    ends: [[Link; 2]; Lane::COUNT],
    /// Unused nodes, chained towards [`End::Newest`].
    free: Link,
}

const OLDEST: usize = End::Oldest as usize;
const NEWEST: usize = End::Newest as usize;

/// No link gives an index that is out of bounds, so one check covers both.
#[inline]
fn index(link: Link) -> usize {
    usize::from(link.map_or(0, NonZeroU16::get)).wrapping_sub(1)
}

impl<T, const N: usize> FixedHeap<T, N> {
    /// Points `from` at `to`, in the direction `towards`. With no `from`, `to` becomes the end of
    /// the lane on the other side.
    #[inline]
    fn connect(&mut self, lane: Lane, from: Link, towards: usize, to: Link) {
        match self.neighbours.get_mut(index(from)) {
            Some(neighbours) => neighbours[towards] = to,
            None => self.ends[lane.index()][1 - towards] = to,
        }
    }

    fn newer_than(&self, link: Link) -> Link {
        self.neighbours.get(index(link))?[NEWEST]
    }

    fn unlink(&mut self, lane: Lane, link: Link) -> Option<Queued<T>> {
        let neighbours = self.neighbours.get_mut(index(link))?;
        let [older, newer] = core::mem::replace(neighbours, [None, self.free]);
        self.free = link;
        self.connect(lane, older, NEWEST, newer);
        self.connect(lane, newer, OLDEST, older);
        self.nodes.get_mut(index(link))?.take()
    }

    /// The first node from `link` onwards that `select` picks.
    fn find(&mut self, mut link: Link, select: &mut dyn FnMut(&mut Queued<T>) -> bool) -> Link {
        while !select(self.nodes.get_mut(index(link))?.as_mut()?) {
            link = self.newer_than(link);
        }
        link
    }
}

impl<T: Send, const N: usize> Heap for FixedHeap<T, N> {
    type Item = T;

    const EMPTY: Self = {
        assert!(
            N <= u16::MAX as usize,
            "a fixed queue holds at most 65,535 tasks"
        );
        Self {
            nodes: heapless::Vec::new(),
            neighbours: [[None; 2]; N],
            ends: [[None; 2]; Lane::COUNT],
            free: None,
        }
    };
    const CAPACITY: usize = N;

    #[inline]
    fn push(&mut self, lane: Lane, queued: impl FnOnce() -> Queued<T>) {
        if self.free.is_none() && self.nodes.push(None).is_ok() {
            self.free = NonZeroU16::new(self.nodes.len() as u16);
        }
        let link = self.free;
        // The node is empty, and this spares the push the code to drop a task.
        core::mem::forget(self.nodes[index(link)].replace(queued()));
        let older = core::mem::replace(&mut self.ends[lane.index()][NEWEST], link);
        [_, self.free] = core::mem::replace(&mut self.neighbours[index(link)], [older, None]);
        self.connect(lane, older, NEWEST, link);
    }

    #[inline]
    fn peek(&self, lane: Lane, end: End) -> Option<&Queued<T>> {
        let link = self.ends[lane.index()][end as usize];
        self.nodes.get(index(link))?.as_ref()
    }

    fn pop(&mut self, lane: Lane, end: End, into: &mut Option<Queued<T>>) {
        let queued = self.unlink(lane, self.ends[lane.index()][end as usize]);
        // It is vacant, as in `push`.
        core::mem::forget(core::mem::replace(into, queued));
    }

    fn remove(&mut self, lane: Lane, sequence: u64) -> Option<Queued<T>> {
        let oldest = self.ends[lane.index()][OLDEST];
        let link = self.find(oldest, &mut |queued| queued.sequence == sequence);
        self.unlink(lane, link)
    }

    fn extract(
        &mut self,
        lane: Lane,
        select: &mut dyn FnMut(&mut Queued<T>) -> bool,
        bin: &mut dyn Bin<T>,
    ) -> ControlFlow<()> {
        let mut next = self.ends[lane.index()][OLDEST];
        loop {
            let link = self.find(next, select);
            next = self.newer_than(link);
            match self.unlink(lane, link) {
                Some(queued) => bin.put(queued.item)?,
                None => return ControlFlow::Continue(()),
            }
        }
    }
}

/// A second side would double the RAM, to save cache misses that a microcontroller does not have.
impl<T: Send, const N: usize> Storage for FixedHeap<T, N> {
    type Outlet = NoOutlet<T>;

    fn hand_over(&mut self, _: Lanes, _: &mut Self::Outlet) {}
}

/// A heap that has no room, and takes none.
pub(crate) struct NoOutlet<T>(PhantomData<T>);

impl<T: Send> Heap for NoOutlet<T> {
    type Item = T;

    const EMPTY: Self = Self(PhantomData);
    const CAPACITY: usize = 0;

    fn push(&mut self, _: Lane, _: impl FnOnce() -> Queued<T>) {
        unreachable!("pushed past the capacity");
    }

    fn peek(&self, _: Lane, _: End) -> Option<&Queued<T>> {
        None
    }

    fn pop(&mut self, _: Lane, _: End, _: &mut Option<Queued<T>>) {}

    fn remove(&mut self, _: Lane, _: u64) -> Option<Queued<T>> {
        None
    }

    fn extract(
        &mut self,
        _: Lane,
        _: &mut dyn FnMut(&mut Queued<T>) -> bool,
        _: &mut dyn Bin<T>,
    ) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}
