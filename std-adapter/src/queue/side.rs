//! The lanes on one side of a queue.

use std::iter;

use super::Lane;
use super::entries::{Entries, Entry};

/// Most queues only ever use one lane, so the first to be used is inline and the rest come later.
#[derive(Default)]
pub(super) struct Side {
    first: Entries,
    first_lane: Option<Lane>,
    rest: Vec<Entries>,
}

impl Side {
    #[inline]
    pub(super) fn lane(&mut self, lane: Lane) -> &mut Entries {
        if self.first_lane == Some(lane) {
            return &mut self.first;
        }
        if lane.index() < self.rest.len() {
            return &mut self.rest[lane.index()];
        }
        self.new_lane(lane)
    }

    #[cold]
    fn new_lane(&mut self, lane: Lane) -> &mut Entries {
        if *self.first_lane.get_or_insert(lane) == lane {
            return &mut self.first;
        }
        self.rest.resize_with(lane.index() + 1, Entries::default);
        &mut self.rest[lane.index()]
    }

    /// The lane, with no tombstone at either end.
    pub(super) fn live(&mut self, lane: Lane) -> &mut Entries {
        let entries = self.lane(lane);
        let is_tombstone = |entry: &Entry| lane.is_tombstone(&entry.job);
        while entries.first().is_some_and(is_tombstone) {
            entries.pop_front();
        }
        while entries.last().is_some_and(is_tombstone) {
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
        lanes.map(Entries::capacity).sum::<usize>() + self.rest.len() / 2
    }

    /// Gives back memory, but for its entries and `spare` more.
    pub(super) fn shrink(&mut self, mut spare: usize) {
        for lane in iter::once(&mut self.first).chain(&mut self.rest) {
            lane.shrink(spare);
            spare = spare.saturating_sub(lane.capacity() - lane.len());
        }
        if spare <= 1 && self.rest.iter().all(|lane| lane.capacity() == 0) {
            self.rest = Vec::new();
        }
    }
}
