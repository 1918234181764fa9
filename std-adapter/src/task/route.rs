//! Where a task waits, and as what.

use crate::queue::Lane;
use crate::{Priority, QueuePolicy};

#[derive(Clone, Copy)]
pub(crate) struct Route {
    /// The worker's queue that took it, unless it is in a group.
    pub(crate) queue: u16,
    pub(crate) lane: Lane,
    pub(crate) priority: Priority,
    pub(crate) is_future: bool,
}

impl Route {
    /// For a closure that is not pinned, in a queue that has this `order`.
    pub(crate) fn new(order: QueuePolicy, priority: Priority) -> Self {
        Self {
            queue: 0,
            lane: Lane::new(order, priority, false),
            priority,
            is_future: false,
        }
    }
}
