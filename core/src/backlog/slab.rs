//! Lists of items, linked through one `heapless` slab.
//!
//! Pushing and popping take constant time, so how long an interrupt handler masks interrupts does
//! not depend on the capacity.

use core::num::NonZeroU16;

/// A position in the slab, counting from 1.
pub(super) type Link = Option<NonZeroU16>;

/// One end of a list.
#[derive(Clone, Copy)]
pub(super) enum End {
    Oldest,
    Newest,
}

const OLDEST: usize = End::Oldest as usize;
const NEWEST: usize = End::Newest as usize;

pub(super) struct Slab<T, const N: usize, const LISTS: usize> {
    nodes: heapless::Vec<Option<T>, N>,
    /// Each node's neighbour towards each [`End`]. Inside a node, it would be padded to 8 bytes.
    neighbours: [[Link; 2]; N],
    /// The list that each node is in.
    homes: [u8; N],
    /// The oldest and newest node of each list.
    ends: [[Link; 2]; LISTS],
    /// Unused nodes, chained towards [`End::Newest`].
    free: Link,
}

/// No link gives an index that is out of bounds, so one check covers both.
#[inline]
fn index(link: Link) -> usize {
    usize::from(link.map_or(0, NonZeroU16::get)).wrapping_sub(1)
}

pub(super) fn link_to(slot: usize) -> Link {
    NonZeroU16::new((slot + 1) as u16)
}

impl<T, const N: usize, const LISTS: usize> Slab<T, N, LISTS> {
    pub(super) const EMPTY: Self = {
        assert!(
            N <= u16::MAX as usize,
            "a fixed queue holds at most 65,535 tasks"
        );
        Self {
            nodes: heapless::Vec::new(),
            neighbours: [[None; 2]; N],
            homes: [0; N],
            ends: [[None; 2]; LISTS],
            free: None,
        }
    };

    /// There must be room. `item` is given its slot, and is a closure so that it is copied once.
    #[inline]
    pub(super) fn push(&mut self, list: usize, item: impl FnOnce(usize) -> T) {
        if self.free.is_none() && self.nodes.push(None).is_ok() {
            self.free = NonZeroU16::new(self.nodes.len() as u16);
        }
        let link = self.free;
        // The node is empty, and this spares the push the code to drop a task.
        core::mem::forget(self.nodes[index(link)].replace(item(index(link))));
        self.free = self.newer_than(link);
        self.link(list, link);
    }

    #[inline]
    pub(super) fn end(&self, list: usize, end: End) -> Link {
        self.ends[list][end as usize]
    }

    #[inline]
    pub(super) fn get(&self, link: Link) -> Option<&T> {
        self.nodes.get(index(link))?.as_ref()
    }

    pub(super) fn get_mut(&mut self, link: Link) -> Option<&mut T> {
        self.nodes.get_mut(index(link))?.as_mut()
    }

    /// The item in `slot`, and the list that it is in.
    pub(super) fn at(&mut self, slot: usize) -> Option<(&mut T, usize)> {
        let list = *self.homes.get(slot)?;
        Some((self.nodes.get_mut(slot)?.as_mut()?, list.into()))
    }

    /// How many slots have ever been used. They count from 0.
    pub(super) fn slots(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn remove(&mut self, list: usize, link: Link) -> Option<T> {
        self.unlink(list, link)?;
        self.neighbours[index(link)][NEWEST] = core::mem::replace(&mut self.free, link);
        self.nodes.get_mut(index(link))?.take()
    }

    /// Makes a node of the list `from` the newest of the list `to`.
    pub(super) fn transfer(&mut self, from: usize, link: Link, to: usize) {
        if self.unlink(from, link).is_some() {
            self.link(to, link);
        }
    }

    #[inline]
    fn newer_than(&self, link: Link) -> Link {
        self.neighbours.get(index(link))?[NEWEST]
    }

    #[inline]
    fn link(&mut self, list: usize, link: Link) {
        let older = core::mem::replace(&mut self.ends[list][NEWEST], link);
        self.neighbours[index(link)] = [older, None];
        self.homes[index(link)] = list as u8;
        self.connect(list, older, NEWEST, link);
    }

    fn unlink(&mut self, list: usize, link: Link) -> Option<()> {
        let [older, newer] = *self.neighbours.get(index(link))?;
        self.connect(list, older, NEWEST, newer);
        self.connect(list, newer, OLDEST, older);
        Some(())
    }

    /// Points `from` at `to`, in the direction `towards`. With no `from`, `to` becomes the end of
    /// the list on the other side.
    #[inline]
    fn connect(&mut self, list: usize, from: Link, towards: usize, to: Link) {
        match self.neighbours.get_mut(index(from)) {
            Some(neighbours) => neighbours[towards] = to,
            None => self.ends[list][1 - towards] = to,
        }
    }
}
