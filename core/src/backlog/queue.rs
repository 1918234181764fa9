//! One bounded, thread-safe queue of lanes. It stores, and decides nothing.

use super::lane::{Lane, Lanes};
use crate::task::{Job, Limits};
use crate::{Instant, Priority, QueuePolicy, RejectReason};

/// What a queue holds.
pub trait Item: Send {
    /// What may kill it while it waits.
    fn limits(&mut self) -> Option<&Limits> {
        None
    }
}

impl<B> Item for Job<B> {
    #[inline]
    fn limits(&mut self) -> Option<&Limits> {
        self.limits()
    }
}

/// An item, and its place in its queue's order of arrival.
#[repr(C)]
pub struct Queued<T> {
    pub item: T,
    pub sequence: u64,
}

/// A successful push.
#[derive(Clone, Copy)]
#[repr(C)] // Or the error beside it in a `Result` would overlap `sequence`, and split it into bytes.
pub struct Pushed {
    /// False only if the lane held something already, whose push has seen to waking a worker.
    pub opened_lane: bool,
    /// The queue's [`next_deadline`](Queue::next_deadline) is now earlier.
    pub lowered_deadline: bool,
    pub sequence: u64,
}

/// Items come and go through `&mut Option`, so that each is copied once: a further copy costs about
/// as much as the rest of the operation. Every `gate` and `stamp` is called under the lock.
#[expect(clippy::len_without_is_empty, reason = "`occupied` says that")]
pub trait Queue: Sync {
    type Item: Item;

    /// The most items that it can hold.
    const CAPACITY: usize;

    /// Takes the item out of `item`, if `gate` and the bound allow.
    fn push(
        &self,
        item: &mut Option<Self::Item>,
        lane: Lane,
        gate: impl FnOnce() -> Result<(), RejectReason>,
    ) -> Result<Pushed, RejectReason>;

    /// As [`push`](Self::push), but a full queue gives up its newest item of priority `victims`, if
    /// it has one.
    fn push_evicting(
        &self,
        item: &mut Option<Self::Item>,
        lane: Lane,
        victims: Priority,
        gate: impl FnOnce() -> Result<(), RejectReason>,
    ) -> Result<(Pushed, Option<Self::Item>), RejectReason>;

    /// Moves the next item in `order` from the `eligible` lanes into the vacant `into`.
    fn pop<R>(
        &self,
        order: QueuePolicy,
        eligible: Lanes,
        into: &mut Option<Queued<Self::Item>>,
        stamp: impl FnOnce() -> R,
    ) -> Option<(Lane, R)>;

    /// Looks at the item that [`pop`](Self::pop) would take.
    fn peek<R>(&self, order: QueuePolicy, look: impl FnOnce(&Self::Item) -> R) -> Option<R>;

    fn remove<R>(
        &self,
        lane: Lane,
        sequence: u64,
        stamp: impl FnOnce() -> R,
    ) -> Option<(Self::Item, R)>;

    /// The lanes that hold anything. Takes no lock.
    fn occupied(&self) -> Lanes;

    /// Takes no lock. A race can make it too low, but never too high.
    fn len(&self) -> usize;

    /// The most items that may wait, or 0 for no limit. Takes no lock.
    fn bound(&self) -> usize;

    fn set_bound(&self, bound: usize);

    /// How many items have ever been pushed.
    ///
    /// It takes every lock of the queue, so each push and pop is wholly before or after it.
    fn accepted(&self) -> u64;

    /// No waiting item has an earlier deadline.
    fn next_deadline(&self) -> Instant;

    /// Whether an item may have died, or may yet, with no further word to those who wait for room.
    fn needs_watching(&self) -> bool {
        self.next_deadline() != Instant::NEVER
    }

    /// Forgets what it knows of items that have gone, if that is cheap.
    fn tidy(&self);

    /// Takes no lock.
    #[inline]
    fn free_places(&self) -> usize {
        match self.bound() {
            0 => usize::MAX,
            bound => bound.saturating_sub(self.len()),
        }
    }

    fn is_full(&self) -> bool {
        self.free_places() == 0
    }
}
