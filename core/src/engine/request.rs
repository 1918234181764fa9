//! From a closure and its options to a job on its way in.

use super::arrival::{Request, Target};
use super::hooks::Hooks;
use super::parts::{Engine, JobOf};
use crate::backlog::{Backlog, Group, Route};
use crate::cancel::CarriedToken;
use crate::options::Deadline;
use crate::policies::Policies;
use crate::sync::atomic::Ordering::Relaxed;
use crate::task::{Body, Call, Job, Limits, Receipt};
use crate::time::Nanos;
use crate::{Instant, RejectReason, TaskOptions, TaskStatus};

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Inlined, so that the options that a caller does not set cost nothing.
    #[inline(always)]
    pub(super) fn request<'a, F: Body>(
        &self,
        target: Target<'a, B::Platform>,
        options: TaskOptions,
        body: F,
        receipt: impl Receipt<F::Output>,
    ) -> Request<'a, B> {
        let policies = self.policies();
        let priority = options.priority.unwrap_or(policies.default_priority);
        let run_budget = || options.run_budget.unwrap_or(policies.default_run_budget);
        let deadline = self.deadline_of(&options);
        let has_limits = options.token.is_some() || deadline != Instant::NEVER;
        if has_limits {
            self.expect_limits();
        }
        let allow_after_stop = options.allow_after_stop == Some(true) && policies.drain_on_shutdown;
        // Otherwise each closure would link the code for limits. The default is applied as it starts.
        let has_budget = match Self::LINKS_ON_USE {
            true => options.run_budget.is_some(),
            false => run_budget() != Nanos::FOR_EVER,
        };
        if has_limits || has_budget || F::CALL_BARE.is_none() {
            self.expect_ending_duties();
        }
        let job = if has_limits || has_budget {
            let token = options.token.map(CarriedToken::new);
            let limits = Limits {
                deadline,
                run_budget: run_budget(),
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
            route: match target.group {
                Some(group) => Route::to_group(group.policies().order, priority),
                None => self.queues().route(priority, options.affinity),
            },
            target,
            priority,
            deadline,
            needs_checks: has_limits || allow_after_stop || target.group.is_some(),
            is_fresh: matches!(options.deadline, Some(Deadline::In(Nanos(1..)))),
            allow_after_stop,
            #[cfg(feature = "alloc")]
            label: options.label,
        }
    }

    #[inline(always)]
    pub fn deadline_of(&self, options: &TaskOptions) -> Instant {
        match options.deadline {
            None => Instant::NEVER,
            Some(Deadline::At(instant)) => instant,
            Some(Deadline::In(delay)) => delay.after(|| self.now()),
        }
    }

    #[inline(always)]
    pub(super) fn policies_for<'a>(&'a self, target: Target<'a, B::Platform>) -> &'a Policies {
        target.group.map_or(self.policies(), Group::policies)
    }

    /// Adds what the pool, and not the caller, wants round the job. In place, and so apart from making
    /// it, which spares a copy.
    #[inline(always)]
    pub(super) fn wrap(&self, request: &mut Request<'_, B>) {
        // Read first, while the compiler still knows what the request holds.
        let (target, priority) = (request.target, Some(request.priority));
        #[cfg(feature = "alloc")]
        let label = request.label;
        #[cfg(not(feature = "alloc"))]
        let label = None;
        let group = target.group.map(Group::id);
        self.hooks
            .wrap(&mut request.job, &self.platform, priority, label, group);
        #[cfg(feature = "alloc")]
        if self.policies_for(target).minds_overload() && !target.is_scoped {
            self.limit_wait(request);
        }
    }

    /// Undoes [`wrap`](Self::wrap).
    pub(super) fn unwrap(job: JobOf<B>) -> JobOf<B> {
        #[cfg(feature = "alloc")]
        let job = job.impatient();
        H::unwrap(job)
    }

    /// As [`unwrap`](Self::unwrap), for a job whose refusal has been counted as `outcome`.
    pub(super) fn unwrap_refused(&self, job: JobOf<B>, outcome: TaskStatus) -> JobOf<B> {
        #[cfg(feature = "alloc")]
        let job = job.impatient();
        self.hooks.unwrap_refused(job, outcome)
    }

    #[cfg(feature = "alloc")]
    #[inline(never)]
    fn limit_wait(&self, request: &mut Request<'_, B>) {
        let delay = self.policies_for(request.target).max_queue_delay;
        if delay == Nanos::FOR_EVER && request.deadline == Instant::NEVER {
            return;
        }
        self.expect_limits();
        let now = self.now();
        let by = request.deadline.min(delay.after(|| now));
        request.job = request
            .job
            .take()
            .map(|job| job.patient(by, now + (by - now) / 4));
        (request.deadline, request.needs_checks, request.is_fresh) = (by, true, now < by);
    }

    /// Switches on the checks that a pool skips until it has seen a task that can die.
    pub(super) fn expect_limits(&self) {
        self.expect_clock_duties();
        self.expect_dead_tasks();
        if !self.limits_used.load(Relaxed) {
            self.limits_used.store(true, Relaxed);
        }
    }

    /// Whether the task may still start.
    #[inline(always)]
    pub(super) fn check_limits(&self, request: &mut Request<'_, B>) -> Result<(), RejectReason> {
        let is_fresh = core::mem::take(&mut request.is_fresh);
        let now = || if is_fresh { Instant::ZERO } else { self.now() };
        let job = request.job.as_mut().filter(|_| request.needs_checks);
        job.and_then(Job::limits)
            .map_or(Ok(()), |limits| limits.check(now))
    }
}
