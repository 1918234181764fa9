//! How a pipeline fails.

use std::error::Error;
use std::fmt;

use crate::TaskError;

/// Why a [`Pipeline`](crate::Pipeline) stopped before the end of its input.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub enum PipelineError<E> {
    /// The sink returned this.
    Sink(E),
    /// The input, the map or the sink panicked, or the pool would not go on with the work.
    Task(TaskError),
}

impl<E: fmt::Display> fmt::Display for PipelineError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sink(error) => error.fmt(f),
            Self::Task(error) => error.fmt(f),
        }
    }
}

impl<E: Error> Error for PipelineError<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Sink(error) => error.source(),
            Self::Task(error) => error.source(),
        }
    }
}
