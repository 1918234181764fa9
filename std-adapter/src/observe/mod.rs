//! Wraps a job to time it, or to run it in its submitter's span. Other jobs are left as they are.

#[cfg_attr(not(feature = "tracing"), path = "no_span.rs")]
mod span;
mod stopwatch;

use std::cell::Cell;

use millpond_core::internal::{Ending, Job, Limits, Observer, Work};

use self::span::{Entered, Span};
use self::stopwatch::Stopwatch;
pub(crate) use self::stopwatch::{TimedPool, Timings};
use crate::pool::Buffer;
use crate::{Instant, Priority};

#[inline]
pub(crate) fn wrap(job: &mut Option<Job<Buffer>>, timed: Option<(&Timings, Priority)>) {
    if timed.is_some() || Span::may_exist() {
        *job = job.take().map(|job| wrap_if_needed(job, timed));
    }
}

#[cold]
fn wrap_if_needed(job: Job<Buffer>, timed: Option<(&Timings, Priority)>) -> Job<Buffer> {
    let stopwatch = timed.and_then(|(timings, priority)| timings.start(priority));
    match (stopwatch, Span::current()) {
        (None, None) => job,
        (stopwatch, span) => Job::new(Observed {
            job,
            stopwatch,
            span,
        }),
    }
}

pub(crate) fn unwrap(job: Job<Buffer>) -> Job<Buffer> {
    job.downcast::<Observed>()
        .map_or_else(|job| job, |observed| observed.job)
}

struct Observed {
    job: Job<Buffer>,
    stopwatch: Option<Stopwatch>,
    span: Option<Span>,
}

impl Work for Observed {
    fn limits(&mut self) -> Option<&Limits> {
        self.job.limits()
    }

    fn end(self, ending: &Ending<'_>) {
        let run = Run::new(self.stopwatch, self.span);
        self.job.end(&run.observing(ending));
        // A task that never started still has its span, and closing one calls the subscriber.
        if let mut unused @ Some(_) = run.span.take() {
            ending.supervisor.contain(&mut || _ = unused.take());
        }
    }

    fn repeat(&mut self, ending: &Ending<'_>) {
        let mut span = None;
        ending
            .supervisor
            .contain(&mut || span.clone_from(&self.span));
        self.job.repeat(&Run::new(None, span).observing(ending));
    }
}

/// One run of an observed job.
struct Run {
    stopwatch: Option<Stopwatch>,
    started: Cell<Instant>,
    span: Cell<Option<Span>>,
    entered: Cell<Option<Entered>>,
}

impl Run {
    fn new(stopwatch: Option<Stopwatch>, span: Option<Span>) -> Self {
        Self {
            stopwatch,
            started: Cell::new(Instant::ZERO),
            span: Cell::new(span),
            entered: Cell::new(None),
        }
    }

    fn observing<'a>(&'a self, ending: &Ending<'a>) -> Ending<'a> {
        Ending {
            observer: Some(self),
            ..*ending
        }
    }
}

/// The subscriber comes last in both, since it may panic.
impl Observer for Run {
    fn starting(&self) {
        if let Some(stopwatch) = &self.stopwatch {
            self.started.set(stopwatch.now());
        }
        self.entered.set(self.span.take().map(Span::enter));
    }

    fn finished(&self) {
        if let Some(stopwatch) = &self.stopwatch {
            stopwatch.record(self.started.get());
        }
        self.entered.set(None);
    }
}
