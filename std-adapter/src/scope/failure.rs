//! Which of several failures a caller is given.

use crate::TaskError;

/// Keeps the first panic, or else the first failure.
#[derive(Default)]
pub(crate) struct Failure {
    stamped: u64,
    kept: Option<Stamped>,
}

/// A failure, and when it happened.
pub(super) struct Stamped {
    order: u64,
    pub(super) error: TaskError,
}

impl Failure {
    /// Returns the one that lost, if any.
    pub(crate) fn note(&mut self, error: TaskError) -> Option<TaskError> {
        let stamped = self.stamp(error);
        self.note_stamped(stamped)
    }

    /// For one that may be noted later.
    pub(super) fn stamp(&mut self, error: TaskError) -> Stamped {
        self.stamped += 1;
        let order = self.stamped;
        Stamped { order, error }
    }

    pub(super) fn note_stamped(&mut self, new: Stamped) -> Option<TaskError> {
        let rank = |it: &Stamped| (!matches!(it.error, TaskError::Panicked(_)), it.order);
        match &self.kept {
            Some(kept) if rank(kept) < rank(&new) => Some(new.error),
            _ => self.kept.replace(new).map(|lost| lost.error),
        }
    }

    pub(crate) fn take(&mut self) -> Option<TaskError> {
        self.kept.take().map(|kept| kept.error)
    }
}
