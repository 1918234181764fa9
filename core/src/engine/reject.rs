//! The rejection policies.

use super::enqueue::Request;
use super::hooks::Hooks;
use super::parts::Engine;
use crate::backlog::{Backlog, Ticket};
use crate::sync::atomic::Ordering::Relaxed;
use crate::task::Fate;
use crate::{RejectReason, RejectionPolicy};

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Queues a task, or decides its fate by `policy`.
    #[inline(always)]
    pub(super) fn admit(
        &self,
        request: &mut Request<B>,
        policy: RejectionPolicy,
    ) -> Result<Ticket, Fate> {
        if self.producers.any_waiting() && self.must_wait_its_turn(request, policy) {
            return self.block_for_room(request).map_err(Fate::Refuse);
        }
        self.enqueue(request)
            .or_else(|reason| self.handle_refusal(request, reason, policy))
    }

    #[cold]
    fn must_wait_its_turn(&self, request: &mut Request<B>, policy: RejectionPolicy) -> bool {
        self.may_block(policy) && self.is_behind_others(request)
    }

    /// A worker that waited for room might be the only one who could make it.
    fn may_block(&self, policy: RejectionPolicy) -> bool {
        policy == RejectionPolicy::Block && self.current_worker().is_none()
    }

    #[inline(never)]
    fn handle_refusal(
        &self,
        request: &mut Request<B>,
        mut reason: RejectReason,
        policy: RejectionPolicy,
    ) -> Result<Ticket, Fate> {
        if reason == RejectReason::QueueFull && self.may_block(policy) {
            return self.block_for_room(request).map_err(Fate::Refuse);
        }
        if reason == RejectReason::QueueFull && self.limits_used.load(Relaxed) {
            // Even if we find no dead tasks: somebody else may just have removed them.
            self.shed(self.reach_of(request));
            match self.enqueue(request) {
                Ok(ticket) => return Ok(ticket),
                Err(again) => reason = again,
            }
        }
        match (policy, reason) {
            (_, RejectReason::Cancelled | RejectReason::Expired) => Err(Fate::Refuse(reason)),
            (RejectionPolicy::CallerRuns, _)
            | (RejectionPolicy::Block, RejectReason::QueueFull)
                if !request.route.has_affinity() =>
            {
                Err(Fate::Run)
            }
            (RejectionPolicy::Discard, _) => Err(Fate::Discard),
            (RejectionPolicy::EvictLowest, RejectReason::QueueFull) => {
                self.evict_for(request).map_err(Fate::Refuse)
            }
            _ => Err(Fate::Refuse(reason)),
        }
    }

    fn evict_for(&self, request: &mut Request<B>) -> Result<Ticket, RejectReason> {
        let evicted = self.through_gate(request.allow_after_stop, |holds_open| {
            let gate = || self.gate.check(holds_open);
            let evicted = self
                .queues()
                .push_evicting(&mut request.job, &request.route, gate)?;
            Some(evicted.map(|(admitted, victim)| (self.announce(admitted), victim)))
        });
        // With no victim there may be room all the same: the victims may have gone to be run.
        let Some((ticket, victim)) = evicted.transpose()? else {
            return self.enqueue(request);
        };
        if let Some(victim) = victim {
            self.dismiss(victim, Fate::Evict, Some(ticket.queue()));
        }
        Ok(ticket)
    }
}
