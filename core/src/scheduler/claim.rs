//! Holding a result slot until there is a handle to do so.

use crate::Platform;
use crate::backlog::{Backlog, Reach};
use crate::engine::{Engine, Hooks};
use crate::task::Slot;

/// Frees its slot if it is dropped: the task was handed back, or its producer gave up waiting.
pub(super) struct Claim<P: Platform, T: 'static>(&'static Slot<P, T>);

impl<P: Platform, T> Claim<P, T> {
    pub(super) fn new(slot: &'static Slot<P, T>) -> Option<Self> {
        slot.claim().then(|| Self(slot))
    }

    /// The slot's last task may be dead, and have no handle left to end it.
    pub(super) fn after_shedding<B: Backlog>(
        slot: &'static Slot<P, T>,
        engine: &Engine<B, impl Hooks<B>>,
    ) -> Option<Self> {
        Self::new(slot).or_else(|| {
            engine.shed_if_linked(Reach::All);
            Self::new(slot)
        })
    }

    pub(super) fn hand_to<Handle>(self, handle: Handle) -> Handle {
        core::mem::forget(self);
        handle
    }
}

impl<P: Platform, T> Drop for Claim<P, T> {
    fn drop(&mut self) {
        self.0.unclaim();
    }
}
