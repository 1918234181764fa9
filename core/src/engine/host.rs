//! What differs between the static scheduler and the hosted pools.

use super::{Agenda, Engine, WorkerIndex, WorkerState};
use crate::queue::{Bin, Storage};
use crate::task::Job;
use crate::time::Nanos;
use crate::{Panic, Platform, Priority, QueuePolicy, RejectionPolicy, SchedulingPolicy, WorkerId};

/// The memory an engine lives in, and the hooks it calls.
pub trait Host: Sized + Send + Sync + 'static {
    type Platform: Platform;
    /// Gives a job its size and alignment.
    type Buffer: 'static;
    type Storage: Storage<Item = Job<Self::Buffer>>;
    type Agenda: Agenda<Job<Self::Buffer>>;
    type Workers: AsRef<[WorkerState<Self>]> + Send + Sync;
    type Bin<T>: Bin<T> + Default + IntoIterator<Item = T>;

    /// The first thing a worker does. It may run user code, as may the next two.
    fn on_thread_start(&self, worker: WorkerId);
    fn on_thread_stop(&self, worker: WorkerId);
    fn on_panic(&self, panic: Panic);

    /// Which of `engine`'s workers is calling, if any.
    fn current_worker(engine: &Engine<Self>) -> Option<WorkerId>;

    /// Picks a queue for a task that any worker may run. `shortest` leans towards the queue given,
    /// and reads every queue's length; a host with thread-local storage can mostly avoid that.
    #[inline]
    fn suggest_queue(
        &self,
        shortest: impl FnOnce(Option<WorkerIndex>) -> WorkerIndex,
    ) -> WorkerIndex {
        shortest(None)
    }

    /// The suggested queue was full, and `queue` had room.
    fn spilled_to(&self, _queue: WorkerIndex) {}

    /// May wrap a job on its way in, to observe it. In place, so that others are not copied.
    #[inline]
    fn wrap(_engine: &Engine<Self>, _job: &mut Option<Job<Self::Buffer>>, _priority: Priority) {}

    /// As [`wrap`](Self::wrap), for timed work, which waits in no queue and may be repeated.
    #[inline]
    fn wrap_timed(_engine: &Engine<Self>, _job: &mut Option<Job<Self::Buffer>>) {}

    /// Undoes either wrapping, for a job that is being handed back.
    #[inline]
    fn unwrap(job: Job<Self::Buffer>) -> Job<Self::Buffer> {
        job
    }
}

/// How queues and workers are related.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Topology {
    /// A queue for each worker, and any worker may take an unpinned task.
    Sharing,
    /// A queue for each worker, and every task stays where it was put.
    Isolated,
    /// All workers take from the first worker's queue.
    OneQueue,
}

impl Topology {
    pub const fn with_sharing(work_sharing: bool) -> Self {
        if work_sharing {
            Self::Sharing
        } else {
            Self::Isolated
        }
    }
}

/// The choices that are fixed for an engine's life.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Policies {
    pub order: QueuePolicy,
    pub scheduling: SchedulingPolicy,
    pub rejection: RejectionPolicy,
    pub topology: Topology,
    pub default_priority: Priority,
    pub drain_on_shutdown: bool,
    pub(crate) default_run_budget: Nanos,
}

impl Policies {
    pub const DEFAULT: Self = Self {
        order: QueuePolicy::Priority,
        scheduling: SchedulingPolicy::AffinityThenLeastLoaded,
        rejection: RejectionPolicy::Reject,
        topology: Topology::Sharing,
        default_priority: Priority::Normal,
        drain_on_shutdown: true,
        default_run_budget: Nanos::FOR_EVER,
    };

    pub const fn set_default_run_budget(&mut self, budget: core::time::Duration) {
        self.default_run_budget = Nanos::new(budget);
    }
}
