//! The pool of `service.toml`, in other sizes.

use std::num::NonZeroUsize;
use std::time::Duration;

use millpond::{BuildError, ThreadPool};

use crate::Config;

/// As [`build_pool_with`], for requests that may wait for any time.
///
/// # Errors
///
/// If the workers cannot be started.
pub fn build_pool(
    workers: NonZeroUsize,
    queue_per_worker: NonZeroUsize,
) -> Result<ThreadPool, BuildError> {
    build_pool_with(workers, queue_per_worker, Duration::MAX)
}

/// Starts a pool that sheds a request once it has waited for `max_wait`.
///
/// # Errors
///
/// If the workers cannot be started.
pub fn build_pool_with(
    workers: NonZeroUsize,
    queue_per_worker: NonZeroUsize,
    max_wait: Duration,
) -> Result<ThreadPool, BuildError> {
    (Config::default().pool)
        .thread_count(workers.get())
        .max_queue_size(queue_per_worker.get())
        .max_queue_delay(max_wait)
        .build()
}
