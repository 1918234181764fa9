//! When a worker gets more done by standing back for a moment.
//!
//! Handing a cache line to another core costs as much as running several tiny tasks. A worker that
//! stands back only chooses a little later, and on a platform that declines to pause, not even that.

use core::ops::Range;
use core::time::Duration;

use super::{Engine, Host, WorkerIndex};
use crate::Platform;

pub(super) const PAUSE: Duration = Duration::from_micros(3);

/// A batch of one is a caller waiting for its answer, and a large one has paid for its hand-over.
const SMALL_BATCH: Range<usize> = 2..64;

/// A consumer that takes this many tasks during one pause is faster alone than with help.
const BRISK: usize = 12;

/// How many tasks a worker takes without asking, once it has found that its help is wanted.
const WELCOME: u32 = 64;

/// What a worker remembers of the last queue it took from.
#[derive(Default)]
pub(super) struct Pace {
    queue: WorkerIndex,
    /// The queue's count of consumed tasks at the time.
    consumed: usize,
    /// Whether somebody else had taken from it since the time before.
    shared: bool,
    batch: usize,
    welcome: u32,
    pauses: u32,
}

impl Pace {
    #[inline]
    pub(super) fn is_shared(&self) -> bool {
        self.shared
    }

    /// As [`took_from`](Self::took_from) for the worker's own queue, where it never gives way.
    #[inline]
    pub(super) fn took_own(&mut self) {
        self.batch = self.batch.wrapping_add(1);
    }

    #[inline]
    pub(super) fn took_from(&mut self, queue: WorkerIndex, consumed: usize) {
        self.shared = queue == self.queue && consumed.wrapping_sub(self.consumed) > 1;
        (self.queue, self.consumed) = (queue, consumed);
        self.batch = self.batch.wrapping_add(1);
    }
}

impl<H: Host> Engine<H> {
    /// A worker that keeps up with a stream would interrupt its producer for every few tasks.
    #[inline]
    pub(super) fn let_batch_grow(&self, pace: &mut Pace) {
        if Self::TWO_SIDED
            && self.worker_at(pace.queue).queue.outlet_is_dry()
            && SMALL_BATCH.contains(&core::mem::take(&mut pace.batch))
        {
            self.platform.pause(PAUSE);
        }
    }

    /// Whether to leave `queue` to the worker that is already racing through it, and look again.
    #[inline]
    pub(super) fn gives_way(&self, pace: &mut Pace, queue: WorkerIndex) -> bool {
        if !Self::TWO_SIDED || !pace.shared || pace.queue != queue {
            return false;
        }
        if let Some(welcome) = pace.welcome.checked_sub(1) {
            pace.welcome = welcome;
            return false;
        }
        let queue = &self.worker_at(queue).queue;
        let before = queue.consumed();
        self.platform.pause(PAUSE);
        if queue.consumed().wrapping_sub(before) < BRISK {
            pace.welcome = WELCOME;
        } else {
            self.platform.give_way();
        }
        // Now and then it takes a task regardless, so that it also attends to timed work.
        pace.pauses = pace.pauses.wrapping_add(1);
        pace.shared = !pace.pauses.is_multiple_of(16);
        true
    }
}
