//! Where timed work waits: apart from the queues, so that a full one cannot lose it.

#[cfg(feature = "alloc")]
use alloc::collections::BTreeMap;

use crate::Instant;
use crate::time::Nanos;

/// Counts the timed work that a pool has accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerId(pub(super) u64);

impl TimerId {
    pub(crate) fn get(self) -> u64 {
        self.0
    }
}

/// When some timed work is due, and which it is. Ties go to the one added first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub(super) due: Instant,
    pub(super) id: TimerId,
}

pub struct Timed<J> {
    /// `None` while periodic work runs: the entry stays, to keep its slot and to be cancelled.
    pub(super) job: Option<J>,
    pub(super) period: Option<Nanos>,
}

/// Timed work, in order of [`Key`].
pub trait TimerStore<J>: Send {
    const EMPTY: Self;

    /// With none, all the code for timed work drops out.
    const CAPACITY: usize;

    /// Returns `timed` if there is no room.
    #[must_use]
    fn insert(&mut self, key: Key, timed: Timed<J>) -> Option<Timed<J>>;

    fn remove(&mut self, id: TimerId) -> Option<Timed<J>>;

    fn contains(&self, id: TimerId) -> bool;

    fn first(&self) -> Option<Key>;

    fn last(&self) -> Option<Key>;
}

/// Unsorted: for the handful of timers that firmware has, a scan is the least code.
pub struct FixedTimers<J, const N: usize>(heapless::Vec<(Key, Timed<J>), N>);

impl<J: Send, const N: usize> TimerStore<J> for FixedTimers<J, N> {
    const EMPTY: Self = Self(heapless::Vec::new());
    const CAPACITY: usize = N;

    fn insert(&mut self, key: Key, timed: Timed<J>) -> Option<Timed<J>> {
        self.0.push((key, timed)).err().map(|(_, timed)| timed)
    }

    fn remove(&mut self, id: TimerId) -> Option<Timed<J>> {
        let index = self.0.iter().position(|(key, _)| key.id == id)?;
        Some(self.0.swap_remove(index).1)
    }

    fn contains(&self, id: TimerId) -> bool {
        self.0.iter().any(|(key, _)| key.id == id)
    }

    fn first(&self) -> Option<Key> {
        self.0.iter().take(N).map(|(key, _)| *key).min()
    }

    fn last(&self) -> Option<Key> {
        self.0.iter().take(N).map(|(key, _)| *key).max()
    }
}

#[cfg(feature = "alloc")]
pub struct GrowableTimers<J> {
    in_order: BTreeMap<Key, Timed<J>>,
    due_by_id: BTreeMap<TimerId, Instant>,
}

#[cfg(feature = "alloc")]
impl<J: Send> TimerStore<J> for GrowableTimers<J> {
    const EMPTY: Self = Self {
        in_order: BTreeMap::new(),
        due_by_id: BTreeMap::new(),
    };
    const CAPACITY: usize = usize::MAX;

    fn insert(&mut self, key: Key, timed: Timed<J>) -> Option<Timed<J>> {
        self.due_by_id.insert(key.id, key.due);
        self.in_order.insert(key, timed);
        None
    }

    fn remove(&mut self, id: TimerId) -> Option<Timed<J>> {
        let due = self.due_by_id.remove(&id)?;
        self.in_order.remove(&Key { due, id })
    }

    fn contains(&self, id: TimerId) -> bool {
        self.due_by_id.contains_key(&id)
    }

    fn first(&self) -> Option<Key> {
        self.in_order.keys().next().copied()
    }

    fn last(&self) -> Option<Key> {
        self.in_order.keys().next_back().copied()
    }
}
