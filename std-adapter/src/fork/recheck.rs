//! A late look for a fork that nobody has announced.
//!
//! An owner stores its fork and then loads a flag, to see whether thieves have stopped watching. A thief
//! stores that flag and then looks for a fork. For one to be sure of seeing the other, both need a
//! fence, and the owner's would double the cost of a fork. Without it they can miss each other, while
//! the owner's store is on its way to memory. That is rare, and the fork is then announced from here.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::AcqRel;
use std::sync::{Arc, Weak};
use std::task::Wake;
use std::time::Duration;

use super::deque::Deque;

/// Far longer than any store takes to be seen, and seldom enough to cost a busy pool nothing.
const PERIOD: Duration = Duration::from_millis(10);

pub(super) struct Recheck {
    deque: Weak<Deque>,
    /// An alarm is set while this is above 0.
    looks_left: AtomicU8,
}

impl Recheck {
    pub(super) fn new(deque: Weak<Deque>) -> Arc<Self> {
        let looks_left = AtomicU8::new(0);
        Arc::new(Self { deque, looks_left })
    }

    /// Has the timer look at `deque` at least a `PERIOD` from now. An alarm that is already set may be
    /// about to ring, so that takes two looks.
    pub(super) fn schedule(self: &Arc<Self>, deque: &Deque) {
        if self.looks_left.swap(2, AcqRel) == 0 {
            deque.set_alarm(PERIOD, Arc::clone(self).into());
        }
    }
}

impl Wake for Recheck {
    fn wake(self: Arc<Self>) {
        let Some(deque) = self.deque.upgrade() else {
            return;
        };
        if self.looks_left.fetch_sub(1, AcqRel) > 1 {
            deque.set_alarm(PERIOD, self.into());
        }
        deque.announce_if_missed();
    }
}
