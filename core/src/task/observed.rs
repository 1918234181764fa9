//! Jobs that something watches: a stopwatch, say, or a span.

use core::any::Any;
use core::cell::Cell;

use super::ending::{AnyObserver, Ending, Notice};
use super::job::{Job, Work};
use super::limits::Limits;
use crate::{Instant, TaskId, TaskStatus};

/// Is told how a task ends, before its handle is. Periodic work gets a clone for each run.
///
/// It is lent the `engine` that ends the task, so it need hold no reference to it. Every method but
/// `waiting_since`, and `clone` and `drop` too, may run user code and panic.
pub trait Observer: Clone + Send + 'static {
    /// When the task was handed over, if that was noted. It is asked under a queue's lock.
    fn waiting_since(&self) -> Option<Instant>;

    /// Calls `run`, which runs the task's closure, gives the outcome, and does not unwind.
    fn around(self, engine: &dyn Any, id: TaskId, run: &mut dyn FnMut() -> TaskStatus);

    /// The closure has been dropped unrun.
    fn never_ran(&self, engine: &dyn Any, outcome: TaskStatus);
}

impl<O: Observer> AnyObserver for Cell<Option<O>> {
    fn around(&self, engine: &dyn Any, id: TaskId, run: &mut dyn FnMut() -> TaskStatus) {
        if let Some(observer) = self.take() {
            observer.around(engine, id, run);
        }
    }

    fn never_ran(&self, engine: &dyn Any, outcome: TaskStatus) {
        if let Some(observer) = self.take() {
            observer.never_ran(engine, outcome);
            self.set(Some(observer));
        }
    }
}

impl<B: 'static> Job<B> {
    pub fn observed(self, observer: impl Observer) -> Self {
        Self::new(Observed {
            job: self,
            observer,
        })
    }

    /// Undoes [`observed`](Self::observed), if that was done with an `O`.
    pub fn unobserved<O: Observer>(self) -> (Self, Option<O>) {
        match self.downcast::<Observed<B, O>>() {
            Ok(Observed { job, observer }) => (job, Some(observer)),
            Err(job) => (job, None),
        }
    }
}

struct Observed<B, O> {
    job: Job<B>,
    observer: O,
}

impl<B: 'static, O: Observer> Work for Observed<B, O> {
    const MAY_HAVE_LIMITS: bool = true;

    fn limits(&mut self) -> Option<&Limits> {
        self.job.limits()
    }

    fn waiting_since(&mut self) -> Option<Instant> {
        self.observer.waiting_since()
    }

    fn notice(&mut self) -> Option<Notice> {
        self.job.notice()
    }

    fn end(self, ending: &Ending<'_>) {
        observe(Some(self.observer), ending, |ending| self.job.end(ending));
    }

    fn repeat(&mut self, ending: &Ending<'_>) {
        let mut observer = None;
        (ending.supervisor).contain(&mut || observer = Some(self.observer.clone()));
        observe(observer, ending, |ending| self.job.repeat(ending));
    }
}

fn observe(observer: Option<impl Observer>, ending: &Ending<'_>, end: impl FnOnce(&Ending<'_>)) {
    let observer = Cell::new(observer);
    end(&Ending {
        around: Some(&observer),
        ..*ending
    });
    if let mut unused @ Some(_) = observer.take() {
        ending.supervisor.contain(&mut || unused = None);
    }
}
