//! A priority queue of fixed capacity: a linked list for each lane, through one array of slots.
//!
//! The array is the last field, so queues of every capacity share their code as `Queue<[Slot<T>]>`.

use crate::lane::{Lane, Lanes};
use crate::{Priority, QueuePolicy};

/// What a free slot holds.
pub(crate) trait Vacant {
    const VACANT: Self;
}

/// A slot's index plus one, or 0 for none, so that an empty queue is all zeroes.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Link(u16);

impl Link {
    const NONE: Self = Self(0);

    fn to(index: usize) -> Self {
        Self(index as u16 + 1)
    }

    /// No link gives an index that is out of bounds, so one check covers both.
    fn index(self) -> usize {
        usize::from(self.0).wrapping_sub(1)
    }
}

/// The two ends of a list, and the two neighbours of a slot.
const OLDER: usize = 0;
const NEWER: usize = 1;

/// The list, after the lanes, of items that will not run. They keep their slots until they are removed.
const DOOMED: u8 = Lane::COUNT as u8;

pub(crate) struct Slot<T> {
    pub(crate) item: T,
    /// Its number in the order of arrival, from 1. A free slot has 0.
    sequence: u64,
    neighbours: [Link; 2],
    list: u8,
    /// Why a doomed task will not run: its deadline passed, or else it was cancelled.
    pub(crate) has_expired: bool,
}

impl<T> Slot<T> {
    pub(crate) fn sequence(&self) -> u64 {
        self.sequence
    }

    /// The lane of an item that still waits to run.
    pub(crate) fn lane(&self) -> Option<Lane> {
        (self.sequence != 0 && self.list != DOOMED).then(|| Lane::from_index(self.list.into()))
    }
}

#[repr(C)] // Short offsets make for short instructions.
pub(crate) struct Queue<Slots: ?Sized> {
    occupied: Lanes,
    len: u16,
    /// How far the bound is below the capacity.
    withheld: u16,
    /// How many slots have ever been used, which is the most that were in use at once.
    used: u16,
    /// Those of them that are free again, chained towards `NEWER`.
    free: Link,
    ends: [[Link; 2]; DOOMED as usize + 1],
    slots: Slots,
}

impl<T: Vacant, const CAPACITY: usize> Queue<[Slot<T>; CAPACITY]> {
    /// A `bound` of 0 means `CAPACITY`.
    pub(crate) const fn new(bound: usize) -> Self {
        const {
            assert!(
                0 < CAPACITY && CAPACITY <= u16::MAX as usize,
                "CAPACITY must be from 1 to 65,535"
            );
        }
        Self {
            occupied: Lanes::NONE,
            len: 0,
            withheld: withheld(CAPACITY, bound),
            used: 0,
            free: Link::NONE,
            ends: [[Link::NONE; 2]; DOOMED as usize + 1],
            slots: [const {
                Slot {
                    item: T::VACANT,
                    sequence: 0,
                    neighbours: [Link::NONE; 2],
                    list: 0,
                    has_expired: false,
                }
            }; CAPACITY],
        }
    }
}

const fn withheld(capacity: usize, bound: usize) -> u16 {
    match bound {
        0 => 0,
        _ => capacity.saturating_sub(bound) as u16,
    }
}

impl<T> Queue<[Slot<T>]> {
    /// The lanes that hold an item.
    pub(crate) fn occupied(&self) -> Lanes {
        self.occupied
    }

    /// How many slots are in use.
    pub(crate) fn len(&self) -> usize {
        self.len.into()
    }

    /// The highest that [`len`](Self::len) has been. No slot from this index on has been used.
    pub(crate) fn peak_len(&self) -> usize {
        self.used.into()
    }

    pub(crate) fn bound(&self) -> usize {
        self.slots.len() - usize::from(self.withheld)
    }

    pub(crate) fn set_bound(&mut self, bound: usize) {
        self.withheld = withheld(self.slots.len(), bound);
    }

    pub(crate) fn slot(&mut self, index: usize) -> Option<&mut Slot<T>> {
        self.slots.get_mut(index)
    }

    /// The index and the slot of the item that `order` takes first from `lane`.
    #[inline(always)]
    pub(crate) fn head(&self, order: QueuePolicy, lane: Lane) -> Option<(usize, &Slot<T>)> {
        let end = if order.is_lifo() { NEWER } else { OLDER };
        let index = self.ends.get(lane.index())?[end].index();
        Some((index, self.slots.get(index)?))
    }

    /// The index of the newest item of `priority`, pinned or not.
    pub(crate) fn newest(&self, priority: Priority) -> Option<usize> {
        let newest_in = |lane| {
            let (index, slot) = self.head(QueuePolicy::Lifo, lane)?;
            Some((slot.sequence, index))
        };
        let (_, index) =
            newest_in(Lane::unpinned(priority)).max(newest_in(Lane::pinned(priority)))?;
        Some(index)
    }

    pub(crate) fn first_doomed(&self) -> Option<usize> {
        let link = self.ends[usize::from(DOOMED)][OLDER];
        (link != Link::NONE).then(|| link.index())
    }

    /// Takes a free slot, for the caller to fill. There must be one.
    #[inline(always)]
    pub(crate) fn push(&mut self, lane: Lane, sequence: u64) -> Option<(usize, &mut T)> {
        let index = match self.slots.get(self.free.index()) {
            Some(slot) => core::mem::replace(&mut self.free, slot.neighbours[NEWER]).index(),
            None => {
                self.used += 1;
                usize::from(self.used - 1)
            }
        };
        self.slots.get_mut(index)?.sequence = sequence;
        self.len += 1;
        self.occupied.insert(lane);
        Some((index, self.link(index, lane.index() as u8)?))
    }

    /// Frees a slot that is in use, for the caller to empty.
    #[inline(always)]
    pub(crate) fn remove(&mut self, index: usize) -> Option<&mut T> {
        self.unlink(index)?;
        self.len -= 1;
        let slot = self.slots.get_mut(index)?;
        slot.sequence = 0;
        slot.neighbours[NEWER] = core::mem::replace(&mut self.free, Link::to(index));
        Some(&mut slot.item)
    }

    /// Takes a waiting item out of its lane, and leaves it its slot.
    pub(crate) fn doom(&mut self, index: usize) -> Option<&mut T> {
        self.unlink(index)?;
        self.link(index, DOOMED)
    }

    #[inline(always)]
    fn link(&mut self, index: usize, list: u8) -> Option<&mut T> {
        let (link, ends) = (Link::to(index), self.ends.get_mut(usize::from(list))?);
        let older = core::mem::replace(&mut ends[NEWER], link);
        match self.slots.get_mut(older.index()) {
            Some(older) => older.neighbours[NEWER] = link,
            None => ends[OLDER] = link,
        }
        let slot = self.slots.get_mut(index)?;
        (slot.neighbours, slot.list) = ([older, Link::NONE], list);
        Some(&mut slot.item)
    }

    #[inline(always)]
    fn unlink(&mut self, index: usize) -> Option<()> {
        let slot = self.slots.get(index)?;
        let ([older, newer], list) = (slot.neighbours, usize::from(slot.list));
        let ends = self.ends.get_mut(list)?;
        match self.slots.get_mut(older.index()) {
            Some(older) => older.neighbours[NEWER] = newer,
            None => ends[OLDER] = newer,
        }
        match self.slots.get_mut(newer.index()) {
            Some(newer) => newer.neighbours[OLDER] = older,
            None => ends[NEWER] = older,
        }
        if older.0 | newer.0 == 0 {
            self.occupied.remove(Lane::from_index(list));
        }
        Some(())
    }
}
