//! Work that has begun, outside the groups: a future's later polls, and calls for help with forks.
//!
//! It takes no place, and nothing refuses, clears or evicts it. So it waits apart from the tasks, in a
//! queue beside each worker's, and the two are merged as a worker chooses.

use std::mem;
use std::sync::Arc;

use millpond_core::internal::{Item, Lane, Lanes, Queue, QueueId, Queued, Ticket};
use millpond_core::{Lock, Platform, Priority, QueuePolicy, WorkerId};

use super::directory::{Directory, Listing, TOLERATED_LISTINGS};
use super::mortals::Deaths;
use super::pace::PAUSE;
use super::two_sided::TwoSided;
use crate::job::Job;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{Acquire, Release};

/// Once in this many choices a worker looks at another's queue, whose owner may be in a long task.
const PATROL_PERIOD: u32 = 61;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It counts as pending, and goes behind the tasks that were waiting before it.
    Poll,
    /// Nobody depends on it, so it is counted nowhere.
    Invitation,
}

pub(super) struct Entry {
    pub(super) job: Job,
    /// For a poll, how many tasks had entered the queue beside it, with wrapping.
    behind: Option<usize>,
}

impl Item for Entry {}

pub(super) struct Begun<L> {
    queues: Box<[Beside<L>]>,
    directory: Arc<Directory>,
}

struct Beside<L> {
    entries: TwoSided<L, Entry>,
    /// Counted before they enter and after they leave, with wrapping.
    invitations_in: AtomicUsize,
    invitations_out: AtomicUsize,
}

/// What a worker remembers.
pub(super) struct Cursor {
    home: QueueId,
    /// Whether the pinned lanes at home are its own.
    is_owner: bool,
    choices: u32,
    patrol: QueueId,
    /// Another worker's queue, and how many entries had left it.
    watched: (QueueId, usize),
    /// Likewise, as of its last patrol.
    patrolled: (QueueId, usize),
}

impl<L: Lock> Begun<L> {
    pub(super) fn new(workers: usize) -> Self {
        let directory = Arc::new(Directory::new(workers));
        let beside = |queue| Beside {
            entries: TwoSided::new(
                0,
                Listing::new(Arc::clone(&directory), queue),
                Deaths::new(None),
            ),
            invitations_in: AtomicUsize::new(0),
            invitations_out: AtomicUsize::new(0),
        };
        Self {
            queues: (0..workers).map(QueueId::new).map(beside).collect(),
            directory,
        }
    }

    /// The queue that `worker` fills, and takes from first.
    #[inline]
    pub(super) fn home(&self, worker: WorkerId) -> QueueId {
        let (index, count) = (worker.index(), self.queues.len());
        QueueId::new(if index < count { index } else { index % count })
    }

    pub(super) fn cursor(&self, worker: WorkerId) -> Cursor {
        let home = self.home(worker);
        Cursor {
            home,
            is_owner: home.owner() == worker,
            choices: 0,
            patrol: home,
            watched: (home, 0),
            patrolled: (home, 0),
        }
    }

    pub(super) fn move_cursor(
        &self,
        cursor: &mut Cursor,
        worker: WorkerId,
        owner: Option<WorkerId>,
    ) {
        (cursor.home, cursor.is_owner) = (self.home(owner.unwrap_or(worker)), owner.is_some());
    }

    /// Also returns whether it has opened its lane.
    #[inline(always)]
    pub(super) fn push(
        &self,
        (queue, lane): (QueueId, Lane),
        behind: Option<usize>,
        job: impl FnOnce() -> Job,
    ) -> (Ticket, bool) {
        let beside = &self.queues[queue.index()];
        if behind.is_none() {
            beside.invitations_in.fetch_add(1, Release);
        }
        let pushed = (beside.entries).emplace(lane, || Entry { job: job(), behind });
        let ticket = Ticket::new(queue, lane, pushed.sequence);
        (ticket, pushed.opened_lane)
    }

    /// Takes a poll out of turn.
    pub(super) fn remove(&self, ticket: Ticket) -> Option<Job> {
        let entries = self.entries(ticket.queue());
        let (entry, ()) = entries.remove(ticket.lane(), ticket.sequence(), || ())?;
        Some(entry.job)
    }

    /// Where the most urgent entry that this worker may run is.
    #[inline(always)]
    pub(super) fn best(&self, cursor: &mut Cursor) -> Option<(QueueId, Priority)> {
        let own = (self.entries(cursor.home).occupied() & cursor.lanes(cursor.home)).highest();
        let is_patrol = cursor.choices >= PATROL_PERIOD;
        if own.is_some_and(|own| !is_patrol && !self.directory.lists_any_above(own)) {
            return own.map(|own| (cursor.home, own));
        }
        self.elsewhere(cursor, own)
            .or(own.map(|own| (cursor.home, own)))
    }

    #[inline(never)]
    fn elsewhere(&self, cursor: &mut Cursor, own: Option<Priority>) -> Option<(QueueId, Priority)> {
        let is_patrol = cursor.choices >= PATROL_PERIOD;
        let mut tolerated = 0..if own.is_none() { TOLERATED_LISTINGS } else { 0 };
        let beats_own = |&it: &Priority| Some(it) > own || (is_patrol && Some(it) == own);
        for priority in self.directory.priorities().take_while(beats_own) {
            let lane = Lane::unpinned(priority);
            for queue in self.directory.queues(priority, cursor.patrol) {
                let holds = self.entries(queue).occupied().contains(lane);
                if Some(priority) > own {
                    if holds {
                        return Some((queue, priority));
                    } else if tolerated.next().is_none() {
                        self.entries(queue).unlist(lane);
                    }
                } else if holds && queue != cursor.home {
                    if self.needs_relief(queue, cursor) {
                        return Some((queue, priority));
                    }
                    break;
                }
            }
        }
        cursor.choices = 0;
        None
    }

    /// Whether `queue` has all but stood still since the last patrol, or is far longer than the
    /// worker's own. Taking from it otherwise would only move cache lines about. Each queue is
    /// patrolled twice running, so that there are two readings to compare.
    fn needs_relief(&self, queue: QueueId, cursor: &mut Cursor) -> bool {
        let (theirs, own) = (self.entries(queue), self.entries(cursor.home));
        let consumed = theirs.consumed();
        let (last, before) = mem::replace(&mut cursor.patrolled, (queue, consumed));
        // One may have been this worker's own.
        let is_stalled = last == queue && consumed.wrapping_sub(before) <= 1;
        let needs_relief = is_stalled || theirs.len() > 2 * own.len();
        let moves_on = last == queue && !needs_relief;
        cursor.patrol = queue.advance(usize::from(moves_on), self.queues.len());
        needs_relief
    }

    /// What the next entry in `queue` waits [behind](Entry::behind).
    pub(super) fn behind(&self, queue: QueueId) -> Option<usize> {
        self.entries(queue)
            .peek(QueuePolicy::Priority, |entry| entry.behind)?
    }

    /// Moves the next entry of at least `priority` into the vacant `into`, unless it is gone or is
    /// better left to its own worker.
    #[inline(always)]
    pub(super) fn pop(
        &self,
        cursor: &mut Cursor,
        (queue, priority): (QueueId, Priority),
        platform: &impl Platform,
        into: &mut Option<Queued<Entry>>,
    ) {
        let (beside, lane) = (&self.queues[queue.index()], Lane::unpinned(priority));
        if queue == cursor.home && beside.entries.batched().contains(lane) {
            let rivals = Lanes::at_least(priority) & !Lanes::from(lane);
            (beside.entries).pop_unrivalled(lane, rivals, into, || (), || ());
        }
        match into {
            Some(_) => cursor.choices = cursor.choices.saturating_add(1),
            None => self.choose_and_pop(cursor, (queue, priority), platform, into),
        }
        if into.as_ref().is_some_and(|it| it.item.behind.is_none()) {
            beside.invitations_out.fetch_add(1, Release);
        }
    }

    #[inline(never)]
    fn choose_and_pop(
        &self,
        cursor: &mut Cursor,
        (queue, priority): (QueueId, Priority),
        platform: &impl Platform,
        into: &mut Option<Queued<Entry>>,
    ) {
        let beside = &self.queues[queue.index()];
        let is_patrol = cursor.choices >= PATROL_PERIOD;
        cursor.choices = if is_patrol { 0 } else { cursor.choices + 1 };
        if is_patrol {
            cursor.patrol = queue.advance(1, self.queues.len());
        }
        if queue != cursor.home && Self::is_in_good_hands(beside, queue, cursor, platform) {
            return;
        }
        let eligible = cursor.lanes(queue) & Lanes::at_least(priority);
        (beside.entries).pop(QueuePolicy::Priority, eligible, into, || ());
        if queue != cursor.home {
            cursor.watched = (queue, beside.entries.consumed());
        }
    }

    /// Futures that wake each other in turn are far quicker on one core than on two.
    #[inline(never)]
    fn is_in_good_hands(
        Beside { entries, .. }: &Beside<L>,
        queue: QueueId,
        cursor: &mut Cursor,
        platform: &impl Platform,
    ) -> bool {
        let before = entries.consumed();
        if mem::replace(&mut cursor.watched, (queue, before)) == (queue, before)
            || entries.len() > 1
        {
            return false;
        }
        platform.pause(PAUSE);
        let is_brisk = entries.consumed().wrapping_sub(before) > 1;
        if is_brisk {
            platform.give_way();
        }
        is_brisk
    }

    pub(super) fn has_unpinned(&self) -> bool {
        self.directory.priorities().any(|priority| {
            let holds = |queue| (self.entries(queue).occupied()).contains(Lane::unpinned(priority));
            self.directory.queues(priority, QueueId::FIRST).any(holds)
        })
    }

    /// The lanes of `worker`'s own queue that hold anything.
    pub(super) fn held_for(&self, worker: WorkerId) -> Lanes {
        let beside = self.queues.get(worker.index());
        beside.map_or(Lanes::NONE, |beside| beside.entries.occupied())
    }

    pub(super) fn may_hold_any_above(&self, priority: Priority) -> bool {
        self.directory.lists_any_above(priority)
    }

    pub(super) fn is_empty(&self) -> bool {
        (self.queues.iter()).all(|beside| beside.entries.occupied().is_empty())
    }

    /// How many polls wait. The order of the readings keeps an invitation from being taken for one.
    pub(super) fn polls(&self) -> usize {
        let polls = |beside: &Beside<L>| {
            let (left, len) = (beside.invitations_out.load(Acquire), beside.entries.len());
            len.saturating_sub(beside.invitations_in.load(Acquire).wrapping_sub(left))
        };
        self.queues.iter().map(polls).sum()
    }

    #[inline]
    fn entries(&self, queue: QueueId) -> &TwoSided<L, Entry> {
        &self.queues[queue.index()].entries
    }
}

impl Cursor {
    /// Those of `queue` that it may take from.
    #[inline]
    pub(super) fn lanes(&self, queue: QueueId) -> Lanes {
        match self.is_owner && queue == self.home {
            true => Lanes::ALL,
            false => Lanes::UNPINNED,
        }
    }
}
