//! Running tasks from one lane for as long as `pick` would choose it again.
//!
//! Choosing costs more than a tiny task does, and nearly always gives the same answer as last time.
//! A streak only checks that nothing has appeared that could change the answer, and leaves every
//! other case to `pick`.

use super::pick::{FAIRNESS_INTERVAL, Origin};
use super::worker::Shift;
use super::{Engine, Host, LockOf};
use crate::Instant;
use crate::queue::{Lanes, Queue};
use crate::sync::atomic::Ordering::{Acquire, Relaxed};

impl<H: Host> Engine<H> {
    /// Carries on with the unpinned lane of `queue` at the level of the worker's last task.
    #[inline]
    pub(super) fn run_streak(&self, shift: &mut Shift, queue: usize) {
        if !Queue::<LockOf<H>, H::Storage>::TWO_SIDED || shift.next_due != Instant::NEVER {
            return;
        }
        let (worker, home) = (shift.worker, self.home_of(shift.worker));
        let (source, own) = (&self.worker_at(queue).queue, &self.worker_at(home).queue);
        let lane = shift.level.lane(false);
        let rivals = shift.level.and_above() & !Lanes::from(lane);
        let rivals_at_home = if queue == home {
            rivals
        } else {
            shift.level.and_above()
        };
        let outranking = shift.level.above() & Lanes::UNPINNED;

        while source.batched().contains(lane)
            && shift.since_fair_look < FAIRNESS_INTERVAL
            && self.agenda_version.load(Relaxed) == shift.agenda_version
            && (queue == worker
                || (!shift.pace.is_shared() && (own.occupied() & rivals_at_home).is_empty()))
            && ((Lanes(self.lanes_used.load(Relaxed)) & outranking).is_empty()
                || !self.any_queue_holds(outranking))
        {
            let mut picked = None;
            let stamp = || (self.generation.load(Acquire), source.consumed());
            let (generation, consumed) = source.pop_unrivalled(lane, rivals, &mut picked, stamp);
            let Some(task) = &mut picked else { return };
            shift.since_fair_look += 1;
            shift.pace.took_from(queue, consumed);
            self.made_room(queue);
            self.run_picked(worker, task, Origin { queue, generation });
            core::mem::forget(picked); // It is spent, and dropping it is an indirect call.
        }
    }
}
