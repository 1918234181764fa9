//! A future, as its handle sees it. Until its first poll it is a queued task, and the engine answers.

use std::sync::Arc;

use millpond_core::internal::{Help, Notice, Owner, SlotRef, Submitted, Ticket, Watch};

use super::task::Task;
use crate::{CancelToken, Instant, Panic, Platform, TaskId, TaskStatus};

impl<P: Platform, T: Send + 'static> Task<P, T> {
    fn is_unpolled(&self) -> bool {
        self.slot.status() == TaskStatus::Queued
    }

    fn help_with_first_poll(&self, first: Ticket) -> bool {
        let engine = Arc::clone(&self.engine);
        self.help_within_stack(first, move || engine.help(first) == Help::Given)
    }

    /// A worker may, and so may a task that runs inline and holds a place in the future's group.
    fn may_be_polled_here(&self) -> bool {
        let groups = self.engine.backlog().group_layer();
        self.engine.current_worker().is_some() || self.group.is_some_and(|id| groups.is_within(id))
    }
}

impl<P: Platform, T: Send + 'static> Owner<P> for Task<P, T> {
    fn platform(&self) -> &P {
        self.engine.platform()
    }

    fn id_of(&self, ticket: Ticket) -> TaskId {
        self.engine.id_of(ticket)
    }

    fn cancel(&self, first: Ticket) -> bool {
        (self.is_unpolled() && self.engine.cancel(first)) || self.cancel()
    }

    fn end_if_dead(&self, first: &Submitted) -> bool {
        (self.is_unpolled() && self.engine.end_if_dead(first)) || self.kill(self.death())
    }

    fn help(&self, first: Ticket) -> Help {
        if !self.may_be_polled_here() {
            Help::Impossible
        } else if self.is_unpolled() && self.help_with_first_poll(first) {
            Help::Given
        } else {
            self.help()
        }
    }

    fn make_way(&self, first: Ticket, wait: &mut dyn FnMut()) -> bool {
        self.charter.is_pinned && self.engine.make_way(first, wait)
    }

    fn stand_by(&self, wait: &mut dyn FnMut()) {
        self.engine.stand_by(wait);
    }

    fn watch(&self, notice: Notice, deadline: Instant, token: Option<&CancelToken>) -> Watch {
        let watch = self.engine.watch(notice, deadline, token);
        // A limit on the wait for the first poll may come before the future's own deadline.
        let lasting = self.charter.deadline();
        if deadline < lasting && lasting != Instant::NEVER {
            let later = self.engine.watch(self.slot.notice(), lasting, None);
            return Some(Box::new((watch, later)));
        }
        watch
    }

    fn report(&self, panic: Panic) {
        self.engine.report(panic);
    }

    fn hand_over(&self, panic: &Panic) {
        self.engine.hand_over(panic);
    }

    fn release_hooks(&self) {
        Owner::release_hooks(&*self.engine);
    }

    fn contain(&self, f: &mut dyn FnMut()) {
        self.engine.contain(f);
    }

    fn lasting_deadline(&self) -> Option<Instant> {
        Some(self.charter.deadline())
    }

    /// The joiner may be the only worker, or the pool may have stopped.
    fn keep_time(&self) -> Instant {
        let (host, me) = (self.engine.hooks(), self.platform().current());
        let all = [&host.wakeups, &host.sleeps];
        if all.iter().any(|it| it.next() != Instant::NEVER) {
            let now = self.engine.now();
            all.iter().for_each(|it| it.ring(now));
        }
        all[0].watch_next(&me).min(all[1].watch_next(&me))
    }
}
