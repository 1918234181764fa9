//! What happens to a task that no queue has room for. The core's [`Verdict`] decides, and this acts.

use std::sync::Arc;

use millpond_core::internal::{Counter, Verdict};

use super::admit::BoundCheck;
use super::{Home, Kind, MakeJob, Request, Scheduler};
use crate::group::Node;
use crate::observe::Submission;
use crate::queue::Lanes;
use crate::task::Outcome;
use crate::{RejectReason, RejectionPolicy};

impl Scheduler {
    fn policy_for(&self, request: &Request<'_>) -> RejectionPolicy {
        match request.kind {
            Kind::Scoped => RejectionPolicy::CallerRuns,
            _ => request.group.unwrap_or(&self.root).rules.rejection,
        }
    }

    /// A worker that waited for room might be the only one who could make it. So might a task of the
    /// same group, which holds one of its turns.
    fn may_wait(&self, request: &Request<'_>) -> bool {
        let outermost = request.group.map(Node::outermost);
        !self.is_on_own_thread() && !outermost.is_some_and(|node| self.has_turn_in(node))
    }

    /// After an error, `make` has not been called.
    pub(super) fn enqueue_or_apply_policy(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        make: MakeJob<'_>,
    ) -> Result<(), RejectReason> {
        let (policy, may_wait) = (self.policy_for(request), self.may_wait(request));
        if policy == RejectionPolicy::Block && may_wait && self.is_behind_others(request) {
            return self.block_for_room(request, make);
        }
        let Err(mut reason) = self.enqueue(request, make) else {
            return Ok(());
        };
        if reason == RejectReason::QueueFull
            && Verdict::of(policy, reason, may_wait) != Verdict::WaitForRoom
        {
            let mut retried = None;
            // Before the dead tasks' closures are dropped, which may block, or take the room.
            self.shed_for(request, &mut |request, _| {
                retried = Some(self.retry(request, make))
            });
            match retried {
                Some(Ok(())) => return Ok(()),
                Some(Err(again)) => reason = again,
                None => {}
            }
        }
        match Verdict::of(policy, reason, may_wait) {
            Verdict::WaitForRoom => self.block_for_room(request, make),
            Verdict::Evict => self.evict_for(request, make),
            Verdict::RunInline if self.may_run_inline(request) => {
                self.count(None, request.group, Counter::Unqueued, 1);
                let job = make(request);
                self.run_inline(request.group, request.route, job);
                Ok(())
            }
            Verdict::Discard => {
                self.end_unqueued(request, Outcome::Discarded, make);
                Ok(())
            }
            Verdict::Refuse | Verdict::RunInline => Err(reason),
        }
    }

    /// As `enqueue`, when time has passed since the request was made.
    pub(super) fn retry(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        make: MakeJob<'_>,
    ) -> Result<(), RejectReason> {
        request.check(|| self.now())?;
        self.enqueue(request, make)
    }

    /// A cap is never passed in this way: the caller's own turn must cover it. A scope waits for one.
    fn may_run_inline(&self, request: &Request<'_>) -> bool {
        let Some(group) = request.group.filter(|_| request.kind != Kind::Scoped) else {
            return !request.has_affinity && request.kind != Kind::Future;
        };
        let mut capped = group.path().filter(|node| node.cap() != 0);
        let is_covered = |own: &Arc<Node>| capped.all(|node| own.is_within(node));
        request.kind != Kind::Future && self.with_own_node(is_covered)
    }

    /// Takes the slot of the newest task of the lowest priority, if that is strictly lower.
    fn evict_for(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        make: MakeJob<'_>,
    ) -> Result<(), RejectReason> {
        let (priority, first) = (request.route.lane.priority(), request.home());
        let lowest_in = |home| (self.queue(home).occupied() & !Lanes::BEGUN).lowest();
        loop {
            let homes = self.reach(request);
            let lowest = homes.filter_map(|home| Some((lowest_in(home)?, home)));
            let lowest = lowest.min_by_key(|lowest| lowest.0);
            let Some((victims, home)) = lowest.filter(|lowest| lowest.0 < priority) else {
                // There may be room all the same: the victims may have gone to be run.
                return self.retry(request, make);
            };
            let _ending = self.begin_ending(home.group());
            let victim = self.queue(home).take_newest(victims);
            let Some(victim) = victim.filter(|job| job.doom(Outcome::Evicted)) else {
                continue;
            };
            if let (Home::Worker(queue), Home::Worker(_)) = (home, first) {
                request.route.queue = queue as u16;
            }
            let admitted = self.through_gate(request, &mut |request, holds_open| {
                self.push(request, BoundCheck::Replacing, holds_open, make)
            });
            if admitted.is_err() {
                self.free_slot(None, home);
            }
            self.end_job(home, victim, Outcome::Evicted);
            return admitted;
        }
    }

    /// The queues that a task may enter.
    pub(super) fn reach<'a>(
        &self,
        request: &Request<'a>,
    ) -> impl Iterator<Item = Home<'a>> + Clone + use<'a> {
        let only = self.inlet(request).map(|_| request.home());
        let all = 0..if only.is_some() { 0 } else { self.queues.len() };
        only.into_iter().chain(all.map(Home::Worker))
    }

    /// Ends a refused task that has a handle.
    #[cold]
    pub(crate) fn refuse(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        reason: RejectReason,
        make: MakeJob<'_>,
    ) {
        self.end_unqueued(request, Outcome::of_refusal(reason), make);
    }

    fn end_unqueued(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        outcome: Outcome,
        make: MakeJob<'_>,
    ) {
        let job = make(request);
        job.doom(outcome);
        self.count_for(request.home(), Counter::Unqueued);
        self.end_job(request.home(), job, outcome);
    }

    /// Counts a refused task whose closure goes back to the caller.
    pub(super) fn count_refusal(&self, request: &Request<'_>, reason: RejectReason) {
        let outcome = Outcome::of_refusal(reason);
        self.count_for(request.home(), Counter::Unqueued);
        self.count_for(request.home(), outcome);
        let submission = Submission {
            stamp: request.stamp,
            label: request.label,
            group: request.group,
        };
        self.observe_end(&submission, request.terms.as_deref(), outcome);
    }
}
