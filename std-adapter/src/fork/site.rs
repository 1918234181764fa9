//! What a board needs of its pool and its thread, whatever their platform.

use std::task::Waker;
use std::time::Duration;

use crate::backlog::Footing;
use crate::job::Job;

/// It does not keep its pool in being.
pub(crate) trait Site: Send + Sync {
    /// The same pool, and the calling thread.
    fn here(&self) -> Box<dyn Site>;

    /// Queues an invitation, unless the pool or the group has gone.
    fn invite(&self, footing: Footing, job: Job) -> bool;

    /// Has a worker wake `waker` after `delay`, unless the pool has closed.
    fn remind(&self, delay: Duration, waker: Waker);

    fn pause(&self, duration: Duration);

    /// Blocks its thread, which must be the caller, unless `is_roused` soon. It may return early.
    fn park(&self, is_roused: &dyn Fn() -> bool, timeout: Option<Duration>);

    fn unpark(&self);
}
