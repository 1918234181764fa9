//! What surrounds the run of one task.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use millpond_core::internal::Observer;
use millpond_core::{Instant, TaskId, TaskStatus};

use super::monitor::{Monitor, MonitoredPool, Submission};
use super::span::{Span, Suspended};
use crate::job::Job;
use crate::platform::checked;

/// `submission` is called only if the pool, an `M`, has a monitor, and `name` only in a run of the mock.
#[inline(always)]
pub(crate) fn wrap<M: MonitoredPool>(
    job: &mut Option<Job>,
    monitor: Option<&Monitor>,
    home: &checked::Home,
    submission: impl FnOnce() -> Submission,
    name: impl FnOnce(&checked::Task),
) {
    if monitor.is_some() || Span::may_exist() || checked::is_possible() {
        home.expect_caller();
        wrap_if_needed::<M>(job, monitor.map(|_| submission()), name);
    }
}

#[cold]
fn wrap_if_needed<M: MonitoredPool>(
    job: &mut Option<Job>,
    submission: Option<Submission>,
    name: impl FnOnce(&checked::Task),
) {
    let checked = checked::Task::new(|| job.as_mut()?.notice()?.address()).inspect(name);
    if let Some(observation) = Observation::<M>::if_needed(submission, checked) {
        *job = job.take().map(|job| job.observed(observation));
    }
}

pub(crate) fn unwrap<M: MonitoredPool>(job: Job) -> Job {
    job.unobserved::<Observation<M>>().0
}

/// As [`unwrap`], for a job whose refusal has been counted as `outcome`.
pub(crate) fn unwrap_refused<M: MonitoredPool>(
    job: Job,
    pool: impl FnOnce() -> Option<Arc<M>>,
    outcome: TaskStatus,
) -> Job {
    let (job, observation) = job.unobserved::<Observation<M>>();
    if let Some(observation) = observation
        && let Some(pool) = pool()
    {
        observation.never_ran(&*pool, outcome);
    }
    job
}

/// Calls `run`, which runs a task in the middle of another, as if the worker were between tasks.
#[inline]
pub(crate) fn apart(run: impl FnOnce()) {
    let _joiner = Span::may_exist().then(Suspended::new);
    run();
}

/// What surrounds each poll of a future, which its pool's monitor takes for a run of its own.
pub(crate) struct PollObserver<M>(Observation<M>);

impl<M: MonitoredPool> PollObserver<M> {
    /// As for [`wrap`]. `None` if there is nothing to observe.
    #[inline]
    pub(crate) fn new(
        pool: &M,
        checked: Option<checked::Task>,
        submission: impl FnOnce() -> Submission,
    ) -> Option<Box<Self>> {
        let submission = pool.monitor().map(|_| submission());
        Observation::if_needed(submission, checked).map(|it| Box::new(Self(it)))
    }

    /// The next poll has been waiting since `at`.
    pub(crate) fn woken(&mut self, at: Instant) {
        self.0.submission.iter_mut().for_each(|it| it.at = at);
    }

    pub(crate) fn around(&self, pool: &M, id: TaskId, poll: &mut dyn FnMut() -> TaskStatus) {
        self.0.clone().around(pool, id, poll);
    }

    /// The future has been dropped between polls.
    pub(crate) fn dropped(&self, pool: &M, outcome: TaskStatus) {
        self.0.never_ran(pool, outcome);
    }
}

struct Observation<M> {
    submission: Option<Submission>,
    span: Option<Span>,
    checked: Option<checked::Task>,
    pool: PhantomData<fn(&M)>,
}

impl<M> Clone for Observation<M> {
    fn clone(&self) -> Self {
        Self {
            span: self.span.clone(),
            checked: self.checked.clone(),
            ..*self
        }
    }
}

impl<M: MonitoredPool> Observation<M> {
    #[inline]
    fn if_needed(submission: Option<Submission>, checked: Option<checked::Task>) -> Option<Self> {
        let span = Span::may_exist().then(Span::current).flatten();
        (submission.is_some() || span.is_some() || checked.is_some()).then_some(Self {
            submission,
            span,
            checked,
            pool: PhantomData,
        })
    }

    fn monitored<'a>(&self, engine: &'a dyn Any) -> Option<(&'a M, &'a Monitor, Submission)> {
        let pool = engine.downcast_ref::<M>()?;
        Some((pool, pool.monitor()?, self.submission?))
    }
}

impl<M: MonitoredPool> Observer for Observation<M> {
    fn waiting_since(&self) -> Option<Instant> {
        self.submission?.waiting_since()
    }

    fn around(self, engine: &dyn Any, id: TaskId, run: &mut dyn FnMut() -> TaskStatus) {
        let monitored = self.monitored(engine);
        let _entered = self.span.map(Span::enter);
        let mut run = || match monitored {
            Some((pool, monitor, task)) => monitor.time(pool, &task, id, run),
            None => _ = run(),
        };
        match &self.checked {
            Some(task) => task.run(run),
            None => run(),
        }
    }

    fn never_ran(&self, engine: &dyn Any, outcome: TaskStatus) {
        if let Some((pool, monitor, task)) = self.monitored(engine) {
            monitor.never_ran(pool, &task, outcome);
        }
    }
}
