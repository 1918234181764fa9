//! Timed work, with no timer thread.
//!
//! Working workers look at the agenda between tasks. Of the sleepers, one, the *timekeeper*, sets
//! an alarm for the first appointment; the rest sleep until they are woken.

use core::fmt;
use core::time::Duration;

use super::counters::Counter;
use super::life::Life;
use super::worker::Shift;
use super::{Agenda, Appointment, Engine, Host, JobOf, Timed, TimerId, WorkerIndex};
use crate::sync::Shared;
use crate::sync::atomic::Ordering::Relaxed;
use crate::task::{Fate, Job, Posted, Repeating, Work};
use crate::time::Nanos;
use crate::{Instant, RejectReason, TaskId, TimerError, TimerErrorKind};

/// An engine, as a [`Timer`] sees it.
pub trait Timers: Send + Sync {
    fn cancel(&self, id: TimerId) -> bool;
}

/// Cancels work given to `post_after` or `post_every`. Dropping it leaves the work scheduled.
#[derive(Clone)]
pub struct Timer {
    engine: Shared<dyn Timers>,
    id: TimerId,
}

impl Timer {
    /// Keeps the work from starting again, and returns whether it would have.
    ///
    /// The closure is dropped before this returns, unless it is running: that run is finished
    /// first, without this call waiting for it.
    pub fn cancel(&self) -> bool {
        self.engine.cancel(self.id)
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timer")
            .field("id", &self.id.0)
            .finish_non_exhaustive()
    }
}

impl<H: Host> Life<H> {
    pub(super) fn next_due(&self) -> Instant {
        self.agenda
            .first()
            .map_or(Instant::NEVER, |first| first.due)
    }
}

impl<H: Host> Timers for Engine<H> {
    fn cancel(&self, id: TimerId) -> bool {
        self.recalling(|| {
            let removed = self.change_agenda(|life| life.agenda.remove(id));
            removed.map(|timed| self.dismiss_timed(timed)).is_some()
        })
    }
}

impl<H: Host> Engine<H> {
    const HAS_AGENDA: bool = H::Agenda::CAPACITY > 0;

    /// `this` points at `self`.
    pub fn post_after<F>(
        &self,
        this: Shared<dyn Timers>,
        delay: Duration,
        f: F,
    ) -> Result<Timer, TimerError<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        match self.schedule(Posted(f), delay, None) {
            Ok(id) => Ok(Timer { engine: this, id }),
            Err((kind, Posted(f))) => Err(TimerError::new(kind, f)),
        }
    }

    /// `this` points at `self`.
    pub fn post_every<F>(
        &self,
        this: Shared<dyn Timers>,
        period: Duration,
        f: F,
    ) -> Result<Timer, TimerError<F>>
    where
        F: FnMut() + Send + 'static,
    {
        if period.is_zero() {
            return Err(TimerError::new(TimerErrorKind::ZeroPeriod, f));
        }
        match self.schedule(Repeating(f), period, Some(Nanos::new(period))) {
            Ok(id) => Ok(Timer { engine: this, id }),
            Err((kind, Repeating(f))) => Err(TimerError::new(kind, f)),
        }
    }

    fn schedule<W: Work>(
        &self,
        work: W,
        delay: Duration,
        period: Option<Nanos>,
    ) -> Result<TimerId, (TimerErrorKind, W)> {
        let mut job = Some(Job::new(work));
        H::wrap_timed(self, &mut job);
        self.add_timed(Timed { job, period }, self.now() + delay)
            .map_err(|(reason, timed)| {
                let kind = match self.count_handed_back(reason, None) {
                    RejectReason::QueueFull => TimerErrorKind::Full,
                    RejectReason::NotStarted => TimerErrorKind::NotStarted,
                    _ => TimerErrorKind::Stopped,
                };
                let Some(Ok(work)) = timed.job.map(|job| H::unwrap(job).downcast()) else {
                    unreachable!("refused work keeps its closure");
                };
                (kind, work)
            })
    }

    fn add_timed(
        &self,
        timed: Timed<JobOf<H>>,
        due: Instant,
    ) -> Result<TimerId, (RejectReason, Timed<JobOf<H>>)> {
        self.change_agenda(|life| {
            if let Err(reason) = self.gate.check() {
                return Err((reason, timed));
            }
            let id = TimerId(life.timers_added);
            life.timers_added += 1;
            match life.agenda.insert(Appointment { due, id }, timed) {
                None => Ok(id),
                Some(timed) => Err((RejectReason::QueueFull, timed)),
            }
        })
    }

    /// Runs the first appointment if it is due, and returns whether it was.
    #[inline]
    pub(super) fn run_due_timer(&self, shift: &mut Shift) -> bool {
        if !Self::HAS_AGENDA {
            return false;
        }
        if self.agenda_version.load(Relaxed) != shift.agenda_version {
            self.busy.life.with(|life| {
                shift.agenda_version = self.agenda_version.load(Relaxed);
                shift.next_due = life.next_due();
            });
        }
        shift.next_due != Instant::NEVER && self.run_if_due(shift)
    }

    #[inline(never)]
    fn run_if_due(&self, shift: &mut Shift) -> bool {
        let now = self.now();
        if now < shift.next_due {
            return false;
        }
        let taken = self.change_agenda(|life| {
            let first = life.agenda.first().filter(|first| first.due <= now)?;
            let timed = life.agenda.remove(first.id)?;
            let repeats = timed.period.filter(|_| !self.is_stopped());
            if repeats.is_some() {
                let running = Appointment {
                    due: Instant::NEVER,
                    id: first.id,
                };
                // It takes the slot that was just freed.
                let _ = life.agenda.insert(
                    running,
                    Timed {
                        job: None,
                        period: repeats,
                    },
                );
            }
            Some((first, timed, repeats))
        });
        let Some((appointment, timed, repeats)) = taken else {
            return false;
        };
        self.stop_searching(shift);
        match (timed, repeats) {
            (
                Timed {
                    job: Some(job),
                    period: None,
                },
                _,
            ) => self.run_timed(shift, |ending| job.end(ending)),
            (
                Timed {
                    job: Some(mut job), ..
                },
                Some(period),
            ) => {
                self.run_timed(shift, |ending| job.repeat(ending));
                // As a searcher, this worker will watch the next tick unless it finds other work.
                self.start_searching(shift);
                self.repeat(job, appointment, period, shift);
            }
            (stopped, _) => self.dismiss_timed(stopped),
        }
        true
    }

    fn run_timed(&self, shift: &Shift, run: impl FnOnce(&crate::task::Ending<'_>)) {
        let worker = self.worker_at(shift.worker);
        worker.own_counters().add_alone(Counter::Unqueued);
        self.run_as(worker, TaskId::UNSEEN, self.generation(), run);
    }

    /// Books the first tick that is still to come, unless the work was cancelled while it ran.
    fn repeat(&self, job: JobOf<H>, last: Appointment, period: Nanos, shift: &mut Shift) {
        let now = self.now();
        let since_last_tick = (now.as_nanos() - last.due.as_nanos()) % period.0;
        let due = Nanos(period.0 - since_last_tick).after(|| now);
        let timed = Timed {
            job: Some(job),
            period: Some(period),
        };
        let mut cancelled = self.change_agenda(|life| match life.agenda.remove(last.id) {
            Some(_running) => life.agenda.insert(Appointment { due, ..last }, timed),
            None => Some(timed),
        });
        if cancelled.is_some() {
            self.stop_searching(shift); // A searcher runs no user code.
            self.contain(&mut || cancelled = None);
        }
    }

    /// Cancels all timed work, or, given a clock, all that is not yet due.
    pub(super) fn cancel_timers_after(&self, clock: Option<&dyn Fn() -> Instant>) {
        if !Self::HAS_AGENDA || self.busy.life.with(|life| life.agenda.first().is_none()) {
            return;
        }
        let cutoff = clock.map(|now| now());
        let take_last = |life: &mut Life<H>| {
            let last = life.agenda.last().filter(|last| Some(last.due) > cutoff)?;
            life.agenda.remove(last.id)
        };
        self.recalling(|| {
            while let Some(timed) = self.change_agenda(take_last) {
                self.dismiss_timed(timed);
            }
        });
    }

    /// Counts the run that was waiting, if one was, as submitted and cancelled.
    fn dismiss_timed(&self, timed: Timed<JobOf<H>>) {
        if let Some(job) = timed.job {
            self.counters_of(None).add(Counter::Unqueued);
            self.dismiss(job, Fate::CANCEL, None);
        }
    }

    /// Makes a `change` to the agenda, and sees that the right alarm is set afterwards.
    fn change_agenda<R>(&self, change: impl FnOnce(&mut Life<H>) -> R) -> R {
        let (result, outdated, unwatched) = self.busy.life.with(|life| {
            let before = life.next_due();
            let result = change(life);
            let next_due = life.next_due();
            if next_due != before {
                self.agenda_version.fetch_add(1, Relaxed);
            }
            let outdated = life
                .timekeeper
                .filter(|&(worker, alarm)| alarm != next_due && self.mark_awake(life, worker));
            (result, outdated, self.update_unwatched(life))
        });
        match outdated {
            Some((timekeeper, _)) => self.unpark(timekeeper),
            None if unwatched => self.ensure_searcher(WorkerIndex::FIRST),
            None => {}
        }
        result
    }

    /// `worker` is going to sleep. Returns the alarm it must set, if the agenda needs one.
    pub(super) fn offer_timekeeper(&self, life: &mut Life<H>, worker: WorkerIndex) -> Instant {
        if !Self::HAS_AGENDA || !self.update_unwatched(life) {
            return Instant::NEVER;
        }
        let alarm = life.next_due();
        life.timekeeper = Some((worker, alarm));
        self.update_unwatched(life);
        alarm
    }

    /// `worker` is waking, and so keeps time no longer.
    pub(super) fn relieve_timekeeper(&self, life: &mut Life<H>, worker: WorkerIndex) {
        if Self::HAS_AGENDA
            && life
                .timekeeper
                .take_if(|&mut (timekeeper, _)| timekeeper == worker)
                .is_some()
        {
            self.update_unwatched(life);
        }
    }

    fn update_unwatched(&self, life: &Life<H>) -> bool {
        let unwatched = life.timekeeper.is_none() && life.next_due() != Instant::NEVER;
        self.idlers.agenda_unwatched.store(unwatched, Relaxed);
        unwatched
    }
}
