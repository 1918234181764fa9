//! Lists of items, linked through one array.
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

/// One check of an index, and one address, serve an item and its links.
struct Node<T> {
    item: Option<T>,
    /// Its neighbour towards each [`End`].
    neighbours: [Link; 2],
    /// The list that it is in.
    home: u8,
}

impl<T> Node<T> {
    const VACANT: Self = Self {
        item: None,
        neighbours: [None; 2],
        home: 0,
    };
}

pub(super) struct Slab<T, const N: usize, const LISTS: usize> {
    nodes: [Node<T>; N],
    /// How many nodes have ever been used.
    used: u16,
    /// The oldest and newest node of each list.
    ends: [[Link; 2]; LISTS],
    /// Those of them that are free again, chained towards [`End::Newest`].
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
            nodes: [const { Node::VACANT }; N],
            used: 0,
            ends: [[None; 2]; LISTS],
            free: None,
        }
    };

    /// There must be room. `item` is given its slot, and is a closure so that it is copied once.
    #[inline(always)]
    pub(super) fn push(&mut self, list: usize, item: impl FnOnce(usize) -> T) {
        let link = self.free.or_else(|| {
            self.used += 1;
            NonZeroU16::new(self.used)
        });
        self.free = self.nodes[index(link)].neighbours[NEWEST];
        self.link(list, link);
        // The node is empty, and this spares the push the code to drop a task.
        core::mem::forget(self.nodes[index(link)].item.replace(item(index(link))));
    }

    #[inline]
    pub(super) fn end(&self, list: usize, end: End) -> Link {
        self.ends[list][end as usize]
    }

    #[inline]
    pub(super) fn get(&self, link: Link) -> Option<&T> {
        self.nodes.get(index(link))?.item.as_ref()
    }

    pub(super) fn get_mut(&mut self, link: Link) -> Option<&mut T> {
        self.nodes.get_mut(index(link))?.item.as_mut()
    }

    /// The item in `slot`, and the list that it is in.
    pub(super) fn at(&mut self, slot: usize) -> Option<(&mut T, usize)> {
        let node = self.nodes.get_mut(slot)?;
        Some((node.item.as_mut()?, node.home.into()))
    }

    /// How many slots have ever been used. They count from 0.
    pub(super) fn slots(&self) -> usize {
        self.used.into()
    }

    /// `into` must be vacant, which spares this a copy, and the code to drop a task.
    #[inline(always)]
    pub(super) fn remove(&mut self, list: usize, link: Link, into: &mut Option<T>) {
        let node = &mut self.nodes[index(link)];
        let neighbours = node.neighbours;
        node.neighbours[NEWEST] = core::mem::replace(&mut self.free, link);
        core::mem::forget(core::mem::replace(into, node.item.take()));
        self.close_gap(list, neighbours);
    }

    /// Makes a node of the list `from` the newest of the list `to`.
    pub(super) fn transfer(&mut self, from: usize, link: Link, to: usize) {
        self.close_gap(from, self.nodes[index(link)].neighbours);
        self.link(to, link);
    }

    #[inline(always)]
    fn link(&mut self, list: usize, link: Link) {
        let older = core::mem::replace(&mut self.ends[list][NEWEST], link);
        let node = &mut self.nodes[index(link)];
        (node.neighbours, node.home) = ([older, None], list as u8);
        self.connect(list, older, NEWEST, link);
    }

    #[inline(always)]
    fn close_gap(&mut self, list: usize, [older, newer]: [Link; 2]) {
        self.connect(list, older, NEWEST, newer);
        self.connect(list, newer, OLDEST, older);
    }

    /// Points `from` at `to`, in the direction `towards`. With no `from`, `to` becomes the end of
    /// the list on the other side.
    #[inline(always)]
    fn connect(&mut self, list: usize, from: Link, towards: usize, to: Link) {
        match index(from) {
            slot if slot < N => self.nodes[slot].neighbours[towards] = to,
            _ => self.ends[list][1 - towards] = to,
        }
    }
}
