//! Timed work: adding it, running it, and cancelling it.

use core::time::Duration;

use super::hooks::Hooks;
use super::local::{Search, Seat};
use super::parts::{Engine, JobOf, TimersOf};
use crate::backlog::Backlog;
use crate::state::{Counter, Due, Repeat, TimerId};
use crate::task::{Fate, Limits};
use crate::time::Nanos;
use crate::timer::CancelTimer;
use crate::{RejectReason, TimerErrorKind};

impl<B: Backlog, H: Hooks<B>> CancelTimer for Engine<B, H> {
    fn cancel_timer(&self, id: TimerId) -> bool {
        self.removing(|| {
            let cancelled = self.change_timers(|state| state.timers.cancel(id));
            cancelled.map(|job| self.dismiss_timed(job)).is_some()
        })
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Takes the job out of `job`, unless it is refused.
    pub(super) fn add_timed(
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

    /// The caller is the worker in `seat`.
    pub(super) fn run_due(
        &self,
        seat: &Seat<B::Platform>,
        search: &mut Search,
        due: Due<JobOf<B>>,
    ) {
        match due {
            Due::Once(job) => self.run_timed(seat, |ending| job.end(ending)),
            Due::Periodic(mut job, tick) => {
                if job.limits().is_some_and(Limits::is_cancelled) {
                    self.change_timers(|state| state.timers.cancel(tick.id()));
                    return self.dismiss_timed(Some(job));
                }
                self.run_timed(seat, |ending| job.repeat(ending));
                // As a searcher, this worker will watch the next tick unless it finds other work.
                self.start_searching(search);
                if let cancelled @ Some(_) = self.book_next_tick(job, tick) {
                    self.stop_searching(search);
                    self.dismiss_timed(cancelled);
                }
            }
            Due::Cancelled(job) => self.dismiss_timed(Some(job)),
        }
    }

    /// Returns `job` if it was cancelled while it ran.
    pub(super) fn book_next_tick(&self, job: JobOf<B>, last: Repeat) -> Option<JobOf<B>> {
        let next = last.next_after(self.now());
        self.change_timers(|state| state.timers.repeat(job, next))
    }

    /// Cancels the timed work that a stop has ruled out.
    pub(super) fn cancel_ruled_out_timers(&self) {
        if TimersOf::<B>::ENABLED && !self.state.with(|state| state.timers.is_empty()) {
            self.removing(|| {
                let cancel = |step| self.change_timers(|state| state.timers.cancel_ruled_out(step));
                (0..)
                    .map_while(cancel)
                    .for_each(|job| self.dismiss_timed(job));
            });
        }
    }

    /// Counts the run that was waiting, if one was, as submitted and cancelled.
    pub(super) fn dismiss_timed(&self, job: Option<JobOf<B>>) {
        if let Some(job) = job {
            self.counters.add(Counter::Unqueued);
            self.refuse(job, Fate::CANCEL, None, None);
        }
    }
}
