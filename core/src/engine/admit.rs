//! The front door: from a closure and its options to a queued task, or to a refusal.

use super::counters::Counter;
use super::place::Route;
use super::{Engine, Host, JobOf, Ticket, WorkerIndex};
use crate::cancel::CarriedToken;
use crate::error::rejected;
use crate::options::Deadline;
use crate::task::{Fate, Job, Limited, Limits, Posted, Work};
use crate::time::Nanos;
use crate::{Instant, Priority, RejectReason, Rejected, TaskError, TaskOptions, WorkerId};

/// What to do with a task that cannot be queued.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnRefusal {
    /// Whatever the pool's rejection policy says.
    FollowPolicy,
    /// Run it on the caller, unless it is pinned.
    RunInline,
}

/// What became of a submission.
#[derive(Clone, Copy)]
pub struct Submitted {
    pub ticket: Ticket,
    pub(super) deadline: Instant,
}

/// A job on its way in, and what is needed to place it.
pub(super) struct Request<H: Host> {
    /// Taken by the queue that accepts it.
    pub(super) job: Option<JobOf<H>>,
    pub(super) priority: Priority,
    pub(super) affinity: Option<WorkerId>,
    pub(super) deadline: Instant,
    pub(super) has_limits: bool,
    pub(super) allow_after_stop: bool,
}

impl<H: Host> Engine<H> {
    #[inline]
    pub fn post<F>(&self, options: TaskOptions, f: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let mut request = self.request(options, Posted(f));
        if self.wrap_and_try_plain(&mut request).is_some() {
            return Ok(());
        }
        self.post_request(&mut request)
            .map_err(|reason| rejected(reason, request.take_closure()))
    }

    /// Never blocks, and never runs or drops a task, so an interrupt handler may call it.
    #[inline]
    pub fn try_post<F>(&self, options: TaskOptions, f: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let mut request = self.request(options, Posted(f));
        if self.wrap_and_try_plain(&mut request).is_some() {
            return Ok(());
        }
        self.try_post_request(&mut request)
            .map_err(|reason| rejected(reason, request.take_closure()))
    }

    /// Whatever happens, `work` is ended exactly once.
    #[inline]
    pub fn submit(
        &self,
        options: TaskOptions,
        work: impl Work,
        on_refusal: OnRefusal,
    ) -> Submitted {
        let mut request = self.request(options, work);
        let ticket = match self.wrap_and_try_plain(&mut request) {
            Some(ticket) => ticket,
            None => self.submit_request(&mut request, on_refusal),
        };
        let deadline = request.deadline;
        Submitted { ticket, deadline }
    }

    #[inline(always)]
    pub(super) fn request(&self, options: TaskOptions, work: impl Work) -> Request<H> {
        let priority = options.priority.unwrap_or(self.policies.default_priority);
        let run_budget = options
            .run_budget
            .unwrap_or(self.policies.default_run_budget);
        let deadline = match options.deadline {
            None => Instant::NEVER,
            Some(Deadline::At(instant)) => instant,
            Some(Deadline::In(delay)) => delay.after(|| self.now()),
        };
        let has_limits =
            options.token.is_some() || deadline != Instant::NEVER || run_budget != Nanos::FOR_EVER;
        let job = if has_limits {
            let token = options.token.map(CarriedToken::new);
            Job::new(Limited {
                work,
                limits: Limits {
                    deadline,
                    run_budget,
                    token,
                },
            })
        } else {
            Job::new(work)
        };
        Request {
            job: Some(job),
            priority,
            affinity: options.affinity,
            deadline,
            has_limits,
            allow_after_stop: options.allow_after_stop && self.policies.drain_on_shutdown,
        }
    }

    /// Lets the host wrap the job, which the slower paths rely on too, and tries the short cut.
    #[inline(always)]
    fn wrap_and_try_plain(&self, request: &mut Request<H>) -> Option<Ticket> {
        H::wrap(self, &mut request.job, request.priority);
        if request.has_limits || request.affinity.is_some() {
            return None;
        }
        self.enqueue_plain(request)
    }

    fn post_request(&self, request: &mut Request<H>) -> Result<(), RejectReason> {
        let route = self.route(request);
        match self.admit(request, route, OnRefusal::FollowPolicy) {
            Ok(_) => Ok(()),
            Err(Fate::Refuse(reason)) => Err(self.count_handed_back(reason, route.chosen())),
            Err(fate) => {
                self.end_unqueued(request, route, fate);
                Ok(())
            }
        }
    }

    fn try_post_request(&self, request: &mut Request<H>) -> Result<(), RejectReason> {
        let route = self.route(request);
        match self.enqueue(request, route) {
            Ok(_) => Ok(()),
            Err(reason) => Err(self.count_handed_back(reason, route.chosen())),
        }
    }

    fn submit_request(&self, request: &mut Request<H>, on_refusal: OnRefusal) -> Ticket {
        let route = self.route(request);
        self.admit(request, route, on_refusal)
            .unwrap_or_else(|fate| self.end_unqueued(request, route, fate))
    }

    #[inline(always)]
    fn admit(
        &self,
        request: &mut Request<H>,
        route: Route,
        on_refusal: OnRefusal,
    ) -> Result<Ticket, Fate> {
        self.enqueue(request, route)
            .or_else(|reason| self.handle_refusal(request, route, reason, on_refusal))
    }

    #[cold]
    pub(super) fn end_unqueued(
        &self,
        request: &mut Request<H>,
        route: Route,
        fate: Fate,
    ) -> Ticket {
        let mut queue = route.chosen();
        if fate == Fate::Run {
            self.counters_of(queue).add(Counter::CallerRuns);
            queue = None; // No worker ran it.
        }
        let counters = self.counters_of(queue);
        let ticket = self.unqueued_ticket(queue, counters.add(Counter::Unqueued));
        if let Some(job) = request.job.take() {
            self.finish(job, fate, self.id_of(ticket), counters);
        }
        ticket
    }

    /// Counts a task whose closure goes back to its caller.
    #[cold]
    pub(super) fn count_handed_back(
        &self,
        reason: RejectReason,
        queue: Option<WorkerIndex>,
    ) -> RejectReason {
        let counters = self.counters_of(queue);
        counters.add(Counter::Unqueued);
        counters.add(Counter::of_outcome(TaskError::from(reason).status()));
        reason
    }
}

impl<H: Host> Request<H> {
    /// Whether the task may still start.
    #[inline]
    pub(super) fn check_limits(&mut self, engine: &Engine<H>) -> Result<(), RejectReason> {
        if !self.has_limits {
            return Ok(());
        }
        let limits = self.job.as_mut().and_then(Job::limits);
        limits.map_or(Ok(()), |limits| limits.check(|| engine.now()))
    }

    /// Takes back the closure of a refused post.
    #[cold]
    fn take_closure<F: FnOnce() + Send + 'static>(&mut self) -> F {
        let posted =
            self.job
                .take()
                .map(H::unwrap)
                .and_then(|job| match job.downcast::<Posted<F>>() {
                    Ok(posted) => Some(posted),
                    Err(job) => job
                        .downcast::<Limited<_>>()
                        .ok()
                        .map(|limited| limited.work),
                });
        let Some(posted) = posted else {
            unreachable!("a refused post keeps its closure");
        };
        posted.0
    }
}
