//! A worker that is inside a task, and lets another thread have its core.

use super::hooks::Hooks;
use super::parts::Engine;
use crate::WorkerId;
use crate::backlog::{Backlog, Help, Ticket};
use crate::state::{Absence, Wait};

/// Ends an absence when it is dropped.
struct Away<'a, B: Backlog, H: Hooks<B>> {
    engine: &'a Engine<B, H>,
    worker: WorkerId,
    before: Absence,
}

impl<B: Backlog, H: Hooks<B>> Drop for Away<'_, B, H> {
    #[inline]
    fn drop(&mut self) {
        self.engine.change_staff(|state| {
            (state.elastic.staff).change_absence(self.worker, |absence| *absence = self.before)
        });
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Calls `wait`, which blocks `worker`, the caller.
    #[inline]
    pub fn blocking(&self, worker: WorkerId, wait: impl FnOnce()) {
        let _away = self.go_away(worker, |absence| absence.is_blocking = true);
        self.offer_work(worker);
        wait();
    }

    /// As [`help`](Self::help), but a worker that is short of stack leaves the task to a spare. If
    /// this gives `Impossible`, the caller must wait inside [`make_way`](Self::make_way).
    pub fn help_within_stack(&self, ticket: Ticket) -> Help {
        if self.leaves_to_spare(ticket) {
            return Help::Impossible;
        }
        // No spare can run a chain of pinned tasks, but it is flat if it is run from its oldest end.
        let from_the_front = ticket.lane().is_pinned() && self.hooks.is_short_of_stack();
        let oldest = from_the_front.then(|| self.backlog.oldest_beside(ticket));
        self.help(oldest.flatten().unwrap_or(ticket))
    }

    /// Calls `wait`, which blocks the caller until a queued task that it could not run has ended, or
    /// until something else happens, and has another thread stand in meanwhile. It may help with the task
    /// instead. Returns false, having done neither, if the task needs no stand-in.
    pub fn make_way(&self, ticket: Ticket, wait: &mut dyn FnMut()) -> bool {
        let Some(worker) = self.current_worker() else {
            return false;
        };
        let _away = if self.is_pinned_elsewhere(ticket) {
            self.go_away(worker, |absence| absence.wait = Some(Wait::Pinned))
        } else if !self.leaves_to_spare(ticket) {
            return false;
        } else if let Some(away) = self.send_spare(worker, ticket) {
            away
        } else {
            // There is no spare to be had, and the stack may be enough after all.
            return self.help(ticket) == Help::Given;
        };
        self.offer_work(worker);
        wait();
        true
    }

    /// Whether the caller is a worker, and the task is pinned to a queue that it does not keep.
    pub fn is_pinned_elsewhere(&self, ticket: Ticket) -> bool {
        let is_stranger = |worker| !self.keeps(worker, ticket.queue().owner());
        ticket.lane().is_pinned() && self.current_worker().is_some_and(is_stranger)
    }

    /// Has a spare run that very task. One that chose for itself might take a later link of the chain,
    /// and wait for the joiner.
    fn send_spare(&self, joiner: WorkerId, ticket: Ticket) -> Option<Away<'_, B, H>> {
        let (spare, before) = self.change_staff(|state| {
            let before = state.elastic.staff.absence_of(joiner);
            let spare = state.elastic.staff.send_on_errand(joiner)?;
            // A thread that never came may have left one.
            state.elastic.errands.retain(|&(id, _)| id != spare.id);
            state.elastic.errands.push((spare.id, ticket));
            if spare.is_new {
                self.expect_thread(state, spare.id);
            }
            Some((spare, before))
        })?;
        let away = Away {
            engine: self,
            worker: joiner,
            before,
        };
        (!spare.is_new || self.hooks.spawn_spare(spare.id)).then_some(away)
    }

    /// A spare can run neither a pinned task nor, with the joiner in its place, a capped group's.
    fn leaves_to_spare(&self, ticket: Ticket) -> bool {
        let is_capped = || {
            let groups = self
                .backlog
                .groups()
                .filter(|_| self.is_group(ticket.queue()));
            groups.is_some_and(|groups| groups.is_capped(ticket.queue()))
        };
        self.hooks.is_short_of_stack()
            && self.current_worker().is_some()
            && !ticket.lane().is_pinned()
            && !is_capped()
    }

    #[inline]
    fn go_away(&self, worker: WorkerId, change: impl FnOnce(&mut Absence)) -> Away<'_, B, H> {
        let before = self.change_staff(|state| state.elastic.staff.change_absence(worker, change));
        Away {
            engine: self,
            worker,
            before,
        }
    }
}
