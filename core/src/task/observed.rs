//! Jobs that something watches: a stopwatch, say, or a span.

use core::cell::Cell;

use super::ending::{Ending, Notice};
use super::job::{Job, Work};
use super::limits::Limits;

/// Surrounds the run of a task. Periodic work gets a clone for each run.
///
/// Every method, `clone` and `drop` too, may run user code and panic.
pub trait Observer: Clone + Send + 'static {
    /// Calls `run`, which runs the task's closure and does not unwind.
    fn around(self, run: &mut dyn FnMut());
}

impl<B: 'static> Job<B> {
    pub fn observed(self, observer: impl Observer) -> Self {
        Self::new(Observed {
            job: self,
            observer,
        })
    }

    /// Undoes [`observed`](Self::observed), if that was done with an `O`.
    pub fn unobserved<O: Observer>(self) -> Self {
        (self.downcast::<Observed<B, O>>()).map_or_else(|job| job, |observed| observed.job)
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
    let around = |run: &mut dyn FnMut()| {
        if let Some(observer) = observer.take() {
            observer.around(run);
        }
    };
    end(&Ending {
        around: Some(&around),
        ..*ending
    });
    if let mut unused @ Some(_) = observer.take() {
        ending.supervisor.contain(&mut || unused = None);
    }
}
