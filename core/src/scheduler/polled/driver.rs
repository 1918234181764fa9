//! No thread: whoever polls is the worker, until it is idle.

use core::convert::Infallible;
use core::marker::PhantomData;
use core::mem;
use core::time::Duration;

use super::Platform;
use crate::scheduler::engine::{Cause, Driver, Engine, Environment, Queues, TaskSlot, WorkerQueue};
use crate::scheduler::storage::{Buffer, Earliest};
use crate::state::Idleness;
use crate::time::Nanos;
use crate::{Entry, Instant, Lock, Panic, ThreadSettings};

const WORKER: usize = 0;

/// The one queue, and who is polling it.
pub(crate) struct Poller<Slots: ?Sized> {
    is_polling: bool,
    /// A nested poll has returned at once. It may have used up a request, so another must be made.
    owes_request: bool,
    queue: WorkerQueue<Slots>,
}

impl<B: Buffer, const CAPACITY: usize> Poller<[TaskSlot<B>; CAPACITY]> {
    pub(super) const fn new() -> Self {
        Self {
            is_polling: false,
            owes_request: false,
            queue: WorkerQueue::new(),
        }
    }
}

impl<B: Buffer> Queues for Poller<[TaskSlot<B>]> {
    type Buffer = B;

    const COUNT: usize = 1;

    #[inline(always)]
    fn get(&mut self, _: usize) -> &mut WorkerQueue<[TaskSlot<B>]> {
        &mut self.queue
    }
}

/// A [`Platform`] as a trait object, for a scheduler with the lock `L` and the closure buffer `B`.
pub(crate) trait Port<L, B>: Environment {
    fn request_poll(&self);
}

impl<P: Platform, B> Port<P::Lock, B> for P {
    fn request_poll(&self) {
        Platform::request_poll(self);
    }
}

impl<P: Platform> Environment for P {
    #[inline]
    fn now(&self) -> Instant {
        Platform::now(self)
    }

    #[inline]
    fn resolution(&self) -> Nanos {
        Nanos::new(Platform::resolution(self))
    }

    fn catch_panic(&self, f: &mut dyn FnMut()) -> Result<(), Panic> {
        Platform::catch_panic(self, f)
    }
}

impl<L: Lock, B: Buffer> Driver for dyn Port<L, B> {
    type Platform = Threadless<L>;
    type Buffer = B;
    type Queues = Poller<[TaskSlot<B>]>;

    /// Every caller requests a poll itself, since an earlier one may be preempted before its request.
    #[inline(always)]
    fn notify(engine: &Engine<'_, Self>, cause: Cause) {
        let needs_poll = match cause {
            Cause::Work | Cause::Pinned(_) | Cause::Time => true,
            Cause::Busy => false,
            // Only a poll closes the scheduler.
            Cause::Removal => engine.is_stopped(),
        };
        if needs_poll {
            engine.driver.request_poll();
        }
    }

    /// The caller is the poller, and has run out of work.
    fn close_if_drained(engine: &Engine<'_, Self>) {
        let has_closed = engine.lock(|state| {
            let workers = state.lifecycle.live();
            let is_closing = state.settle(workers) == Some(Idleness::Closing);
            if is_closing {
                state.lifecycle.workers_ended(workers);
            }
            is_closing
        });
        if has_closed {
            engine.refuse_producers();
            engine.wake_watchers();
        }
    }
}

/// How much one poll runs.
#[derive(PartialEq)]
pub(super) enum Limit {
    OneTask,
    UntilIdle,
}

impl<L: Lock, B: Buffer> Engine<'_, dyn Port<L, B>> {
    /// Returns when the next poll is due.
    pub(super) fn poll(&self, limit: Limit) -> Option<Instant> {
        let is_nested = self.lock(|state| {
            state.queues.owes_request = mem::replace(&mut state.queues.is_polling, true);
            state.queues.owes_request
        });
        if is_nested {
            return None;
        }
        let is_idle = loop {
            if self.run_one(WORKER) {
                if limit == Limit::OneTask {
                    break false;
                }
            } else if !self.pass_turns_on() {
                // A poll must not end just after passing turns on. If the producers share the poller's
                // executor, each could then find its own turn gone, and the slot held for the next.
                self.close_if_drained();
                break true;
            }
        };
        let (due, owes_request) = self.lock(|state| {
            let due = if is_idle {
                state.next_due()
            } else {
                Instant::ZERO
            };
            (state.alarm, state.queues.is_polling) = (Earliest::at(due), false);
            (due, state.queues.owes_request)
        });
        if owes_request {
            self.driver.request_poll();
        }
        (due != Instant::NEVER).then_some(due)
    }
}

/// Names the lock for the lists in which futures wait. No value of it is ever made.
pub(crate) struct Threadless<L>(Infallible, PhantomData<L>);

// SAFETY: `unpark` does nothing, and no other method can be called.
#[allow(unsafe_code)]
unsafe impl<L: Lock> crate::Platform for Threadless<L> {
    type Lock = L;
    type Thread = Infallible;
    type SpawnError = Infallible;

    fn spawn(&self, _: &ThreadSettings<'_>, _: Entry) -> Result<(), Infallible> {
        match self.0 {}
    }

    fn current(&self) -> Infallible {
        match self.0 {}
    }

    fn park(&self, _: &Infallible, _: Option<Duration>) {}

    fn unpark(_: &Infallible) {}

    fn now(&self) -> Instant {
        match self.0 {}
    }
}
