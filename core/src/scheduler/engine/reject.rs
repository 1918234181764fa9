//! The rejection policies, for a task that no queue has accepted.

use super::run::counter_of_refusal;
use super::state::{Queues, Task, TaskKey};
use super::submit::{Admission, Request};
use super::{Driver, Engine, WhenFull};
use crate::policies::{Placement, Verdict};
use crate::state::Counter;
use crate::{RejectReason, RejectionPolicy, TaskError};

impl<D: Driver + ?Sized> Engine<'_, D> {
    pub(super) const EVICT: WhenFull<D> = |engine, request| engine.push_evicting(request);

    #[cold]
    #[inline(never)]
    pub(super) fn apply_policy(
        self,
        request: &mut Request<'_, D>,
        mut reason: RejectReason,
    ) -> Admission {
        let policy = self.policies().rejection;
        let may_wait = policy == RejectionPolicy::Block && D::may_block(&self);
        // A producer that may wait sheds dead tasks later, once it has joined the line.
        if reason == RejectReason::QueueFull && !may_wait && self.shed() {
            match self.retry(request) {
                Ok(()) => return Ok(()),
                Err(again) => reason = again,
            }
        }
        let placement = self.policies().placement(request.terms.affinity);
        let has_affinity = matches!(placement, Placement::Worker(_));
        let admission = match Verdict::of(policy, reason, may_wait) {
            Verdict::Discard => {
                self.count_unqueued(request, Counter::Discarded);
                self.end_unstarted(&mut request.take_task(), TaskError::Discarded);
                Ok(())
            }
            Verdict::RunInline if !has_affinity => {
                self.count_unqueued(request, Counter::CallerRuns);
                self.run(&mut request.take_task(), request.key(), None);
                Ok(())
            }
            Verdict::WaitForRoom | Verdict::Evict => {
                let when_full = self.shared.linked.when_full;
                when_full.map_or(Err(reason), |apply| apply(&self, request))
            }
            Verdict::Refuse | Verdict::RunInline => Err(reason),
        };
        admission.inspect_err(|&reason| self.count_refusal(request, reason))
    }

    /// Counts the submission of a task that no queue accepted, and `counter`.
    fn count_unqueued(&self, request: &mut Request<'_, D>, counter: Counter) {
        let terms = &request.terms;
        request.key = Some(self.lock(|state| {
            // One that was refused before it came to a queue counts for the first.
            let worker = terms.worker.unwrap_or(0);
            if matches!(counter, Counter::Rejected | Counter::Discarded) {
                let refusals = &mut state.refusals[terms.priority as usize];
                *refusals = refusals.wrapping_add(1);
            }
            let queue = state.queues.get(worker);
            queue.count_submission();
            queue.count(counter);
            TaskKey {
                sequence: state.next_sequence(),
                worker,
                slot: usize::MAX,
            }
        }));
    }

    #[cold]
    #[inline(never)]
    pub(super) fn count_refusal(self, request: &mut Request<'_, D>, reason: RejectReason) {
        self.count_unqueued(request, counter_of_refusal(reason));
    }

    /// Ends a refused task that has a handle to tell. Its refusal has been counted.
    #[cold]
    pub(crate) fn refuse(&self, request: &mut Request<'_, D>, reason: RejectReason) {
        self.end_unstarted(&mut request.take_task(), reason.into());
    }

    /// Admits the task in place of the newest of the lowest priority, if that is lower than its own.
    fn push_evicting(&self, request: &mut Request<'_, D>) -> Admission {
        let (lane, has_limits) = (request.terms.lane, request.terms.limits.is_some());
        let (only, mut victim) = (self.only_queue(&mut request.terms), Task::vacant());
        loop {
            let lowest = self.lock(|state| {
                let workers = state.candidates(only);
                let lowest_in = |worker| {
                    let lane = state.queues.get(worker).tasks.occupied().lowest()?;
                    Some((lane.priority(), worker))
                };
                workers.filter_map(lowest_in).min()
            });
            let Some((priority, worker)) = lowest.filter(|&(lowest, _)| lowest < lane.priority())
            else {
                // There may be room all the same: the victims may have gone to be run.
                return self.retry(request);
            };
            let admission = self.lock(|state| {
                self.shared.check_gate(state, &request.terms)?;
                if state.free_slots(worker, request.terms.priority) == 0 {
                    let queue = state.queues.get(worker);
                    let Some(slot) = queue.tasks.newest(priority) else {
                        return Ok(false);
                    };
                    queue.count(Counter::Evicted);
                    state.remove(worker, slot, &mut victim);
                }
                Ok(request.fill_slot(state, worker))
            });
            if admission? {
                self.announce(worker, lane);
                if has_limits {
                    self.note_deadline();
                }
                self.end_unstarted(&mut victim, TaskError::Evicted);
                return Ok(());
            }
        }
    }
}
