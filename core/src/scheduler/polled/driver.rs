//! No thread: whoever polls is the worker, until it is idle.

use core::convert::Infallible;
use core::marker::PhantomData;
use core::mem;
use core::time::Duration;

use super::Platform;
use crate::lane::Lanes;
use crate::scheduler::engine::{Cause, Driver, Engine, Queues, TaskSlot, TimerSlot, WorkerQueue};
use crate::scheduler::storage::{Buffer, Earliest};
use crate::state::Idleness;
use crate::time::Nanos;
use crate::{Entry, Instant, Lock, Panic, ThreadSettings};

const WORKER: usize = 0;

/// The one queue, and who is polling it.
pub(crate) struct Poller<Slots: ?Sized> {
    is_polling: bool,
    /// A caller has been turned away, and may have used up a request for a poll.
    is_owed: bool,
    queue: WorkerQueue<Slots>,
}

impl<B: Buffer, const CAPACITY: usize> Poller<[TaskSlot<B>; CAPACITY]> {
    pub(super) const fn new() -> Self {
        Self {
            is_polling: false,
            is_owed: false,
            queue: WorkerQueue::new(),
        }
    }
}

impl<B: Buffer> Queues for Poller<[TaskSlot<B>]> {
    type Buffer = B;

    const IS_SINGLE: bool = true;

    #[inline(always)]
    fn count(&self) -> usize {
        1
    }

    #[inline(always)]
    fn get(&mut self, _: usize) -> &mut WorkerQueue<[TaskSlot<B>]> {
        &mut self.queue
    }

    #[inline(always)]
    fn occupied(&self) -> Lanes {
        self.queue.tasks.occupied()
    }
}

/// A [`Platform`] as a trait object, for a scheduler with the lock `L` and the closure buffer `B`.
pub(crate) trait Port<L, B>: Sync {
    fn now(&self) -> Instant;
    fn resolution(&self) -> Nanos;
    fn request_poll(&self);
    fn catch_panic(&self, f: &mut dyn FnMut()) -> Result<(), Panic>;
}

impl<P: Platform, B> Port<P::Lock, B> for P {
    #[inline]
    fn now(&self) -> Instant {
        Platform::now(self)
    }

    #[inline]
    fn resolution(&self) -> Nanos {
        Nanos::new(Platform::resolution(self))
    }

    fn request_poll(&self) {
        Platform::request_poll(self);
    }

    fn catch_panic(&self, f: &mut dyn FnMut()) -> Result<(), Panic> {
        Platform::catch_panic(self, f)
    }
}

impl<L: Lock, B: Buffer> Driver for dyn Port<L, B> {
    type Platform = Threadless<L>;
    type Buffer = B;
    type Queues = Poller<[TaskSlot<B>]>;

    #[inline(always)]
    fn now(&self) -> Instant {
        Port::now(self)
    }

    #[inline(always)]
    fn resolution(&self) -> Nanos {
        Port::resolution(self)
    }

    #[inline(always)]
    fn catch_panic(&self, f: &mut dyn FnMut()) -> Result<(), Panic> {
        Port::catch_panic(self, f)
    }

    /// No caller relies on another's request, since that other may be preempted before it is sent.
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
}

impl<L: Lock, B: Buffer> Engine<'_, dyn Port<L, B>> {
    const CLOSE_IF_DRAINED: fn(&Engine<'_, dyn Port<L, B>>) = |it| it.close_if_drained();

    /// Takes one step, or else all until there is no work. Returns when the next poll is due.
    pub(super) fn poll(&self, until_idle: bool) -> Option<Instant> {
        let is_turned_away = self.lock(|state| {
            state.queues.is_owed = mem::replace(&mut state.queues.is_polling, true);
            state.queues.is_owed
        });
        if is_turned_away {
            return None;
        }
        let is_idle = loop {
            if self.run_one(WORKER) {
                if !until_idle {
                    break false;
                }
            } else if !self.pass_turns_on() {
                // Passing turns on is no step to yield at. The producers may share the poller's
                // executor, and each could find its own turn gone and the slot held for the next.
                self.settle();
                break true;
            }
        };
        let (due, is_owed) = self.lock(|state| {
            let due = if is_idle {
                state.next_due()
            } else {
                Instant::ZERO
            };
            (state.alarm, state.queues.is_polling) = (Earliest::at(due), false);
            (due, state.queues.is_owed)
        });
        if is_owed {
            self.driver.request_poll();
        }
        (due != Instant::NEVER).then_some(due)
    }

    pub(super) fn stop_polling(&self, timers: &[TimerSlot<dyn Port<L, B>>]) {
        self.link_settle(const { &Self::CLOSE_IF_DRAINED });
        self.stop(timers);
    }

    /// The caller is the poller, and has run out of work.
    fn close_if_drained(&self) {
        let has_closed = self.lock(|state| {
            let workers = state.lifecycle.live();
            state.settle(workers) == Some(Idleness::Closing)
                && state.lifecycle.workers_ended(workers)
        });
        if has_closed {
            self.closed();
            self.wake_watchers();
        }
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
