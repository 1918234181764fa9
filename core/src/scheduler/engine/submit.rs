//! Getting a task into a queue, and the rejection policies for one that does not get in.

use super::room::RoomEvent;
use super::run::counter_of_refusal;
use super::state::{Queues, State, Task, Ticket};
use super::{Cause, Driver, Engine, Shared, WhenFull};
use crate::lane::{Lane, Lanes};
use crate::options::Deadline;
use crate::policies::{Placement, Verdict};
use crate::scheduler::storage::{Limits, Source};
use crate::state::Counter;
use crate::time::Nanos;
use crate::{
    Instant, Priority, QueuePolicy, RejectReason, RejectionPolicy, TaskError, TaskOptions, WorkerId,
};

pub(crate) type Admission = Result<(), RejectReason>;

/// A task's options, with the defaults filled in and its deadline fixed.
pub(crate) struct Terms {
    pub(super) limits: Option<Limits>,
    pub(super) priority: Priority,
    pub(super) lane: Lane,
    affinity: Option<WorkerId>,
    allow_after_stop: bool,
    /// It has no token, and any deadline has only just been set, so its first try needs no check.
    is_fresh: bool,
    /// Whose queue it tries first, once that has been chosen.
    worker: Option<usize>,
}

impl Terms {
    pub(crate) fn deadline(&self) -> Instant {
        (self.limits.as_ref()).map_or(Instant::NEVER, Limits::deadline)
    }
}

/// A task on its way in. A queue that accepts it takes the job and the limits.
pub(crate) struct Request<'a, D: Driver + ?Sized> {
    job: Source<'a, D::Buffer>,
    pub(super) terms: Terms,
    /// Set once it is queued, or has ended.
    ticket: Option<Ticket>,
}

impl<'a, D: Driver + ?Sized> Request<'a, D> {
    #[inline(always)]
    pub(crate) fn new(job: Source<'a, D::Buffer>, terms: Terms) -> Self {
        let ticket = None;
        Self { job, terms, ticket }
    }

    pub(crate) fn ticket(&self) -> Ticket {
        self.ticket
            .expect("a task that was not handed back has a ticket")
    }
}

impl<D: Driver + ?Sized> Engine<'_, D> {
    pub(super) const EVICT: WhenFull<D> = |engine, request| engine.push_evicting(request);

    /// Inlined, so that the options that a caller does not set cost nothing and link nothing.
    #[inline(always)]
    pub(crate) fn terms(&self, options: TaskOptions) -> Terms {
        let has_limits =
            options.deadline.is_some() || options.token.is_some() || options.run_budget.is_some();
        let priority = (options.priority).unwrap_or_else(|| self.policies().default_priority);
        // With one queue, only its owner could take a task anyway.
        let is_pinned = !D::Queues::IS_SINGLE && self.pins(options.affinity);
        Terms {
            priority,
            lane: Lane::new(self.order(), priority, is_pinned),
            affinity: options.affinity,
            allow_after_stop: options.allow_after_stop == Some(true),
            is_fresh: options.token.is_none()
                && matches!(options.deadline, Some(Deadline::In(Nanos(1..)))),
            worker: None,
            limits: has_limits.then(
                #[inline(always)]
                || {
                    let deadline = match options.deadline {
                        None => Instant::NEVER,
                        Some(Deadline::At(instant)) => instant,
                        Some(Deadline::In(delay)) => self.after(delay),
                    };
                    let budget = (options.run_budget).unwrap_or(self.policies().default_run_budget);
                    self.link_limits();
                    Limits::new(deadline, budget, options.token)
                },
            ),
        }
    }

    pub(crate) fn reserve(&self, priority: Priority, slots: usize) {
        self.lock(|state| state.reserve(priority, slots as u16));
        self.tell_producers(RoomEvent::SlotFreed);
    }

    /// Queues the task if there is room now, and otherwise counts its refusal. It never blocks, and
    /// never runs or drops a task, so an interrupt handler may call it.
    #[inline(always)]
    pub(crate) fn try_submit(&self, request: &mut Request<'_, D>) -> Admission {
        self.try_push(request)
            .inspect_err(|&reason| self.count_refusal(request, reason))
    }

    /// Queues the task, or else applies the rejection policy. The job is left only with an error.
    #[inline(always)]
    pub(crate) fn submit(&self, request: &mut Request<'_, D>) -> Admission {
        let blocks = self.policies().rejection == RejectionPolicy::Block;
        let admission = match blocks && self.is_behind_others(request) && D::may_block(self) {
            true => Err(RejectReason::QueueFull),
            false => self.try_push(request),
        };
        admission.or_else(|reason| self.apply_policy(request, reason))
    }

    #[inline(always)]
    fn try_push(&self, request: &mut Request<'_, D>) -> Admission {
        let has_limits = request.terms.limits.is_some();
        if has_limits && !request.terms.is_fresh {
            self.check_limits(&request.terms)?;
        }
        self.push(request)?;
        if has_limits {
            self.note_deadline();
        }
        Ok(())
    }

    /// As [`try_push`](Self::try_push), when time may have passed since the task's terms were fixed.
    #[inline(never)]
    pub(super) fn retry(&self, request: &mut Request<'_, D>) -> Admission {
        request.terms.is_fresh = false;
        self.try_push(request)
    }

    /// Tells those who sleep until the earliest deadline that there may be an earlier one.
    #[inline(always)]
    fn note_deadline(&self) {
        self.tell_producers(RoomEvent::TaskMayDie);
        if !D::Queues::IS_SINGLE {
            // The task may be pinned to a busy worker, and then another must see it expire.
            D::notify(self, Cause::Time);
        }
    }

    pub(super) fn check_limits(&self, terms: &Terms) -> Result<(), RejectReason> {
        (terms.limits.as_ref()).map_or(Ok(()), |limits| self.check(limits))
    }

    /// Even a refused task calls for a worker: whoever filled the queue may have been preempted before
    /// waking one.
    #[inline(always)]
    fn push(&self, request: &mut Request<'_, D>) -> Admission {
        if !D::Queues::IS_SINGLE {
            return self.push_to_any(request);
        }
        let admission = Self::push_to_only(self.shared, request);
        D::notify(self, Cause::Work);
        admission
    }

    #[inline(never)]
    fn push_to_only(shared: &Shared<D, D::Queues>, request: &mut Request<'_, D>) -> Admission {
        Self::push_to(shared, 0, request)
    }

    /// Tries each queue that the task may enter, one in each critical section.
    #[inline(never)]
    fn push_to_any(self, request: &mut Request<'_, D>) -> Admission {
        if request.terms.lane.is_pinned() {
            // Where it belongs depends on how many workers are started.
            self.shared.gate.check(true)?;
        }
        let mut worker = self.first_queue(&mut request.terms);
        while let Err(reason) = Self::push_to(self.shared, worker, request) {
            let next = self.after_refusal(worker, &request.terms);
            worker = next
                .filter(|_| reason == RejectReason::QueueFull)
                .ok_or(reason)?;
        }
        self.announce(worker, request.terms.lane);
        Ok(())
    }

    /// Calls for a worker, and gives the next queue to try, unless the task is pinned or has tried all.
    #[cold]
    #[inline(never)]
    fn after_refusal(self, worker: usize, terms: &Terms) -> Option<usize> {
        self.announce(worker, terms.lane);
        let is_last = worker + 1 >= self.lock(|state| state.queues.in_use());
        let next = if is_last { 0 } else { worker + 1 };
        (!terms.lane.is_pinned() && terms.worker != Some(next)).then_some(next)
    }

    #[inline(always)]
    fn push_to(
        shared: &Shared<D, D::Queues>,
        worker: usize,
        request: &mut Request<'_, D>,
    ) -> Admission {
        shared.state.with(|state| {
            shared.check_gate(state, &request.terms)?;
            let is_pushed = state.free_slots(worker, request.terms.priority) > 0
                && Self::fill_slot(state, worker, request);
            is_pushed.then_some(()).ok_or(RejectReason::QueueFull)
        })
    }

    #[inline(always)]
    fn fill_slot(
        state: &mut State<D::Queues>,
        worker: usize,
        Request { job, terms, ticket }: &mut Request<'_, D>,
    ) -> bool {
        *ticket = state.push(worker, terms.lane, &mut terms.limits, |slot| {
            job.move_to(slot)
        });
        ticket.is_some()
    }

    #[inline(always)]
    fn announce(&self, worker: usize, lane: Lane) {
        let cause = match lane.is_pinned() {
            true => Cause::Pinned(worker),
            false => Cause::Work,
        };
        D::notify(self, cause);
    }

    #[inline(always)]
    fn placement(&self, terms: &Terms) -> Placement {
        self.policies().placement(terms.affinity)
    }

    /// Whose queue the task tries first. The choice stands for its later tries.
    #[inline(always)]
    fn first_queue(&self, terms: &mut Terms) -> usize {
        if D::Queues::IS_SINGLE {
            return 0;
        }
        let worker = terms.worker.unwrap_or_else(|| match self.placement(terms) {
            Placement::Shortest => self.shortest_queue(),
            placement => self.exact_queue(placement),
        });
        *terms.worker.insert(worker)
    }

    /// Ties go to the lowest id.
    #[inline(always)]
    fn shortest_queue(self) -> usize {
        self.lock(|state| {
            let (mut shortest, queues) = (0, &mut state.queues);
            for worker in 1..queues.count() {
                if queues.get(worker).tasks.len() < queues.get(shortest).tasks.len()
                    && worker < queues.in_use()
                {
                    shortest = worker;
                }
            }
            shortest
        })
    }

    #[inline(never)]
    fn exact_queue(self, placement: Placement) -> usize {
        self.lock(|state| {
            let key = match placement {
                Placement::Worker(worker) => worker.index(),
                _ => state.next_turn(),
            };
            key % state.queues.in_use()
        })
    }

    #[cold]
    #[inline(never)]
    fn apply_policy(self, request: &mut Request<'_, D>, mut reason: RejectReason) -> Admission {
        let policy = self.policies().rejection;
        let may_wait = policy == RejectionPolicy::Block && D::may_block(&self);
        // A producer that waits sheds in its turn.
        if reason == RejectReason::QueueFull && !may_wait && self.shed() {
            match self.retry(request) {
                Ok(()) => return Ok(()),
                Err(again) => reason = again,
            }
        }
        let has_affinity = matches!(self.placement(&request.terms), Placement::Worker(_));
        let admission = match Verdict::of(policy, reason, may_wait) {
            Verdict::Discard => self.discard(request),
            Verdict::RunInline if !has_affinity => self.run_inline(request),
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
        request.ticket = Some(self.lock(|state| {
            // One that was refused before it came to a queue counts for the first.
            let worker = terms.worker.unwrap_or(0);
            if matches!(counter, Counter::Rejected | Counter::Discarded) {
                let refusals = &mut state.refusals[terms.priority as usize];
                *refusals = refusals.wrapping_add(1);
            }
            let queue = state.queues.get(worker);
            queue.count_submission();
            queue.count(counter);
            Ticket {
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
        self.dismiss(&mut Self::take_task(request), reason.into());
    }

    fn discard(&self, request: &mut Request<'_, D>) -> Admission {
        self.count_unqueued(request, Counter::Discarded);
        self.dismiss(&mut Self::take_task(request), TaskError::Discarded);
        Ok(())
    }

    fn run_inline(&self, request: &mut Request<'_, D>) -> Admission {
        self.count_unqueued(request, Counter::CallerRuns);
        self.run(&mut Self::take_task(request), request.ticket(), None);
        Ok(())
    }

    fn take_task(request: &mut Request<'_, D>) -> Task<D::Buffer> {
        let mut task = Task::vacant();
        request.job.move_to(&mut task.job);
        task.limits = request.terms.limits.take();
        task
    }

    /// Admits the task in place of the newest of the lowest priority, if that is lower than its own.
    fn push_evicting(&self, request: &mut Request<'_, D>) -> Admission {
        let (lane, has_limits) = (request.terms.lane, request.terms.limits.is_some());
        let (only, mut victim) = (self.only_queue(&mut request.terms), Task::vacant());
        loop {
            let lowest = self.lock(|state| {
                let workers = only.map_or(0..state.queues.count(), |only| only..only + 1);
                let lowest_in = |at| Some((state.queues.get(at).tasks.occupied().lowest()?, at));
                workers.filter_map(lowest_in).min()
            });
            let Some((priority, worker)) = lowest.filter(|lowest| lowest.0 < lane.priority())
            else {
                // There may be room all the same: the victims may have gone to be run.
                return self.retry(request);
            };
            let admission = self.lock(|state| {
                self.shared.check_gate(state, &request.terms)?;
                if state.free_slots(worker, request.terms.priority) == 0 {
                    let queue = state.queues.get(worker);
                    let newest = queue.tasks.first(QueuePolicy::Lifo, Lanes::of(priority));
                    let Some((slot, _)) = newest else {
                        return Ok(false);
                    };
                    queue.count(Counter::Evicted);
                    state.remove(worker, slot, &mut victim);
                }
                Ok(Self::fill_slot(state, worker, request))
            });
            if admission? {
                self.announce(worker, lane);
                if has_limits {
                    self.note_deadline();
                }
                self.dismiss(&mut victim, TaskError::Evicted);
                return Ok(());
            }
        }
    }

    /// The queue of a task that may enter no other.
    pub(super) fn only_queue(&self, terms: &mut Terms) -> Option<usize> {
        (terms.lane.is_pinned()).then(|| self.first_queue(terms))
    }
}

impl<D: Driver + ?Sized> Shared<D, D::Queues> {
    #[inline(always)]
    pub(super) fn check_gate(
        &self,
        state: &State<D::Queues>,
        terms: &Terms,
    ) -> Result<(), RejectReason> {
        let is_let_in_late = || {
            terms.allow_after_stop
                && self.policies().drain_on_shutdown
                && !state.lifecycle.is_closed()
        };
        match self.gate.check(false) {
            Err(RejectReason::Stopped) if is_let_in_late() => self.gate.check(true),
            verdict => verdict,
        }
    }
}
