//! Results that a thread can block for.

use core::time::Duration;

use super::Scheduler;
use crate::scheduler::engine::{StaticScheduler, TaskKey};
use crate::scheduler::handle::{Owner, RawHandle, shared_handle_impls};
use crate::scheduler::result_slot::Slot;
use crate::time::Nanos;
use crate::{Instant, Platform, TaskError};

/// Storage for one task's result, to be put in a `static`.
///
/// It can be used again once its [`Handle`] is consumed or dropped, and the task has ended. One that is
/// cancelled or expired but still queued is ended by the next submission that wants the slot, unless
/// that is `try_submit`. A forgotten handle only keeps the slot taken.
pub struct ResultSlot<P: Platform, T>(pub(super) Slot<P, T>);

/// The result of a task on a [`Scheduler`], to be joined or awaited.
///
/// Dropping it detaches the task, which still runs.
pub struct Handle<P: Platform, T: 'static>(pub(super) RawHandle<P, T, dyn Joinable<P>>);

/// A scheduler, as a thread that waits for one of its tasks sees it.
pub(super) trait Joinable<P>: Owner {
    fn platform(&self) -> &P;

    fn after(&self, delay: Nanos) -> Instant;

    /// Runs the task, if the caller is a worker that may. Returns whether it did.
    fn help(&self, key: TaskKey) -> bool;
}

impl<P: Platform, const W: usize, const C: usize, const B: usize, const T: usize> Joinable<P>
    for Scheduler<P, W, C, B, T>
{
    fn platform(&self) -> &P {
        &self.threads.platform
    }

    fn after(&self, delay: Nanos) -> Instant {
        self.engine().after(delay)
    }

    fn help(&self, key: TaskKey) -> bool {
        let engine = self.engine();
        (engine.current_worker()).is_some_and(|worker| engine.take_and_run(Some(key), worker))
    }
}

impl<P: Platform, T> Handle<P, T> {
    /// Blocks until the task has ended, and gives its value.
    ///
    /// A worker that joins a waiting task of its own scheduler runs it on the spot, unless it is
    /// pinned elsewhere, so tasks can wait for tasks even on one thread.
    ///
    /// # Errors
    ///
    /// Why the task gave no value. One that is still waiting at its deadline expires then, even if no
    /// worker is free.
    ///
    /// # Panics
    ///
    /// If the handle has already given its result.
    #[doc(alias = "get")]
    pub fn join(mut self) -> Result<T, TaskError> {
        loop {
            if let Some(outcome) = self.try_join() {
                return outcome;
            }
            if !self.0.owner.help(self.0.key) {
                self.sleep(Instant::NEVER);
            }
        }
    }

    /// Blocks until the task has ended, for `limit` at most, and returns whether it has. Unlike
    /// [`join`](Self::join), it never runs the task.
    #[doc(alias = "wait_for")]
    pub fn wait_timeout(&self, limit: Duration) -> bool {
        self.is_finished() || self.sleep(self.0.owner.after(Nanos::new(limit)))
    }

    /// Returns whether the task has ended by `limit`.
    fn sleep(&self, limit: Instant) -> bool {
        let Self(raw) = self;
        let has_ended = || self.is_finished() || raw.end_if_dead();
        let sleep_until =
            |time| (raw.slot.sleepers).wait_until(raw.owner.platform(), time, has_ended);
        (raw.deadline != Instant::NEVER && raw.deadline <= limit && sleep_until(raw.deadline))
            || sleep_until(limit)
    }
}

shared_handle_impls!();
