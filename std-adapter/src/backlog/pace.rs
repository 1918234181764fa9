//! When a worker gets more done by standing back for a moment.
//!
//! Handing a cache line to another core costs as much as running several tiny tasks. A worker that
//! stands back only chooses a little later, and on a platform that declines to pause, not even that.

use std::ops::Range;
use std::time::Duration;

use millpond_core::Platform;
use millpond_core::internal::QueueId;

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
    queue: QueueId,
    /// The queue's count of consumed tasks at the time.
    consumed: usize,
    /// Whether somebody else had taken from it since the time before.
    shared: bool,
    /// The worker's count of started tasks when the batch began.
    batch_start: usize,
    welcome: u32,
    pauses: u32,
}

impl Pace {
    /// Whether, with `more` taken since [`took_from`](Self::took_from), nobody else has taken any.
    #[inline]
    pub(super) fn is_alone(&self, consumed: usize, more: usize) -> bool {
        !self.shared && consumed.wrapping_sub(self.consumed) == more
    }

    pub(super) fn took_more(&mut self, more: usize) {
        self.consumed = self.consumed.wrapping_add(more);
    }

    #[inline]
    pub(super) fn took_from(&mut self, queue: QueueId, consumed: usize) {
        self.shared = queue == self.queue && consumed.wrapping_sub(self.consumed) > 1;
        (self.queue, self.consumed) = (queue, consumed);
    }

    /// The batch has run out, with `started` tasks started in all. A worker that keeps up with a
    /// stream would interrupt its producer for every few tasks.
    pub(super) fn let_batch_grow(&mut self, platform: &impl Platform, started: usize) {
        let batch = started.wrapping_sub(std::mem::replace(&mut self.batch_start, started));
        if SMALL_BATCH.contains(&batch) {
            platform.pause(PAUSE);
        }
    }

    /// Whether to leave `queue` to the worker that is already racing through it, and look again.
    pub(super) fn gives_way(
        &mut self,
        platform: &impl Platform,
        queue: QueueId,
        consumed: impl Fn() -> usize,
    ) -> bool {
        if !self.shared || self.queue != queue {
            return false;
        }
        if let Some(welcome) = self.welcome.checked_sub(1) {
            self.welcome = welcome;
            return false;
        }
        let before = consumed();
        platform.pause(PAUSE);
        if consumed().wrapping_sub(before) < BRISK {
            self.welcome = WELCOME;
        } else {
            platform.give_way();
        }
        // Now and then it takes a task regardless, so that it also attends to timed work.
        self.pauses = self.pauses.wrapping_add(1);
        self.shared = !self.pauses.is_multiple_of(16);
        true
    }
}
