//! From a closure and its options to a task in a queue.

use super::hooks::Hooks;
use super::parts::{Engine, JobOf};
use crate::backlog::{Admitted, Backlog, Queue, QueueId, Route, Ticket};
use crate::cancel::CarriedToken;
use crate::options::Deadline;
use crate::sync::atomic::Ordering::Relaxed;
use crate::task::{Body, Call, Job, Limits, Receipt};
use crate::time::Nanos;
use crate::{Instant, Priority, RejectReason, TaskOptions};

/// A job on its way in.
pub(super) struct Request<B: Backlog> {
    /// Taken by the queue that accepts it.
    pub(super) job: Option<JobOf<B>>,
    pub(super) route: Route,
    priority: Priority,
    pub(super) deadline: Instant,
    pub(super) has_limits: bool,
    /// Whether the deadline has just been set in the future, so that its first check needs no clock.
    pub(super) is_fresh: bool,
    pub(super) allow_after_stop: bool,
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Inlined, so that the options that a caller does not set cost nothing.
    #[inline(always)]
    pub(super) fn request<F: Body>(
        &self,
        options: TaskOptions,
        body: F,
        receipt: impl Receipt<F::Output>,
    ) -> Request<B> {
        let policies = self.policies();
        let priority = options.priority.unwrap_or(policies.default_priority);
        let run_budget = options.run_budget.unwrap_or(policies.default_run_budget);
        let deadline = match options.deadline {
            None => Instant::NEVER,
            Some(Deadline::At(instant)) => instant,
            Some(Deadline::In(delay)) => delay.after(|| self.now()),
        };
        let has_limits = options.token.is_some() || deadline != Instant::NEVER;
        if has_limits {
            self.expect_limits();
        }
        let job = if has_limits || run_budget != Nanos::FOR_EVER {
            let token = options.token.map(CarriedToken::new);
            let limits = Limits {
                deadline,
                run_budget,
                token,
            };
            Job::new(Call {
                body,
                receipt,
                limits,
            })
        } else {
            Job::new(Call {
                body,
                receipt,
                limits: (),
            })
        };
        Request {
            job: Some(job),
            route: self.queues().route(priority, options.affinity),
            priority,
            deadline,
            has_limits,
            is_fresh: matches!(options.deadline, Some(Deadline::In(Nanos(1..)))),
            allow_after_stop: options.allow_after_stop && policies.drain_on_shutdown,
        }
    }

    /// Lets the host observe the task. In place, and so apart from making it, which spares a copy.
    #[inline(always)]
    pub(super) fn wrap(&self, request: &mut Request<B>) {
        self.hooks.wrap(&mut request.job, Some(request.priority));
    }

    /// Switches on the checks that a pool skips until it has seen a task that can die.
    fn expect_limits(&self) {
        self.expect_clock_duties();
        if !self.limits_used.load(Relaxed) {
            self.limits_used.store(true, Relaxed);
        }
    }

    /// Checks the task's limits, then tries each queue that it may enter, once.
    #[inline(always)]
    pub(super) fn enqueue(&self, request: &mut Request<B>) -> Result<Ticket, RejectReason> {
        if request.has_limits || request.allow_after_stop {
            return self.check_and_push(request);
        }
        self.push(request, false)
    }

    #[inline(never)]
    fn check_and_push(&self, request: &mut Request<B>) -> Result<Ticket, RejectReason> {
        self.check_limits(request)?;
        self.through_gate(request.allow_after_stop, |holds_open| {
            self.push(request, holds_open)
        })
    }

    #[inline(always)]
    fn push(&self, request: &mut Request<B>, holds_open: bool) -> Result<Ticket, RejectReason> {
        match self.push_to_first(request, holds_open) {
            Err(RejectReason::QueueFull) => self.spill(request, holds_open),
            admission => admission,
        }
    }

    #[inline(never)]
    fn push_to_first(
        &self,
        request: &mut Request<B>,
        holds_open: bool,
    ) -> Result<Ticket, RejectReason> {
        let Some(queue) = self.first_queue(request) else {
            return self.gate.check(false).and(Err(RejectReason::NotStarted));
        };
        let (lane, gate) = (request.route.lane(), || self.gate.check(holds_open));
        let pushed = self
            .queues()
            .get(queue)
            .push(&mut request.job, lane, gate)?;
        Ok(self.announce(Admitted {
            queue,
            lane,
            pushed,
        }))
    }

    #[cold]
    #[inline(never)]
    fn spill(&self, request: &mut Request<B>, holds_open: bool) -> Result<Ticket, RejectReason> {
        let chosen = request.route;
        for alternative in self.queues().alternatives(chosen) {
            request.route = alternative;
            let admission = self.push_to_first(request, holds_open);
            request.route = chosen;
            if admission != Err(RejectReason::QueueFull) {
                return admission.inspect(|ticket| self.backlog.spilled_to(ticket.queue()));
            }
        }
        Err(RejectReason::QueueFull)
    }

    /// The queue that the task tries first, or `None` before the start.
    #[inline(always)]
    pub(super) fn first_queue(&self, request: &mut Request<B>) -> Option<QueueId> {
        self.queues()
            .choose(&mut request.route, || self.backlog.suggest_queue())
    }

    /// Tells whoever must know of a task that has entered its queue.
    #[inline(always)]
    pub(super) fn announce(
        &self,
        Admitted {
            queue,
            lane,
            pushed,
        }: Admitted,
    ) -> Ticket {
        if pushed.opened_lane {
            if lane.is_pinned() {
                self.announce_work_for(queue.owner());
            } else {
                self.announce_work(queue.owner());
            }
        }
        if pushed.lowered_deadline
            && let Some(duties) = self.clock_duties.get()
        {
            (duties.note_deadline)(self, queue);
        }
        Ticket::new(queue, lane, pushed.sequence)
    }

    /// Whether the task may still start.
    #[inline(always)]
    pub(super) fn check_limits(&self, request: &mut Request<B>) -> Result<(), RejectReason> {
        let is_fresh = core::mem::take(&mut request.is_fresh);
        let now = || if is_fresh { Instant::ZERO } else { self.now() };
        let job = request.job.as_mut().filter(|_| request.has_limits);
        job.and_then(Job::limits)
            .map_or(Ok(()), |limits| limits.check(now))
    }

    /// Calls `push`, telling it whether it may ignore a stop. It may if the task is allowed in after
    /// one and the pool has not closed, which it then cannot do until `push` returns.
    #[inline(always)]
    pub(super) fn through_gate<R>(
        &self,
        allow_after_stop: bool,
        push: impl FnOnce(bool) -> R,
    ) -> R {
        let holds_open = allow_after_stop && self.hold_open();
        let pushed = push(holds_open);
        if holds_open {
            self.let_close();
        }
        pushed
    }

    #[cold]
    fn hold_open(&self) -> bool {
        self.state.with(|state| state.lifecycle.hold_open())
    }

    #[cold]
    fn let_close(&self) {
        self.notice_idleness(|state| state.lifecycle.let_close());
    }
}
