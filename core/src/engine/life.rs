//! Starting, going idle, stopping and closing.
//!
//! A stop shuts the gate, which producers read under their queue's lock, and then takes each of
//! those locks once. From there on no ordinary task can arrive unseen, and the pool is *draining*.
//! The first moment at which it is also idle *closes* it, and the workers leave.

use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;
use core::time::Duration;

use super::{Agenda, Engine, Host, WorkerIndex};
use crate::platform::Runnable;
use crate::sync::atomic::AtomicU8;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use crate::sync::{Shared, Waiter, Wake, const_fn};
use crate::{
    Entry, Instant, Platform, RejectReason, ShutdownTimeout, ThreadSettings, WorkerId,
    WouldDeadlock,
};

/// Why a pool did not start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum StartError<E> {
    /// It has been started or stopped before. A pool does not restart.
    #[error("the pool has already been started or stopped")]
    AlreadyStarted,
    /// The number of workers was 0, or more than it has room for.
    #[error("the number of workers must be from 1 to {max}")]
    #[non_exhaustive]
    WorkerCount {
        /// The most it has room for.
        max: usize,
    },
    /// The bound was more than its queues have room for.
    #[error("the queue size must be at most {max}")]
    #[non_exhaustive]
    QueueSize {
        /// The most they have room for.
        max: usize,
    },
    /// The platform refused a thread. The pool is stopped, and those it did start are leaving.
    #[error("could not start a worker thread: {0}")]
    Spawn(E),
}

/// Whether ordinary submissions are accepted.
pub(super) struct Gate(AtomicU8);

impl Gate {
    const NOT_STARTED: u8 = 0;
    const OPEN: u8 = 1;
    const STOPPED: u8 = 2;
    /// Stopped by a failed start, and shut to late submissions too.
    const ABANDONED: u8 = 3;

    const_fn! {
        pub(super) fn new() -> Self {
            Self(AtomicU8::new(Self::NOT_STARTED))
        }
    }

    #[inline]
    pub(super) fn check(&self) -> Result<(), RejectReason> {
        match self.0.load(Acquire) {
            Self::OPEN => Ok(()),
            Self::NOT_STARTED => Err(RejectReason::NotStarted),
            _ => Err(RejectReason::Stopped),
        }
    }

    #[inline]
    pub(super) fn check_unless(&self, admitted_late: bool) -> Result<(), RejectReason> {
        if admitted_late && self.0.load(Acquire) != Self::ABANDONED {
            return Ok(());
        }
        self.check()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    New,
    Running,
    Draining,
    Closed,
}

/// What it means that nothing is queued or running.
#[derive(PartialEq, Eq)]
enum Idleness {
    Quiet,
    Closing,
}

/// The state behind the life lock.
pub(super) struct Life<H: Host> {
    phase: Phase,
    /// Workers that are not asleep, and late submissions in progress.
    pub(super) busy: usize,
    /// Workers that have yet to run their stop hook.
    live: usize,
    pub(super) agenda: H::Agenda,
    pub(super) timers_added: u64,
    /// The sleeper that has set an alarm for timed work, and for when.
    pub(super) timekeeper: Option<(WorkerIndex, Instant)>,
}

impl<H: Host> Life<H> {
    pub(super) const NEW: Self = Self {
        phase: Phase::New,
        busy: 0,
        live: 0,
        agenda: H::Agenda::EMPTY,
        timers_added: 0,
        timekeeper: None,
    };

    pub(super) fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }
}

impl<H: Host> Engine<H> {
    /// Starts `workers` threads. `this` points at `self`, and keeps it alive for them.
    pub fn start(
        &self,
        this: &Shared<dyn Runnable>,
        workers: usize,
        bound: usize,
        settings: &ThreadSettings<'_>,
    ) -> Result<(), StartError<<H::Platform as Platform>::SpawnError>> {
        let all = self.workers.as_ref();
        let Some(used @ [_, ..]) = all.get(..workers) else {
            return Err(StartError::WorkerCount { max: all.len() });
        };
        let max = <H::Storage as crate::queue::Heap>::CAPACITY;
        if bound > max {
            return Err(StartError::QueueSize { max });
        }
        self.busy.life.with(|life| {
            if life.phase != Phase::New {
                return Err(StartError::AlreadyStarted);
            }
            (life.phase, life.busy, life.live) = (Phase::Running, workers, workers);
            Ok(())
        })?;
        used.iter().for_each(|worker| worker.queue.set_bound(bound));
        self.worker_count.store(workers, Release);
        // This fails only if a stop came first, which then stands.
        let _ = self
            .gate
            .0
            .compare_exchange(Gate::NOT_STARTED, Gate::OPEN, AcqRel, Acquire);

        for index in 0..workers {
            let entry = Entry::new(this.clone(), WorkerId::from_index(index));
            if let Err(error) = self.platform.spawn(settings, entry) {
                self.abandon_start(workers - index);
                return Err(StartError::Spawn(error));
            }
        }
        Ok(())
    }

    /// The `missing` workers count as busy until the pool has closed, so it is closed by force, and
    /// whatever was accepted meanwhile, perhaps pinned to one of them, is cancelled.
    #[cold]
    fn abandon_start(&self, missing: usize) {
        self.shut_gate(Gate::ABANDONED);
        self.busy.life.with(|life| life.phase = Phase::Closed);
        self.cancel_timers_after(None);
        self.clear();
        self.notice_idleness(|life| life.busy -= missing);
        self.announce_closure();
        self.workers_ended(missing);
    }

    /// Calls `push`, telling it whether it may ignore the gate. It may if the task is allowed in
    /// after a stop and the pool has not closed; it then counts as busy, so the pool stays open.
    #[inline(always)]
    pub(super) fn through_gate<R>(
        &self,
        allow_after_stop: bool,
        push: impl FnOnce(bool) -> R,
    ) -> R {
        let admitted_late = allow_after_stop && self.hold_open();
        let pushed = push(admitted_late);
        if admitted_late {
            self.let_close();
        }
        pushed
    }

    #[cold]
    #[inline(never)]
    fn let_close(&self) {
        self.notice_idleness(|life| life.busy -= 1);
    }

    #[cold]
    #[inline(never)]
    fn hold_open(&self) -> bool {
        self.busy.life.with(|life| {
            life.busy += usize::from(!life.is_closed());
            !life.is_closed()
        })
    }

    /// Whether nothing is queued or running. Timed work is for the caller to consider.
    fn is_quiet(&self, life: &Life<H>) -> bool {
        // Workers that leave a closed pool are woken to do so, and so count as busy for good.
        if life.is_closed() {
            return true;
        }
        // With nobody busy and the lock held, no task can be on its way from a queue to a worker.
        life.busy == 0
            && self
                .queue_owners()
                .iter()
                .all(|worker| worker.queue.occupied().is_empty())
    }

    /// Makes a `change` that may leave the pool idle, and acts on it if so.
    pub(super) fn notice_idleness<R>(&self, change: impl FnOnce(&mut Life<H>) -> R) -> R {
        let (result, idleness) = self
            .busy
            .life
            .with(|life| (change(life), self.close_if_drained(life)));
        if let Some(idleness) = idleness {
            self.announce_idleness(idleness);
        }
        result
    }

    // This and the next are apart from their generic caller, so that firmware has one copy.
    #[inline(never)]
    fn close_if_drained(&self, life: &mut Life<H>) -> Option<Idleness> {
        if !self.is_quiet(life) {
            return None;
        }
        if life.phase == Phase::Draining && life.agenda.first().is_none() {
            life.phase = Phase::Closed;
            return Some(Idleness::Closing);
        }
        Some(Idleness::Quiet)
    }

    #[inline(never)]
    fn announce_idleness(&self, idleness: Idleness) {
        if idleness == Idleness::Closing {
            self.announce_closure();
        }
        if !self.busy.idle_waiters.is_empty() {
            self.busy.idle_waiters.wake_all(&drop); // Only threads wait there.
        }
    }

    #[cold]
    fn announce_closure(&self) {
        WorkerIndex::all(self.worker_count()).for_each(|worker| self.wake(worker));
        self.wake_all_producers();
    }

    pub(super) fn workers_ended(&self, count: usize) {
        let all_ended = self.busy.life.with(|life| {
            life.live -= count;
            life.live == 0
        });
        if all_ended {
            self.busy
                .exit_waiters
                .wake_all(&|waker| self.wake_task(waker));
        }
    }

    pub fn wait_idle(&self) -> Result<(), WouldDeadlock> {
        if H::current_worker(self).is_some() {
            return Err(WouldDeadlock);
        }
        let me = self.platform.current();
        self.busy
            .idle_waiters
            .wait_until(&self.platform, Instant::NEVER, || {
                let (idle, next_due) = self
                    .busy
                    .life
                    .with(|life| (self.is_quiet(life), life.next_due()));
                // A closure's `Drop` may call this in the middle of a recall, and cannot wait for that.
                idle && !next_due.has_passed(|| self.now())
                    && !self.busy.recallers.holds_only_others(&me)
            });
        Ok(())
    }

    pub fn is_stopped(&self) -> bool {
        self.gate.check() == Err(RejectReason::Stopped)
    }

    fn shut_gate(&self, state: u8) {
        self.gate.0.fetch_max(state, Release);
        for worker in self.workers.as_ref() {
            worker.queue.accepted();
        }
    }

    pub fn stop(&self) {
        self.shut_gate(Gate::STOPPED);
        if self.policies.drain_on_shutdown {
            self.cancel_timers_after(Some(&|| self.now()));
        } else {
            self.cancel_all();
            self.cancel_timers_after(None);
        }
        self.notice_idleness(|life| life.phase = life.phase.max(Phase::Draining));
        self.wake_all_producers();
    }

    fn has_ended(&self) -> bool {
        self.busy.life.with(|life| life.live == 0)
    }

    pub fn shutdown(&self) {
        self.stop();
        if H::current_worker(self).is_none() {
            self.busy
                .exit_waiters
                .wait_until(&self.platform, Instant::NEVER, || self.has_ended());
            let threads = self.workers().iter().filter_map(|worker| worker.thread());
            threads.for_each(|thread| self.platform.join(&thread));
        }
    }

    pub fn shutdown_timeout(&self, limit: Duration) -> Result<(), ShutdownTimeout> {
        let deadline = if H::current_worker(self).is_some() {
            Instant::ZERO
        } else {
            self.now() + limit
        };
        self.stop();
        if self
            .busy
            .exit_waiters
            .wait_until(&self.platform, deadline, || self.has_ended())
        {
            return Ok(());
        }
        let metrics = self.metrics();
        Err(ShutdownTimeout {
            pending: metrics.pending,
            active: metrics.active,
        })
    }

    pub async fn shutdown_async(&self) {
        self.stop();
        let waiter = pin!(Waiter::new(&self.busy.exit_waiters));
        poll_fn(|context| {
            waiter.as_ref().enlist(Wake::Task(context.waker().clone()));
            if self.has_ended() || H::current_worker(self).is_some() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}
