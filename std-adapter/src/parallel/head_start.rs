//! The moment for which an outsider's loop is left to the worker that has taken it.
//!
//! Waking a second worker takes longer than a small loop does. The first cannot time this itself, since
//! its very first item may block, but the caller is only waiting.

use std::time::Duration;

use crate::platform::Os;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::{AcqRel, Relaxed};

/// Together, about what a wake costs the waker.
const PAUSE: Duration = Duration::from_micros(1);
const PAUSES: usize = 8;

pub(super) struct HeadStart<'a> {
    /// Lets the other workers in.
    publish: &'a (dyn Fn() + Sync),
    /// Set when the loop begins and when the time is up. Whichever is later publishes.
    is_half_over: AtomicBool,
    is_won: AtomicBool,
}

impl<'a> HeadStart<'a> {
    pub(super) fn new(publish: &'a (dyn Fn() + Sync)) -> Self {
        Self {
            publish,
            is_half_over: AtomicBool::new(false),
            is_won: AtomicBool::new(false),
        }
    }

    /// The worker is about to run the first item.
    pub(super) fn begin(&self) {
        self.arrive();
    }

    /// The worker has found no item left.
    pub(super) fn win(&self) {
        self.is_won.store(true, Relaxed);
    }

    /// Has the caller, whose loop is queued, wait until the time is up or the loop is over.
    pub(super) fn time(&self, os: &dyn Os) {
        for _ in 0..PAUSES {
            os.pause(PAUSE);
            if self.is_won.load(Relaxed) {
                return;
            }
        }
        self.arrive();
    }

    fn arrive(&self) {
        if self.is_half_over.swap(true, AcqRel) {
            (self.publish)();
        }
    }
}
