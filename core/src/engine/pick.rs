//! Which task a worker takes next.

use super::worker::Shift;
use super::{Engine, Generation, Host, JobOf, Topology, WorkerIndex};
use crate::queue::{Lanes, Level, Queued};
use crate::sync::atomic::Ordering::Relaxed;

/// After this many tasks, a worker prefers a sibling's task to an equal one of its own.
pub(super) const FAIRNESS_INTERVAL: u32 = 512;

/// Where a task that has left its queue to be run came from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub(super) queue: WorkerIndex,
    /// The engine's generation, read under the queue's lock.
    pub(super) generation: Generation,
    /// Whether it is not the queue that the worker takes from first.
    pub(super) stolen: bool,
}

impl<H: Host> Engine<H> {
    /// Moves this worker's next task, if it has one, into the vacant `into`.
    #[inline]
    pub(super) fn pick(
        &self,
        shift: &mut Shift,
        into: &mut Option<Queued<JobOf<H>>>,
    ) -> Option<Origin> {
        let home = self.home_of(shift.worker);
        self.let_batch_grow(&mut shift.pace);
        loop {
            let (queue, level) = self.best_queue(shift, home)?;
            let is_guest = queue != shift.worker;
            if is_guest && self.gives_way(&mut shift.pace, queue) {
                continue;
            }
            let allowed = if queue == home {
                Lanes::ALL
            } else {
                Lanes::UNPINNED
            };
            let source = &self.worker_at(queue).queue;
            let eligible = allowed & level.and_above();
            let (generation, consumed) =
                source.pop(self.policies.order, eligible, level, into, || {
                    (self.generation(), source.consumed())
                });
            // It is vacant only if somebody else has taken the task, which is progress.
            if into.is_some() {
                shift.level = level;
                if Self::TWO_SIDED {
                    shift.pace.took_from(queue, consumed);
                }
                return Some(Origin {
                    queue,
                    generation,
                    stolen: queue != home,
                });
            }
        }
    }

    /// The queue with the most urgent task that this worker may run, and that task's level.
    #[inline(always)]
    fn best_queue(&self, shift: &mut Shift, home: WorkerIndex) -> Option<(WorkerIndex, Level)> {
        let own = self
            .worker_at(home)
            .queue
            .occupied()
            .highest_likely(shift.level);
        let at_home = own.map(|level| (home, level));
        if self.policies.topology != Topology::Sharing {
            shift.since_fair_look = 0; // There are no siblings' queues to be fair to.
            return at_home;
        }
        shift.since_fair_look += 1;
        let fair_look = shift.since_fair_look >= FAIRNESS_INTERVAL;
        if let Some(own) = own.filter(|_| !fair_look) {
            let outranking = Lanes(self.lanes_used.load(Relaxed)) & Lanes::UNPINNED & own.above();
            if outranking.is_empty() || !self.any_queue_holds(outranking) {
                return at_home;
            }
        }
        if fair_look {
            shift.since_fair_look = 0;
        }
        match self.best_sibling(home, shift.next_sibling) {
            Some((queue, level)) if Some(level) > own || (fair_look && Some(level) == own) => {
                if fair_look {
                    shift.next_sibling = queue.advance(1, self.worker_count());
                }
                Some((queue, level))
            }
            _ => at_home,
        }
    }

    /// Ties go to the first from `first` onwards.
    fn best_sibling(&self, home: WorkerIndex, first: WorkerIndex) -> Option<(WorkerIndex, Level)> {
        let mut best = None;
        for queue in first
            .rotation(self.worker_count())
            .filter(|&queue| queue != home)
        {
            let level = (self.worker_at(queue).queue.occupied() & Lanes::UNPINNED).highest();
            if level > best.map(|(_, level)| level) {
                best = level.map(|level| (queue, level));
            }
        }
        best
    }

    #[inline]
    pub(super) fn any_queue_holds(&self, lanes: Lanes) -> bool {
        self.queue_owners()
            .iter()
            .any(|worker| !(worker.queue.occupied() & lanes).is_empty())
    }

    /// Whether any queue holds a task that any worker may run.
    #[inline]
    pub(super) fn has_unpinned_work(&self) -> bool {
        self.any_queue_holds(Lanes::UNPINNED)
    }

    #[inline]
    pub(super) fn has_work_for(&self, worker: WorkerIndex) -> bool {
        !self
            .worker_at(self.home_of(worker))
            .queue
            .occupied()
            .is_empty()
            || (self.policies.topology == Topology::Sharing && self.has_unpinned_work())
    }
}
