//! Counting what happens to tasks, and adding it up.

use super::{Engine, Host, WorkerIndex, WorkerState};
use crate::sync::atomic::Ordering::Acquire;
use crate::sync::const_fn;
use crate::{Lock, Metrics, TaskStatus};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Counter {
    Completed,
    Panicked,
    Cancelled,
    Expired,
    Evicted,
    Discarded,
    Rejected,
    CallerRuns,
    Stolen,
    Overran,
    /// Submissions that no queue accepted. A queue counts the rest itself.
    Unqueued,
}

const COUNT: usize = Counter::Unqueued as usize + 1;

impl Counter {
    pub(super) fn of_outcome(status: TaskStatus) -> Self {
        match status {
            TaskStatus::Panicked => Self::Panicked,
            TaskStatus::Cancelled => Self::Cancelled,
            TaskStatus::Expired => Self::Expired,
            TaskStatus::Evicted => Self::Evicted,
            TaskStatus::Discarded => Self::Discarded,
            TaskStatus::Rejected => Self::Rejected,
            _ => Self::Completed,
        }
    }
}

#[cfg(target_pointer_width = "64")]
mod cells {
    use core::marker::PhantomData;

    use super::{COUNT, Counter, Lock, const_fn};
    use crate::sync::atomic::AtomicU64;
    use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};

    pub(in crate::engine) struct Counters<L>([AtomicU64; COUNT], PhantomData<L>);

    impl<L: Lock> Counters<L> {
        const_fn! {
            pub(in crate::engine) fn new() -> Self {
                Self(crate::sync::array![AtomicU64::new(0); COUNT], PhantomData)
            }
        }

        /// Adds one, and returns the count before.
        pub(in crate::engine) fn add(&self, counter: Counter) -> u64 {
            self.0[counter as usize].fetch_add(1, Release)
        }

        /// Adds one, for a caller that is the only writer.
        #[inline]
        pub(in crate::engine) fn add_alone(&self, counter: Counter) {
            let cell = &self.0[counter as usize];
            cell.store(cell.load(Relaxed) + 1, Release);
        }

        pub(super) fn read(&self) -> [u64; COUNT] {
            self.0.each_ref().map(|cell| cell.load(Acquire))
        }
    }
}

/// An emulated 64-bit atomic is a spin lock, on which an interrupt handler could deadlock.
#[cfg(not(target_pointer_width = "64"))]
mod cells {
    use super::{COUNT, Counter, Lock, const_fn};
    use crate::sync::Mutex;

    pub(in crate::engine) struct Counters<L>(Mutex<L, [u64; COUNT]>);

    impl<L: Lock> Counters<L> {
        const_fn! {
            pub(in crate::engine) fn new() -> Self {
                Self(Mutex::new([0; COUNT]))
            }
        }

        /// Adds one, and returns the count before.
        pub(in crate::engine) fn add(&self, counter: Counter) -> u64 {
            self.0.with(|counts| {
                counts[counter as usize] += 1;
                counts[counter as usize] - 1
            })
        }

        pub(in crate::engine) fn add_alone(&self, counter: Counter) {
            self.add(counter);
        }

        pub(super) fn read(&self) -> [u64; COUNT] {
            self.0.with(|counts| *counts)
        }
    }
}

pub(super) use self::cells::Counters;

/// A set of counters for one writer. Where counting takes a lock anyway, it would only cost RAM.
pub(super) struct OwnCounters<L>([Counters<L>; OWN_SETS]);

const OWN_SETS: usize = cfg!(target_pointer_width = "64") as usize;

impl<L: Lock> OwnCounters<L> {
    const_fn! {
        pub(super) fn new() -> Self {
            Self(crate::sync::array![Counters::new(); OWN_SETS])
        }
    }

    /// These counters if there are any, or else `shared`.
    #[inline]
    pub(super) fn or<'a>(&'a self, shared: &'a Counters<L>) -> &'a Counters<L> {
        self.0.first().unwrap_or(shared)
    }
}

impl<L: Lock> Counters<L> {
    fn add_to(&self, metrics: &mut Metrics) {
        let counts = self.read();
        let count = |counter: Counter| counts[counter as usize];
        metrics.completed += count(Counter::Completed);
        metrics.panicked += count(Counter::Panicked);
        metrics.cancelled += count(Counter::Cancelled);
        metrics.expired += count(Counter::Expired);
        metrics.evicted += count(Counter::Evicted);
        metrics.discarded += count(Counter::Discarded);
        metrics.rejected += count(Counter::Rejected);
        metrics.caller_runs += count(Counter::CallerRuns);
        metrics.stolen += count(Counter::Stolen);
        metrics.overran += count(Counter::Overran);
        metrics.submitted += count(Counter::Unqueued);
    }
}

/// Outcomes are read before submissions, so that they never add up to more.
pub(super) fn metrics_of<H: Host>(workers: &[WorkerState<H>], mut metrics: Metrics) -> Metrics {
    for worker in workers {
        metrics.pending += worker.queue.len();
        metrics.active += worker.own.active.load(Acquire);
        if let Some(own) = worker.own.counters.0.first() {
            own.add_to(&mut metrics);
        }
        worker.counted_by_others.add_to(&mut metrics);
    }
    metrics.submitted += workers
        .iter()
        .map(|worker| worker.queue.accepted())
        .sum::<u64>();
    metrics
}

impl<H: Host> Engine<H> {
    pub fn metrics(&self) -> Metrics {
        let mut metrics = Metrics::default();
        self.busy.counters.add_to(&mut metrics);
        metrics_of(self.workers(), metrics)
    }

    pub fn pending(&self) -> usize {
        self.queue_owners()
            .iter()
            .map(|worker| worker.queue.len())
            .sum()
    }

    /// The counters for what other threads do to the tasks of `queue`, if one was chosen.
    pub(super) fn counters_of(&self, queue: Option<WorkerIndex>) -> &Counters<super::LockOf<H>> {
        queue.map_or(&self.busy.counters, |queue| {
            &self.worker_at(queue).counted_by_others
        })
    }
}
