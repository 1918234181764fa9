//! Running tasks from one lane for as long as `pick` would choose it again.
//!
//! Choosing costs more than a tiny task does, and nearly always gives the same answer as last time.
//! A streak only checks that nothing has appeared that could change the answer, and leaves every
//! other case to `pick`.

use super::pick::{FAIRNESS_INTERVAL, Origin};
use super::worker::Shift;
use super::{Engine, Host, WorkerIndex};
use crate::Instant;
use crate::queue::Lanes;
use crate::sync::atomic::Ordering::Relaxed;

impl<H: Host> Engine<H> {
    /// Carries on with the unpinned lane of `queue` at the level of the worker's last task.
    #[inline]
    pub(super) fn run_streak(&self, shift: &mut Shift, queue: WorkerIndex) {
        if !Self::TWO_SIDED || shift.next_due != Instant::NEVER {
            return;
        }
        if queue == shift.worker {
            self.streak::<false>(shift, queue);
        } else {
            self.streak::<true>(shift, queue);
        }
    }

    /// A `GUEST` is not the queue's owner, and so has more to check.
    #[inline(never)]
    fn streak<const GUEST: bool>(&self, shift: &mut Shift, queue: WorkerIndex) {
        let home = self.home_of(shift.worker);
        let (me, owner) = (self.worker_at(shift.worker), self.worker_at(queue));
        let (source, own) = (&owner.queue, &self.worker_at(home).queue);
        let lane = shift.level.lane(false);
        let rivals = shift.level.and_above() & !Lanes::from(lane);
        let stolen = GUEST && queue != home;
        let rivals_at_home = if stolen {
            shift.level.and_above()
        } else {
            rivals
        };
        let outranking = shift.level.above() & Lanes::UNPINNED;

        while source.batched().contains(lane)
            && shift.since_fair_look < FAIRNESS_INTERVAL
            && self.agenda_version.load(Relaxed) == shift.agenda_version
            && (!GUEST || (!shift.pace.is_shared() && (own.occupied() & rivals_at_home).is_empty()))
            && ((Lanes(self.lanes_used.load(Relaxed)) & outranking).is_empty()
                || !self.any_queue_holds(outranking))
        {
            let mut picked = None;
            let stamp = || (self.generation(), source.consumed());
            let (generation, consumed) = source.pop_unrivalled(lane, rivals, &mut picked, stamp);
            let Some(task) = &mut picked else { return };
            shift.since_fair_look += 1;
            if GUEST {
                shift.pace.took_from(queue, consumed);
            } else {
                shift.pace.took_own();
            }
            self.made_room(owner);
            let origin = Origin {
                queue,
                generation,
                stolen,
            };
            self.run_picked(me, task, origin);
            core::mem::forget(picked); // It is spent, and dropping it is an indirect call.
        }
    }
}
