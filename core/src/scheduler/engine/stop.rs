//! Starting, stopping and closing. [`Lifecycle`](crate::state::Lifecycle) has the phases.

use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;

use super::room::RoomEvent;
use super::state::{Queues, State};
use super::{Cause, Driver, Engine, TimerSlot};
use crate::StartError;
use crate::scheduler::storage::{List, Node};
use crate::state::Idleness;
use crate::sync::{Rank, WaitList, Waiter, Wake};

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
            self.lock(|state| state.queues.get(worker).tasks.set_bound(bound));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn open(&self) {
        self.lock(|state| self.shared.gate.open(&mut state.lifecycle));
    }

    /// Comes before anybody stops the scheduler or waits for it to be idle. From then on, `settle` is
    /// called whenever it may have become so.
    pub(crate) fn link_settle(&self, settle: &'static fn(&Engine<'_, D>)) {
        self.shared.linked.settle.set(settle);
    }

    #[inline(always)]
    pub(crate) fn settle(&self) {
        if let Some(settle) = self.shared.linked.settle.get() {
            settle(self);
        }
    }

    /// Whatever must not wait for a closure's `Drop` comes before the first one.
    pub(crate) fn stop(&self, timers: &[TimerSlot<D>]) {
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
            self.clear(true);
        }
        while let Some(node) = self.lock(|state| state.next_stopped()) {
            let (list, owner) = self.read_item(node, |it| (it.ready_list.get(), it.owner.get()));
            if list == List::DUE {
                self.cancel_timer_of(timers, node);
            } else {
                self.cancel_item(node);
                owner.inspect(|item| item.wake_waiters());
            }
        }
        D::notify(self, Cause::Removal);
    }

    /// The scheduler has closed just now, so even a task that is allowed in late is refused.
    pub(crate) fn closed(&self) {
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

/// Completes once `is_done`. Whoever makes that true must wake `waiters` afterwards.
pub(crate) async fn wait_until<P: crate::Platform>(
    waiters: &WaitList<P>,
    is_done: impl Fn() -> bool,
) {
    let waiter = pin!(Waiter::new(waiters, Rank::default()));
    poll_fn(|context| {
        waiter.as_ref().enlist(Wake::Task(context.waker().clone()));
        if is_done() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
}
