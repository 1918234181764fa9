//! Taking a task from the workers' queues: the most urgent of any, and among equals from the worker's own.

use std::sync::Arc;
use std::time::Duration;

use millpond_core::internal::Counter;

use super::signal::Reading;
use super::worker::{Runner, Step};
use super::{Home, Scheduler};
use crate::group::Node;
use crate::queue::{Lanes, Order, Popped, Queue};
use crate::sync::atomic::Ordering::Relaxed;
use crate::{Instant, Priority, QueuePolicy};

/// A busy worker looks at one other queue after this many tasks, or sooner if its own is small.
const PATROL_PERIOD: usize = 64;

/// A worker whose batches are shorter than this takes polls from another that has a batch of them.
const FEW_POLLS: usize = 8;

/// A queue is *stalled* if its owner has taken no task of some priority between two looks, as when it
/// is inside a long task. The worker that finds one serves it and its own queue in equal turns.
pub(super) struct Patrol {
    /// The queue whose turn it is, and how many more tasks it has.
    turn_of: usize,
    tasks_left: usize,
    looked_at: usize,
    stalled: Option<usize>,
}

impl Patrol {
    pub(super) fn new(home: usize) -> Self {
        Self {
            turn_of: home,
            tasks_left: 0,
            looked_at: home,
            stalled: None,
        }
    }

    /// Counts a task, unless the turn is over.
    #[inline]
    fn pass(&mut self) -> bool {
        self.tasks_left
            .checked_sub(1)
            .map(|left| self.tasks_left = left)
            .is_some()
    }
}

/// Handing a cache line to another core costs as much as running several tiny tasks. So there are
/// cases in which a worker gets more done by backing off for this long.
pub(super) const PAUSE: Duration = Duration::from_micros(3);

/// A batch of one is a caller waiting for its answer, and a large one has paid for its hand-over.
const SMALL_BATCH: std::ops::Range<usize> = 2..64;

/// A consumer that takes this many tasks during one pause is faster alone than with help.
const BRISK: usize = 12;

/// What a worker remembers of the last queue that it took from.
#[derive(Default)]
pub(super) struct Pace {
    queue: usize,
    /// The queue's count of pops, just after the worker's own.
    pops: usize,
    /// How many it has taken since the outlet was last empty, and in the batch before.
    batch: usize,
    last_batch: usize,
    /// How many it takes without asking, once it has found that its help is wanted.
    welcome: u32,
    /// The tree's count of arrivals at its last pick, and whether a producer is streaming into groups.
    pub(super) arrivals: u32,
    pub(super) has_stream: bool,
}

impl Scheduler {
    /// The first queue from `start` on that holds an unpinned entry of `priority`.
    #[inline]
    pub(super) fn holder_of(&self, priority: Priority, start: usize) -> Option<usize> {
        self.holder_in(Lanes::of(priority), start)
    }

    fn holder_in(&self, lanes: Lanes, start: usize) -> Option<usize> {
        let holds =
            |&at: &usize| !(self.queues[at].occupied() & lanes & Lanes::UNPINNED).is_empty();
        (start..self.queues.len()).chain(0..start).find(holds)
    }

    /// The most urgent unpinned entry above `floor`: its priority and its queue. Stale hints are cleared
    /// on the way, unless nothing is below them: a worker that is about to linger leaves them be.
    #[inline]
    pub(super) fn best_above(
        &self,
        signal: Reading,
        floor: Option<Priority>,
        (lanes, start, has_other_work): (Lanes, usize, bool),
    ) -> Option<(Priority, usize)> {
        let mut hints = signal.hints_above(floor).peekable();
        while let Some(priority) = hints.next() {
            if let Some(queue) = self.holder_in(Lanes::of(priority) & lanes, start) {
                return Some((priority, queue));
            } else if has_other_work || floor.is_some() || hints.peek().is_some() {
                self.signal
                    .unhint(priority, || self.holder_of(priority, 0).is_none());
            }
        }
        None
    }
}

impl Runner<'_> {
    /// Which of `lanes` it may take from the queue at `index`.
    #[inline]
    fn lanes_in(&self, index: usize, lanes: Lanes) -> Lanes {
        if index == self.me.home && self.me.owns_queue {
            lanes
        } else {
            lanes & Lanes::UNPINNED
        }
    }

    /// The priority and the queue of the best entry in `lanes` that it may take.
    #[inline(always)]
    pub(super) fn survey(
        &self,
        signal: Reading,
        lanes: Lanes,
        has_other_work: bool,
    ) -> Option<(Priority, usize)> {
        let home = self.me.home;
        let own = (self.pool.queues[home].occupied() & self.lanes_in(home, lanes)).highest();
        if signal.hints_above(own).next().is_none() {
            return Some((own?, home));
        }
        let start = self.pace.queue.min(self.pool.queues.len() - 1);
        let urgent = self
            .pool
            .best_above(signal, own, (lanes, start, has_other_work));
        urgent.or(own.map(|own| (own, home)))
    }

    /// Runs a task from the workers' queues, and more from the same queue while nothing else needs a
    /// look. `now` is the time, if that has just been read.
    #[inline(never)]
    pub(super) fn run_ungrouped(
        &mut self,
        signal: Reading,
        lanes: Lanes,
        mut now: Option<Instant>,
    ) -> Step {
        let (pool, home) = (self.pool, self.me.home);
        let Some((priority, mut index)) = self.survey(signal, lanes, false) else {
            return Step::NoWork;
        };
        let bit = 1 << priority as u8;
        let is_patrolling = index == home;
        if is_patrolling && !(self.patrol.turn_of == home && self.patrol.pass()) {
            index = self.patrol(priority, lanes);
        }
        let queue = &pool.queues[index];
        let is_own = index == home && (self.me.owns_queue || pool.queues.len() == 1);
        if is_own && queue.served.load(Relaxed) & bit == 0 {
            queue.served.fetch_or(bit, Relaxed);
        }
        let lanes = lanes & Lanes::at_least(priority);
        let preferred = if is_patrolling {
            Lanes::default()
        } else {
            self.lanes_in(home, lanes)
        };
        let (lanes, own) = (self.lanes_in(index, lanes), &pool.queues[home]);
        let is_patrols_turn = is_patrolling && index != home;
        let may_back_off = (!is_own && !is_patrols_turn) || pool.queues.len() == 1;
        while let Some((popped, now)) = self.pop(
            (queue, index),
            &pool.root,
            lanes,
            (may_back_off, now.take()),
        ) {
            if !is_own && !popped.lane.is_begun() {
                self.me.worker.counts.add_alone(Counter::Stolen.into(), 1);
            }
            self.run_job(Home::Worker(index), popped, now);
            if !queue.has_batch(lanes) {
                self.let_batch_grow();
                break;
            }
            let goes_on = pool.signal.read().is_plain_at(priority)
                && self.me.is_unrestricted()
                && match is_patrolling {
                    true => self.patrol.pass(),
                    false => (own.occupied() & preferred).is_empty(),
                };
            if !goes_on {
                break;
            }
        }
        Step::Busy
    }

    /// The queue whose turn it is: the worker's own, or a stalled one.
    #[inline(never)]
    fn patrol(&mut self, priority: Priority, lanes: Lanes) -> usize {
        let (queues, patrol, home) = (&self.pool.queues, &mut self.patrol, self.me.home);
        let (lanes, bit) = (
            lanes & Lanes::of(priority) & Lanes::UNPINNED,
            1 << priority as u8,
        );
        let has_work = |at: usize| at != home && !(queues[at].occupied() & lanes).is_empty();
        patrol
            .stalled
            .take_if(|&mut at| !has_work(at) || queues[at].served.load(Relaxed) & bit != 0);
        if patrol.turn_of == home {
            patrol.looked_at = (patrol.looked_at + 1) % queues.len();
            if patrol.looked_at == home {
                patrol.looked_at = (home + 1) % queues.len();
            }
            let at = patrol.looked_at;
            if has_work(at) && queues[at].served.fetch_and(!bit, Relaxed) & bit == 0 {
                patrol.stalled = Some(at);
            }
            // A future stays with the worker that polls it. So one that has few takes some from one that has many.
            let is_short = self.pace.last_batch.max(self.pace.batch) < FEW_POLLS;
            let has_more = at != home && is_short && queues[at].has_batch(lanes & Lanes::BEGUN);
            patrol.turn_of = patrol.stalled.unwrap_or(if has_more { at } else { home });
        } else if patrol.stalled.is_some() && patrol.pass() {
            return patrol.turn_of;
        } else {
            patrol.turn_of = home;
        }
        patrol.tasks_left = match queues[home].bound() {
            0 => PATROL_PERIOD,
            bound => (bound / 4).clamp(1, PATROL_PERIOD),
        } - 1;
        patrol.turn_of
    }

    /// Pops a live entry from `queue`, which `key` names and whose rules are those of `node`. It gives
    /// the time too, if that is known. `None` means only that the caller should look again.
    #[inline(always)]
    pub(super) fn pop(
        &mut self,
        (queue, key): (&Queue, usize),
        node: &Arc<Node>,
        lanes: Lanes,
        (may_back_off, mut now): (bool, Option<Instant>),
    ) -> Option<(Popped, Option<Instant>)> {
        if may_back_off
            && self.pace.queue == key
            && self.pace.pops != queue.pops()
            && self.backs_off(queue)
        {
            return None;
        }
        let order = match node.rules.order {
            QueuePolicy::Lifo => Order::Newest,
            _ if node.is_adaptive() && queue.has_deadlines() => {
                Order::Adaptive(*now.get_or_insert_with(|| self.pool.now()))
            }
            _ => Order::Oldest,
        };
        let popped = queue.pop(lanes, order, || {
            (self.pace.pops = queue.pops(), self.pool.generation()).1
        })?;
        self.pace.queue = key;
        self.pace.batch += 1;
        (!popped.is_tombstone()).then_some((popped, now))
    }

    /// Another worker has taken from the same queue. Returns whether to leave it to that one, because
    /// it is racing through tiny tasks.
    #[cold]
    fn backs_off(&mut self, queue: &Queue) -> bool {
        if let Some(welcome) = self.pace.welcome.checked_sub(1) {
            self.pace.welcome = welcome;
            return false;
        }
        let before = queue.pops();
        self.pool.os.pause(PAUSE);
        match queue.pops().wrapping_sub(before) {
            ..BRISK => self.pace.welcome = 64,
            _ => self.pool.os.yield_now(),
        }
        true
    }

    /// A worker that keeps up with a stream would interrupt its producer for every few tasks.
    #[inline]
    pub(super) fn let_batch_grow(&mut self) {
        self.pace.last_batch = std::mem::take(&mut self.pace.batch);
        if SMALL_BATCH.contains(&self.pace.last_batch) & !self.me.has_pushed.take() {
            self.pool.os.pause(PAUSE);
        }
    }

    #[inline(always)]
    pub(super) fn run_job(&mut self, from: Home<'_>, popped: Popped, now: Option<Instant>) {
        self.found_work();
        self.pool.run_popped(self.me, from, popped, now);
    }
}
