//! Taking items out of turn: to cancel, clear, shed or evict them.

use core::ops::ControlFlow;

use super::{Arrival, Bin, Lane, Level, Perishable, Pushed, Queue, Queued, Storage};
use crate::{Instant, Lock, RejectReason};

impl<L: Lock, S: Storage<Item: Perishable>> Queue<L, S> {
    /// Takes one item, if it is still waiting. `stamp` is called under the lock.
    pub(crate) fn remove<R>(
        &self,
        lane: Lane,
        sequence: u64,
        stamp: impl FnOnce() -> R,
    ) -> Option<(S::Item, R)> {
        self.with_both(|intake, outlet| {
            Some((
                self.remove_locked(&mut intake.heap, outlet, lane, sequence)?,
                stamp(),
            ))
        })
    }

    /// Moves the items that arrived before `sequence` into `bin`. Breaks if that fills it.
    pub(crate) fn extract_before(
        &self,
        sequence: u64,
        bin: &mut dyn Bin<S::Item>,
    ) -> ControlFlow<()> {
        self.with_both(|intake, outlet| {
            self.extract_locked(
                &mut intake.heap,
                outlet,
                &mut |queued| queued.sequence < sequence,
                bin,
            )
        })
    }

    /// Moves the items that are dead by `now` into `bin`. Breaks if that fills it.
    pub(crate) fn extract_dead(&self, now: Instant, bin: &mut dyn Bin<S::Item>) -> ControlFlow<()> {
        let mut flow = ControlFlow::Continue(());
        self.with_both(|intake, outlet| {
            intake.mortality.review(now, || {
                let mut earliest = Instant::NEVER;
                let mut is_dead = |queued: &mut Queued<S::Item>| match queued.item.limits() {
                    Some(limits) if limits.check(|| now).is_err() => true,
                    Some(limits) => {
                        earliest = earliest.min(limits.deadline);
                        false
                    }
                    None => false,
                };
                flow = self.extract_locked(&mut intake.heap, outlet, &mut is_dead, bin);
                flow.is_continue().then_some(earliest)
            });
        });
        flow
    }

    /// Like [`push`](Self::push), but a full queue makes room by giving up its newest item at
    /// level `victims`, if it still has one.
    pub(crate) fn push_evicting(
        &self,
        item: &mut Option<S::Item>,
        arrival: Arrival,
        victims: Level,
        gate: impl FnOnce() -> Result<(), RejectReason>,
    ) -> Result<(Pushed, Option<S::Item>), RejectReason> {
        self.with_both(|intake, outlet| {
            gate()?;
            let mut victim = None;
            if !self.has_room(intake) {
                let waiting = self.intake_side(&mut intake.heap).newest(victims);
                let batched = self.outlet_side(outlet).newest(victims);
                let newest = waiting
                    .into_iter()
                    .chain(batched)
                    .max_by_key(|&(sequence, _)| sequence);
                let (sequence, lane) = newest.ok_or(RejectReason::QueueFull)?;
                victim = self.remove_locked(&mut intake.heap, outlet, lane, sequence);
            }
            Ok((self.append(intake, item, arrival), victim))
        })
    }

    fn remove_locked(
        &self,
        intake: &mut S,
        outlet: &mut S::Outlet,
        lane: Lane,
        sequence: u64,
    ) -> Option<S::Item> {
        let mut queued = self.intake_side(intake).remove(lane, sequence);
        if Self::TWO_SIDED && queued.is_none() {
            queued = self.outlet_side(outlet).remove(lane, sequence);
        }
        queued.map(|queued| queued.item)
    }

    fn extract_locked(
        &self,
        intake: &mut S,
        outlet: &mut S::Outlet,
        select: &mut dyn FnMut(&mut Queued<S::Item>) -> bool,
        bin: &mut dyn Bin<S::Item>,
    ) -> ControlFlow<()> {
        if Self::TWO_SIDED {
            self.outlet_side(outlet).extract(select, bin)?;
        }
        self.intake_side(intake).extract(select, bin)
    }
}
