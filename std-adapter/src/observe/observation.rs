//! What surrounds the run of one task.

use millpond_core::Priority;
use millpond_core::internal::Observer;

use super::span::{Span, Suspended};
use super::stopwatch::{Stopwatch, Timings};
use crate::job::Job;

#[inline]
pub(crate) fn wrap(job: &mut Option<Job>, timed: Option<(&Timings, Priority)>) {
    if timed.is_some() || Span::may_exist() {
        wrap_if_needed(job, timed);
    }
}

#[cold]
fn wrap_if_needed(job: &mut Option<Job>, timed: Option<(&Timings, Priority)>) {
    let stopwatch = timed.and_then(|(timings, priority)| timings.start(priority));
    let span = Span::current();
    if stopwatch.is_some() || span.is_some() {
        *job = job
            .take()
            .map(|job| job.observed(Observation { stopwatch, span }));
    }
}

pub(crate) fn unwrap(job: Job) -> Job {
    job.unobserved::<Observation>()
}

/// Calls `run`, which runs a task in the middle of another, as if the worker were between tasks.
#[inline]
pub(crate) fn apart(run: impl FnOnce()) {
    let _joiner = Span::may_exist().then(Suspended::new);
    run();
}

#[derive(Clone)]
struct Observation {
    stopwatch: Option<Stopwatch>,
    span: Option<Span>,
}

impl Observer for Observation {
    fn around(self, run: &mut dyn FnMut()) {
        let _entered = self.span.map(Span::enter);
        match &self.stopwatch {
            Some(stopwatch) => stopwatch.time(run),
            None => run(),
        }
    }
}
