//! A queue that belongs to no pool: what both public `TaskQueue`s are made of.

use super::{Arrival, Bin, Lane, Lanes, Level, Perishable, Queue, Storage};
use crate::sync::const_fn;
use crate::{Lock, Priority, QueuePolicy, TaskId, TaskStatus};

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

impl<C> Perishable for Tagged<C> {}

pub struct Standalone<L, S: Storage> {
    queue: Queue<L, S>,
    order: QueuePolicy,
}

impl<L: Lock, C, S: Storage<Item = Tagged<C>>> Standalone<L, S> {
    const_fn! {
        pub fn new(bound: usize, order: QueuePolicy) -> Self {
            Self { queue: Queue::new(bound), order }
        }
    }

    /// Returns the task, unchanged, if the queue is full.
    #[must_use]
    pub fn push(&self, mut task: Tagged<C>) -> Option<Tagged<C>> {
        let info = task.info;
        task.info.status = TaskStatus::Queued;
        let arrival = Arrival {
            lane: Lane::new(self.order, info.priority, false),
            has_limits: false,
        };
        let mut task = Some(task);
        self.queue.push(&mut task, arrival, || Ok(())).err()?;
        task.map(|task| Tagged { info, ..task })
    }

    pub fn pop(&self) -> Option<Tagged<C>> {
        let mut popped = None;
        self.queue
            .pop(self.order, Lanes::ALL, Level::LOWEST, &mut popped, || ());
        Some(popped?.item)
    }

    pub fn peek(&self) -> Option<TaskInfo> {
        self.queue.peek(self.order, |task| task.info)
    }

    /// Drops what is queued now, a `B` at a time, and returns how many.
    pub fn clear<B: Bin<Tagged<C>> + Default + IntoIterator>(&self) -> usize {
        let end = self.queue.accepted();
        let mut cleared = 0;
        loop {
            let mut bin = B::default();
            let flow = self.queue.extract_before(end, &mut bin);
            cleared += bin.into_iter().count();
            if flow.is_continue() {
                return cleared;
            }
        }
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn is_full(&self) -> bool {
        self.queue.is_full()
    }

    pub fn bound(&self) -> usize {
        self.queue.bound()
    }

    pub fn set_bound(&self, bound: usize) {
        self.queue.set_bound(bound);
    }
}

impl<L: Lock, C, S: Storage<Item = Tagged<C>>> core::fmt::Debug for Standalone<L, S> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("TaskQueue")
            .field("policy", &self.order)
            .field("len", &self.len())
            .field("max_size", &self.bound())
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
            self.0.len()
        }

        /// Whether no task is queued.
        pub fn is_empty(&self) -> bool {
            self.0.is_empty()
        }

        /// Whether a push would be refused.
        pub fn is_full(&self) -> bool {
            self.0.is_full()
        }

        /// Whether there is a bound.
        #[doc(alias = "bounded")]
        pub fn is_bounded(&self) -> bool {
            self.max_size() != 0
        }

        /// The bound, or 0 if there is none.
        pub fn max_size(&self) -> usize {
            self.0.bound()
        }

        /// Changes the bound, as if it had been given to [`new`](Self::new). Shrinking keeps what
        /// is queued, and refuses more until the length is below the new bound.
        pub fn set_max_size(&self, max_size: usize) {
            self.0.set_bound(max_size);
        }
    };
}
