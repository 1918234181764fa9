//! Counters and gauges, for a pool, a worker or a group.
//!
//! A pool's are split among its threads and added up when they are read. A gauge is then a sum of
//! signed parts, since one thread may add what another takes away.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;
use millpond_core::internal::{Counter, add_counts};

use crate::Metrics;
use crate::task::Outcome;

/// One of the core's counters, or one of these.
#[derive(Clone, Copy)]
pub(crate) struct Stat(usize);

impl Stat {
    pub(crate) const ACTIVE: Self = Self(Counter::COUNT);
    /// Futures that are queued for a later poll, and that wait for a wake.
    pub(crate) const WOKEN: Self = Self(Counter::COUNT + 1);
    pub(crate) const SUSPENDED: Self = Self(Counter::COUNT + 2);
    /// For a group, the threads that are taking its tasks out of turn.
    pub(crate) const ENDING: Self = Self(Counter::COUNT + 3);
    /// For a pool, the active tasks that are polls.
    pub(crate) const POLLING: Self = Self::ENDING;
    /// For a pool, the tasks that have entered its groups' queues, and that have left them.
    pub(crate) const GROUPED: Self = Self(Counter::COUNT + 4);
    pub(crate) const UNGROUPED: Self = Self(Counter::COUNT + 5);
    /// For a group, how often a thread has become active in it.
    pub(crate) const ENTERED: Self = Self::GROUPED;
    const COUNT: usize = Counter::COUNT + 6;
}

impl From<Counter> for Stat {
    #[inline]
    fn from(counter: Counter) -> Self {
        Self(counter as usize)
    }
}

impl From<Outcome> for Stat {
    #[inline]
    fn from(outcome: Outcome) -> Self {
        Counter::of_outcome(outcome.status()).into()
    }
}

#[derive(Default)]
pub(crate) struct Counts([AtomicU64; Stat::COUNT]);

impl Counts {
    #[inline]
    pub(crate) fn add(&self, stat: Stat, amount: i64) {
        self.0[stat.0].fetch_add(amount.cast_unsigned(), AcqRel);
    }

    /// For the only thread that writes these, which needs no read-modify-write.
    #[inline]
    pub(crate) fn add_alone(&self, stat: Stat, amount: i64) {
        let count = &self.0[stat.0];
        count.store(count.load(Relaxed).wrapping_add_signed(amount), Release);
    }

    /// Adds `other` to these.
    pub(crate) fn absorb(&self, other: &Self) {
        for stat in (0..Stat::COUNT).map(Stat) {
            self.add_alone(stat, other.0[stat.0].load(Acquire).cast_signed());
        }
    }

    /// Parts that are read one after another may add up to less than nothing.
    pub(crate) fn gauge(&self, stat: Stat) -> usize {
        usize::try_from(self.0[stat.0].load(Acquire).cast_signed()).unwrap_or(0)
    }

    /// It leaves out what queues count for themselves: the tasks that they have admitted, and hold.
    pub(crate) fn metrics(&self) -> Metrics {
        let mut metrics = Metrics::default();
        let counts = std::array::from_fn(|at| self.0[at].load(Acquire));
        add_counts(&counts, &mut metrics);
        (metrics.active, metrics.pending) = (self.gauge(Stat::ACTIVE), self.gauge(Stat::WOKEN));
        metrics
    }
}

/// The counts of threads that are not the pool's workers, split into parts so that those threads seldom meet.
#[derive(Default)]
pub(super) struct Outsiders([CachePadded<Part>; 4]);

#[derive(Default)]
struct Part {
    /// The address of the first thread to use this part, or 0.
    owner: AtomicUsize,
    /// Only that thread writes these, so it needs no read-modify-write.
    of_owner: Counts,
    others: Counts,
}

impl Outsiders {
    /// No other live thread has the `address` that stands for this one.
    #[inline]
    pub(super) fn add(&self, address: usize, stat: Stat, amount: i64) {
        // Fibonacci hashing, since these addresses differ only in their higher bits.
        let hash = (address as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48;
        let part = &self.0[hash as usize % self.0.len()];
        match part.owner.load(Relaxed) {
            owner if owner == address => return part.of_owner.add_alone(stat, amount),
            0 => _ = part.owner.compare_exchange(0, address, Relaxed, Relaxed),
            _ => {}
        }
        part.others.add(stat, amount);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Counts> {
        self.0
            .iter()
            .flat_map(|part| [&part.of_owner, &part.others])
    }
}
