//! The ways of handing timed work over.

use core::time::Duration;

#[cfg(feature = "std")]
use super::group_timer::{InGroup, Lease, Tracker};
use super::hooks::Hooks;
use super::parts::{Engine, JobOf};
use crate::backlog::{Backlog, QueueId};
use crate::shared::{Shared, erase};
use crate::task::{Call, Job, MaybeLimits, Repeating, Work};
use crate::time::Nanos;
use crate::timer::CancelTimer;
use crate::{TaskStatus, Timer, TimerError, TimerErrorKind};

type Canceller = Option<Shared<dyn CancelTimer>>;

/// What timed work takes from whoever hands it over: `()`, or on a host a token, a group and a
/// label.
pub trait TimerTerms<B: Backlog, H> {
    type Limits: MaybeLimits;

    fn limits(&self) -> Self::Limits;

    fn group(&self) -> Option<QueueId> {
        None
    }

    fn label(&self) -> Option<&'static str> {
        None
    }

    /// Also gives what can cancel the job, if the engine alone cannot.
    fn wrap(self, _engine: &Shared<Engine<B, H>>, _job: &mut Option<JobOf<B>>) -> Canceller
    where
        Self: Sized,
    {
        None
    }

    fn unwrap(job: JobOf<B>) -> JobOf<B> {
        job
    }
}

impl<B: Backlog, H> TimerTerms<B, H> for () {
    type Limits = ();

    fn limits(&self) {}
}

#[cfg(feature = "std")]
impl<B: Backlog, H: Hooks<B>> TimerTerms<B, H>
    for (
        Option<crate::CancelToken>,
        Option<Lease<B::Platform>>,
        Option<&'static str>,
    )
{
    type Limits = crate::task::Limits;

    fn limits(&self) -> Self::Limits {
        Self::Limits::of_token(self.0.clone())
    }

    fn group(&self) -> Option<QueueId> {
        self.1.as_deref().map(|lease| lease.as_ref().id())
    }

    fn label(&self) -> Option<&'static str> {
        self.2
    }

    fn wrap(self, engine: &Shared<Engine<B, H>>, job: &mut Option<JobOf<B>>) -> Canceller {
        let (group, tracker) = (self.1?, Tracker::new(engine.clone()));
        *job = Some(Job::new(InGroup {
            job: job.take()?,
            group,
            tracker: tracker.clone(),
            tick: None,
        }));
        Some(Shared::Counted(tracker))
    }

    fn unwrap(job: JobOf<B>) -> JobOf<B> {
        job.downcast::<InGroup<B, H>>()
            .map_or_else(|job| job, |work| work.job)
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    pub fn post_after<F>(
        this: impl Into<Shared<Self>>,
        terms: impl TimerTerms<B, H>,
        delay: Duration,
        f: F,
    ) -> Result<Timer, TimerError<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let work = Call::posted(f, terms.limits());
        Self::schedule(this.into(), terms, work, delay, None)
            .map_err(|(kind, call)| TimerError::new(kind, call.body.0))
    }

    pub fn post_every<F>(
        this: impl Into<Shared<Self>>,
        terms: impl TimerTerms<B, H>,
        period: Duration,
        f: F,
    ) -> Result<Timer, TimerError<F>>
    where
        F: FnMut() + Send + 'static,
    {
        if period.is_zero() {
            return Err(TimerError::new(TimerErrorKind::ZeroPeriod, f));
        }
        let work = Repeating(f, terms.limits());
        Self::schedule(this.into(), terms, work, period, Some(Nanos::new(period)))
            .map_err(|(kind, Repeating(f, _))| TimerError::new(kind, f))
    }

    fn schedule<W: Work, T: TimerTerms<B, H>>(
        this: Shared<Self>,
        terms: T,
        work: W,
        delay: Duration,
        period: Option<Nanos>,
    ) -> Result<Timer, (TimerErrorKind, W)> {
        this.expect_clock_duties();
        let mut job = Some(Job::new(work));
        let (label, group) = (terms.label(), terms.group());
        this.hooks
            .wrap(&mut job, &this.platform, None, label, group);
        let canceller = terms.wrap(&this, &mut job);
        match this.add_timed(&mut job, delay, period) {
            Ok(id) => Ok(Timer {
                engine: canceller.unwrap_or(erase!(this)),
                id,
            }),
            Err(kind) => {
                let job = job.map(|job| this.unwrap_refused(T::unwrap(job), TaskStatus::Rejected));
                match job.map(Job::downcast) {
                    Some(Ok(work)) => Err((kind, work)),
                    _ => unreachable!("refused work keeps its closure"),
                }
            }
        }
    }
}
