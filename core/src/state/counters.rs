//! Counting what happens to tasks.

use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{CachePadded, array, const_fn};
use crate::{Lock, Metrics, TaskStatus};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Counter {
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
    pub const COUNT: usize = COUNT;

    pub fn of_outcome(status: TaskStatus) -> Self {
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

    pub(crate) struct Counters<L>([AtomicU64; COUNT], PhantomData<L>);

    impl<L: Lock> Counters<L> {
        const_fn! {
            pub(crate) fn new() -> Self {
                Self(crate::sync::array![AtomicU64::new(0); COUNT], PhantomData)
            }
        }

        /// Adds one, and returns the count before.
        pub(crate) fn add(&self, counter: Counter) -> u64 {
            self.0[counter as usize].fetch_add(1, Release)
        }

        /// Adds one, for a caller that is the only writer.
        #[inline]
        pub(crate) fn add_alone(&self, counter: Counter) {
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

    pub(crate) struct Counters<L>(Mutex<L, [u64; COUNT]>);

    impl<L: Lock> Counters<L> {
        const_fn! {
            pub(crate) fn new() -> Self {
                Self(Mutex::new([0; COUNT]))
            }
        }

        /// Adds one, and returns the count before.
        pub(crate) fn add(&self, counter: Counter) -> u64 {
            self.0.with(|counts| {
                counts[counter as usize] += 1;
                counts[counter as usize] - 1
            })
        }

        pub(crate) fn add_alone(&self, counter: Counter) {
            self.add(counter);
        }

        pub(super) fn read(&self) -> [u64; COUNT] {
            self.0.with(|counts| *counts)
        }
    }
}

pub(crate) use self::cells::Counters;

impl<L: Lock> Counters<L> {
    pub(crate) fn add_to(&self, metrics: &mut Metrics) {
        add_counts(&self.read(), metrics);
    }
}

/// `counts` is indexed by [`Counter`].
pub fn add_counts(counts: &[u64; COUNT], metrics: &mut Metrics) {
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

/// The counters of one worker and its queue.
pub(crate) struct WorkerCounters<L> {
    own: CachePadded<Own<L>>,
    by_others: CachePadded<Counters<L>>,
}

/// Written by the worker alone, which needs no read-modify-write for it.
struct Own<L> {
    /// Above 1 while a task helps with another.
    active: AtomicUsize,
    counters: [Counters<L>; OWN_SETS],
}

/// Where counting takes a lock anyway, a second set would only cost RAM.
const OWN_SETS: usize = cfg!(target_pointer_width = "64") as usize;

impl<L: Lock> WorkerCounters<L> {
    const_fn! {
        pub(crate) fn new() -> Self {
            let own = Own { active: AtomicUsize::new(0), counters: array![Counters::new(); OWN_SETS] };
            Self { own: CachePadded::new(own), by_others: CachePadded::new(Counters::new()) }
        }
    }

    /// For what the worker does itself, with [`Counters::add_alone`].
    #[inline]
    pub(crate) fn own(&self) -> &Counters<L> {
        self.own.counters.first().unwrap_or(&self.by_others)
    }

    /// For refusals, and for tasks that leave its queue without being run.
    pub(crate) fn by_others(&self) -> &Counters<L> {
        &self.by_others
    }

    /// Calls `run` while one more task counts as active. Only the worker may call this.
    #[inline(always)]
    pub(crate) fn while_active(&self, run: impl FnOnce()) {
        let depth = self.own.active.load(Relaxed);
        self.own.active.store(depth + 1, Relaxed);
        run();
        debug_assert_eq!(self.own.active.load(Relaxed), depth + 1);
        self.own.active.store(depth, Release);
    }

    pub(crate) fn add_to(&self, metrics: &mut Metrics) {
        metrics.active += self.own.active.load(Acquire);
        self.own.counters.iter().for_each(|own| own.add_to(metrics));
        self.by_others.add_to(metrics);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::SpinLock;

    fn read(counters: &WorkerCounters<SpinLock>) -> Metrics {
        let mut metrics = Metrics::default();
        counters.add_to(&mut metrics);
        metrics
    }

    #[test]
    fn a_workers_own_counts_and_those_of_others_add_up() {
        let counters = WorkerCounters::new();
        counters.own().add_alone(Counter::Cancelled);
        counters.by_others().add(Counter::Cancelled);
        let earlier = [(); 2].map(|()| counters.by_others().add(Counter::Unqueued));
        let metrics = read(&counters);
        assert_eq!(
            (earlier, metrics.cancelled, metrics.submitted),
            ([0, 1], 2, 2)
        );
    }

    #[test]
    fn nested_tasks_are_each_active() {
        let counters = WorkerCounters::new();
        counters.while_active(|| {
            counters.while_active(|| assert_eq!(read(&counters).active, 2));
            assert_eq!(read(&counters).active, 1);
        });
        assert_eq!(read(&counters).active, 0);
    }
}
