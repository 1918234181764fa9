//! Timed work: adding it, running it, and cancelling it.

use core::time::Duration;

use super::hooks::Hooks;
use super::parts::{Engine, JobOf, Seat, TimersOf};
use crate::backlog::Backlog;
use crate::shared::{Shared, erase};
use crate::state::{Counter, Due, TimerId};
use crate::task::{Call, Fate, Job, Repeating, Work};
use crate::time::Nanos;
use crate::timer::CancelTimer;
use crate::{RejectReason, Timer, TimerError, TimerErrorKind};

impl<B: Backlog, H: Hooks<B>> CancelTimer for Engine<B, H> {
    fn cancel_timer(&self, id: TimerId) -> bool {
        self.removing(|| {
            let cancelled = self.change_timers(|state| state.timers.cancel(id));
            cancelled.map(|job| self.dismiss_timed(job)).is_some()
        })
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    pub fn post_after<F>(
        this: impl Into<Shared<Self>>,
        delay: Duration,
        f: F,
    ) -> Result<Timer, TimerError<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        Self::schedule(this.into(), Call::posted(f), delay, None)
            .map_err(|(kind, call)| TimerError::new(kind, call.body.0))
    }

    pub fn post_every<F>(
        this: impl Into<Shared<Self>>,
        period: Duration,
        f: F,
    ) -> Result<Timer, TimerError<F>>
    where
        F: FnMut() + Send + 'static,
    {
        if period.is_zero() {
            return Err(TimerError::new(TimerErrorKind::ZeroPeriod, f));
        }
        Self::schedule(this.into(), Repeating(f), period, Some(Nanos::new(period)))
            .map_err(|(kind, Repeating(f))| TimerError::new(kind, f))
    }

    fn schedule<W: Work>(
        this: Shared<Self>,
        work: W,
        delay: Duration,
        period: Option<Nanos>,
    ) -> Result<Timer, (TimerErrorKind, W)> {
        let mut job = Some(Job::new(work));
        this.hooks.wrap(&mut job, None);
        match this.add_timed(&mut job, delay, period) {
            Ok(id) => Ok(Timer {
                engine: erase!(this),
                id,
            }),
            Err(kind) => match job.map(|job| H::unwrap(job).downcast()) {
                Some(Ok(work)) => Err((kind, work)),
                _ => unreachable!("refused work keeps its closure"),
            },
        }
    }

    /// Takes the job out of `job`, unless it is refused.
    fn add_timed(
        &self,
        job: &mut Option<JobOf<B>>,
        delay: Duration,
        period: Option<Nanos>,
    ) -> Result<TimerId, TimerErrorKind> {
        let due = self.now() + delay;
        let added = self.change_timers(|state| {
            self.gate.check(false).map_err(|reason| match reason {
                RejectReason::NotStarted => TimerErrorKind::NotStarted,
                _ => TimerErrorKind::Stopped,
            })?;
            state
                .timers
                .add(job, due, period)
                .ok_or(TimerErrorKind::Full)
        });
        added.inspect_err(|_| {
            self.counters.add(Counter::Unqueued);
            self.counters.add(Counter::Rejected);
        })
    }

    /// The caller is the worker in `seat`. `before_booking` is called between a periodic run and
    /// the booking of the next. Returns the job of periodic work that was cancelled meanwhile.
    pub(super) fn run_due(
        &self,
        seat: &Seat<B::Platform>,
        due: Due<JobOf<B>>,
        before_booking: impl FnOnce(),
    ) -> Option<JobOf<B>> {
        match due {
            Due::Once(job) => self.run_timed(seat, |ending| job.end(ending)),
            Due::Periodic(mut job, repeat) => {
                self.run_timed(seat, |ending| job.repeat(ending));
                before_booking();
                let now = self.now();
                return self.change_timers(|state| state.timers.repeat(job, repeat, now));
            }
            Due::Cancelled(job) => return Some(job),
        }
        None
    }

    /// Cancels the timed work that a stop has ruled out.
    pub(super) fn cancel_ruled_out_timers(&self) {
        if TimersOf::<B>::ENABLED && !self.state.with(|state| state.timers.is_empty()) {
            self.removing(|| {
                while let Some(job) = self.change_timers(|state| state.timers.cancel_ruled_out()) {
                    self.dismiss_timed(job);
                }
            });
        }
    }

    /// Counts the run that was waiting, if one was, as submitted and cancelled.
    pub(super) fn dismiss_timed(&self, job: Option<JobOf<B>>) {
        if let Some(job) = job {
            self.counters.add(Counter::Unqueued);
            self.dismiss(job, Fate::CANCEL, None);
        }
    }
}
