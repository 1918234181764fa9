//! The pool, and what it does under overload. Each tenant's group inherits these settings.

use std::num::NonZeroUsize;
use std::time::Duration;

use millpond::{BuildError, RejectionPolicy, ThreadPool};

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

/// Starts a pool that sheds a request once it has waited for `max_wait`. It is a `ThreadPool`
/// because a `CpuPool` ignores priority.
///
/// # Errors
///
/// If the workers cannot be started.
pub fn build_pool_with(
    workers: NonZeroUsize,
    queue_per_worker: NonZeroUsize,
    max_wait: Duration,
) -> Result<ThreadPool, BuildError> {
    ThreadPool::builder()
        .thread_name("gzip")
        .thread_count(workers.get())
        .max_queue_size(queue_per_worker.get())
        // With `Reject`, a backlog of batch work would lock interactive requests out.
        .rejection_policy(RejectionPolicy::EvictLowest)
        .max_queue_delay(max_wait)
        // In arrival order, every answer under overload would take nearly `max_wait`.
        .adaptive_lifo(true)
        .build()
}
