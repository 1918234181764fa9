//! The ways of handing a task over.

use super::arrival::{Request, Target};
use super::finish::count_for;
use super::hooks::Hooks;
use super::parts::{Engine, JobOf};
use crate::backlog::{Backlog, QueueId, Ticket};
use crate::error::rejected;
use crate::handle::{RawHandle, Submitted};
use crate::shared::{Shared, erase};
use crate::state::Counter;
use crate::task::{
    Body, Call, Fate, Job, Limits, Plain, Posted, Receipt, SlotRef, ToSlot, WithContext,
};
use crate::{RejectReason, Rejected, RejectionPolicy, TaskContext, TaskError, TaskOptions};

/// Each `slot` must have been claimed.
impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    #[inline(always)]
    pub fn post<F>(
        &self,
        target: Target<'_, B::Platform>,
        options: TaskOptions,
        f: F,
    ) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let request = &mut self.request(target, options, Posted(f), ());
        self.wrap(request);
        match self.admit(request, self.policies_for(target).rejection) {
            Ok(_) => Ok(()),
            Err(Fate::Refuse(reason)) => Err(rejected(
                reason,
                self.hand_back::<Posted<F>, ()>(request, reason).0,
            )),
            Err(fate) => {
                self.end_unqueued(request, fate);
                Ok(())
            }
        }
    }

    /// Never blocks, and never runs or drops a task, so an interrupt handler may call it.
    #[inline(always)]
    pub fn try_post<F>(
        &self,
        target: Target<'_, B::Platform>,
        options: TaskOptions,
        f: F,
    ) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let request = &mut self.request(target, options, Posted(f), ());
        self.wrap(request);
        match self.enqueue(request) {
            Ok(_) => {
                // The queue has taken the job, which the compiler cannot see.
                debug_assert!(request.job.is_none());
                core::mem::forget(request.job.take());
                Ok(())
            }
            Err(reason) => Err(rejected(
                reason,
                self.hand_back::<Posted<F>, ()>(request, reason).0,
            )),
        }
    }

    /// Whatever happens, `receipt` is resolved exactly once.
    #[inline(always)]
    pub fn submit_to<T>(
        &self,
        target: Target<'_, B::Platform>,
        options: TaskOptions,
        f: impl FnOnce(&TaskContext<'_>) -> T + Send + 'static,
        receipt: impl Receipt<T>,
    ) -> Submitted {
        let token = options.token.clone();
        let request = &mut self.request(target, options, WithContext(f), receipt);
        self.wrap(request);
        let policy = match target.is_scoped {
            true => RejectionPolicy::CallerRuns,
            false => self.policies_for(target).rejection,
        };
        let ticket =
            (self.admit(request, policy)).unwrap_or_else(|fate| self.end_unqueued(request, fate));
        Submitted {
            ticket,
            deadline: request.deadline,
            token,
        }
    }

    /// As [`submit_to`](Self::submit_to), but a task that is not queued comes back, uncounted.
    pub fn offer_to<T, F: FnOnce() -> T + Send + 'static, R: Receipt<T>>(
        &self,
        target: Target<'_, B::Platform>,
        options: TaskOptions,
        f: F,
        receipt: R,
    ) -> Result<Submitted, (F, R)> {
        let token = options.token.clone();
        let request = &mut self.request(target, options, Plain(f), receipt);
        self.wrap(request);
        match self.enqueue(request) {
            Ok(ticket) => Ok(Submitted {
                ticket,
                deadline: request.deadline,
                token,
            }),
            Err(_) => {
                let (Plain(f), receipt) = Self::take_apart(request);
                Err((f, receipt))
            }
        }
    }

    #[inline(always)]
    pub fn submit<T: Send + 'static, S: SlotRef<B::Platform, T>>(
        this: impl Into<Shared<Self>>,
        target: Target<'_, B::Platform>,
        options: TaskOptions,
        slot: S,
        f: impl FnOnce(&TaskContext<'_>) -> T + Send + 'static,
    ) -> RawHandle<B::Platform, T, S> {
        let this = this.into();
        let task = this.submit_to(target, options, f, ToSlot(slot.clone()));
        RawHandle::new(erase!(this), slot, task, S::notice)
    }

    /// As [`try_post`](Self::try_post), with a handle.
    pub fn try_submit<
        T: Send + 'static,
        S: SlotRef<B::Platform, T>,
        F: FnOnce() -> T + Send + 'static,
    >(
        this: impl Into<Shared<Self>>,
        target: Target<'_, B::Platform>,
        options: TaskOptions,
        slot: S,
        f: F,
    ) -> Result<RawHandle<B::Platform, T, S>, Rejected<F>> {
        let (this, token) = (this.into(), options.token.clone());
        let request = &mut this.request(target, options, Plain(f), ToSlot(slot.clone()));
        this.wrap(request);
        let ticket = match this.enqueue(request) {
            Ok(ticket) => ticket,
            Err(reason) => {
                return Err(rejected(
                    reason,
                    this.hand_back::<Plain<F>, ToSlot<S>>(request, reason).0,
                ));
            }
        };
        let task = Submitted {
            ticket,
            deadline: request.deadline,
            token,
        };
        Ok(RawHandle::new(erase!(this), slot, task, S::notice))
    }

    /// Submits once there is room. If the future is dropped first, `f` is dropped and not counted.
    pub fn submit_when_ready<T: Send + 'static, S: SlotRef<B::Platform, T>>(
        this: impl Into<Shared<Self>>,
        target: Target<'_, B::Platform>,
        options: TaskOptions,
        slot: S,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = RawHandle<B::Platform, T, S>> + Send {
        let (this, token) = (this.into(), options.token.clone());
        let mut request = this.request(target, options, Plain(f), ToSlot(slot.clone()));
        this.wrap(&mut request);
        request.is_fresh = false; // The first poll may be long after this.
        async move {
            let admission = this.await_room(&mut request).await;
            let ticket = admission
                .unwrap_or_else(|reason| this.end_unqueued(&mut request, Fate::Refuse(reason)));
            let task = Submitted {
                ticket,
                deadline: request.deadline,
                token,
            };
            RawHandle::new(erase!(this), slot, task, S::notice)
        }
    }

    /// Ends a task that no queue has accepted.
    #[cold]
    #[inline(never)]
    pub(super) fn end_unqueued(&self, request: &mut Request<'_, B>, fate: Fate) -> Ticket {
        let (queue, group) = (self.refusing_queue(request), request.target.group);
        let counted_for = queue.filter(|_| fate != Fate::Run);
        let earlier = self.counters_of(counted_for).add(Counter::Unqueued);
        count_for(group, Counter::Unqueued);
        let ticket = self.unqueued_ticket(counted_for, earlier);
        let (id, priority) = (
            self.task_id(ticket.queue(), ticket.sequence()),
            request.priority,
        );
        let is_held_to_cap = fate == Fate::Run && group.is_some();
        let limits = request
            .job
            .as_mut()
            .filter(|_| is_held_to_cap)
            .and_then(Job::limits);
        let (deadline, token) = (request.deadline, limits.and_then(Limits::token).cloned());
        let mut end = || match request.job.take() {
            Some(job) if fate == Fate::Run => self.run_inline(job, id, queue, group),
            Some(job) => self.refuse(job, fate, queue, group),
            None => unreachable!("a refused task keeps its closure"),
        };
        match (fate, group.zip(self.backlog.groups())) {
            (Fate::Run, None) => self.hooks.enter(Some(priority), end),
            (Fate::Run, Some((group, groups))) => self.hooks.enter(Some(priority), || {
                let wait = &|| self.park_unless_dead(deadline, token.as_ref());
                if groups.run_inline(group, priority, &self.platform, wait, &mut end) {
                    self.announce_work(QueueId::FIRST.owner());
                }
            }),
            _ => end(),
        }
        ticket
    }

    /// Counts a refusal, and takes the closure back.
    #[cold]
    fn hand_back<F: Body, R: Receipt<F::Output>>(
        &self,
        request: &mut Request<'_, B>,
        reason: RejectReason,
    ) -> F {
        self.count_refusal(request, reason);
        Self::take_apart::<F, R>(request).0
    }

    fn take_apart<F: Body, R: Receipt<F::Output>>(request: &mut Request<'_, B>) -> (F, R) {
        let parts = request.job.take().map(Self::unwrap).and_then(|job| {
            let plain = job
                .downcast::<Call<F, R>>()
                .map(|call| (call.body, call.receipt));
            let limited = |job: JobOf<B>| job.downcast::<Call<F, R, Limits>>();
            plain
                .or_else(|job| limited(job).map(|call| (call.body, call.receipt)))
                .ok()
        });
        parts.unwrap_or_else(|| unreachable!("a refused task keeps its closure"))
    }

    #[inline(never)]
    fn count_refusal(&self, request: &mut Request<'_, B>, reason: RejectReason) {
        let counters = self.counters_of(self.refusing_queue(request));
        for counter in [
            Counter::Unqueued,
            Counter::of_outcome(TaskError::from(reason).status()),
        ] {
            counters.add(counter);
            count_for(request.target.group, counter);
        }
    }

    /// The worker's queue that a refusal is counted for, if one was chosen.
    fn refusing_queue(&self, request: &mut Request<'_, B>) -> Option<QueueId> {
        request
            .target
            .group
            .is_none()
            .then(|| self.first_queue(request))?
    }
}
