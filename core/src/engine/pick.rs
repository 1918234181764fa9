//! Which task a worker takes next.

use super::worker::Shift;
use super::{Engine, Host, JobOf, Topology, rotation};
use crate::queue::{Lanes, Level};
use crate::sync::atomic::Ordering::{Acquire, Relaxed};

/// After this many tasks, a worker prefers a sibling's task to an equal one of its own.
const FAIRNESS_INTERVAL: u32 = 512;

/// A task that has left its queue to be run.
pub(super) struct Picked<H: Host> {
    pub(super) job: JobOf<H>,
    pub(super) queue: usize,
    pub(super) sequence: u64,
    /// The engine's generation, read under the queue's lock.
    pub(super) generation: usize,
}

impl<H: Host> Engine<H> {
    #[inline]
    pub(super) fn pick(&self, shift: &mut Shift) -> Option<Picked<H>> {
        let home = self.home_of(shift.worker);
        loop {
            let (queue, level) = self.best_queue(shift, home)?;
            let allowed = if queue == home {
                Lanes::ALL
            } else {
                Lanes::UNPINNED
            };
            let source = &self.worker_at(queue).queue;
            // This fails only if somebody else has taken the task, which is progress.
            let popped = source.pop(self.policies.order, allowed & level.and_above(), || {
                self.generation.load(Acquire)
            });
            if let Some((queued, generation)) = popped {
                return Some(Picked {
                    job: queued.item,
                    queue,
                    sequence: queued.sequence,
                    generation,
                });
            }
        }
    }

    /// The queue with the most urgent task that this worker may run, and that task's level.
    #[inline]
    fn best_queue(&self, shift: &mut Shift, home: usize) -> Option<(usize, Level)> {
        let own = self.worker_at(home).queue.occupied().highest();
        let at_home = own.map(|level| (home, level));
        if self.policies.topology != Topology::Sharing {
            return at_home;
        }
        shift.since_fair_look += 1;
        let fair_look = shift.since_fair_look >= FAIRNESS_INTERVAL;
        let could_be_outranked =
            (Lanes(self.lanes_used.load(Relaxed)) & Lanes::UNPINNED).highest() > own;
        if own.is_some() && !fair_look && !could_be_outranked {
            return at_home;
        }
        if fair_look {
            shift.since_fair_look = 0;
        }
        match self.best_sibling(home, shift.next_sibling) {
            Some((queue, level)) if Some(level) > own || (fair_look && Some(level) == own) => {
                if fair_look {
                    shift.next_sibling = if queue + 1 < self.worker_count() {
                        queue + 1
                    } else {
                        0
                    };
                }
                Some((queue, level))
            }
            _ => at_home,
        }
    }

    /// Ties go to the first from `first` onwards.
    fn best_sibling(&self, home: usize, first: usize) -> Option<(usize, Level)> {
        let mut best = None;
        for queue in rotation(first, self.worker_count()).filter(|&queue| queue != home) {
            let level = (self.worker_at(queue).queue.occupied() & Lanes::UNPINNED).highest();
            if level > best.map(|(_, level)| level) {
                best = level.map(|level| (queue, level));
            }
        }
        best
    }

    /// Whether any queue holds a task that any worker may run.
    #[inline]
    pub(super) fn has_unpinned_work(&self) -> bool {
        self.queue_owners()
            .iter()
            .any(|worker| !(worker.queue.occupied() & Lanes::UNPINNED).is_empty())
    }

    #[inline]
    pub(super) fn has_work_for(&self, worker: usize) -> bool {
        !self
            .worker_at(self.home_of(worker))
            .queue
            .occupied()
            .is_empty()
            || (self.policies.topology == Topology::Sharing && self.has_unpinned_work())
    }
}
