//! Which of several failures a caller is given.

use crate::TaskError;

/// Keeps the first panic, or else the first failure.
#[derive(Default)]
pub(crate) struct Failure(Option<(u32, TaskError)>);

impl Failure {
    /// For one that has just happened. Returns the one that lost, if any.
    pub(crate) fn note(&mut self, error: TaskError) -> Option<TaskError> {
        let number = self.0.as_ref().map_or(0, |kept| kept.0.wrapping_add(1));
        self.note_numbered(number, error)
    }

    /// Failures are numbered, with wrapping, in the order in which they happened.
    pub(super) fn note_numbered(&mut self, number: u32, error: TaskError) -> Option<TaskError> {
        let is_panic = |error: &TaskError| matches!(error, TaskError::Panicked(_));
        let wins = self.0.as_ref().is_none_or(|(kept_number, kept)| {
            if is_panic(&error) == is_panic(kept) {
                number.wrapping_sub(*kept_number).cast_signed() < 0
            } else {
                is_panic(&error)
            }
        });
        if wins {
            self.0.replace((number, error)).map(|loser| loser.1)
        } else {
            Some(error)
        }
    }

    pub(crate) fn take(&mut self) -> Option<TaskError> {
        self.0.take().map(|kept| kept.1)
    }
}
