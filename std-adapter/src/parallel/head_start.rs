//! Leaves a loop that was called from outside the pool to one worker for its first few
//! microseconds.
//!
//! Waking a second worker takes longer than a small loop does. The first worker cannot time the
//! delay, since its very first item may block. So the caller, which is only waiting, does.

use std::time::Duration;

use crate::scheduler::Scheduler;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::{AcqRel, Relaxed};

/// `PAUSES` of these add up to about what it costs to wake a worker.
const PAUSE: Duration = Duration::from_micros(1);
const PAUSES: usize = 8;

pub(super) struct HeadStart<'a> {
    /// Lets the other workers in.
    publish: &'a (dyn Fn() + Sync),
    /// Set by the first of two calls of [`arrive`](Self::arrive).
    has_one_arrived: AtomicBool,
    is_finished: AtomicBool,
}

impl<'a> HeadStart<'a> {
    pub(super) fn new(publish: &'a (dyn Fn() + Sync)) -> Self {
        Self {
            publish,
            has_one_arrived: AtomicBool::new(false),
            is_finished: AtomicBool::new(false),
        }
    }

    /// The worker has found no item left.
    pub(super) fn finish(&self) {
        self.is_finished.store(true, Relaxed);
    }

    /// Called by the loop's caller once the loop is queued. Spins until the time is up or the loop
    /// is over.
    pub(super) fn time(&self, pool: &Scheduler) {
        let (os, mut is_finished) = (pool.os(), || self.is_finished.load(Relaxed));
        // On one core a pause yields, which costs a time slice beside a long task. `linger` yields too, but
        // sees when that has kept a finished loop waiting, and then stops.
        let is_in_time = if pool.has_one_core() {
            os.linger(&mut is_finished)
        } else {
            (0..PAUSES).any(|_| {
                os.pause(PAUSE);
                is_finished()
            })
        };
        if !is_in_time {
            self.arrive();
        }
    }

    /// Called by the worker before its first item, and when the time is up. The later call publishes.
    pub(super) fn arrive(&self) {
        if self.has_one_arrived.swap(true, AcqRel) {
            (self.publish)();
        }
    }
}
