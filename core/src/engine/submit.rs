//! The ways of handing a task over.

use core::time::Duration;

use super::enqueue::Request;
use super::hooks::Hooks;
use super::parts::Engine;
use crate::backlog::{Backlog, Ticket};
use crate::error::rejected;
use crate::handle::{RawHandle, Submitted};
use crate::shared::{Shared, erase};
use crate::state::Counter;
use crate::task::{
    Call, Fate, Job, Limits, Posted, Receipt, Repeating, SlotRef, ToSlot, WithContext, Work,
};
use crate::time::Nanos;
use crate::{
    RejectReason, Rejected, RejectionPolicy, TaskContext, TaskError, TaskOptions, Timer,
    TimerError, TimerErrorKind,
};

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    #[inline(always)]
    pub fn post<F>(&self, options: TaskOptions, f: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let request = &mut self.request(options, Posted(f), ());
        self.wrap(request);
        match self.admit(request, self.policies().rejection) {
            Ok(_) => Ok(()),
            Err(Fate::Refuse(reason)) => Err(self.hand_back(request, reason)),
            Err(fate) => {
                self.end_unqueued(request, fate);
                Ok(())
            }
        }
    }

    /// Never blocks, and never runs or drops a task, so an interrupt handler may call it.
    #[inline]
    pub fn try_post<F>(&self, options: TaskOptions, f: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let request = &mut self.request(options, Posted(f), ());
        self.wrap(request);
        self.enqueue(request)
            .map(drop)
            .map_err(|reason| self.hand_back(request, reason))
    }

    /// Whatever happens, `receipt` is resolved exactly once.
    #[inline(always)]
    pub fn submit_to<T>(
        &self,
        options: TaskOptions,
        policy: RejectionPolicy,
        f: impl FnOnce(&TaskContext<'_>) -> T + Send + 'static,
        receipt: impl Receipt<T>,
    ) -> Submitted {
        let token = options.token.clone();
        let request = &mut self.request(options, WithContext(f), receipt);
        self.wrap(request);
        let ticket = self
            .admit(request, policy)
            .unwrap_or_else(|fate| self.end_unqueued(request, fate));
        Submitted {
            ticket,
            deadline: request.deadline,
            token,
        }
    }

    /// `slot` must have been claimed.
    #[inline(always)]
    pub fn submit<T: Send + 'static, S: SlotRef<B::Platform, T>>(
        this: impl Into<Shared<Self>>,
        options: TaskOptions,
        slot: S,
        f: impl FnOnce(&TaskContext<'_>) -> T + Send + 'static,
    ) -> RawHandle<B::Platform, T, S> {
        let this = this.into();
        let task = this.submit_to(options, this.policies().rejection, f, ToSlot(slot.clone()));
        RawHandle::new(erase!(this), slot, task, S::notice)
    }

    /// Submits once there is room. If the future is dropped first, `f` is dropped and not counted.
    #[expect(
        clippy::async_yields_async,
        reason = "the caller awaits room, and then the result"
    )]
    pub fn submit_when_ready<T: Send + 'static, S: SlotRef<B::Platform, T>>(
        this: impl Into<Shared<Self>>,
        options: TaskOptions,
        slot: S,
        f: impl FnOnce(&TaskContext<'_>) -> T + Send + 'static,
    ) -> impl Future<Output = RawHandle<B::Platform, T, S>> + Send {
        let (this, token) = (this.into(), options.token.clone());
        let mut request = this.request(options, WithContext(f), ToSlot(slot.clone()));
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

    pub fn post_after<F>(
        this: impl Into<Shared<Self>>,
        delay: Duration,
        f: F,
    ) -> Result<Timer, TimerError<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        Self::schedule(this.into(), Call::posted(f), delay, None)
            .map_err(|(kind, call)| TimerError::new(kind, call.body.0))
    }

    pub fn post_every<F>(
        this: impl Into<Shared<Self>>,
        period: Duration,
        f: F,
    ) -> Result<Timer, TimerError<F>>
    where
        F: FnMut() + Send + 'static,
    {
        if period.is_zero() {
            return Err(TimerError::new(TimerErrorKind::ZeroPeriod, f));
        }
        Self::schedule(this.into(), Repeating(f), period, Some(Nanos::new(period)))
            .map_err(|(kind, Repeating(f))| TimerError::new(kind, f))
    }

    fn schedule<W: Work>(
        this: Shared<Self>,
        work: W,
        delay: Duration,
        period: Option<Nanos>,
    ) -> Result<Timer, (TimerErrorKind, W)> {
        this.expect_clock_duties();
        let mut job = Some(Job::new(work));
        this.hooks.wrap(&mut job, None);
        match this.add_timed(&mut job, delay, period) {
            Ok(id) => Ok(Timer {
                engine: erase!(this),
                id,
            }),
            Err(kind) => match job.map(|job| H::unwrap(job).downcast()) {
                Some(Ok(work)) => Err((kind, work)),
                _ => unreachable!("refused work keeps its closure"),
            },
        }
    }

    /// Ends a task that no queue has accepted.
    #[cold]
    #[inline(never)]
    fn end_unqueued(&self, request: &mut Request<B>, fate: Fate) -> Ticket {
        let queue = self.first_queue(request);
        let counted_for = queue.filter(|_| fate != Fate::Run);
        let earlier = self.counters_of(counted_for).add(Counter::Unqueued);
        let ticket = self.unqueued_ticket(counted_for, earlier);
        match request.job.take() {
            Some(job) if fate == Fate::Run => {
                self.run_inline(job, self.task_id(ticket.queue(), ticket.sequence()), queue)
            }
            Some(job) => self.dismiss(job, fate, queue),
            None => unreachable!("a refused task keeps its closure"),
        }
        ticket
    }

    /// Counts a refused post, and takes its closure back.
    #[cold]
    fn hand_back<F: FnOnce() + Send + 'static>(
        &self,
        request: &mut Request<B>,
        reason: RejectReason,
    ) -> Rejected<F> {
        self.count_refusal(request, reason);
        let closure = request.job.take().map(H::unwrap).and_then(|job| {
            let plain = job.downcast::<Call<Posted<F>>>().map(|call| call.body);
            plain
                .or_else(|job| job.downcast::<Call<_, (), Limits>>().map(|call| call.body))
                .ok()
        });
        let Some(Posted(f)) = closure else {
            unreachable!("a refused post keeps its closure");
        };
        rejected(reason, f)
    }

    #[inline(never)]
    fn count_refusal(&self, request: &mut Request<B>, reason: RejectReason) {
        let counters = self.counters_of(self.first_queue(request));
        counters.add(Counter::Unqueued);
        counters.add(Counter::of_outcome(TaskError::from(reason).status()));
    }
}
