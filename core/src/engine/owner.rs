//! An engine, as the handles and views that users hold see it.

use super::hooks::Hooks;
use super::parts::Engine;
use crate::backlog::{Backlog, Help, Queue, Reach, Ticket};
use crate::handle::{Owner, Submitted, Watch};
use crate::task::Notice;
use crate::worker::Inspect;
use crate::{CancelToken, Instant, Metrics, Panic, TaskId, Worker, WorkerId};

impl<B: Backlog, H: Hooks<B>> Owner<B::Platform> for Engine<B, H> {
    fn platform(&self) -> &B::Platform {
        &self.platform
    }

    fn id_of(&self, ticket: Ticket) -> TaskId {
        self.task_id(ticket.queue(), ticket.sequence())
    }

    fn cancel(&self, ticket: Ticket) -> bool {
        self.cancel(ticket)
    }

    fn end_if_dead(&self, task: &Submitted) -> bool {
        self.end_if_dead(task)
    }

    fn help(&self, ticket: Ticket) -> Help {
        #[cfg(feature = "std")]
        return self.help_within_stack(ticket);
        #[cfg(not(feature = "std"))]
        self.help(ticket)
    }

    #[cfg(feature = "std")]
    fn make_way(&self, ticket: Ticket, wait: &mut dyn FnMut()) -> bool {
        self.make_way(ticket, wait)
    }

    #[cfg(feature = "std")]
    fn stand_by(&self, wait: &mut dyn FnMut()) {
        self.stand_by(wait);
    }

    fn watch(&self, notice: Notice, deadline: Instant, token: Option<&CancelToken>) -> Watch {
        self.watch_for(|| notice, deadline, token)
    }

    fn report(&self, panic: Panic) {
        self.report(panic);
    }

    fn hand_over(&self, panic: &Panic) {
        self.hooks.on_panic_read(panic);
        self.release_hooks();
    }

    fn release_hooks(&self) {
        self.release_hooks();
    }

    fn contain(&self, f: &mut dyn FnMut()) {
        self.contain(f);
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    pub fn worker(&self, id: WorkerId) -> Option<Worker<'_>> {
        let count = self.worker_count().max(self.thread_count());
        (id.index() < count).then_some(Worker { engine: self, id })
    }
}

impl<B: Backlog, H: Hooks<B>> Inspect for Engine<B, H> {
    fn len(&self, worker: WorkerId) -> usize {
        match self.is_added(worker) {
            true => 0,
            false => self.queue_of(worker).len(),
        }
    }

    fn bound(&self, worker: WorkerId) -> usize {
        match self.is_added(worker) {
            true => 0,
            false => self.queue_of(worker).bound(),
        }
    }

    fn set_bound(&self, worker: WorkerId, bound: usize) {
        if self.is_added(worker) {
            return;
        }
        let queue = self.queues().home(worker);
        self.queues().get(queue).set_bound(bound);
        self.backlog.bounds_changed();
        self.made_room(Reach::Only(queue));
        if let Some(duties) = self.clock_duties.get() {
            (duties.note_deadline)(self, queue);
        }
    }

    fn metrics(&self, worker: WorkerId) -> Metrics {
        self.metrics_of(worker)
    }
}
