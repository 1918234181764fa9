//! Opening a pool, stopping it, and waiting for its workers to end.

use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;
use core::time::Duration;

use super::hooks::Hooks;
use super::parts::{Engine, TimersOf};
use crate::backlog::{Backlog, Lanes, Queue, Reach};
use crate::state::Idleness;
use crate::sync::atomic::Ordering::Release;
use crate::sync::{Rank, Waiter, Wake};
use crate::task::Fate;
use crate::{Instant, QueuePolicy, ShutdownTimeout, StartError, WorkerId};

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Admits tasks from now on. The caller must see that `workers` workers come to run them.
    pub(crate) fn open<E>(&self, workers: usize, bound: usize) -> Result<(), StartError<E>> {
        let max = self.seats.as_ref().len();
        if !(1..=max).contains(&workers) {
            return Err(StartError::WorkerCount { max });
        }
        if bound > B::Queue::CAPACITY {
            return Err(StartError::QueueSize {
                max: B::Queue::CAPACITY,
            });
        }
        if !self.state.with(|state| state.lifecycle.start(workers)) {
            return Err(StartError::AlreadyStarted);
        }
        self.worker_count.store(workers, Release);
        self.queues().open(workers, bound);
        self.backlog.bounds_changed();
        self.state
            .with(|state| self.gate.open(&mut state.lifecycle));
        Ok(())
    }

    /// The `missing` workers will never come, so the pool is closed by force, and whatever was
    /// accepted meanwhile, perhaps pinned to one of them, is cancelled.
    #[cold]
    pub(crate) fn abandon(&self, missing: usize) {
        self.state
            .with(|state| self.gate.abandon(&mut state.lifecycle));
        self.stop_timers(false);
        self.announce_idleness(Idleness::Closing);
        // Not `clear`, which would bring all its code to firmware that never calls it.
        for id in self.queues().ids(Reach::All) {
            let (queue, mut task) = (self.queues().get(id), None);
            while queue
                .pop(QueuePolicy::Priority, Lanes::ALL, &mut task, || ())
                .is_some()
            {
                task.take()
                    .into_iter()
                    .for_each(|it| self.dismiss(it.item, Fate::CANCEL, id));
            }
        }
        self.cancel_ruled_out_timers();
        self.workers_ended(missing);
    }

    /// The last thing that a worker does.
    pub(crate) fn leave(&self, id: WorkerId) {
        #[cfg(feature = "alloc")]
        if self.state.with(|state| state.lifecycle.is_closed()) {
            self.contain(&mut || self.hooks.on_closed());
        }
        self.contain(&mut || self.hooks.on_thread_stop(id));
        self.workers_ended(1);
    }

    fn workers_ended(&self, count: usize) {
        if self
            .state
            .with(|state| state.lifecycle.workers_ended(count))
        {
            self.contain(&mut || self.hooks.on_ended());
            self.exit_waiters.wake_all(&|waker| self.wake_task(waker));
        }
    }

    /// Whatever must not wait for a closure's `Drop` comes before the first one.
    pub fn stop(&self) {
        let drain = self.policies().drain_on_shutdown;
        self.stop_timers(drain);
        self.accepted();
        self.wake_all_producers();
        if !drain {
            self.cancel_all();
        }
        self.cancel_ruled_out_timers();
        self.notice_idleness(|state| state.lifecycle.drain());
    }

    /// Shuts the gate, and in the same step rules out the timed work that is not yet due.
    fn stop_timers(&self, drain: bool) {
        if !TimersOf::<B>::ENABLED {
            return self
                .state
                .with(|state| self.gate.shut(&mut state.lifecycle));
        }
        let needs_time = self.change_timers(|state| {
            self.gate.shut(&mut state.lifecycle);
            state.timers.stop(drain)
        });
        if needs_time {
            let now = self.now();
            self.change_timers(|state| state.timers.stopped_at(now));
        }
    }

    fn has_ended(&self) -> bool {
        self.state.with(|state| state.lifecycle.has_ended())
    }

    /// Blocks until every worker has run its stop hook or `deadline` has come, and returns which.
    pub(crate) fn wait_for_end(&self, deadline: Instant) -> bool {
        self.exit_waiters
            .wait_until(&self.platform, deadline, || self.has_ended())
    }

    pub fn shutdown_timeout(&self, limit: Duration) -> Result<(), ShutdownTimeout> {
        let deadline = match self.current_worker() {
            Some(_) => Instant::ZERO,
            None => self.now() + limit,
        };
        self.stop();
        if self.wait_for_end(deadline) {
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
        let waiter = pin!(Waiter::new(&self.exit_waiters, Rank::default()));
        poll_fn(|context| {
            waiter.as_ref().enlist(Wake::Task(context.waker().clone()));
            if self.has_ended() || self.current_worker().is_some() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}
