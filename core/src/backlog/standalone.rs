//! A queue that belongs to no pool: what both public `TaskQueue`s are made of.

use super::lane::{Lane, Lanes};
use super::queue::{Item, Queue};
use crate::sync::const_fn;
use crate::{Priority, QueuePolicy, TaskId, TaskStatus};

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

impl<C: Send> Item for Tagged<C> {}

pub struct Standalone<Q> {
    queue: Q,
    order: QueuePolicy,
}

impl<C, Q: Queue<Item = Tagged<C>>> Standalone<Q> {
    const_fn! {
        pub fn new(queue: Q, order: QueuePolicy) -> Self {
            Self { queue, order }
        }
    }

    pub fn queue(&self) -> &Q {
        &self.queue
    }

    /// Returns the task, unchanged, if the queue is full.
    #[must_use]
    pub fn push(&self, mut task: Tagged<C>) -> Option<Tagged<C>> {
        let info = task.info;
        task.info.status = TaskStatus::Queued;
        let lane = Lane::new(self.order, info.priority, false);
        let mut task = Some(task);
        self.queue.push(&mut task, lane, || Ok(())).err()?;
        task.map(|task| Tagged { info, ..task })
    }

    pub fn pop(&self) -> Option<Tagged<C>> {
        let mut popped = None;
        self.queue.pop(self.order, Lanes::ALL, &mut popped, || ());
        Some(popped?.item)
    }

    pub fn peek(&self) -> Option<TaskInfo> {
        self.queue.peek(self.order, |task| task.info)
    }
}

impl<Q: Queue> core::fmt::Debug for Standalone<Q> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("TaskQueue")
            .field("policy", &self.order)
            .field("len", &self.queue.len())
            .field("max_size", &self.queue.bound())
            .finish()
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

/// Gives a queue type, which wraps a [`Standalone`] as `.0`, its accessors and their docs.
#[doc(hidden)]
#[macro_export]
macro_rules! __task_queue_methods {
    () => {
        /// Describes the task that [`pop`](Self::pop) would take.
        pub fn peek(&self) -> Option<$crate::TaskInfo> {
            self.0.peek()
        }

        /// How many tasks are queued.
        #[doc(alias = "size")]
        pub fn len(&self) -> usize {
            $crate::internal::Queue::len(self.0.queue())
        }

        /// Whether no task is queued.
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        /// Whether a push would be refused.
        pub fn is_full(&self) -> bool {
            $crate::internal::Queue::is_full(self.0.queue())
        }

        /// Whether there is a bound.
        #[doc(alias = "bounded")]
        pub fn is_bounded(&self) -> bool {
            self.max_size() != 0
        }

        /// The bound, or 0 if there is none.
        pub fn max_size(&self) -> usize {
            $crate::internal::Queue::bound(self.0.queue())
        }

        /// Changes the bound, as if it had been given to [`new`](Self::new). Shrinking keeps what
        /// is queued, and refuses more until the length is below the new bound.
        pub fn set_max_size(&self, max_size: usize) {
            $crate::internal::Queue::set_bound(self.0.queue(), max_size);
        }
    };
}
