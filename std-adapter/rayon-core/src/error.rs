//! Why a pool was not built.

use std::error::Error;
use std::{fmt, io};

/// Why a [`ThreadPoolBuilder`](crate::ThreadPoolBuilder) gave no pool.
#[derive(Debug)]
pub struct ThreadPoolBuildError(pub(crate) Cause);

#[derive(Debug)]
pub(crate) enum Cause {
    HasGlobalPool,
    UseCurrentThread,
    Spawn(io::Error),
}

impl fmt::Display for ThreadPoolBuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            // Programs compare this text with rayon's, since the error has no kind to match on.
            Cause::HasGlobalPool => {
                f.write_str("The global thread pool has already been initialized.")
            }
            Cause::UseCurrentThread => {
                f.write_str("`use_current_thread` is not supported: a Millpond worker needs a thread of its own")
            }
            Cause::Spawn(error) => error.fmt(f),
        }
    }
}

impl Error for ThreadPoolBuildError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match &self.0 {
            Cause::Spawn(error) => Some(error),
            _ => None,
        }
    }
}
