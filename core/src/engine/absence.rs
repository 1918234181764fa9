//! A worker that is inside a task, and lets another thread have its core.

use alloc::sync::Arc;

use super::hooks::Hooks;
use super::parts::{Chore, Engine};
use crate::WorkerId;
use crate::backlog::{Backlog, Help, Ticket};
use crate::state::{Absence, Wait};

/// Ends an absence when it is dropped.
struct Away<'a, B: Backlog, H: Hooks<B>> {
    engine: &'a Engine<B, H>,
    worker: WorkerId,
    before: Absence,
    awaited: Option<WorkerId>,
}

impl<B: Backlog, H: Hooks<B>> Drop for Away<'_, B, H> {
    #[inline]
    fn drop(&mut self) {
        self.engine.change_staff(|state| {
            let staff = &mut state.elastic.staff;
            if let Some(queue) = self.awaited {
                staff.stop_awaiting(queue);
            }
            staff.change_absence(self.worker, |absence| *absence = self.before)
        });
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Calls `wait`, which blocks `worker`, the caller.
    #[inline]
    pub fn blocking(&self, worker: WorkerId, wait: impl FnOnce()) {
        let _away = self.go_away(worker, None, |absence| absence.is_blocking = true);
        self.offer_work(worker);
        wait();
    }

    /// As [`help`](Self::help), but a worker that is short of stack leaves the task to a spare. If
    /// this gives `Impossible`, the caller must wait inside [`make_way`](Self::make_way).
    pub fn help_within_stack(&self, ticket: Ticket) -> Help {
        if self.leaves_to_spare(ticket) {
            return Help::Impossible;
        }
        // A chain of pinned tasks stays on its worker, and is flat if it is run from its oldest end.
        let from_the_front = ticket.lane().is_pinned() && self.hooks.is_short_of_stack();
        let oldest = from_the_front.then(|| self.backlog.oldest_beside(ticket));
        self.help(oldest.flatten().unwrap_or(ticket))
    }

    /// Calls `wait`, which blocks the caller until a queued task that it could not run has ended, or
    /// until something else happens, and has another thread stand in meanwhile. It may help with the task
    /// instead. Returns false, having done neither, if the task needs no stand-in.
    pub fn make_way(&self, ticket: Ticket, wait: &mut dyn FnMut()) -> bool {
        let Some(worker) = self.employed_worker() else {
            return false;
        };
        if self.is_pinned_elsewhere(ticket) {
            let queue = ticket.queue().owner();
            let _away = self.go_away(worker, Some(queue), |it| it.wait = Some(Wait::Pinned));
            self.free_if_awaited(queue);
            self.offer_work(worker);
            wait();
        } else if !self.leaves_to_spare(ticket) {
            return false;
        } else if let Some((spare, _away)) = self.send_spare(worker, Chore::Help(ticket)) {
            self.offer_work(worker);
            wait();
            self.wait_for_errand(worker, spare);
        } else {
            // There is no spare to be had, and the stack may be enough after all.
            return self.help(ticket) == Help::Given;
        }
        true
    }

    /// Has a spare call `help` in the caller's place, and waits for that. Returns false, having done
    /// nothing, if there is no spare to be had. It parks, so it may use up a wake that was meant for an
    /// outer wait.
    pub fn help_through_spare(&self, help: impl Fn() + Send + Sync + 'static) -> bool {
        let Some(worker) = self.employed_worker() else {
            return false;
        };
        let Some((spare, _away)) = self.send_spare(worker, Chore::Call(Arc::new(help))) else {
            return false;
        };
        self.offer_work(worker);
        self.wait_for_errand(worker, spare);
        true
    }

    /// Calls `wait`, which blocks the caller for a task that needs no stand-in. That task may come to
    /// wait for a pinned one, which the caller must not then keep from starting.
    pub fn stand_by(&self, wait: &mut dyn FnMut()) {
        let Some(worker) = self.employed_worker() else {
            return wait();
        };
        let _away = self.go_away(worker, None, |it| it.wait = Some(Wait::StandingBy));
        if self.wants_visitor() {
            self.offer_work(worker);
        }
        wait();
    }

    /// A worker that has left may find that another thread has its id.
    fn employed_worker(&self) -> Option<WorkerId> {
        self.current_worker().filter(|_| !self.hooks.has_left())
    }

    /// Whether the caller is a worker, and the task is pinned to a queue that it does not keep.
    pub fn is_pinned_elsewhere(&self, ticket: Ticket) -> bool {
        let is_stranger = |worker| !self.keeps(worker, ticket.queue().owner());
        ticket.lane().is_pinned() && self.current_worker().is_some_and(is_stranger)
    }

    /// Has a spare run that very task. One that chose for itself might take a later link of the chain,
    /// and wait for the joiner.
    fn send_spare(&self, joiner: WorkerId, chore: Chore) -> Option<(WorkerId, Away<'_, B, H>)> {
        let groups = self.hooks.groups_on_stack();
        let (spare, before) = self.change_staff(|state| {
            let before = state.elastic.staff.absence_of(joiner);
            Some((self.book_errand(state, joiner, chore, groups)?, before))
        })?;
        let away = Away {
            engine: self,
            worker: joiner,
            before,
            awaited: None,
        };
        (!spare.is_new || self.hooks.spawn_spare(spare.id)).then_some((spare.id, away))
    }

    /// A chain that is pinned, or in a capped group, is run from its oldest end instead.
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

    /// `awaited` is the queue, if any, whose pinned task it waits for.
    #[inline]
    fn go_away(
        &self,
        worker: WorkerId,
        awaited: Option<WorkerId>,
        change: impl FnOnce(&mut Absence),
    ) -> Away<'_, B, H> {
        let before = self.change_staff(|state| {
            if let Some(queue) = awaited {
                state.elastic.staff.await_queue(queue);
            }
            state.elastic.staff.change_absence(worker, change)
        });
        Away {
            engine: self,
            worker,
            before,
            awaited,
        }
    }
}
