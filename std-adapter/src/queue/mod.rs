//! The one queue of a hosted pool: each worker has one, and so has each group.
//!
//! It has two sides, each behind its own lock. Producers push to the *intake*. Consumers pop from the
//! *outlet*, and when that has run dry they swap whole lanes across. So the two meet once for each
//! batch, and not once for each task. Within one priority, all that is in the outlet is older than all
//! that is in the intake. Whoever takes both locks takes the outlet's first.

mod lane;
mod remove;
mod shed_index;
mod side;
mod slots;

use std::mem;

use millpond_core::internal::Room;
use slab::Slab;

pub(crate) use self::lane::{Lane, Lanes};
use self::shed_index::ShedIndex;
use self::side::{Entry, Side, is_behind};
use crate::scheduler::Suspended;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};
use crate::sync::{Mutex, OnceLock};
use crate::task::{Job, Task};
use crate::{Instant, Priority, StdPlatform};

/// A batch this small is copied across, so that each side keeps the buffer that it has grown.
const FEW: usize = 2;

/// The fields that producers write come first and those that consumers write last, a cache line apart.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Queue {
    intake: Mutex<Intake>,
    admitted: AtomicU64,
    left_seen: AtomicU64,
    bound: AtomicUsize,
    _gap: [u64; 4],
    extras: OnceLock<Box<Extras>>,
    /// How many tasks have left out of turn since the last compaction.
    tombstones: AtomicUsize,
    /// The lanes that hold entries, on each side. Each is written under its side's lock.
    in_intake: AtomicU32,
    in_outlet: AtomicU32,
    /// See [`rank`](Self::rank).
    rank: AtomicU8,
    has_sheddable: AtomicBool,
    has_deadlines: AtomicBool,
    /// The priorities that its owner has popped since another worker last looked.
    pub(crate) served: AtomicU8,
    left: AtomicU64,
    pops: AtomicUsize,
    outlet: Mutex<Side>,
}

#[derive(Default)]
pub(crate) struct Intake {
    side: Side,
    sequence: u64,
    rank: Priority,
    shed_index: Option<Box<ShedIndex>>,
}

/// What few queues need.
pub(crate) struct Extras {
    /// The producers that wait for a slot here.
    pub(crate) room: Room<StdPlatform>,
    /// Whether a chore is queued to take back the turns of the futures among them.
    pub(crate) will_lapse: AtomicBool,
    /// The futures that came through this queue, have begun, and have not ended.
    pub(crate) futures: Mutex<Slab<Suspended>>,
}

/// What a push leaves to be done once the lock is released.
#[derive(Clone, Copy)]
#[must_use]
pub(crate) struct Pushed {
    /// Workers may not know of this lane yet.
    pub(crate) opens_lane: bool,
    /// Its deadline, if that is the queue's earliest.
    pub(crate) sweep_at: Option<Instant>,
}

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
        side::is_tombstone(&self.job, self.lane)
    }
}

impl Queue {
    pub(crate) fn extras(&self) -> &Extras {
        self.extras.get_or_init(|| {
            Box::new(Extras {
                room: Room::new(),
                will_lapse: AtomicBool::new(false),
                futures: Mutex::default(),
            })
        })
    }

    pub(crate) fn extras_if_any(&self) -> Option<&Extras> {
        self.extras.get().map(|it| &**it)
    }

    /// The lanes that hold entries. A lane is marked in the outlet before it is unmarked in the
    /// intake, and they are read the other way round, so one that moves is never missed.
    #[inline]
    pub(crate) fn occupied(&self) -> Lanes {
        Lanes(self.in_intake.load(Acquire) | self.in_outlet.load(Acquire))
    }

    /// Whether a pop from `lanes` would leave the producers alone.
    #[inline]
    pub(crate) fn has_batch(&self, lanes: Lanes) -> bool {
        !(Lanes(self.in_outlet.load(Relaxed)) & lanes).is_empty()
    }

    /// How many entries have ever been popped.
    #[inline]
    pub(crate) fn pops(&self) -> usize {
        self.pops.load(Relaxed)
    }

    #[inline]
    pub(crate) fn has_sheddable(&self) -> bool {
        self.has_sheddable.load(Relaxed)
    }

    #[inline]
    pub(crate) fn has_deadlines(&self) -> bool {
        self.has_deadlines.load(Relaxed)
    }

    /// For a queue that ignores priority, the highest that it has been given since it was last empty.
    /// The tasks ahead of an urgent one hold it up, and so are as urgent.
    pub(crate) fn rank(&self) -> Priority {
        Lane::priority_at(self.rank.load(Relaxed).into())
    }

    /// Calls `admit` under the producers' lock.
    #[inline(always)]
    pub(crate) fn with_intake<R>(&self, admit: impl FnOnce(&mut Intake) -> R) -> R {
        self.intake.with(admit)
    }

    pub(crate) fn with_shed_index<R>(&self, change: impl FnOnce(&mut ShedIndex) -> R) -> Option<R> {
        self.with_intake(|intake| intake.shed_index.as_deref_mut().map(change))
    }

    /// `intake` is this queue's. `start_by` is `Some` for a task that time or a token can end.
    ///
    /// The job is made last, when nothing more can unwind, so that it is written straight to its place.
    #[inline(always)]
    pub(crate) fn push(
        &self,
        intake: &mut Intake,
        lane: Lane,
        start_by: Option<Instant>,
        make: impl FnOnce() -> Job,
    ) -> Pushed {
        let sweep_at = start_by.and_then(|it| self.note_sheddable(intake, it));
        intake.sequence += 1;
        let (sequence, entries) = (intake.sequence, intake.side.lane(lane));
        let opens_lane = entries.is_empty();
        while entries.len() == entries.capacity() {
            side::grow(entries);
        }
        entries.push_back(Entry {
            job: make(),
            sequence,
        });
        entries[entries.len() - 1].prefetch_ahead();
        if opens_lane {
            entries[0].prefetch_start(entries.capacity());
            (self.in_intake).store(self.in_intake.load(Relaxed) | Lanes::from(lane).0, Release);
        }
        Pushed {
            opens_lane,
            sweep_at,
        }
    }

    /// Gives `start_by` back if the queue must now be swept sooner.
    #[inline]
    fn note_sheddable(&self, intake: &mut Intake, start_by: Instant) -> Option<Instant> {
        let shed_index = intake.shed_index.get_or_insert_with(|| {
            self.has_sheddable.store(true, Relaxed);
            Box::default()
        });
        shed_index.bring_sweep_forward(start_by).then(|| {
            self.has_deadlines.store(true, Relaxed);
            start_by
        })
    }

    /// Comes before a push to a group that ignores priority. Returns whether its rank has risen.
    #[inline]
    pub(crate) fn raise_rank(&self, intake: &mut Intake, priority: Priority) -> bool {
        // The rank shares a line with the consumers, so a producer in full flow goes by its own copy.
        if intake.side.is_first_lane_open() && priority <= intake.rank {
            return false;
        }
        let has_risen = priority > intake.rank;
        if has_risen || self.occupied().is_empty() {
            intake.rank = priority;
        }
        self.rank.store(intake.rank as u8, Relaxed);
        has_risen
    }

    /// Takes the next entry of the highest priority in `lanes`, which may be a tombstone.
    #[inline(always)]
    pub(crate) fn pop(
        &self,
        lanes: Lanes,
        order: Order,
        generation: impl FnOnce() -> u64,
    ) -> Option<Popped> {
        if !self.has_batch(lanes) {
            crate::prefetch::for_write(&raw const self.intake);
            crate::prefetch::for_write(&raw const self.admitted);
        }
        self.outlet.with(
            #[inline(always)]
            |outlet| {
                let top = (self.occupied() & lanes).top();
                let ready = Lanes(self.in_outlet.load(Relaxed)) & top;
                let (lane, is_newest) = match (ready.only(), order) {
                    (Some(lane), Order::Oldest) => (lane, false),
                    (Some(lane), Order::Adaptive(now)) if !is_behind(outlet.lane(lane), now) => {
                        (lane, false)
                    }
                    _ => self.choose(outlet, lanes & top.widened(), order)?,
                };
                let entries = outlet.lane(lane);
                match entries.len() {
                    ..=1 => self.mark_outlet(lane, false),
                    _ => side::prefetch_next(entries),
                }
                (self.pops).store(self.pops().wrapping_add(1), Relaxed);
                let generation = generation();
                let entry = if is_newest {
                    entries.pop_back()
                } else {
                    entries.pop_front()
                };
                entry.map(|Entry { job, .. }| Popped {
                    job,
                    lane,
                    generation,
                })
            },
        )
    }

    /// Among `lanes`, which have one priority, the lane to pop from, and whether from its back.
    #[inline(never)]
    fn choose(&self, outlet: &mut Side, lanes: Lanes, order: Order) -> Option<(Lane, bool)> {
        let ready = || Lanes(self.in_outlet.load(Relaxed)) & lanes;
        let (oldest, is_newest) = loop {
            if ready().is_empty() {
                self.refill(outlet, lanes.widened());
            }
            let front = |&lane: &Lane| outlet.lane(lane).front().map(|it| it.sequence);
            let oldest = ready().min_by_key(front)?;
            let entries = outlet.lane(oldest);
            break (
                oldest,
                match order {
                    _ if oldest.is_begun() => false,
                    Order::Oldest => false,
                    Order::Newest => true,
                    // One that has expired goes first too, to be ended.
                    Order::Adaptive(now) if !is_behind(entries, now) => false,
                    Order::Adaptive(_) if !entries[0].is_tombstone(oldest) => true,
                    Order::Adaptive(_) => {
                        entries.pop_front();
                        self.mark_outlet(oldest, !entries.is_empty());
                        continue;
                    }
                },
            );
        };
        if !is_newest {
            return Some((oldest, false));
        }
        // Begun work keeps its turn: it goes when the tasks that were ahead of it have.
        self.refill(outlet, lanes.widened());
        let back = |&lane: &Lane| outlet.lane(lane).back().map(|it| it.sequence);
        Some(((ready() & !Lanes::BEGUN).max_by_key(back)?, true))
    }

    /// Moves `lanes` from the intake to the outlet.
    fn refill(&self, outlet: &mut Side, lanes: Lanes) {
        self.with_intake(|intake| self.move_across(intake, outlet, lanes));
        for lane in Lanes(self.in_outlet.load(Relaxed)) & lanes {
            let first = outlet.lane(lane).iter().take(side::CELLS_AHEAD);
            first.map_while(|it| it.job.task()).for_each(Task::prefetch);
        }
    }

    fn move_across(&self, intake: &mut Intake, outlet: &mut Side, lanes: Lanes) {
        let held = Lanes(self.in_intake.load(Relaxed));
        for lane in held & lanes {
            let (from, to) = (intake.side.lane(lane), outlet.lane(lane));
            if to.is_empty() && from.len() > FEW {
                mem::swap(from, to);
                to[0].prefetch_start(to.len());
            } else {
                to.append(from);
            }
            from.clear(); // Back to the start of its buffer, which is the part that is cached.
            self.mark_outlet(lane, true);
        }
        self.in_intake.store((held & !lanes).0, Release);
    }

    #[inline]
    fn mark_outlet(&self, lane: Lane, is_occupied: bool) {
        let others = Lanes(self.in_outlet.load(Relaxed)) & !Lanes::from(lane);
        let lanes = if is_occupied {
            others | lane.into()
        } else {
            others
        };
        self.in_outlet.store(lanes.0, Release);
    }
}
