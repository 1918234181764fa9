//! Taking a task from the workers' queues: the most urgent of any, and among equals from the worker's own.

use millpond_core::internal::Counter;

use super::signal::Reading;
use super::worker::{Runner, Step};
use super::{Home, Scheduler};
use crate::group::Node;
use crate::queue::{Lanes, Order, Popped, Queue};
use crate::sync::atomic::Ordering::Relaxed;
use crate::task::Task;
use crate::{Instant, Priority, QueuePolicy};

/// A busy worker looks at one other queue after this many tasks, or sooner if its own is small.
const PATROL_PERIOD: usize = 64;

/// A worker that has fewer polls queued than this takes some from another that has more.
const FEW_POLLS: usize = 8;

/// A queue is *stalled* if its owner has taken no task of some priority between two looks, as when it
/// is inside a long task. The worker that finds one serves it and its own queue in equal turns.
pub(super) struct Patrol {
    /// The queue whose turn it is, and how many more tasks it has.
    turn_of: usize,
    tasks_left: usize,
    looked_at: usize,
    /// Where it looks first for another's work.
    stole_from: usize,
    stalled: Option<usize>,
}

impl Patrol {
    pub(super) fn new(home: usize) -> Self {
        Self {
            turn_of: home,
            tasks_left: 0,
            looked_at: home,
            stole_from: home,
            stalled: None,
        }
    }

    /// Counts a task, unless the turn is over.
    #[inline]
    fn pass(&mut self) -> bool {
        let left = self.tasks_left.checked_sub(1);
        left.inspect(|&left| self.tasks_left = left).is_some()
    }
}

/// The queue that a worker has chosen to take its next tasks from.
#[derive(Clone, Copy)]
struct Source {
    index: usize,
    priority: Priority,
    lanes: Lanes,
    is_own: bool,
    may_back_off: bool,
    /// If it has none of its own as urgent: the lanes of its own queue in which one would end its stay.
    steals_until: Option<Lanes>,
}

impl Scheduler {
    /// The first queue from `start` on that holds an unpinned entry of `priority`.
    #[inline]
    pub(super) fn holder_of(&self, priority: Priority, start: usize) -> Option<usize> {
        self.holder_in(Lanes::of(priority), start)
    }

    fn holder_in(&self, lanes: Lanes, start: usize) -> Option<usize> {
        let holds = |&at: &usize| self.queues[at].holds(lanes & Lanes::UNPINNED);
        (start..self.queues.len()).chain(0..start).find(holds)
    }

    /// The most urgent unpinned entry above `floor`: its priority and its queue. Stale hints are cleared
    /// on the way, unless nothing is below them: a worker that is about to linger leaves them be.
    #[inline]
    pub(super) fn best_above(
        &self,
        signal: Reading,
        floor: Option<Priority>,
        lanes: Lanes,
        start: usize,
        has_other_work: bool,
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

    /// For the queues and lanes to which no policy applies.
    pub(super) fn pop_oldest(&self, home: Home<'_>, lanes: Lanes) -> Option<Popped> {
        let queue = self.queue(home);
        queue.pop(lanes, Order::Oldest, &self.generation, &mut None)
    }

    /// How to pop from `queue`, whose rules are those of `node`. It gives the time too, if that is known.
    #[inline(always)]
    pub(super) fn order_in(
        &self,
        node: &Node,
        queue: &Queue,
        now: Option<Instant>,
    ) -> (Order, Option<Instant>) {
        if node.rules.order == QueuePolicy::Lifo {
            (Order::Newest, now)
        } else if node.is_adaptive() && queue.has_deadlines() {
            let now = now.unwrap_or_else(|| self.now());
            (Order::Adaptive(now), Some(now))
        } else {
            (Order::Oldest, now)
        }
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
        let (pool, start) = (self.pool, self.patrol.stole_from);
        let urgent = pool.best_above(signal, own, lanes, start, has_other_work);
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
        let Some(source) = self.choose_source(signal, lanes) else {
            return Step::NoWork;
        };
        let (index, priority, lanes) = (source.index, source.priority, source.lanes);
        let (pool, queue, bit) = (self.pool, &self.pool.queues[index], 1 << priority as u8);
        let mut yielded = None;
        let step = loop {
            if source.may_back_off && !self.pace.was_last_at(queue) {
                pool.queue_yielded(Some(self.me), None, yielded.take());
                if let Some(step) = self.back_off(Home::Worker(index)) {
                    break step;
                }
            }
            let (order, now) = pool.order_in(&pool.root, queue, now.take());
            let popped = &mut queue.pop(lanes, order, &pool.generation, &mut yielded);
            pool.queue_yielded(Some(self.me), None, yielded.take());
            self.pace.note_pop(queue);
            let Some(popped) = popped.as_mut().filter(|popped| !popped.is_tombstone()) else {
                break Step::Busy;
            };
            if source.is_own && queue.served.load(Relaxed) & bit == 0 {
                queue.served.fetch_or(bit, Relaxed);
            } else if !source.is_own && !popped.lane.is_begun() {
                self.me.worker.counts.add_alone(Counter::Stolen.into(), 1);
            }
            self.found_work();
            yielded = pool.run_popped(self.me, Home::Worker(index), popped, now);
            if !queue.has_batch(lanes) {
                pool.queue_yielded(Some(self.me), None, yielded.take());
                self.let_batch_grow();
                break Step::Busy;
            }
            // A pop cannot see the future that it is given, so that must not outrank what it finds.
            let is_misplaced =
                |task: &Task| !source.is_own || task.route().lane.priority() != priority;
            if yielded.as_ref().is_some_and(is_misplaced) || !self.may_go_on(&source) {
                break Step::Busy;
            }
        };
        pool.queue_yielded(Some(self.me), None, yielded);
        step
    }

    #[inline(always)]
    fn choose_source(&mut self, signal: Reading, lanes: Lanes) -> Option<Source> {
        let (home, is_one_queue) = (self.me.home, self.pool.queues.len() == 1);
        let (priority, mut index) = self.survey(signal, lanes, false)?;
        let is_stealing = index != home;
        let stays = is_stealing || (self.patrol.turn_of == home && self.patrol.pass());
        if !stays {
            index = self.patrol(priority, lanes);
        }
        self.patrol.stole_from = index;
        let lanes = lanes & Lanes::at_least(priority);
        Some(Source {
            index,
            priority,
            lanes: self.lanes_in(index, lanes),
            is_own: index == home && (self.me.owns_queue || is_one_queue),
            may_back_off: is_stealing || is_one_queue || (index == home && !self.me.owns_queue),
            steals_until: is_stealing.then(|| self.lanes_in(home, lanes)),
        })
    }

    #[inline(always)]
    fn may_go_on(&mut self, source: &Source) -> bool {
        self.pool.signal.read().is_plain_at(source.priority)
            && self.me.is_unrestricted()
            && match source.steals_until {
                Some(lanes) => !self.pool.queues[self.me.home].holds(lanes),
                None => self.patrol.pass(),
            }
    }

    /// The queue whose turn it is: the worker's own, or a stalled one.
    #[inline(never)]
    fn patrol(&mut self, priority: Priority, lanes: Lanes) -> usize {
        let (queues, patrol, home) = (&self.pool.queues, &mut self.patrol, self.me.home);
        let lanes = lanes & Lanes::of(priority) & Lanes::UNPINNED;
        let bit = 1 << priority as u8;
        let has_work = |at: usize| at != home && queues[at].holds(lanes);
        let is_served = |at: usize| !has_work(at) || queues[at].served.load(Relaxed) & bit != 0;
        patrol.stalled.take_if(|&mut at| is_served(at));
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
            let polls_in = |at: usize| queues[at].batch_len(lanes & Lanes::BEGUN);
            let has_more = has_work(at) && {
                let own = polls_in(home);
                own < FEW_POLLS && polls_in(at) > own + 1
            };
            patrol.turn_of = patrol.stalled.unwrap_or(if has_more { at } else { home });
        } else if patrol.stalled.is_some() && patrol.pass() {
            return patrol.turn_of;
        } else {
            patrol.turn_of = home;
        }
        patrol.tasks_left = match queues[home].bound() {
            _ if patrol.turn_of != home && patrol.stalled.is_none() => 1,
            0 => PATROL_PERIOD,
            bound => (bound / 4).clamp(1, PATROL_PERIOD),
        } - 1;
        patrol.turn_of
    }

    #[inline(always)]
    pub(super) fn run_job(&mut self, from: Home<'_>, popped: &mut Popped, now: Option<Instant>) {
        self.found_work();
        let Self { pool, me, .. } = *self;
        let yielded = pool.run_popped(me, from, popped, now);
        pool.queue_yielded(Some(me), from.group(), yielded);
    }
}
