//! The task heap of fixed capacity: lanes linked through one `heapless` slab.
//!
//! Pushing and popping take constant time, so how long an interrupt handler masks interrupts does
//! not depend on the capacity.

use core::num::NonZeroU16;
use core::ops::ControlFlow;

use super::{Bin, End, Heap, Lane, Lanes, Queued, Storage};

/// A position in the slab, counting from 1.
type Link = Option<NonZeroU16>;

pub(crate) struct FixedHeap<T, const N: usize> {
    nodes: heapless::Vec<Node<T>, N>,
    /// The oldest and newest node of each lane, indexed by [`End`].
    ends: [[Link; 2]; Lane::COUNT],
    /// Unused nodes, chained towards [`End::Newest`].
    free: Link,
}

struct Node<T> {
    queued: Option<Queued<T>>,
    /// The neighbour towards each [`End`].
    towards: [Link; 2],
}

const OLDEST: usize = End::Oldest as usize;
const NEWEST: usize = End::Newest as usize;

impl<T, const N: usize> FixedHeap<T, N> {
    fn node(&mut self, link: Link) -> Option<&mut Node<T>> {
        self.nodes.get_mut(usize::from(link?.get() - 1))
    }

    /// Points `from` at `to`, in the direction `towards`. With no `from`, `to` becomes the end of
    /// the lane on the other side.
    fn connect(&mut self, lane: Lane, from: Link, towards: usize, to: Link) {
        match self.node(from) {
            Some(node) => node.towards[towards] = to,
            None => self.ends[lane.index()][1 - towards] = to,
        }
    }

    fn unlink(&mut self, lane: Lane, link: Link) -> Option<Queued<T>> {
        let free = self.free;
        let [older, newer] = core::mem::replace(&mut self.node(link)?.towards, [None, free]);
        self.free = link;
        self.connect(lane, older, NEWEST, newer);
        self.connect(lane, newer, OLDEST, older);
        self.node(link)?.queued.take()
    }

    /// The first node from `link` onwards that `select` picks.
    fn find(&mut self, mut link: Link, select: &mut dyn FnMut(&mut Queued<T>) -> bool) -> Link {
        loop {
            let node = self.node(link)?;
            if node.queued.as_mut().is_some_and(&mut *select) {
                return link;
            }
            link = node.towards[NEWEST];
        }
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
            ends: [[None; 2]; Lane::COUNT],
            free: None,
        }
    };
    const CAPACITY: usize = N;

    #[inline]
    fn push(&mut self, lane: Lane, queued: Queued<T>) {
        if self.free.is_none()
            && self
                .nodes
                .push(Node {
                    queued: None,
                    towards: [None; 2],
                })
                .is_ok()
        {
            self.free = NonZeroU16::new(self.nodes.len() as u16);
        }
        let (link, older) = (self.free, self.ends[lane.index()][NEWEST]);
        let Some(node) = self.node(link) else {
            unreachable!("pushed past the capacity");
        };
        let [_, next_free] = core::mem::replace(&mut node.towards, [older, None]);
        // The node is empty, and this spares the push the code to drop a task.
        core::mem::forget(node.queued.replace(queued));
        self.free = next_free;
        self.connect(lane, older, NEWEST, link);
        self.ends[lane.index()][NEWEST] = link;
    }

    fn peek(&self, lane: Lane, end: End) -> Option<&Queued<T>> {
        let link = self.ends[lane.index()][end as usize]?;
        self.nodes.get(usize::from(link.get() - 1))?.queued.as_ref()
    }

    fn pop(&mut self, lane: Lane, end: End) -> Option<Queued<T>> {
        self.unlink(lane, self.ends[lane.index()][end as usize])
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
            next = self.node(link).and_then(|node| node.towards[NEWEST]);
            match self.unlink(lane, link) {
                Some(queued) => bin.put(queued.item)?,
                None => return ControlFlow::Continue(()),
            }
        }
    }
}

/// A second side would double the RAM, to save cache misses that a microcontroller does not have.
impl<T: Send, const N: usize> Storage for FixedHeap<T, N> {
    type Outlet = FixedHeap<T, 0>;

    fn hand_over(&mut self, _: Lanes, _: &mut Self::Outlet) {}
}
