//! The consumers' side of a queue.

use std::mem;

use super::entries::Entry;
use super::side::Side;
use super::{Intake, Lane, Lanes, Queue};
use crate::Instant;
use crate::prefetch::{self, Hint};
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::task::{Job, Task};

/// A batch this small is copied across, so that each side keeps the buffer that it has grown.
const FEW: usize = 2;

/// A queue counts as [grown](Queue::has_grown) after a longer batch than this, which is 2 KiB of entries.
const MOST_UNGROWN: usize = 32;

/// Which end of its lanes a pop takes from.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    Oldest,
    Newest,
    /// The newest if the oldest has fallen behind by this instant.
    Adaptive(Instant),
}

pub(crate) struct Popped {
    pub(crate) job: Job,
    pub(crate) lane: Lane,
    /// The pool's generation, as read under the lock.
    pub(crate) generation: u64,
}

impl Popped {
    #[inline]
    pub(crate) fn is_tombstone(&self) -> bool {
        self.lane.is_tombstone(&self.job)
    }
}

/// A queue's count of pops at some moment, and the lanes that held entries then.
#[derive(Clone, Copy)]
pub(crate) struct Mark(u32, Lanes);

impl Queue {
    pub(crate) fn mark(&self) -> Mark {
        let _outlet = self.outlet.lock();
        self.popped_lanes.store(0, Relaxed);
        Mark(self.pops(), self.occupied())
    }

    /// How many entries have been popped since the mark. `None` if a lane has been passed over.
    pub(crate) fn pops_since(&self, Mark(pops, lanes): Mark) -> Option<u32> {
        let is_fair = (lanes & !Lanes(self.popped_lanes.load(Relaxed))).is_empty();
        is_fair.then(|| self.pops().wrapping_sub(pops))
    }

    /// How many entries of `lanes` are in the outlet.
    pub(crate) fn batch_len(&self, lanes: Lanes) -> usize {
        if !self.has_batch(lanes) {
            return 0;
        }
        let mut outlet = self.outlet.lock();
        let held = self.in_outlet() & lanes;
        held.map(|lane| outlet.lane(lane).len()).sum()
    }

    /// Whether an entry that is added to `lane` in the outlet is behind all others of its priority. It then
    /// needs no sequence number, since whatever enters another lane is newer.
    #[inline(always)]
    fn ends_in_outlet(&self, lane: Lane) -> bool {
        let in_outlet = self.in_outlet();
        let others = Lanes(self.in_intake.load(Relaxed)) | (in_outlet & !Lanes::from(lane));
        (others & Lanes::of(lane.priority())).is_empty()
    }

    /// For a consumer: queues a poll on its own side, if that keeps the order. Returns whether the lane was empty.
    #[inline(always)]
    pub(crate) fn push_to_outlet(&self, lane: Lane, task: Task) -> Result<bool, Task> {
        let mut outlet = self.outlet.lock();
        if !self.ends_in_outlet(lane) {
            return Err(task);
        }
        outlet.lane(lane).push(0, || (task, ()));
        let opens_lane = !self.has_batch(lane.into());
        if opens_lane {
            self.mark_outlet(lane, true);
        }
        Ok(opens_lane)
    }

    /// Takes the next entry of the highest priority in `lanes`, which may be a tombstone. A post that lies
    /// inline gives up its slot. `generation` is the pool's.
    ///
    /// If the future that has just `yielded` belongs at the back of the same lane, it is taken and put there.
    #[inline(always)]
    pub(crate) fn pop(
        &self,
        lanes: Lanes,
        order: Order,
        generation: &AtomicU64,
        yielded: &mut Option<Task>,
    ) -> Option<Popped> {
        if !self.has_batch(lanes) {
            prefetch::for_write(&raw const self.intake);
            prefetch::for_write(&raw const self.admitted);
            self.opened_at.iter().for_each(Hint::for_write);
        }
        let mut outlet = self.outlet.lock();
        let top = (self.occupied() & lanes).top();
        let ready = self.in_outlet() & top;
        let (lane, is_newest) = match (ready.only(), order) {
            (Some(lane), Order::Oldest) => (lane, false),
            (Some(lane), Order::Adaptive(now)) if !outlet.lane(lane).is_behind(now) => {
                (lane, false)
            }
            _ => self.choose(&mut outlet, lanes & top.widened(), order)?,
        };
        let entries = outlet.lane(lane);
        let fits = |task: &mut Task| task.route().lane.begun() == lane && self.ends_in_outlet(lane);
        if let Some(task) = yielded.take_if(fits) {
            entries.push(0, || (task, ()));
        }
        match entries.len() {
            ..=1 => self.mark_outlet(lane, false),
            _ => entries.prefetch_next(),
        }
        self.pops.store(self.pops().wrapping_add(1), Relaxed);
        let popped_lanes = self.popped_lanes.load(Relaxed) | Lanes::from(lane).0;
        self.popped_lanes.store(popped_lanes, Relaxed);
        let generation = generation.load(Acquire);
        let Entry { job, .. } = if is_newest {
            entries.pop_back()
        } else {
            entries.pop_front()
        }?;
        if job.task().is_none() && !lane.is_begun() {
            self.popped_posts
                .store(self.popped_posts.load(Relaxed) + 1, Release);
        }
        Some(Popped {
            job,
            lane,
            generation,
        })
    }

    /// Among `lanes`, which have one priority, the lane to pop from, and whether from its back.
    #[inline(never)]
    fn choose(&self, outlet: &mut Side, lanes: Lanes, order: Order) -> Option<(Lane, bool)> {
        let ready = || self.in_outlet() & lanes;
        loop {
            if ready().is_empty() {
                self.refill(outlet, lanes.widened());
            }
            let front = |&lane: &Lane| outlet.lane(lane).first().map(|entry| entry.sequence);
            let oldest = ready().only().or_else(|| ready().min_by_key(front))?;
            let entries = outlet.lane(oldest);
            match order {
                _ if oldest.is_begun() => return Some((oldest, false)),
                Order::Oldest => return Some((oldest, false)),
                Order::Newest => break,
                // One that has expired goes first too, to be ended.
                Order::Adaptive(now) if !entries.is_behind(now) => return Some((oldest, false)),
                Order::Adaptive(_) if !oldest.is_tombstone(&entries[0].job) => break,
                Order::Adaptive(_) => {
                    entries.pop_front();
                    self.mark_outlet(oldest, !entries.is_empty());
                }
            }
        }
        // Begun work keeps its turn: it goes when the tasks that were ahead of it have.
        self.refill(outlet, lanes.widened());
        let back = |&lane: &Lane| outlet.lane(lane).last().map(|entry| entry.sequence);
        Some(((ready() & !Lanes::BEGUN).max_by_key(back)?, true))
    }

    /// Moves `lanes` from the intake to the outlet.
    pub(super) fn refill(&self, outlet: &mut Side, lanes: Lanes) {
        self.move_across(&mut self.intake(), outlet, lanes);
        for lane in self.in_outlet() & lanes {
            outlet.lane(lane).prefetch_cells();
        }
    }

    pub(super) fn move_across(&self, intake: &mut Intake, outlet: &mut Side, lanes: Lanes) {
        let held = Lanes(self.in_intake.load(Relaxed));
        for lane in held & lanes {
            let (from, to) = (intake.side.lane(lane), outlet.lane(lane));
            if from.len() > MOST_UNGROWN && !self.has_grown() {
                self.has_grown.store(true, Relaxed);
            }
            if to.is_empty() && (from.len() > FEW || to.capacity() == 0) {
                mem::swap(from, to);
                from.rewind();
                to.prefetch_slots(to.len());
            } else {
                to.append(from);
            }
            self.mark_outlet(lane, true);
        }
        self.in_intake.store((held & !lanes).0, Release);
    }

    #[inline]
    pub(super) fn mark_outlet(&self, lane: Lane, is_occupied: bool) {
        let others = self.in_outlet() & !Lanes::from(lane);
        let own = u32::from(is_occupied) << lane.index();
        self.in_outlet.store(others.0 | own, Release);
    }
}
