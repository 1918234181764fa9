//! Noticing the queues whose owners are stuck in a long task, and sharing the other workers out to them.
//!
//! After each *period* of tasks at one priority, a worker looks at one queue, the next in a rotation
//! that all share. If that queue's owner has started nothing of a priority since the last look, the
//! queue is *stalled* at that priority. While any is, workers give every other period to the stalled queues in turn.
//!
//! With `w` workers, a stalled queue thus begins to be served within `5 * w` periods, and then gets at
//! least one in `2 * w` of the tasks started at its priority. A period is a quarter of the least
//! bound, or at most [`LONGEST_PERIOD`], so the wait to begin is within `2 * w * min(bound, 128)` tasks.

use std::collections::VecDeque;

use crossbeam_utils::CachePadded;
use millpond_core::internal::{AtomicLanes, Lane, Lanes, Mutex, QueueId};
use millpond_core::{Lock, Priority};

use super::directory::PRIORITIES;
use crate::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const LONGEST_PERIOD: usize = 48;

pub(super) struct Patrol<L> {
    period: AtomicUsize,
    /// The lanes that have a stalled queue. Written under the lock.
    stalled: AtomicLanes,
    owners: Box<[CachePadded<[Progress; PRIORITIES]>]>,
    /// The next queue to look at. A race only repeats a look.
    position: CachePadded<AtomicUsize>,
    rota: Mutex<L, Rota>,
}

/// One owner's, at one priority.
struct Progress {
    /// Changes whenever it starts such a task.
    started: AtomicUsize,
    /// `started`, at the last look.
    seen: AtomicUsize,
}

struct Rota {
    /// The stalled queues at each priority, the next to be served first.
    queues: [VecDeque<QueueId>; PRIORITIES],
    /// For each queue, the lanes for which it is in `queues`.
    members: Box<[Lanes]>,
}

impl<L: Lock> Patrol<L> {
    pub(super) fn new(workers: usize) -> Self {
        let progress = |_| Progress {
            started: AtomicUsize::new(0),
            seen: AtomicUsize::new(usize::MAX),
        };
        let owner = |_| CachePadded::new(std::array::from_fn(progress));
        Self {
            period: AtomicUsize::new(LONGEST_PERIOD),
            stalled: AtomicLanes::new(),
            owners: (0..workers).map(owner).collect(),
            position: CachePadded::default(),
            rota: Mutex::new(Rota {
                queues: Default::default(),
                members: vec![Lanes::NONE; workers].into(),
            }),
        }
    }

    /// `bounds` are read under the lock, so that the last change is the one that stands.
    pub(super) fn set_bounds(&self, bounds: impl Iterator<Item = usize>) {
        self.rota.with(|_| {
            let least = bounds
                .filter(|&bound| bound != 0)
                .min()
                .unwrap_or(usize::MAX);
            self.period
                .store((least / 4).clamp(1, LONGEST_PERIOD), Relaxed);
        });
    }

    pub(super) fn workers(&self) -> usize {
        self.owners.len()
    }

    #[inline]
    pub(super) fn period(&self) -> usize {
        self.period.load(Relaxed)
    }

    /// Where the worker at `index` publishes how many tasks it has started.
    pub(super) fn progress_of(&self, index: usize, priority: Priority) -> &AtomicUsize {
        &self.owners[index][priority as usize].started
    }

    /// `next_holder` gives the first queue, from the one given, that holds unpinned tasks, and in
    /// which lanes.
    pub(super) fn look(&self, next_holder: impl FnOnce(QueueId) -> Option<(QueueId, Lanes)>) {
        let Some((queue, lanes)) = next_holder(QueueId::new(self.position.load(Relaxed))) else {
            return;
        };
        self.position
            .store(queue.advance(1, self.owners.len()).index(), Relaxed);
        let is_stalled = |lane: &Lane| {
            let Progress { started, seen } = &self.owners[queue.index()][lane.priority() as usize];
            let started = started.load(Relaxed);
            seen.swap(started, Relaxed) == started
        };
        let lanes = lanes
            .filter(is_stalled)
            .fold(Lanes::NONE, |lanes, lane| lanes | lane.into());
        if lanes.is_empty() {
            return;
        }
        self.rota.with(|Rota { queues, members }| {
            let member = &mut members[queue.index()];
            (lanes & !*member).for_each(|lane| queues[lane.priority() as usize].push_back(queue));
            *member = *member | lanes;
            self.stalled.set(self.stalled.get() | lanes);
        });
    }

    #[inline]
    pub(super) fn has_stalled(&self, priority: Priority) -> bool {
        self.stalled.get().contains(Lane::unpinned(priority))
    }

    /// The stalled queue whose turn it is. Those that have moved, or that `holds` nothing, drop out.
    pub(super) fn next_stalled(
        &self,
        priority: Priority,
        holds: impl Fn(QueueId) -> bool,
    ) -> Option<QueueId> {
        let others = !Lanes::from(Lane::unpinned(priority));
        self.rota.with(|Rota { queues, members }| {
            let queues = &mut queues[priority as usize];
            while let Some(queue) = queues.pop_front() {
                let Progress { started, seen } = &self.owners[queue.index()][priority as usize];
                if started.load(Relaxed) == seen.load(Relaxed) && holds(queue) {
                    queues.push_back(queue);
                    return Some(queue);
                }
                members[queue.index()] = members[queue.index()] & others;
            }
            self.stalled.set(self.stalled.get() & others);
            None
        })
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use millpond_core::SpinLock;

    use super::*;

    #[test]
    fn queues_stall_at_the_second_look_and_are_served_in_turn_until_their_owners_move() {
        let (patrol, lanes) = (
            Patrol::<SpinLock>::new(3),
            Lane::unpinned(Priority::Low).into(),
        );
        let go_round = || (0..3).for_each(|_| patrol.look(|queue| Some((queue, lanes))));
        let serve = || {
            patrol
                .next_stalled(Priority::Low, |_| true)
                .map(QueueId::index)
        };
        go_round();
        assert!(!patrol.has_stalled(Priority::Low));
        patrol.progress_of(1, Priority::Low).store(1, Relaxed);
        go_round();
        assert_eq!([(); 3].map(|()| serve()), [Some(0), Some(2), Some(0)]);
        [0, 2]
            .into_iter()
            .for_each(|owner| patrol.progress_of(owner, Priority::Low).store(1, Relaxed));
        assert_eq!((serve(), patrol.has_stalled(Priority::Low)), (None, false));
    }
}
