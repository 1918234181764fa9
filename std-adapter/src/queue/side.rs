//! The jobs on one side of a queue.

use std::collections::VecDeque;
use std::{iter, ptr};

use super::Lane;
use crate::task::{Job, Task};
use crate::{Instant, prefetch};

/// How many entries ahead a push or a pop fetches.
const AHEAD: usize = 12;
pub(super) const CELLS_AHEAD: usize = 6;

pub(super) struct Entry {
    pub(super) job: Job,
    /// Gives the lanes of one priority one order.
    pub(super) sequence: u64,
}

impl Entry {
    /// Whether popping it from `lane` would give nothing to run.
    pub(super) fn is_tombstone(&self, lane: Lane) -> bool {
        is_tombstone(&self.job, lane)
    }

    /// Fetches the slot that will be reached a few pushes or pops later.
    #[inline(always)]
    pub(super) fn prefetch_ahead(&self) {
        prefetch::for_write(ptr::from_ref(self).wrapping_add(AHEAD));
    }

    /// For the first of a batch, which may fill `slots`: fetches those that no earlier entry could.
    #[inline]
    pub(super) fn prefetch_start(&self, slots: usize) {
        (1..slots.min(AHEAD))
            .for_each(|at| prefetch::for_write(ptr::from_ref(self).wrapping_add(at)));
    }
}

/// Fetches what the next few pops will read. Each step follows a pointer that an earlier one fetched.
#[inline(always)]
pub(super) fn prefetch_next(entries: &VecDeque<Entry>) {
    entries[0].prefetch_ahead();
    if entries[0].job.task().is_some() {
        let task_at = |index: usize| entries.get(index).and_then(|it| it.job.task());
        task_at(CELLS_AHEAD)
            .into_iter()
            .for_each(|task| task.prefetch());
        task_at(CELLS_AHEAD / 2)
            .into_iter()
            .for_each(Task::prefetch_rest);
    }
}

/// A group that has only ever had one task waiting has room for only one.
#[cold]
pub(super) fn grow(entries: &mut VecDeque<Entry>) {
    entries.reserve_exact(if entries.is_empty() {
        1
    } else {
        entries.len().max(15)
    });
}

/// Whether the oldest of `entries` has fallen behind.
#[inline]
pub(super) fn is_behind(entries: &VecDeque<Entry>, now: Instant) -> bool {
    entries
        .front()
        .and_then(|it| it.job.expiry())
        .is_some_and(|it| it.is_behind(now))
}

#[inline]
pub(super) fn is_tombstone(job: &Job, lane: Lane) -> bool {
    job.task()
        .map(|task| task.state())
        .is_some_and(|state| match lane.is_begun() {
            true => !state.is_queued(),
            false => !state.takes_slot(),
        })
}

/// Most queues only ever use one lane, so the first to be used is inline and the rest come later.
#[derive(Default)]
pub(super) struct Side {
    first: VecDeque<Entry>,
    first_lane: Option<Lane>,
    rest: Vec<VecDeque<Entry>>,
}

impl Side {
    #[inline]
    pub(super) fn lane(&mut self, lane: Lane) -> &mut VecDeque<Entry> {
        if self.first_lane == Some(lane) {
            return &mut self.first;
        }
        if lane.index() < self.rest.len() {
            return &mut self.rest[lane.index()];
        }
        self.new_lane(lane)
    }

    #[cold]
    fn new_lane(&mut self, lane: Lane) -> &mut VecDeque<Entry> {
        if *self.first_lane.get_or_insert(lane) == lane {
            return &mut self.first;
        }
        self.rest.resize_with(lane.index() + 1, VecDeque::new);
        &mut self.rest[lane.index()]
    }

    /// The lane, with no tombstone at either end.
    pub(super) fn live(&mut self, lane: Lane) -> &mut VecDeque<Entry> {
        let entries = self.lane(lane);
        while entries.front().is_some_and(|it| it.is_tombstone(lane)) {
            entries.pop_front();
        }
        while entries.back().is_some_and(|it| it.is_tombstone(lane)) {
            entries.pop_back();
        }
        entries
    }

    #[inline]
    pub(super) fn is_first_lane_open(&self) -> bool {
        !self.first.is_empty()
    }

    /// How many entries it has memory for.
    pub(super) fn capacity(&self) -> usize {
        let lanes = iter::once(&self.first).chain(&self.rest);
        lanes.map(VecDeque::capacity).sum::<usize>() + self.rest.len() / 2
    }

    /// Gives back memory, but for its entries and `spare` more.
    pub(super) fn shrink(&mut self, mut spare: usize) {
        for lane in iter::once(&mut self.first).chain(&mut self.rest) {
            lane.shrink_to(lane.len() + spare);
            spare = spare.saturating_sub(lane.capacity() - lane.len());
        }
        if spare <= 1 && self.rest.iter().all(|lane| lane.capacity() == 0) {
            self.rest = Vec::new();
        }
    }
}
