//! What the queue does only for tasks that have a deadline or a token.

use millpond_core::internal::{Item, Lane, Lanes, Pushed, Queue, Queued};
use millpond_core::{Instant, Lock, QueuePolicy, RejectReason};

use super::{Intake, TwoSided};
use crate::backlog::side::census;

impl<L: Lock, T: Item> TwoSided<L, T> {
    /// Takes the items that are dead by `now`.
    pub(in crate::backlog) fn take_dead(&self, now: Instant) -> Vec<(Lane, Queued<T>)> {
        if !self.deaths.are_possible(now) {
            return Vec::new();
        }
        self.with_both(|Intake { store, mortals, .. }, outlet| {
            let dead = mortals.find_dead(&self.deaths, now, &mut census([outlet, store]));
            let remove =
                |(lane, sequence)| Some((lane, self.remove_locked(store, outlet, lane, sequence)?));
            dead.into_iter().filter_map(remove).collect()
        })
    }

    /// As [`pop`](Queue::pop) in an oldest-first `order`, but if the item that is next `is_behind`,
    /// takes the newest of its priority.
    pub(in crate::backlog) fn pop_adapting<R>(
        &self,
        order: QueuePolicy,
        eligible: Lanes,
        is_behind: impl FnOnce(&mut T) -> bool,
        into: &mut Option<Queued<T>>,
        stamp: impl FnOnce() -> R,
    ) -> Option<(Lane, R)> {
        self.with_both(|Intake { store, .. }, outlet| {
            self.refill(store, outlet);
            let (lane, _) = outlet.first(order, self.batched() & eligible)?;
            if !is_behind(outlet.oldest_mut(lane)?) {
                return Some((self.outlet(outlet).pop(order, eligible, into)?, stamp()));
            }
            let (lane, newest) =
                self.remove_newest(store, outlet, eligible & Lanes::of(lane.priority()))?;
            *into = Some(newest);
            Some((lane, stamp()))
        })
    }

    #[inline(never)]
    pub(super) fn push_mortal(
        &self,
        item: &mut Option<T>,
        lane: Lane,
        gate: impl FnOnce() -> Result<(), RejectReason>,
    ) -> Result<Pushed, RejectReason> {
        let indexed = self.producers.intake.with(|intake| {
            let pushed = self.push_locked(intake, item, lane, gate)?;
            Ok(self.index(intake, lane, pushed))
        })?;
        Ok(self.reindex_if_stale(indexed))
    }

    /// Indexes the item that has just been pushed. Also returns whether the index is stale.
    #[inline]
    pub(super) fn index(
        &self,
        Intake { store, mortals, .. }: &mut Intake<T>,
        lane: Lane,
        mut pushed: Pushed,
    ) -> (Pushed, bool) {
        let Some(limits) = store.newest_mut(lane).and_then(Item::limits) else {
            return (pushed, false);
        };
        pushed.lowered_deadline = mortals.note(
            &self.deaths,
            (lane, pushed.sequence),
            limits,
            self.bound() != 0,
        );
        (pushed, mortals.is_stale(|| self.len()))
    }

    #[inline]
    pub(super) fn reindex_if_stale(&self, (mut pushed, is_stale): (Pushed, bool)) -> Pushed {
        pushed.lowered_deadline |= is_stale && self.reindex();
        pushed
    }

    /// Returns whether that has lowered the next deadline.
    #[cold]
    fn reindex(&self) -> bool {
        self.with_both(|Intake { store, mortals, .. }, outlet| {
            mortals.rebuild(
                &self.deaths,
                &mut census([outlet, store]),
                self.bound() != 0,
            )
        })
    }
}
