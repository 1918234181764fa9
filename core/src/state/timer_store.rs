//! Where timed work waits: apart from the queues, so that a full one cannot lose it.

#[cfg(feature = "alloc")]
use alloc::collections::BTreeMap;

use crate::Instant;
use crate::time::Nanos;

/// Counts the timed work that a pool has accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerId(pub(crate) u64);

impl TimerId {
    #[cfg(feature = "std")]
    pub(crate) const NONE: Self = Self(0);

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

    /// An id, greater than all before, for the next work to be inserted. `added` came before it.
    fn next_id(&self, added: u64) -> TimerId;

    /// Returns `timed` if there is no room. The id must be the next.
    #[must_use]
    fn insert(&mut self, key: Key, timed: Timed<J>) -> Option<Timed<J>>;

    fn remove(&mut self, id: TimerId) -> Option<Timed<J>>;

    /// Gives the work `key.id` a new time, and `job`. Returns its last job, or `job` if it has gone.
    fn reschedule(&mut self, key: Key, job: Option<J>) -> Option<J>;

    fn period(&self, key: Key) -> Option<Nanos>;

    fn contains(&self, id: TimerId) -> bool;

    fn first(&self) -> Option<Key>;

    /// One `step`, counting from 0, of a search for the work that `is_late` picks, which is all that
    /// is due after some instant. `None` once it is over. The caller removes what is found.
    fn find_late(&self, step: usize, is_late: impl Fn(Key) -> bool) -> Option<Option<TimerId>>;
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

    fn next_id(&self, added: u64) -> TimerId {
        TimerId(added)
    }

    fn insert(&mut self, key: Key, timed: Timed<J>) -> Option<Timed<J>> {
        self.due_by_id.insert(key.id, key.due);
        self.in_order.insert(key, timed);
        None
    }

    fn remove(&mut self, id: TimerId) -> Option<Timed<J>> {
        let due = self.due_by_id.remove(&id)?;
        self.in_order.remove(&Key { due, id })
    }

    fn reschedule(&mut self, key: Key, job: Option<J>) -> Option<J> {
        let Some(Timed { job: last, period }) = self.remove(key.id) else {
            return job;
        };
        _ = self.insert(key, Timed { job, period });
        last
    }

    fn period(&self, key: Key) -> Option<Nanos> {
        self.in_order.get(&key)?.period
    }

    fn contains(&self, id: TimerId) -> bool {
        self.due_by_id.contains_key(&id)
    }

    fn first(&self) -> Option<Key> {
        self.in_order.keys().next().copied()
    }

    fn find_late(&self, _: usize, is_late: impl Fn(Key) -> bool) -> Option<Option<TimerId>> {
        let last = *self.in_order.keys().next_back()?;
        is_late(last).then_some(Some(last.id))
    }
}
