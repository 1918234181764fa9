//! The rejection policies.

use super::arrival::Request;
use super::hooks::Hooks;
use super::parts::{Engine, WhenFull};
use crate::backlog::{Backlog, Entrance, Ticket};
use crate::task::Fate;
use crate::{RejectReason, RejectionPolicy};

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Calls `apply`, which is what the policy does about a full queue.
    #[inline(always)]
    fn when_full(
        &self,
        request: &mut Request<'_, B>,
        apply: WhenFull<B, H>,
    ) -> Result<Ticket, Fate> {
        let apply = if Self::LINKS_ON_USE {
            self.when_full
        } else {
            Some(apply)
        };
        let admission = apply.map_or(Err(RejectReason::QueueFull), |apply| apply(self, request));
        admission.map_err(Fate::Refuse)
    }

    /// Queues a task, or decides its fate by `policy`.
    #[inline(always)]
    pub(super) fn admit(
        &self,
        request: &mut Request<'_, B>,
        policy: RejectionPolicy,
    ) -> Result<Ticket, Fate> {
        if self.producers.any_waiting() && self.must_wait_its_turn(request, policy) {
            return self.when_full(request, Self::block_for_room);
        }
        self.enqueue(request)
            .or_else(|reason| self.handle_refusal(request, reason, policy))
    }

    #[cold]
    fn must_wait_its_turn(&self, request: &mut Request<'_, B>, policy: RejectionPolicy) -> bool {
        self.may_block(request, policy) && self.is_behind_others(request)
    }

    /// A worker that waited for room might be the only one who could make it. So might a task
    /// of the same group, which holds one of its places.
    fn may_block(&self, request: &Request<'_, B>, policy: RejectionPolicy) -> bool {
        let group = request.target.group.zip(self.backlog.groups());
        policy == RejectionPolicy::Block
            && self.current_worker().is_none()
            && !group.is_some_and(|(group, groups)| groups.holds_place(group.id()))
    }

    #[inline(never)]
    fn handle_refusal(
        &self,
        request: &mut Request<'_, B>,
        mut reason: RejectReason,
        policy: RejectionPolicy,
    ) -> Result<Ticket, Fate> {
        if reason == RejectReason::QueueFull && self.may_block(request, policy) {
            return self.when_full(request, Self::block_for_room);
        }
        if reason == RejectReason::QueueFull && self.may_have_dead() {
            // Even if we find no dead tasks: somebody else may just have removed them.
            self.shed_if_linked(self.inlet_of(request).reach());
            match self.enqueue(request) {
                Ok(ticket) => return Ok(ticket),
                Err(again) => reason = again,
            }
        }
        match (policy, reason) {
            (_, RejectReason::Cancelled | RejectReason::Expired) => Err(Fate::Refuse(reason)),
            (RejectionPolicy::CallerRuns, _)
            | (RejectionPolicy::Block, RejectReason::QueueFull)
                if self.may_run_inline(request) =>
            {
                Err(Fate::Run)
            }
            (RejectionPolicy::Discard, _) => Err(Fate::Discard),
            (RejectionPolicy::EvictLowest, RejectReason::QueueFull) => {
                self.when_full(request, Self::evict_for)
            }
            _ => Err(Fate::Refuse(reason)),
        }
    }

    fn may_run_inline(&self, request: &Request<'_, B>) -> bool {
        match request.target.group.zip(self.backlog.groups()) {
            Some((group, groups)) => request.target.is_scoped || groups.may_run_inline(group),
            None => !request.route.has_affinity(),
        }
    }

    fn evict_for(&self, request: &mut Request<'_, B>) -> Result<Ticket, RejectReason> {
        let evicted = self.through_gate(request.allow_after_stop, |holds_open| {
            if let Some(group) = request.target.group {
                return Some(
                    self.push_to_group(group, request, Entrance::Evicting, holds_open)
                        .map(|ticket| (ticket, request.job.take())),
                );
            }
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
            self.dismiss(victim, Fate::Evict, ticket.queue());
        }
        Ok(ticket)
    }
}
