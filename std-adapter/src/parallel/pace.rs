//! How many items to run between two yield points.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::Instant;
use crate::scheduler::Scheduler;

/// Chunks grow while they take less than `QUICK`, and shrink if they take more than `SLOW`.
const QUICK: Duration = Duration::from_micros(25);
const SLOW: Duration = Duration::from_micros(500);
const GROWTH: usize = 4;

/// Enough that uneven items even out, and that an urgent task need not wait long for a worker.
const CHUNKS_PER_THREAD: usize = 16;
/// A chunk that takes less than this costs about as much to claim as to run, so there are fewer.
const TINY: Duration = Duration::from_micros(1);
const TINY_CHUNKS_PER_THREAD: usize = 4;

/// Once chunks have stopped growing, only longer ones than this are worth a reading of the clock.
const LONGEST_UNTIMED: usize = 1024;

/// A chunk length that starts at one item, and that all the threads of a loop share.
pub(super) struct Pace {
    len: AtomicUsize,
    longest: usize,
    longest_if_tiny: usize,
}

impl Pace {
    /// For a loop of this many `items`.
    pub(super) fn for_loop(items: usize, threads: usize) -> Self {
        Self {
            longest: items.div_ceil(threads * CHUNKS_PER_THREAD),
            ..Self::up_to(items.div_ceil(threads * TINY_CHUNKS_PER_THREAD))
        }
    }

    pub(super) fn up_to(longest: usize) -> Self {
        Self {
            len: AtomicUsize::new(1),
            longest,
            longest_if_tiny: longest,
        }
    }

    /// Calls `run` with a chunk length, and returns how many items `run` took. `since` carries
    /// the last reading of the clock from one call to the next.
    #[inline]
    pub(super) fn step(
        &self,
        pool: &Scheduler,
        since: &mut Option<Instant>,
        run: impl FnOnce(usize) -> usize,
    ) -> usize {
        let max = self.len.load(Relaxed);
        if max >= self.longest_if_tiny && max <= LONGEST_UNTIMED {
            return run(max);
        }
        let start = *since.get_or_insert_with(|| pool.now());
        let len = run(max);
        // A shorter chunk is the end of the items, and says nothing of the pace.
        if len == max {
            self.adjust(max, *since.insert(pool.now()) - start);
        }
        len
    }

    fn adjust(&self, len: usize, took: Duration) {
        let grown = len.saturating_mul(GROWTH);
        let next = match took {
            _ if took < TINY => grown.min(self.longest_if_tiny),
            _ if took < QUICK => grown.min(self.longest.max(len)),
            _ if took > SLOW => len.div_ceil(GROWTH),
            _ => len,
        };
        // A store would take the cache line from every other thread.
        if next != len {
            self.len.store(next, Relaxed);
        }
    }
}
