//! The seam between queues and the memory they live in. A heap stores; it decides nothing.

use core::ops::ControlFlow;

use super::{Lane, Lanes};

/// An item, and its place in the order of arrival.
#[repr(C)]
pub struct Queued<T> {
    pub item: T,
    pub sequence: u64,
}

/// One end of a lane.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Oldest,
    Newest,
}

/// A double-ended queue for each [`Lane`], in ascending order of sequence number.
pub trait Heap: Send {
    type Item;

    const EMPTY: Self;

    /// The most items it can hold, over all lanes. It is never given more.
    const CAPACITY: usize;

    /// Adds what `queued` returns. It is a closure, as `pop` has an out-parameter, so that an item
    /// is copied once: each further copy costs about as much as the rest of the operation.
    fn push(&mut self, lane: Lane, queued: impl FnOnce() -> Queued<Self::Item>);

    fn peek(&self, lane: Lane, end: End) -> Option<&Queued<Self::Item>>;

    /// Moves the item at `end`, if there is one, into the vacant `into`.
    fn pop(&mut self, lane: Lane, end: End, into: &mut Option<Queued<Self::Item>>);

    fn remove(&mut self, lane: Lane, sequence: u64) -> Option<Queued<Self::Item>>;

    /// Moves the items that `select` picks into `bin`, oldest first, until the bin is full.
    fn extract(
        &mut self,
        lane: Lane,
        select: &mut dyn FnMut(&mut Queued<Self::Item>) -> bool,
        bin: &mut dyn Bin<Self::Item>,
    ) -> ControlFlow<()>;
}

/// The heap that producers push to, and how its lanes reach consumers.
pub trait Storage: Heap {
    /// The consumers' own heap. With no capacity, they take from this one directly.
    type Outlet: Heap<Item = Self::Item>;

    /// Moves whole `lanes` to `outlet`, where they are empty, in constant time.
    fn hand_over(&mut self, lanes: Lanes, outlet: &mut Self::Outlet);

    /// A hint that `lane` has just been handed over, given once the producers can go on.
    fn prefetch(_outlet: &Self::Outlet, _lane: Lane) {}
}

/// Carries items out of a critical section, since dropping one runs user code.
pub trait Bin<T> {
    /// Takes `item`, and breaks if that has filled the bin.
    fn put(&mut self, item: T) -> ControlFlow<()>;
}

impl<T> Bin<T> for Option<T> {
    fn put(&mut self, item: T) -> ControlFlow<()> {
        *self = Some(item);
        ControlFlow::Break(())
    }
}

#[cfg(feature = "alloc")]
impl<T> Bin<T> for alloc::vec::Vec<T> {
    fn put(&mut self, item: T) -> ControlFlow<()> {
        self.push(item);
        ControlFlow::Continue(())
    }
}
