//! The rejection policies.

use super::admit::Request;
use super::place::Route;
use super::{Engine, Host, OnRefusal, Ticket};
use crate::sync::atomic::Ordering::Relaxed;
use crate::task::Fate;
use crate::{RejectReason, RejectionPolicy};

impl<H: Host> Engine<H> {
    /// Finds room for a task that was refused for `reason`, or decides its fate.
    #[inline(never)]
    pub(super) fn handle_refusal(
        &self,
        request: &mut Request<H>,
        route: Route,
        mut reason: RejectReason,
        on_refusal: OnRefusal,
    ) -> Result<Ticket, Fate> {
        if reason == RejectReason::QueueFull && self.limits_used.load(Relaxed) {
            // Even if we find no dead tasks: somebody else may just have removed them.
            self.shed(route);
            match self.enqueue(request, route) {
                Ok(ticket) => return Ok(ticket),
                Err(again) => reason = again,
            }
        }
        let policy = match on_refusal {
            OnRefusal::FollowPolicy => self.policies.rejection,
            OnRefusal::RunInline => RejectionPolicy::CallerRuns,
        };
        let run_inline = Err(if route.has_affinity {
            Fate::Refuse(reason)
        } else {
            Fate::Run
        });
        match (policy, reason) {
            (_, RejectReason::Cancelled | RejectReason::Expired) => Err(Fate::Refuse(reason)),
            (RejectionPolicy::CallerRuns, _) => run_inline,
            (RejectionPolicy::Discard, _) => Err(Fate::Discard),
            // A worker that waited for room might be the only one who could make it.
            (RejectionPolicy::Block, RejectReason::QueueFull)
                if H::current_worker(self).is_some() =>
            {
                run_inline
            }
            (RejectionPolicy::Block, RejectReason::QueueFull) => {
                self.block_for_room(request, route).map_err(Fate::Refuse)
            }
            (RejectionPolicy::EvictLowest, RejectReason::QueueFull) => {
                self.evict_for(request, route).map_err(Fate::Refuse)
            }
            _ => Err(Fate::Refuse(reason)),
        }
    }

    fn evict_for(&self, request: &mut Request<H>, route: Route) -> Result<Ticket, RejectReason> {
        let lane = route.arrival.lane;
        loop {
            let lowest = route
                .candidates()
                .filter_map(|queue| Some((self.worker_at(queue).queue.occupied().lowest()?, queue)))
                .min();
            let Some((victims, queue)) = lowest.filter(|&(level, _)| level < lane.level()) else {
                // The victims may have gone because they were run, which leaves room.
                return self.enqueue(request, route);
            };
            let evicted = self.through_gate(request.allow_after_stop, |admitted_late| {
                let gate = || self.gate.check_unless(admitted_late);
                let target = &self.worker_at(queue).queue;
                let (pushed, victim) =
                    target.push_evicting(&mut request.job, route.arrival, victims, gate)?;
                Ok((self.pushed(queue, lane, pushed), victim))
            });
            match evicted {
                Ok((ticket, victim)) => {
                    if let Some(victim) = victim {
                        self.dismiss(victim, Fate::Evict, Some(queue));
                    }
                    return Ok(ticket);
                }
                Err(RejectReason::QueueFull) => {} // Somebody else took the victim: look again.
                Err(reason) => return Err(reason),
            }
        }
    }
}
