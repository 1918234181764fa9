//! Jobs that will wait only so long.

use super::ending::{Ending, Fate, Notice};
use super::job::{Job, Work};
use super::limits::Limits;
use crate::Instant;

impl<B: 'static> Job<B> {
    /// Makes it expire unless it has started `by` then, and count as behind from `behind_at`. Once it
    /// runs, neither matters.
    pub(crate) fn patient(mut self, by: Instant, behind_at: Instant) -> Self {
        let mut while_waiting = Limits::of_token(self.limits().and_then(Limits::token).cloned());
        while_waiting.deadline = by;
        Self::new(Patient {
            job: self,
            while_waiting,
            behind_at,
        })
    }

    /// Undoes [`patient`](Self::patient), if that was done.
    pub(crate) fn impatient(self) -> Self {
        self.downcast::<Patient<B>>()
            .map_or_else(|job| job, |patient| patient.job)
    }
}

struct Patient<B> {
    job: Job<B>,
    while_waiting: Limits,
    behind_at: Instant,
}

impl<B: 'static> Work for Patient<B> {
    const MAY_HAVE_LIMITS: bool = true;

    fn limits(&mut self) -> Option<&Limits> {
        Some(&self.while_waiting)
    }

    fn behind_at(&mut self) -> Instant {
        self.behind_at
    }

    fn waiting_since(&mut self) -> Option<Instant> {
        self.job.waiting_since()
    }

    fn notice(&mut self) -> Option<Notice> {
        self.job.notice()
    }

    fn end(self, ending: &Ending<'_>) {
        let is_late = || {
            self.while_waiting
                .deadline()
                .has_passed(|| ending.supervisor.now())
        };
        let fate = if ending.fate == Fate::Run && is_late() {
            Fate::EXPIRE
        } else {
            ending.fate
        };
        self.job.end(&Ending { fate, ..*ending });
    }
}
