//! What the scheduler's lock guards, and the steps that take a task in and out.

use core::ops::Range;

use super::timers::FreeTimers;
use crate::lane::{Lane, Lanes};
use crate::scheduler::storage::{
    Buffer, Earliest, Expiry, Job, Limits, List, Queue, Slot, Vacant, WorkLists,
};
use crate::state::{Counter, Lifecycle};
use crate::{Instant, Priority, QueuePolicy, TaskId};

const PRIORITIES: usize = Priority::ALL.len();

pub(crate) struct Task<B: Buffer> {
    pub(super) job: Job<B>,
    pub(super) limits: Option<Limits>,
}

impl<B: Buffer> Task<B> {
    /// Unlike the constant, this writes only two words.
    #[inline(always)]
    pub(super) const fn vacant() -> Self {
        Self {
            job: Job::empty(),
            limits: None,
        }
    }
}

impl<B: Buffer> Vacant for Task<B> {
    const VACANT: Self = Self::vacant();
}

pub(crate) type TaskSlot<B> = Slot<Task<B>>;

/// Where a task is, for as long as it is queued. The `sequence` tells it from later users of its slot.
#[derive(Clone, Copy)]
pub(crate) struct TaskKey {
    pub(super) sequence: u64,
    /// Whose queue it entered.
    pub(super) worker: usize,
    pub(super) slot: usize,
}

impl TaskKey {
    pub(crate) fn id(self) -> TaskId {
        TaskId::new(self.sequence).unwrap_or(TaskId::UNSEEN)
    }
}

/// One worker's queue and counters.
#[repr(C)] // Short offsets make for short instructions.
pub(crate) struct WorkerQueue<Slots: ?Sized> {
    /// Indexed by [`Counter`]. `Unqueued` counts every submission, queued or not.
    pub(super) counts: [u64; Counter::COUNT],
    /// Above 1 while a task runs another that it has joined.
    pub(super) active: usize,
    /// How many of the queue's tasks are doomed.
    pub(super) doomed: u16,
    /// The worker's last turn went to a timer, so the next goes to a task.
    pub(super) ran_timer: bool,
    pub(crate) tasks: Queue<Slots>,
}

impl<B: Buffer, const CAPACITY: usize> WorkerQueue<[TaskSlot<B>; CAPACITY]> {
    pub(crate) const fn new() -> Self {
        Self {
            counts: [0; Counter::COUNT],
            active: 0,
            doomed: 0,
            ran_timer: false,
            tasks: Queue::new(0),
        }
    }
}

impl<B: Buffer> WorkerQueue<[TaskSlot<B>]> {
    #[inline(always)]
    pub(super) fn count(&mut self, counter: Counter) {
        self.counts[counter as usize] += 1;
    }

    pub(super) fn count_submission(&mut self) {
        self.count(Counter::Unqueued);
    }

    pub(crate) fn pending(&self) -> usize {
        self.tasks.len() - usize::from(self.doomed)
    }
}

/// A scheduler's queues, one for each worker.
pub(crate) trait Queues {
    type Buffer: Buffer;

    /// How many there are, with those that are not in use.
    const COUNT: usize;
    const IS_SINGLE: bool = Self::COUNT == 1;

    /// How many of them accept tasks. It is at least 1.
    fn in_use(&self) -> usize {
        Self::COUNT
    }

    fn get(&mut self, worker: usize) -> &mut WorkerQueue<[TaskSlot<Self::Buffer>]>;
}

/// A task that a worker could take next.
#[derive(Clone, Copy)]
pub(super) struct Next {
    pub(super) key: TaskKey,
    lane: Lane,
}

impl Next {
    /// Whether `order` would first take work in `lane` that arrived as number `sequence`.
    #[inline(always)]
    pub(super) fn is_behind(&self, lane: Lane, sequence: u64, order: QueuePolicy) -> bool {
        if self.lane.has_priority_of(lane) {
            (sequence < self.key.sequence) != order.is_lifo()
        } else {
            self.lane < lane
        }
    }
}

pub(crate) struct State<Q: ?Sized> {
    pub(crate) lifecycle: Lifecycle,
    /// The number of the last task or work item to arrive.
    pub(super) sequence: u64,
    /// `cancel_all` has flagged the tasks up to this number.
    pub(super) cancelled_through: u64,
    /// The sum of the queues' lengths. It is kept only if there are several, as is `last_pushed_to`.
    pub(super) total_len: usize,
    last_pushed_to: usize,
    /// The next queue under round robin.
    next_in_turn: usize,
    pub(super) expiry: Expiry,
    /// When an idle worker's timeout ends, or the next poll is due.
    pub(crate) alarm: Earliest,
    pub(super) work: WorkLists,
    /// The work items and timers in this list and those before it have been stopped. They never run.
    pub(super) stopped_through: List,
    pub(super) free_timers: FreeTimers,
    /// By priority, how many slots of each queue are reserved for those above it.
    headroom: [u16; PRIORITIES],
    pub(crate) refusals: [u32; PRIORITIES],
    /// Futures hold turns for room, which lapse when a worker runs out of work.
    pub(super) futures_have_turns: bool,
    pub(crate) queues: Q,
}

impl<Q> State<Q> {
    #[inline(always)]
    pub(super) const fn new(queues: Q) -> Self {
        Self {
            lifecycle: Lifecycle::NEW,
            sequence: 0,
            cancelled_through: 0,
            total_len: 0,
            last_pushed_to: 0,
            next_in_turn: 0,
            expiry: Expiry::NONE,
            alarm: Earliest::NEVER,
            work: WorkLists::new(),
            stopped_through: List::NONE,
            free_timers: FreeTimers::ALL,
            headroom: [0; PRIORITIES],
            refusals: [0; PRIORITIES],
            futures_have_turns: false,
            queues,
        }
    }
}

impl<Q: Queues + ?Sized> State<Q> {
    #[inline(always)]
    pub(super) fn next_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }

    pub(super) fn round_robin(&mut self) -> usize {
        let next = (self.next_in_turn + 1) % self.queues.in_use();
        core::mem::replace(&mut self.next_in_turn, next)
    }

    /// The queues that a task may enter, given the `only` one if it is pinned.
    pub(super) fn candidates(&self, only: Option<usize>) -> Range<usize> {
        only.map_or(0..self.queues.in_use(), |only| only..only + 1)
    }

    /// Replaces the reservation for `priority`.
    pub(crate) fn reserve(&mut self, priority: Priority, slots: u16) {
        let (lower, rest) = self.headroom.split_at_mut(priority as usize);
        let before = lower.last().map_or(0, |below| below - rest[0]);
        for headroom in lower {
            *headroom = (*headroom - before).saturating_add(slots);
        }
    }

    pub(super) fn has_reservations(&self) -> bool {
        self.headroom[Priority::Lowest as usize] > 0
    }

    /// How many more tasks of `priority` the queue of `worker` would admit.
    #[inline(always)]
    pub(super) fn free_slots(&mut self, worker: usize, priority: Priority) -> usize {
        let tasks = &self.queues.get(worker).tasks;
        let unavailable = tasks.len() + usize::from(self.headroom[priority as usize]);
        tasks.bound().saturating_sub(unavailable)
    }

    /// Counts a submission, and has `fill` put it in a slot. There must be a free one.
    ///
    /// Given the job itself, and not a closure, the compiler links a `memmove` of 1.6 KB to copy it.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        worker: usize,
        lane: Lane,
        limits: &mut Option<Limits>,
        fill: impl FnOnce(&mut Job<Q::Buffer>),
    ) -> Option<TaskKey> {
        if !Q::IS_SINGLE {
            (self.total_len, self.last_pushed_to) = (self.total_len + 1, worker);
        }
        let sequence = self.next_sequence();
        let queue = self.queues.get(worker);
        queue.count_submission();
        let (slot, task) = queue.tasks.push(lane, sequence)?;
        fill(&mut task.job);
        if limits.is_some() {
            self.expiry.add(limits, &mut task.limits);
        }
        Some(TaskKey {
            sequence,
            worker,
            slot,
        })
    }

    /// The slot of a task that is still queued.
    #[inline(always)]
    pub(super) fn find(&mut self, key: TaskKey) -> Option<&mut TaskSlot<Q::Buffer>> {
        let slot = self.queues.get(key.worker).tasks.slot(key.slot)?;
        (slot.sequence() == key.sequence).then_some(slot)
    }

    /// Frees a slot that is in use, and moves its task to `into`, which is vacant.
    #[inline(always)]
    pub(super) fn remove(&mut self, worker: usize, slot: usize, into: &mut Task<Q::Buffer>) {
        self.total_len -= usize::from(!Q::IS_SINGLE);
        if let Some(task) = self.queues.get(worker).tasks.remove(slot) {
            task.job.move_to(&mut into.job);
            if task.limits.is_some() {
                self.expiry.remove(&mut task.limits, &mut into.limits);
            }
        }
    }

    /// The most urgent task that `worker` may run. Among equals it is the oldest in any queue, so no
    /// queue is stranded behind a long task.
    #[inline(always)]
    pub(super) fn next_task(&mut self, worker: usize, order: QueuePolicy) -> Option<Next> {
        if Q::IS_SINGLE {
            return self.head(worker, Lanes::ALL, order);
        }
        let mut best = self.head(worker, Lanes::PINNED, order);
        for owner in 0..Q::COUNT {
            if let Some(next) = self.head(owner, Lanes::UNPINNED, order)
                && best.is_none_or(|best| best.is_behind(next.lane, next.key.sequence, order))
            {
                best = Some(next);
            }
        }
        best
    }

    /// The first task in the highest of `lanes`, in the queue of `worker`.
    #[inline(always)]
    pub(super) fn head(&mut self, worker: usize, lanes: Lanes, order: QueuePolicy) -> Option<Next> {
        let tasks = &self.queues.get(worker).tasks;
        let lane = (tasks.occupied() & lanes).highest()?;
        let (slot, head) = tasks.head(order, lane)?;
        let key = TaskKey {
            sequence: head.sequence(),
            worker,
            slot,
        };
        Some(Next { key, lane })
    }

    /// The queue that took the last task, if it holds them all and none is pinned.
    #[inline(always)]
    pub(super) fn sole_queue(&mut self) -> Option<usize> {
        if Q::IS_SINGLE {
            return Some(0);
        }
        let worker = self.last_pushed_to;
        let has_all = self.queues.get(worker).tasks.len() == self.total_len;
        (has_all && !self.has_tasks_in(worker, Lanes::PINNED)).then_some(worker)
    }

    /// Whether any queue has a task waiting in `lanes`.
    #[inline(always)]
    pub(super) fn has_tasks(&mut self, lanes: Lanes) -> bool {
        (0..Q::COUNT).any(|worker| self.has_tasks_in(worker, lanes))
    }

    #[inline(always)]
    pub(crate) fn has_tasks_in(&mut self, worker: usize, lanes: Lanes) -> bool {
        !(self.queues.get(worker).tasks.occupied() & lanes).is_empty()
    }

    /// Whether a work item or a timer waits for a worker.
    pub(super) fn has_ready_work(&self) -> bool {
        self.work.has_ready() && !self.stopped_through.is_ready()
    }

    /// Whether there is something to do that any worker may.
    #[inline(always)]
    pub(crate) fn has_shared_work(&mut self) -> bool {
        self.has_tasks(Lanes::UNPINNED) || self.has_ready_work() || self.futures_have_turns
    }

    /// When the next timer or scheduled work item is due.
    pub(crate) fn next_timer(&self) -> Instant {
        match self.stopped_through {
            List::NONE => self.work.next_due(),
            _ => Instant::NEVER,
        }
    }

    /// When a worker must next look at the clock.
    pub(crate) fn next_due(&self) -> Instant {
        self.next_timer().min(self.expiry.earliest())
    }

    /// Whether something is due before any idle worker will look.
    pub(crate) fn needs_alarm(&self) -> bool {
        self.next_due() < self.alarm.get()
    }

    /// Whether nothing is queued or running, given how many workers are `sleeping`.
    pub(crate) fn is_quiet(&mut self, sleeping: usize) -> bool {
        let is_empty = !self.has_tasks(Lanes::ALL) && !self.has_ready_work();
        self.lifecycle.is_quiet(sleeping, || is_empty)
    }
}
