//! What both public `TaskQueue`s know about a task.

use crate::{Priority, TaskId, TaskStatus};

/// A copy of what is known about a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct TaskInfo {
    /// The id it was made with.
    pub id: TaskId,
    /// Its priority.
    pub priority: Priority,
    /// `Created`, or `Queued` once a queue has accepted it.
    pub status: TaskStatus,
}

/// A closure, in whatever form its queue stores it, and what is known about it.
pub struct Tagged<C> {
    pub info: TaskInfo,
    pub closure: C,
}

impl<C> Tagged<C> {
    pub fn new(id: TaskId, closure: C) -> Self {
        let info = TaskInfo {
            id,
            priority: Priority::Normal,
            status: TaskStatus::Created,
        };
        Self { info, closure }
    }
}

/// Gives a task type, which wraps a [`Tagged`] as `.0`, its accessors and their docs.
#[doc(hidden)]
#[macro_export]
macro_rules! __task_methods {
    () => {
        /// Sets the priority.
        #[must_use]
        pub fn with_priority(mut self, priority: $crate::Priority) -> Self {
            self.0.info.priority = priority;
            self
        }

        /// The id it was made with.
        pub fn id(&self) -> $crate::TaskId {
            self.0.info.id
        }

        /// Its priority.
        pub fn priority(&self) -> $crate::Priority {
            self.0.info.priority
        }

        /// `Created`, or `Queued` once a queue has accepted it.
        pub fn status(&self) -> $crate::TaskStatus {
            self.0.info.status
        }
    };
}
