//! All of a pool's groups, under their lock. It wakes nobody, and reads no clock.

mod running;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use millpond_core::internal::{Group, Policies, QueueId};
use millpond_core::{Instant, Platform, Priority};
use rustc_hash::FxHashMap;

pub(super) use self::running::{Choice, Helper, Started};
use super::meters::Meters;
use super::queue::Spares;
use super::record::{Name, Record, Terms, ToWake};
use super::rota::{Rota, Turn};
use super::shares::Shares;

type Records<P> = FxHashMap<QueueId, Box<Record<P>>>;

pub(super) struct Table<P: Platform> {
    records: Records<P>,
    /// The keys of `records`, so that a survey can stop and go on.
    ids: BTreeSet<QueueId>,
    first_id: QueueId,
    next_id: QueueId,
    uses_priority: bool,
    next_sequence: u64,
    /// The sequence numbers that went to begun work.
    resumed: u64,
    spares: Spares,
    shares: Shares,
    rota: Rota,
    meters: Meters,
    by_deadline: BTreeSet<(Instant, QueueId)>,
    /// How many producers wait for room in each group.
    producers: BTreeMap<QueueId, usize>,
    pending: usize,
    runnable: usize,
    /// Weighted groups that are runnable, plus their running tasks.
    weighted_busy: usize,
    to_wake: Option<Box<ToWake<P>>>,
}

impl<P: Platform> Table<P> {
    pub(super) fn new(policies: &Policies, workers: usize) -> Self {
        let first_id = QueueId::first_group(workers);
        Self {
            records: Records::default(),
            ids: BTreeSet::new(),
            first_id,
            next_id: first_id,
            uses_priority: policies.order.uses_priority(),
            next_sequence: 0,
            resumed: 0,
            spares: Spares::default(),
            shares: Shares::new(),
            rota: Rota::default(),
            meters: Meters::new(),
            by_deadline: BTreeSet::new(),
            producers: BTreeMap::new(),
            pending: 0,
            runnable: 0,
            weighted_busy: 0,
            to_wake: None,
        }
    }

    pub(super) fn pending(&self) -> usize {
        self.pending
    }

    pub(super) fn accepted(&self) -> u64 {
        self.next_sequence - self.resumed
    }

    pub(super) fn has_runnable(&self) -> bool {
        self.runnable > 0
    }

    pub(super) fn needs_time(&self) -> bool {
        self.weighted_busy > 0
    }

    pub(super) fn next_deadline(&self) -> Instant {
        self.by_deadline
            .first()
            .map_or(Instant::NEVER, |first| first.0)
    }

    #[inline]
    pub(super) fn take_wakes(&mut self) -> Option<Box<ToWake<P>>> {
        self.to_wake.take()
    }

    pub(super) fn get(&mut self, id: QueueId) -> Option<&mut Record<P>> {
        self.records.get_mut(&id).map(|record| &mut **record)
    }

    /// Visits `count` groups at most, from the id `from` onwards, and returns the id of the next.
    pub(super) fn visit(
        &mut self,
        from: QueueId,
        count: usize,
        mut visit: impl FnMut(&mut Record<P>),
    ) -> Option<QueueId> {
        let mut ids = self.ids.range(from..);
        for id in ids.by_ref().take(count) {
            (self.records.get_mut(id).into_iter()).for_each(|record| visit(record));
        }
        ids.next().copied()
    }

    pub(super) fn add(&mut self, policies: Policies, name: Name, terms: Terms) -> Arc<Group<P>> {
        let id = loop {
            let id = self.next_id;
            self.next_id = if id == QueueId::LAST {
                self.first_id
            } else {
                QueueId::new(id.index() + 1)
            };
            if self.ids.insert(id) {
                break id;
            }
        };
        let group = Arc::new(Group::new(id, policies));
        self.records
            .insert(id, Box::new(Record::new(Arc::clone(&group), name, terms)));
        terms
            .weight
            .into_iter()
            .for_each(|weight| self.shares.set_weight(id, weight));
        group
    }

    pub(super) fn set_terms(&mut self, id: QueueId, change: impl FnOnce(&mut Terms)) {
        // Out of the running order and back, in case it moves from the rota to a share of its own.
        let Some(record) = self.records.get_mut(&id) else {
            return;
        };
        let mut terms = record.terms;
        change(&mut terms);
        if terms.weight.is_some() != record.terms.weight.is_some() {
            self.set_runnable(id, false);
        }
        terms
            .weight
            .into_iter()
            .for_each(|weight| self.shares.set_weight(id, weight));
        self.change(id, |record, _| record.terms = terms);
    }

    /// Makes a `change` to one group, and then brings all that follows from its state up to date.
    #[inline(always)]
    pub(super) fn change<R>(
        &mut self,
        id: QueueId,
        change: impl FnOnce(&mut Record<P>, &mut Spares) -> R,
    ) -> Option<R> {
        let record = self.records.get_mut(&id)?;
        let before = record.pending();
        let result = change(record, &mut self.spares);
        self.pending = self.pending + record.pending() - before;
        if record.waiters.is_some() {
            record.release_waiters(&mut self.to_wake);
        }
        if record.index.is_some() {
            record.list_deadline(&mut self.by_deadline);
        }
        let is_idle = record.is_idle();
        if is_idle && record.terms.weight.is_some() {
            self.shares.forfeit(id);
        }
        let is_gone = is_idle && record.leases == 0;
        let is_runnable = record.has_work() && record.has_place() && !is_gone;
        let is_stale = |turn: Turn| Some(turn.priority) != Self::rank(record, self.uses_priority);
        if is_runnable != record.is_runnable || record.turn.is_some_and(is_stale) {
            self.set_runnable(id, is_runnable);
        }
        if is_gone {
            self.remove(id);
        }
        Some(result)
    }

    /// Its priority in the rota.
    fn rank(record: &Record<P>, uses_priority: bool) -> Option<Priority> {
        let next = record.next_priority()?;
        Some(if uses_priority {
            next
        } else {
            Priority::Lowest
        })
    }

    /// A group that stays runnable in the rota goes to the back of it.
    fn set_runnable(&mut self, id: QueueId, is_runnable: bool) {
        let Some(record) = self.records.get_mut(&id) else {
            return;
        };
        let change = |count: usize, was: bool| count + usize::from(is_runnable) - usize::from(was);
        let was_runnable = mem::replace(&mut record.is_runnable, is_runnable);
        self.runnable = change(self.runnable, was_runnable);
        if record.terms.weight.is_some() {
            self.weighted_busy = change(self.weighted_busy, was_runnable);
            self.shares.set_runnable(id, is_runnable);
            if !is_runnable && record.places > 0 {
                self.shares.pause(id);
            }
            return;
        }
        let rank = Self::rank(record, self.uses_priority).filter(|_| is_runnable);
        if let Some(given_up) =
            mem::replace(&mut record.turn, rank.map(|rank| self.rota.join(id, rank)))
        {
            self.rota.leave(given_up, holds_turn(&self.records));
        }
    }

    #[cold]
    fn remove(&mut self, id: QueueId) {
        self.records.remove(&id);
        self.ids.remove(&id);
        self.shares.remove(id);
        if self.records.len() < self.records.capacity() / 8 {
            self.records.shrink_to_fit();
        }
    }

    /// The time that the share of group `id` has been charged by `now`.
    pub(super) fn busy_time(&mut self, id: QueueId, now: Instant) -> Duration {
        self.meters.read_all(now, &mut self.shares);
        self.shares.charged(id)
    }

    pub(super) fn flag_running(&self) {
        let running = self.records.values().filter(|record| record.places > 0);
        running.for_each(|record| record.group.next_generation());
    }

    pub(super) fn set_waiting(&mut self, id: QueueId, is_waiting: bool) {
        let count = self.producers.entry(id).or_default();
        *count = if is_waiting { *count + 1 } else { *count - 1 };
        if *count == 0 {
            self.producers.remove(&id);
        }
    }

    pub(super) fn next_with_waiters(&self, from: QueueId) -> Option<Arc<Group<P>>> {
        let mut records = self
            .producers
            .range(from..)
            .filter_map(|(id, _)| self.records.get(id));
        records.next().map(|record| Arc::clone(&record.group))
    }
}

fn holds_turn<P: Platform>(records: &Records<P>) -> impl Fn(QueueId, Turn) -> bool {
    |id, turn| {
        records
            .get(&id)
            .is_some_and(|record| record.turn == Some(turn))
    }
}
