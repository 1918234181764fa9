//! The one queue of a hosted pool: each worker has one, and so has each group.
//!
//! It has two sides, each behind its own lock. Producers push to the *intake*. Consumers pop from the
//! *outlet*, and when that has run dry they swap whole lanes across. So the two meet once for each
//! batch, and not once for each task. Within one priority, all that is in the outlet is older than all
//! that is in the intake. Whoever takes both locks takes the outlet's first.

mod entries;
mod lane;
mod pop;
mod remove;
mod shed_index;
mod side;
mod slots;

use millpond_core::internal::Room;
use slab::Slab;

use self::entries::Entries;
pub(crate) use self::lane::{Lane, Lanes};
pub(crate) use self::pop::{Mark, Order, Popped};
use self::shed_index::ShedIndex;
use self::side::Side;
use crate::prefetch::Hint;
use crate::scheduler::Suspended;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};
use crate::sync::{Guard, Mutex, OnceLock};
use crate::task::Job;
use crate::{Instant, Priority, StdPlatform};

/// The fields that producers write come first and those that consumers write last, a cache line apart.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Queue {
    intake: Mutex<Intake>,
    admitted: AtomicU64,
    left_seen: AtomicU64,
    bound: AtomicUsize,
    /// Whether a large batch has passed through since it was last trimmed.
    has_grown: AtomicBool,
    _gap: [u64; 1],
    /// The addresses of the entry that last opened a lane, and of its task's state. A consumer fetches
    /// those together with the intake, and not one after another.
    opened_at: [Hint; 2],
    extras: OnceLock<Box<Extras>>,
    /// How many tasks have left out of turn since the last compaction.
    tombstones: AtomicU32,
    pops: AtomicU32,
    /// The lanes that hold entries, on each side. Each is written under its side's lock.
    in_intake: AtomicU32,
    in_outlet: AtomicU32,
    /// The lanes that have been popped from since the last [`mark`](Self::mark).
    popped_lanes: AtomicU32,
    /// See [`rank`](Self::rank).
    rank: AtomicU8,
    has_sheddable: AtomicBool,
    has_deadlines: AtomicBool,
    /// The priorities that its owner has popped since another worker last looked.
    pub(crate) served: AtomicU8,
    /// The slots that have been freed: by a pop, under the outlet's lock, and in any other way.
    popped_posts: AtomicU64,
    left: AtomicU64,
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
        self.extras.get().map(|extras| &**extras)
    }

    /// The lanes that hold entries. A lane is marked in the outlet before it is unmarked in the
    /// intake, and they are read the other way round, so one that moves is never missed.
    #[inline]
    pub(crate) fn occupied(&self) -> Lanes {
        Lanes(self.in_intake.load(Acquire) | self.in_outlet.load(Acquire))
    }

    #[inline]
    fn in_outlet(&self) -> Lanes {
        Lanes(self.in_outlet.load(Relaxed))
    }

    /// Whether any of `lanes` holds an entry.
    #[inline]
    pub(crate) fn holds(&self, lanes: Lanes) -> bool {
        !(self.occupied() & lanes).is_empty()
    }

    /// Whether a pop from `lanes` would leave the producers alone.
    #[inline]
    pub(crate) fn has_batch(&self, lanes: Lanes) -> bool {
        !(self.in_outlet() & lanes).is_empty()
    }

    /// How many entries have ever been popped.
    #[inline]
    pub(crate) fn pops(&self) -> u32 {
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

    #[inline]
    pub(crate) fn has_grown(&self) -> bool {
        self.has_grown.load(Relaxed)
    }

    /// For a queue that ignores priority, the highest that it has been given since it was last empty.
    /// The tasks ahead of an urgent one hold it up, and so are as urgent.
    pub(crate) fn rank(&self) -> Priority {
        Lane::priority_at(self.rank.load(Relaxed).into())
    }

    /// Takes the producers' lock.
    #[inline(always)]
    pub(crate) fn intake(&self) -> Guard<'_, Intake> {
        self.intake.lock()
    }

    pub(crate) fn with_shed_index<R>(&self, change: impl FnOnce(&mut ShedIndex) -> R) -> Option<R> {
        self.intake().shed_index.as_deref_mut().map(change)
    }

    /// `intake` is this queue's. Returns whether the lane was empty, so that workers may not know of it,
    /// and what `make` gave beside the job.
    #[inline(always)]
    pub(crate) fn push<J: Into<Job>, T>(
        &self,
        intake: &mut Intake,
        lane: Lane,
        make: impl FnOnce() -> (J, T),
    ) -> (bool, T) {
        intake.sequence += 1;
        let (sequence, entries) = (intake.sequence, intake.side.lane(lane));
        let opens_lane = entries.is_empty();
        let rest = entries.push(sequence, make);
        if opens_lane {
            self.open_lane(entries, lane);
        }
        (opens_lane, rest)
    }

    fn open_lane(&self, entries: &Entries, lane: Lane) {
        entries.prefetch_slots(entries.capacity());
        self.opened_at[0].set(entries.as_ptr().addr());
        if let Some(task) = entries[0].job.task() {
            self.opened_at[1].set(task.state_address());
        }
        self.in_intake
            .store(self.in_intake.load(Relaxed) | Lanes::from(lane).0, Release);
    }

    /// Comes before the push of a task that time or a token can end. Returns whether the queue must now be
    /// swept sooner, at `start_by`.
    #[inline]
    pub(crate) fn note_sheddable(&self, intake: &mut Intake, start_by: Instant) -> bool {
        let new = || self.new_shed_index();
        let shed_index = intake.shed_index.get_or_insert_with(new);
        let is_sooner = shed_index.bring_sweep_forward(start_by);
        if is_sooner {
            self.has_deadlines.store(true, Relaxed);
        }
        is_sooner
    }

    #[cold]
    fn new_shed_index(&self) -> Box<ShedIndex> {
        self.has_sheddable.store(true, Relaxed);
        Box::default()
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
}
