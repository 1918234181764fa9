//! One group's waiting tasks. An empty queue holds no memory.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::mem;

use millpond_core::internal::{Lane, Lanes, Limits};
use millpond_core::{Instant, Priority, QueuePolicy};

use crate::backlog::age;
use crate::backlog::chunks::End;
use crate::backlog::directory::PRIORITIES;
use crate::backlog::mortals::Place;
use crate::job::Job;

/// How many tasks the spare buffers may have room for between them: 144 KiB.
const SPARE_TASKS: usize = 2048;

pub(super) struct Task {
    pub(super) job: Job,
    pub(super) lane: Lane,
    pub(super) sequence: u64,
    pub(super) priority: Priority,
}

/// Whom an entry runs for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Itself,
    /// A scope's owner, in whose turn it may run.
    Scoped,
    /// A task that has forked, and so has had its turn.
    Invitation,
}

struct Entry {
    /// `None` once it has been taken from the middle. Neither end of a lane is.
    job: Option<Job>,
    sequence: u64,
    priority: Priority,
    standing: Standing,
}

/// The buffers of emptied lanes, shared by all groups, so that a steady flow allocates nothing.
#[derive(Default)]
pub(super) struct Spares {
    buffers: Vec<VecDeque<Entry>>,
    room: usize,
    queue: Option<Box<GroupQueue>>,
}

impl Spares {
    fn take(&mut self) -> VecDeque<Entry> {
        let buffer = self.buffers.pop().unwrap_or_default();
        self.room -= buffer.capacity();
        buffer
    }

    fn give(&mut self, buffer: VecDeque<Entry>) {
        if self.room + buffer.capacity() <= SPARE_TASKS {
            self.room += buffer.capacity();
            self.buffers.push(buffer);
        }
    }
}

/// A queue that most groups never use, and so is only a pointer while it is empty.
#[derive(Default)]
pub(super) struct SeldomQueue(Option<Box<GroupQueue>>);

impl SeldomQueue {
    /// `None` if it is empty.
    #[inline]
    pub(super) fn get(&self) -> Option<&GroupQueue> {
        self.0.as_deref()
    }

    pub(super) fn find(&mut self, place: Place) -> Option<(&mut Job, bool)> {
        self.0.as_mut()?.find(place)
    }

    pub(super) fn change<R>(
        &mut self,
        spares: &mut Spares,
        change: impl FnOnce(&mut GroupQueue, &mut Spares) -> R,
    ) -> R {
        let queue = (self.0).get_or_insert_with(|| spares.queue.take().unwrap_or_default());
        let result = change(queue, spares);
        if queue.len() == 0 {
            spares.queue = self.0.take();
        }
        result
    }
}

#[derive(Default)]
pub(super) struct GroupQueue {
    /// By priority, or all in the lowest if the order ignores it.
    lanes: [VecDeque<Entry>; PRIORITIES],
    occupied: Lanes,
    len: usize,
    /// Entries with no job.
    gaps: usize,
    invitations: usize,
}

impl GroupQueue {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn push(
        &mut self,
        job: &mut Option<Job>,
        (lane, sequence): Place,
        priority: Priority,
        standing: Standing,
        spares: &mut Spares,
    ) {
        debug_assert!(job.is_some());
        let entries = &mut self.lanes[level(lane)];
        if entries.capacity() == 0 {
            *entries = spares.take();
        }
        entries.push_back(Entry {
            job: job.take(),
            sequence,
            priority,
            standing,
        });
        self.occupied = self.occupied | lane.into();
        self.len += 1;
        self.invitations += usize::from(standing == Standing::Invitation);
    }

    pub(super) fn invitations(&self) -> usize {
        self.invitations
    }

    /// Whether its oldest entry of the highest priority goes before that of `other`.
    pub(super) fn precedes(&self, other: &Self) -> bool {
        let rank = |queue: &Self| {
            let priority = queue.occupied.highest()?;
            let first = queue.lanes[priority as usize].front()?;
            let is_invitation = first.standing == Standing::Invitation;
            Some((priority, is_invitation, Reverse(first.sequence)))
        };
        rank(self) > rank(other)
    }

    /// The priority of the task that `order` takes next.
    #[inline]
    pub(super) fn next_priority(&self, order: QueuePolicy) -> Option<Priority> {
        let entries = &self.lanes[self.occupied.highest()? as usize];
        Some(
            if order.is_lifo() {
                entries.back()?
            } else {
                entries.front()?
            }
            .priority,
        )
    }

    /// The oldest job of the highest priority.
    pub(super) fn oldest(&mut self) -> Option<&mut Job> {
        self.lanes[self.occupied.highest()? as usize]
            .front_mut()?
            .job
            .as_mut()
    }

    /// When its oldest task was handed over, if the pool notes that.
    pub(super) fn waiting_since(&mut self) -> Option<Instant> {
        let since = |entries: &mut VecDeque<Entry>| {
            age::waiting_since(entries.iter_mut().filter_map(|entry| entry.job.as_mut()))
        };
        self.lanes.iter_mut().filter_map(since).min()
    }

    /// Takes the task at `end` of the highest priority.
    #[inline(always)]
    pub(super) fn pop(&mut self, end: End, spares: &mut Spares) -> Option<Task> {
        let lane = Lane::unpinned(self.occupied.highest()?);
        let entries = &mut self.lanes[level(lane)];
        let Entry {
            job,
            sequence,
            priority,
            standing,
        } = match end {
            End::Oldest => entries.pop_front()?,
            End::Newest => entries.pop_back()?,
        };
        self.len -= 1;
        self.invitations -= usize::from(standing == Standing::Invitation);
        if self.gaps > 0 || entries.is_empty() {
            self.trim(lane, spares);
        }
        Some(Task {
            job: job?,
            lane,
            sequence,
            priority,
        })
    }

    pub(super) fn holds_any_below(&self, lane: Lane) -> bool {
        self.occupied.last().is_some_and(|lowest| lowest < lane)
    }

    /// Takes the newest task of the lowest priority.
    #[cold]
    pub(super) fn evict(&mut self, spares: &mut Spares) -> Option<Task> {
        let lowest = self.occupied.last()?;
        self.take(lowest, self.lanes[level(lowest)].len() - 1, spares)
    }

    /// A waiting task's job, and whether it is a scope's.
    pub(super) fn find(&mut self, place: Place) -> Option<(&mut Job, bool)> {
        let index = self.position(place)?;
        let entry = &mut self.lanes[level(place.0)][index];
        Some((entry.job.as_mut()?, entry.standing == Standing::Scoped))
    }

    pub(super) fn remove(&mut self, place: Place, spares: &mut Spares) -> Option<Task> {
        self.take(place.0, self.position(place)?, spares)
    }

    pub(super) fn each_mortal(&mut self, visit: &mut dyn FnMut(Place, &Limits)) {
        for lane in self.occupied {
            for entry in &mut self.lanes[level(lane)] {
                if let Some(limits) = entry.job.as_mut().and_then(Job::limits) {
                    visit((lane, entry.sequence), limits);
                }
            }
        }
    }

    fn position(&self, (lane, sequence): Place) -> Option<usize> {
        self.lanes[level(lane)]
            .binary_search_by_key(&sequence, |entry| entry.sequence)
            .ok()
    }

    fn take(&mut self, lane: Lane, index: usize, spares: &mut Spares) -> Option<Task> {
        let entries = &mut self.lanes[level(lane)];
        let Entry {
            job,
            sequence,
            priority,
            ..
        } = &mut entries[index];
        let task = Task {
            job: job.take()?,
            lane,
            sequence: *sequence,
            priority: *priority,
        };
        (self.len, self.gaps) = (self.len - 1, self.gaps + 1);
        self.trim(lane, spares);
        Some(task)
    }

    /// Takes the gaps off the ends of `lane`, and gives up its buffer if that empties it.
    fn trim(&mut self, lane: Lane, spares: &mut Spares) {
        let entries = &mut self.lanes[level(lane)];
        let is_gap = |entry: Option<&Entry>| entry.is_some_and(|entry| entry.job.is_none());
        let before = entries.len();
        while is_gap(entries.front()) {
            entries.pop_front();
        }
        while is_gap(entries.back()) {
            entries.pop_back();
        }
        self.gaps -= before - entries.len();
        if entries.is_empty() {
            spares.give(mem::take(entries));
            self.occupied = self.occupied & !Lanes::from(lane);
        }
        if self.gaps > self.len / 4 {
            self.close_gaps();
        }
    }

    #[cold]
    fn close_gaps(&mut self) {
        for entries in &mut self.lanes {
            entries.retain(|entry| entry.job.is_some());
            entries.shrink_to(2 * entries.len());
        }
        self.gaps = 0;
    }
}

#[inline]
fn level(lane: Lane) -> usize {
    lane.priority() as usize
}
