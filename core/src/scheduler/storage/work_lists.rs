//! The lists of work items and timers, each of which brings its own node.
//!
//! A node belongs to one scheduler for life, and its fields are guarded by that scheduler's lock.
//! They can be reached only through [`WorkLists::fields`], and so only while the lock is held.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::ptr;

use crate::time::Nanos;
use crate::{Instant, Priority};

/// A work item, or the scheduler whose timer slot a node is in.
pub(crate) trait NodeOwner: Sync {
    /// Runs the node's work as `worker`, unless it is no longer ready.
    fn run(&self, node: &'static Node, worker: usize);

    /// Wakes whoever waits for the node's work, which a stop has cancelled.
    fn wake_waiters(&self) {}
}

/// Which list a node is in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct List(u8);

impl List {
    pub(crate) const NONE: Self = Self(0);
    /// Whatever waits for its time, earliest first.
    pub(crate) const SCHEDULED: Self = Self(1);
    /// Timers that are due. This list and those after it are *ready*.
    pub(crate) const DUE: Self = Self(2);
    pub(crate) const LAST: Self = Self::of(Priority::Highest);
    const COUNT: usize = Self::LAST.0 as usize + 1;

    /// The work items of `priority` that wait for a worker.
    pub(crate) const fn of(priority: Priority) -> Self {
        Self(Self::DUE.0 + 1 + priority as u8)
    }

    /// Undoes [`of`](Self::of).
    pub(crate) fn priority(self) -> Option<Priority> {
        let level = self.0.checked_sub(Self::DUE.0 + 1)?;
        Priority::ALL.get(usize::from(level)).copied()
    }

    pub(crate) fn is_ready(self) -> bool {
        self >= Self::DUE
    }
}

type Link = Cell<Option<&'static Node>>;

pub(crate) struct Node(Fields);

// SAFETY: the fields are `Send`, and only the holder of one scheduler's lock touches them: the
// caller of `Node::new` has promised that.
unsafe impl Sync for Node {}

pub(crate) struct Fields {
    previous: Link,
    next: Link,
    list: Cell<List>,
    /// The list that it joins when it is submitted, or falls due.
    pub(crate) ready_list: Cell<List>,
    pub(crate) is_running: Cell<bool>,
    /// It became ready while it ran. It is then in no list.
    pub(crate) runs_again: Cell<bool>,
    pub(crate) owner: Cell<Option<&'static dyn NodeOwner>>,
    /// When it is due or, if it is periodic and not scheduled, when its next period begins.
    pub(crate) due: Cell<Instant>,
    /// Zero unless it is periodic.
    pub(crate) period: Cell<Nanos>,
    /// Its number in the order of arrival, while it is ready.
    pub(crate) sequence: Cell<u64>,
    /// How many runs have ended, with wrapping.
    pub(crate) runs: Cell<u32>,
    pub(crate) missed_periods: Cell<u32>,
}

impl Fields {
    pub(crate) fn list(&self) -> List {
        self.list.get()
    }

    pub(crate) fn is_periodic(&self) -> bool {
        self.period.get() != Nanos::ZERO
    }

    /// Whether a run is scheduled or queued.
    pub(crate) fn is_waiting(&self) -> bool {
        self.list() != List::NONE || self.runs_again.get()
    }
}

impl Node {
    /// # Safety
    ///
    /// The node is only ever given to the [`WorkLists`] of one scheduler.
    pub(crate) const unsafe fn new() -> Self {
        Self(Fields {
            previous: Cell::new(None),
            next: Cell::new(None),
            list: Cell::new(List::NONE),
            ready_list: Cell::new(List::NONE),
            is_running: Cell::new(false),
            runs_again: Cell::new(false),
            owner: Cell::new(None),
            due: Cell::new(Instant::ZERO),
            period: Cell::new(Nanos::ZERO),
            sequence: Cell::new(0),
            runs: Cell::new(0),
            missed_periods: Cell::new(0),
        })
    }
}

/// It is not `Sync`, so a reference to it proves that the scheduler's lock is held.
pub(crate) struct WorkLists {
    /// A bit for each list that is not empty.
    occupied: Cell<u16>,
    /// The first and the last node of each.
    ends: [[Link; 2]; List::COUNT],
}

impl WorkLists {
    pub(crate) const fn new() -> Self {
        Self {
            occupied: Cell::new(0),
            ends: [const { [Cell::new(None), Cell::new(None)] }; List::COUNT],
        }
    }

    #[inline(always)]
    pub(crate) fn fields<'a>(&'a self, node: &'a Node) -> &'a Fields {
        &node.0
    }

    #[inline(always)]
    fn ends(&self, list: List) -> &[Link; 2] {
        // It is always in range, and the remainder is cheaper than a bounds check.
        &self.ends[usize::from(list.0) % List::COUNT]
    }

    pub(crate) fn first(&self, list: List) -> Option<&'static Node> {
        self.ends(list)[0].get()
    }

    pub(crate) fn last(&self, list: List) -> Option<&'static Node> {
        self.ends(list)[1].get()
    }

    /// The last list that is not empty.
    pub(crate) fn highest(&self) -> List {
        List((self.occupied.get() | 1).ilog2() as u8)
    }

    pub(crate) fn has_ready(&self) -> bool {
        self.occupied.get() >> List::DUE.0 != 0
    }

    /// When the first scheduled node is due.
    pub(crate) fn next_due(&self) -> Instant {
        (self.first(List::SCHEDULED)).map_or(Instant::NEVER, |node| node.0.due.get())
    }

    /// Takes one step back through the scheduled nodes, towards the first that is later than `due`.
    /// Returns whether `cursor` is at it. The list may change between two steps.
    pub(crate) fn seek(&self, cursor: &mut Option<&'static Node>, due: Instant) -> bool {
        let is_later = |node: &&Node| node.0.due.get() > due;
        *cursor = cursor.filter(|node| node.0.list() == List::SCHEDULED && is_later(node));
        let previous = cursor.map_or(self.last(List::SCHEDULED), |node| node.0.previous.get());
        let later = previous.filter(is_later);
        *cursor = later.or(*cursor);
        later.is_none()
    }

    /// The node after `node`, if that is in a list. Otherwise it is any node, or none.
    pub(crate) fn next(&self, node: &Node) -> Option<&'static Node> {
        node.0.next.get()
    }

    /// Has `node` wait until `due`, just ahead of `next`, where [`seek`](Self::seek) has stopped.
    #[inline(never)]
    pub(crate) fn schedule(&self, node: &'static Node, due: Instant, next: Option<&'static Node>) {
        node.0.due.set(due);
        let is_at = |link: Option<&Node>| link.map(ptr::from_ref) == next.map(ptr::from_ref);
        // A node that is rescheduled often belongs where it is already.
        if node.0.list() != List::SCHEDULED || !(is_at(node.0.next.get()) || is_at(Some(node))) {
            self.insert(node, List::SCHEDULED, next);
        }
    }

    /// Moves `node` into `list`: just ahead of `next`, another node of that list, or else at its end.
    #[inline(never)]
    pub(crate) fn insert(&self, node: &'static Node, list: List, next: Option<&'static Node>) {
        self.remove(node);
        let [first, last] = self.ends(list);
        let backward = next.map_or(last, |next| &next.0.previous);
        let previous = backward.replace(Some(node));
        let forward = previous.map_or(first, |previous| &previous.0.next);
        forward.set(Some(node));
        node.0.previous.set(previous);
        node.0.next.set(next);
        node.0.list.set(list);
        self.occupied.set(self.occupied.get() | 1 << list.0);
    }

    /// Takes `node` out of its list, if it is in one.
    pub(crate) fn remove(&self, node: &Node) {
        let list = node.0.list.replace(List::NONE);
        if list == List::NONE {
            return;
        }
        let [first, last] = self.ends(list);
        let (previous, next) = (node.0.previous.get(), node.0.next.get());
        let forward = previous.map_or(first, |previous| &previous.0.next);
        forward.set(next);
        next.map_or(last, |next| &next.0.previous).set(previous);
        if first.get().is_none() {
            self.occupied.set(self.occupied.get() & !(1 << list.0));
        }
    }
}
