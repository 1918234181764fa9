//! The futures that live in a pool: those that have been suspended, and have yet to end.

use std::collections::BTreeMap;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use millpond_core::internal::{Mutex, QueueId};
use millpond_core::{Platform, TaskId, WorkerId};

use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicUsize};

/// More workers than this share their lists.
const MOST_SHARDS: usize = 16;

/// A future, whatever its output.
pub(crate) trait Resident: Send + Sync {
    /// Has it cancelled in place of its next poll, and tells its waiters.
    fn doom(&self);

    /// Ends it if it is doomed and is not being polled, and returns whether it did.
    fn end_if_doomed(&self) -> bool;
}

/// Where a future is listed.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    shard: usize,
    key: Key,
}

/// A group's futures are together, in order of id.
type Key = (Option<QueueId>, Option<TaskId>);

/// Split so that workers do not contend.
pub(crate) struct Residents<P: Platform> {
    shards: Box<[CachePadded<Shard<P>>]>,
    /// Set before a future enters its queue, and so seen by whoever has since locked that queue.
    is_used: AtomicBool,
}

struct Shard<P: Platform> {
    suspended: AtomicUsize,
    list: Mutex<P::Lock, List>,
}

#[derive(Default)]
struct List {
    futures: BTreeMap<Key, Arc<dyn Resident>>,
    is_closed: bool,
}

impl<P: Platform> Residents<P> {
    pub(super) fn new(workers: usize) -> Self {
        let shard = |_| {
            CachePadded::new(Shard {
                suspended: AtomicUsize::new(0),
                list: Mutex::new(List::default()),
            })
        };
        Self {
            shards: (0..workers.clamp(1, MOST_SHARDS)).map(shard).collect(),
            is_used: AtomicBool::new(false),
        }
    }

    /// Comes before a future is handed over.
    #[inline]
    pub(crate) fn expect(&self) {
        if !self.is_used.load(Relaxed) {
            self.is_used.store(true, Relaxed);
        }
    }

    /// Also returns whether the pool is open. If not, the caller must end the future.
    pub(crate) fn add(
        &self,
        worker: Option<WorkerId>,
        (group, id): (Option<QueueId>, TaskId),
        future: Arc<dyn Resident>,
    ) -> (Address, bool) {
        let shard = worker.map_or(0, WorkerId::index) % self.shards.len();
        let key = (group, Some(id));
        let is_open = self.shards[shard].list.with(|list| {
            list.futures.insert(key, future);
            !list.is_closed
        });
        (Address { shard, key }, is_open)
    }

    pub(crate) fn remove(&self, Address { shard, key }: Address) {
        drop((self.shards[shard].list).with(|list| list.futures.remove(&key)));
    }

    /// The count that the future at `address` is in while it waits for a wake.
    #[inline]
    pub(crate) fn suspended_at(&self, address: Address) -> &AtomicUsize {
        &self.shards[address.shard].suspended
    }

    pub(crate) fn suspended(&self) -> usize {
        (self.shards.iter().map(|it| it.suspended.load(Relaxed))).sum()
    }

    /// All are doomed before any is dropped, so that none goes on because another has gone.
    pub(super) fn doom(&self, group: Option<QueueId>) {
        self.of(group).iter().for_each(|future| future.doom());
    }

    pub(super) fn end_doomed(&self, group: Option<QueueId>) -> usize {
        let futures = self.of(group).into_iter();
        futures.filter(|future| future.end_if_doomed()).count()
    }

    pub(super) fn close(&self) {
        for shard in self.used_shards() {
            shard.list.with(|list| list.is_closed = true);
        }
        self.doom(None);
        self.end_doomed(None);
    }

    /// Those of `group`, or else all.
    fn of(&self, group: Option<QueueId>) -> Vec<Arc<dyn Resident>> {
        let mut found = Vec::new();
        for shard in self.used_shards() {
            shard.list.with(|list| {
                let from_first = list.futures.range((group, None)..);
                let within = from_first.take_while(|(key, _)| group.is_none() || key.0 == group);
                found.extend(within.map(|(_, future)| Arc::clone(future)));
            });
        }
        found
    }

    fn used_shards(&self) -> &[CachePadded<Shard<P>>] {
        match self.is_used.load(Relaxed) {
            true => &self.shards,
            false => &[],
        }
    }
}
