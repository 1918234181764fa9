//! Holding back, where tasks are tiny.
//!
//! Handing a cache line to another core costs as much as running several tiny tasks, and waking a thread
//! costs as much as hundreds. So a thread that finds itself in another's way leaves it alone for a moment.
//! Nothing here is needed for a right result, and every delay is bounded.
//!
//! | Who | In the way of | Does |
//! |---|---|---|
//! | a second consumer of one queue | a consumer that is faster alone | naps |
//! | a consumer that keeps up | the producer | lets a batch grow |
//! | a producer | a worker that is just ending a task | waits before it wakes another |
//! | a joiner | the worker whose results it reads | drops back |
//!
//! A *napping* worker is idle like any other, but wakes by itself to look at one queue. Meanwhile a push
//! to that queue wakes nobody. So two futures that pass messages stay on one worker.

use std::ptr;
use std::time::Duration;

use super::worker::{Runner, Step};
use super::{Home, Scheduler, context};
use crate::Instant;
use crate::group::Node;
use crate::platform::has_one_core;
use crate::queue::{Lane, Lanes, Mark, Queue};
use crate::sync::atomic::Ordering::Relaxed;

const PAUSE: Duration = Duration::from_micros(3);
const NAP: Duration = Duration::from_micros(100);

/// Each nap's end takes the core from the consumer, and only a task that blocks would leave it idle.
const NAP_ON_ONE_CORE: Duration = Duration::from_millis(1);

/// A consumer whose tasks take less than this each is faster alone than with help.
const BRISK_WITH_BACKLOG: Duration = Duration::from_nanos(250);
/// The same, if no other task is waiting meanwhile.
const BRISK: Duration = Duration::from_nanos(750);

/// How many tasks a worker takes without asking again, once it has found that its help is wanted.
const WELCOME: u32 = 64;

/// A batch of one is a caller waiting for its answer, and a large one has paid for its hand-over.
const SMALL_BATCH: std::ops::Range<usize> = 2..64;

/// A worker does not pause for batches to grow if this many groups would wait for it.
const MOST_HELD_UP: usize = 2048;

/// A worker that is just ending a task looks for work sooner than another could be woken.
const GRACE: Duration = Duration::from_micros(1);
/// Under loom, each look multiplies the schedules to explore.
const GRACE_LOOKS: u32 = if cfg!(loom) { 1 } else { 8 };

/// A joiner that has had to wait for this many results in a row, with as many still queued, sleeps for
/// a moment instead of spinning.
const LONG_BATCH: u32 = 32;

/// What a worker remembers of the last queue that it took from.
#[derive(Default)]
pub(super) struct Pace {
    /// The queue's address, and its count of pops just after the worker's own.
    last_pop: (usize, u32),
    /// How many it has taken since the outlet was last empty.
    batch: usize,
    welcome: u32,
    /// The worker's queue that it is napping for.
    nap: Option<(usize, Mark)>,
    /// The tree's count of arrivals at its last pick, and whether a producer is streaming into groups.
    arrivals: u32,
    has_stream: bool,
}

impl Pace {
    /// Whether the last pop from `queue` was this worker's.
    #[inline]
    pub(super) fn was_last_at(&self, queue: &Queue) -> bool {
        self.last_pop == (ptr::from_ref(queue).addr(), queue.pops())
    }

    #[inline]
    pub(super) fn note_pop(&mut self, queue: &Queue) {
        self.last_pop = (ptr::from_ref(queue).addr(), queue.pops());
        self.batch += 1;
    }

    /// It has picked a group that takes turns with `listed` others.
    pub(super) fn note_pick(&mut self, arrivals: u32, listed: usize) {
        self.has_stream = self.arrivals != arrivals && listed < MOST_HELD_UP;
        self.arrivals = arrivals;
    }
}

/// Whether `queue` has needed no second consumer since `mark`, which was `elapsed` ago.
fn is_brisk(queue: &Queue, mark: Mark, elapsed: Duration) -> bool {
    let has_backlog = queue.has_batch(!Lanes::BEGUN);
    let limit = if has_backlog {
        BRISK_WITH_BACKLOG
    } else {
        BRISK
    };
    let pops = queue.pops_since(mark);
    // A future stays with the worker that takes it, so sharing out a batch of polls is paid for once.
    pops.is_some_and(|pops| limit * pops >= elapsed) && queue.batch_len(Lanes::BEGUN) < 2
}

impl Runner<'_> {
    /// Another worker may be taking from the same queue. Returns what to do instead of joining it.
    #[cold]
    pub(super) fn back_off(&mut self, home: Home<'_>) -> Option<Step> {
        let (pool, queue) = (self.pool, self.pool.queue(home));
        if let Some(welcome) = self.pace.welcome.checked_sub(1) {
            self.pace.welcome = welcome;
            return None;
        }
        let mark = queue.mark();
        if pool.has_one_core() {
            pool.os.yield_now();
        } else {
            pool.os.pause(PAUSE);
        }
        match home {
            _ if !is_brisk(queue, mark, PAUSE) => self.pace.welcome = WELCOME,
            Home::Worker(index) if self.me.is_unrestricted() && pool.has_real_time() => {
                return Some(Step::Nap(index));
            }
            _ => pool.os.yield_now(),
        }
        Some(Step::Busy)
    }

    /// The worker is about to sleep. One napper is enough for a queue.
    pub(super) fn begin_nap(&mut self, index: usize) {
        let queue = &self.pool.queues[index];
        if !queue.has_napper.swap(true, Relaxed) {
            self.pace.nap = Some((index, queue.mark()));
        }
    }

    /// When an idle worker must call [`look_up_from_nap`](Self::look_up_from_nap).
    pub(super) fn nap_end(&self) -> Instant {
        self.pace
            .nap
            .map_or(Instant::NEVER, |_| self.pool.now() + self.pool.nap_length())
    }

    /// Naps on if the queue's consumer is still brisk.
    pub(super) fn look_up_from_nap(&mut self) {
        if let Some((index, mark)) = &mut self.pace.nap
            && is_brisk(&self.pool.queues[*index], *mark, self.pool.nap_length())
        {
            *mark = self.pool.queues[*index].mark();
        } else {
            self.end_nap();
        }
    }

    /// Pushes have been counting on the nap, so their work is announced now.
    pub(super) fn end_nap(&mut self) {
        if let Some((index, _)) = self.pace.nap.take() {
            self.pool.queues[index].has_napper.store(false, Relaxed);
            self.pool.announce(Some(self.me.home));
        }
    }

    /// A worker that keeps up with a stream would interrupt its producer for every few tasks. On one core it
    /// would go to sleep between any two, and be woken for the next.
    #[inline]
    pub(super) fn let_batch_grow(&mut self) {
        let batch = std::mem::take(&mut self.pace.batch);
        let has_pushed = self.me.has_pushed.take();
        if SMALL_BATCH.contains(&batch) && !has_pushed {
            self.pool.os.pause(PAUSE);
        } else if batch >= SMALL_BATCH.end && self.pool.has_one_core() {
            self.pool.os.yield_now();
        }
    }

    /// The same for a stream into several groups, whose producer would take the tree's lock for each task.
    /// The worker's `slice` of `node` has just ended. Returns whether it has paused.
    pub(super) fn let_groups_fill(&self, node: &Node, slice: Duration) -> bool {
        let is_early = self.pace.has_stream
            && slice < PAUSE
            && node.depth > 0
            && node.queue.occupied().is_empty()
            && self.pool.signal.glance().has_tree_work();
        if is_early {
            self.pool.os.pause(PAUSE);
        }
        is_early
    }
}

impl Scheduler {
    pub(crate) fn has_one_core(&self) -> bool {
        has_one_core() && self.has_real_time()
    }

    fn nap_length(&self) -> Duration {
        if has_one_core() { NAP_ON_ONE_CORE } else { NAP }
    }

    /// Whether work in this worker's queue should wake nobody.
    #[inline]
    pub(super) fn is_left_to_napper(&self, index: usize) -> bool {
        self.queues[index].has_napper.load(Relaxed) && self.searchers.idle() < self.thread_count()
    }

    /// Follows a push to `lane` of the worker's queue at `index`, and a fence. Returns whether that needs
    /// no wake, since a worker that is awake has taken it or soon will.
    pub(super) fn is_taken_in_time(&self, index: usize, lane: Lane, is_worker: bool) -> bool {
        if self.is_left_to_napper(index) {
            return true;
        }
        let awake = self.thread_count().saturating_sub(self.searchers.idle());
        // On one core, a pause would give a worker that is in a long task a whole time slice.
        if awake <= usize::from(is_worker) || self.has_one_core() {
            return false;
        }
        let is_gone = || !self.queues[index].holds(Lanes::of(lane.priority()));
        for _ in 0..GRACE_LOOKS {
            if !self.searchers.is_one_needed() || is_gone() {
                return true;
            }
            self.os.pause(GRACE / GRACE_LOOKS);
        }
        false
    }

    /// A joiner that is at a worker's heels through a batch takes each cell's cache line just as the
    /// worker needs it. So the more often it has caught up, the longer it lets the worker go ahead.
    pub(super) fn drop_back(&self, queue: &Queue, limit: Instant) {
        let (waits, is_worker) = context::with(|cx| {
            let waits = cx.waits_in_a_row.get();
            cx.waits_in_a_row.set(waits.saturating_add(1));
            (waits, cx.local.is_some())
        });
        // Every worker has work, and one of them may need this core.
        let is_in_the_way =
            || !is_worker && !self.has_free_permit() && queue.len() >= LONG_BATCH as usize;
        if waits >= LONG_BATCH && is_in_the_way() && self.has_real_time() {
            self.current_thread()
                .park_until(limit.min(self.now() + NAP / 2));
        } else if waits > 1 {
            self.os.pause(PAUSE * waits.min(8) / 8);
        }
    }
}
