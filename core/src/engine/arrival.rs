//! A task on its way in.

use crate::backlog::{Backlog, Group, Route};
use crate::task::Job;
use crate::{Instant, Platform, Priority};

/// Where a task is handed in.
pub struct Target<'a, P: Platform> {
    pub group: Option<&'a Group<P>>,
    /// Whether it is a scope's, and so part of work that has begun.
    pub is_scoped: bool,
}

impl<P: Platform> Clone for Target<'_, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: Platform> Copy for Target<'_, P> {}

impl<P: Platform> Target<'_, P> {
    pub const POOL: Self = Self {
        group: None,
        is_scoped: false,
    };
}

pub(super) struct Request<'a, B: Backlog> {
    /// Taken by the queue that accepts it.
    pub(super) job: Option<Job<B::Buffer>>,
    pub(super) target: Target<'a, B::Platform>,
    pub(super) route: Route,
    pub(super) priority: Priority,
    pub(super) deadline: Instant,
    /// False if it has no limits and no group, and is not allowed in after a stop.
    pub(super) needs_checks: bool,
    /// Whether the deadline has just been set in the future, so that its first check needs no clock.
    pub(super) is_fresh: bool,
    pub(super) allow_after_stop: bool,
    #[cfg(feature = "alloc")]
    pub(super) label: Option<&'static str>,
}
