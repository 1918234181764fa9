//! Giving back the memory that a burst has left in queues and in the depot.
//!
//! Growing it again costs more than running tiny tasks, and bursts tend to follow each other. So an idle
//! worker does this only once the pool has had none for a moment.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::worker::Runner;
use crate::Instant;
use crate::group::Node;

/// The entries that an idle worker's queue keeps memory for: 640 KiB.
const KEPT_ENTRIES: usize = 10_240;

/// A worker that has run this many tasks since it last parked has seen a burst.
const BURST: u64 = 256;
const DELAY: Duration = Duration::from_millis(250);

/// A worker that is never idle trims its groups after this many of their tasks.
const PERIOD: u32 = 1 << 18;

/// A worker keeps this many idle lanes alive, of 1 to 5 KiB each.
const MOST_LANES: usize = 2048;

/// The groups whose queues one worker has left empty.
#[derive(Default)]
pub(super) struct Emptied {
    groups: Vec<Weak<Node>>,
    /// A key tends to come back, and building its lane again costs several times as much as a task.
    lanes: Vec<Arc<Node>>,
    pub(super) tasks: u32,
}

impl Emptied {
    /// A slice of `group` has ended.
    #[inline]
    pub(super) fn note(&mut self, group: &Arc<Node>) {
        let is_kept = group.may_outlast_use();
        // A kept lane gives back a backlog's memory at once, since its worker may stay busy for a long time.
        if is_kept && group.queue.has_grown() {
            group.queue.trim(0);
        }
        // A group that only the caller holds is about to go, and a weak reference would keep its memory.
        let stays = is_kept || Arc::strong_count(group) > 1;
        if stays && group.queue.occupied().is_empty() && !group.awaits_trim.load(Relaxed) {
            group.awaits_trim.store(true, Relaxed);
            if is_kept {
                self.lanes.push(Arc::clone(group));
            }
            if self.groups.len() == self.groups.capacity() {
                self.groups.retain(|group| group.strong_count() > 0);
                self.groups.reserve(self.groups.len());
            }
            self.groups.push(Arc::downgrade(group));
        }
        if self.tasks >= PERIOD || self.lanes.len() >= MOST_LANES {
            self.trim();
        }
    }

    pub(super) fn trim(&mut self) {
        // The lanes are let go first, since one that ends needs no trimming.
        let Self { groups, .. } = std::mem::take(self);
        for group in groups.iter().filter_map(Weak::upgrade) {
            group.awaits_trim.store(false, Relaxed);
            group.queue.trim(0);
        }
    }
}

impl Runner<'_> {
    /// It has run this many `tasks`, and is about to park.
    pub(super) fn put_off_trimming(&self, tasks: u64) {
        if tasks >= BURST && self.pool.has_real_time() {
            self.pool.trims_at.store(self.pool.now() + DELAY, Relaxed);
        }
    }

    /// For an idle worker. Returns when to call it again.
    pub(super) fn trim(&mut self) -> Instant {
        let (pool, at) = (self.pool, self.pool.trims_at.load(Relaxed));
        if at != Instant::NEVER {
            if pool.now() < at {
                return at;
            }
            pool.trims_at.take_if_due(at);
        }
        self.emptied.trim();
        // The owners of those past a lowered count are parked.
        for index in (pool.thread_count()..pool.queues.len()).chain([self.me.home]) {
            pool.queues[index].trim(KEPT_ENTRIES);
        }
        if pool.searchers.idle() + pool.searchers.searching() >= pool.thread_count() {
            pool.depot.trim();
        }
        Instant::NEVER
    }
}
