//! Starting, stopping and closing. [`Lifecycle`](crate::state::Lifecycle) has the phases.

use super::room::RoomEvent;
use super::state::{Queues, State};
use super::{Cause, Driver, Engine, TimerSlot};
use crate::StartError;
use crate::scheduler::storage::{List, Node};
use crate::state::Idleness;

impl<Q: Queues + ?Sized> State<Q> {
    /// `None` unless nothing is queued or running, given how many workers are `sleeping`. That closes
    /// a draining scheduler, once its stop has cancelled everything that was scheduled.
    pub(crate) fn settle(&mut self, sleeping: usize) -> Option<Idleness> {
        let has_timers = self.work.highest() != List::NONE;
        self.is_quiet(sleeping)
            .then(|| self.lifecycle.settle(has_timers))
    }

    /// A work item or timer that has been stopped, and has yet to be cancelled.
    fn next_stopped(&self) -> Option<&'static Node> {
        self.work
            .first(self.work.highest().min(self.stopped_through))
    }
}

impl<D: Driver + ?Sized> Engine<'_, D> {
    /// Claims the start for `workers`. The caller must then open the gate, or abandon the start.
    #[inline]
    pub(crate) fn begin<E>(
        &self,
        workers: usize,
        bound: usize,
        capacity: usize,
    ) -> Result<(), StartError<E>> {
        if bound > capacity {
            return Err(StartError::QueueSize { max: capacity });
        }
        if !self.lock(|state| state.lifecycle.start(workers)) {
            return Err(StartError::AlreadyStarted);
        }
        for worker in 0..workers {
            self.with_queue(worker, |queue| queue.tasks.set_bound(bound));
        }
        Ok(())
    }

    /// Must be called before anybody stops the scheduler or waits for it to be idle.
    pub(crate) fn link_close(&self) {
        let close = const { &(D::close_if_drained as fn(&Engine<'_, D>)) };
        self.shared.linked.close_if_drained.set(close);
    }

    /// Follows whatever may have left the scheduler idle.
    #[inline(always)]
    pub(crate) fn close_if_drained(&self) {
        if let Some(close) = self.shared.linked.close_if_drained.get() {
            close(self);
        }
    }

    /// A closure's `Drop` may block, so producers are refused and woken before any closure is dropped.
    pub(crate) fn stop(&self, timers: &[TimerSlot<D>]) {
        self.link_close();
        let drains = self.policies().drain_on_shutdown;
        self.lock(|state| self.shared.gate.shut(&mut state.lifecycle));
        if drains && self.lock(|state| state.work.first(List::SCHEDULED).is_some()) {
            // What is due by now is accepted work.
            self.promote_due(self.driver.now());
            D::notify(self, Cause::Work);
        }
        self.lock(|state| {
            state.lifecycle.drain();
            state.stopped_through = if drains { List::SCHEDULED } else { List::LAST };
        });
        self.tell_producers(RoomEvent::GateShut);
        if !drains {
            self.cancel_all();
        }
        while let Some(node) = self.lock(|state| state.next_stopped()) {
            let (list, owner) =
                self.read_item(node, |fields| (fields.ready_list.get(), fields.owner.get()));
            if list == List::DUE {
                self.cancel_timer_of(timers, node);
            } else if let Some(item) = owner {
                self.cancel_item(node);
                item.wake_waiters();
            }
        }
        D::notify(self, Cause::Removal);
    }

    /// The scheduler has just closed, so even producers with `allow_after_stop` are now refused.
    pub(crate) fn refuse_producers(&self) {
        self.tell_producers(RoomEvent::GateShut);
    }

    pub(crate) fn wake_watchers(&self) {
        (self.shared.watchers).wake_all(&|waker| self.wake_task(waker));
    }

    /// Whether every worker has left.
    pub(crate) fn has_ended(&self) -> bool {
        self.lock(|state| state.lifecycle.has_ended())
    }
}
