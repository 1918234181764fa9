//! Getting a task into a queue.

use super::room::RoomEvent;
use super::state::{Queues, State, Task, TaskKey};
use super::{Cause, Driver, Engine, Shared};
use crate::lane::Lane;
use crate::options::Due;
use crate::policies::Placement;
use crate::scheduler::storage::{Limits, Source};
use crate::time::Nanos;
use crate::{Instant, Priority, RejectReason, RejectionPolicy, TaskOptions, WorkerId};

pub(crate) type Admission = Result<(), RejectReason>;

/// A task's options, with the defaults filled in and its deadline fixed.
pub(crate) struct Terms {
    pub(super) limits: Option<Limits>,
    pub(super) priority: Priority,
    pub(super) lane: Lane,
    pub(super) affinity: Option<WorkerId>,
    allow_after_stop: bool,
    /// It has no token, and its deadline has only just been set, so its first try needs no check.
    is_fresh: bool,
    /// Whose queue it tries first, once that has been chosen.
    pub(super) worker: Option<usize>,
}

impl Terms {
    pub(crate) fn deadline(&self) -> Instant {
        Limits::deadline_of(&self.limits)
    }
}

/// A task on its way in. A queue that accepts it takes the job and the limits.
pub(crate) struct Request<'a, D: Driver + ?Sized> {
    job: Source<'a, D::Buffer>,
    pub(super) terms: Terms,
    /// Set once it is queued, or has ended.
    pub(super) key: Option<TaskKey>,
}

impl<'a, D: Driver + ?Sized> Request<'a, D> {
    #[inline(always)]
    pub(crate) fn new(job: Source<'a, D::Buffer>, terms: Terms) -> Self {
        Self {
            job,
            terms,
            key: None,
        }
    }

    pub(crate) fn key(&self) -> TaskKey {
        self.key.expect("a task that was not handed back has a key")
    }

    /// Moves the task into the queue of `worker`, and returns whether that had a free slot.
    #[inline(always)]
    pub(super) fn fill_slot(&mut self, state: &mut State<D::Queues>, worker: usize) -> bool {
        let Self { job, terms, key } = self;
        let fill = |slot: &mut _| job.move_to(slot);
        *key = state.push(worker, terms.lane, &mut terms.limits, fill);
        key.is_some()
    }

    pub(super) fn take_task(&mut self) -> Task<D::Buffer> {
        let mut task = Task::vacant();
        self.job.move_to(&mut task.job);
        task.limits = self.terms.limits.take();
        task
    }
}

impl<D: Driver + ?Sized> Engine<'_, D> {
    /// Inlined, so that the options that a caller does not set cost nothing and link nothing.
    #[inline(always)]
    pub(crate) fn terms(&self, TaskOptions(options): TaskOptions) -> Terms {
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
                && matches!(options.deadline, Some(Due::In(delay)) if !delay.is_zero()),
            worker: None,
            limits: has_limits.then(
                #[inline(always)]
                || {
                    let deadline = match options.deadline {
                        None => Instant::NEVER,
                        Some(Due::At(instant)) => instant,
                        Some(Due::In(delay)) => self.after(Nanos::new(delay)),
                    };
                    let budget =
                        (options.run_budget).map_or(self.policies().default_run_budget, Nanos::new);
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

    /// Queues the task, or else applies the rejection policy. After an error, the request
    /// still holds the job.
    #[inline(always)]
    pub(crate) fn submit(&self, request: &mut Request<'_, D>) -> Admission {
        let blocks = self.policies().rejection == RejectionPolicy::Block;
        let must_wait = blocks && self.is_behind_others(request) && D::may_block(self);
        let admission = if must_wait {
            Err(RejectReason::QueueFull)
        } else {
            self.try_push(request)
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

    /// Producers and workers sleep until the earliest deadline, which may now be earlier.
    #[inline(always)]
    pub(super) fn note_deadline(&self) {
        self.tell_producers(RoomEvent::TaskMayDie);
        if !D::Queues::IS_SINGLE {
            // The task may be pinned to a busy worker, and then another must see it expire.
            D::notify(self, Cause::Time);
        }
    }

    pub(super) fn check_limits(&self, terms: &Terms) -> Result<(), RejectReason> {
        (terms.limits.as_ref()).map_or(Ok(()), |limits| self.check(limits))
    }

    /// Wakes a worker even if the task is refused: the thread that filled the queue may have been
    /// preempted before it woke one.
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
    fn push_to_only(shared: &Shared<D>, request: &mut Request<'_, D>) -> Admission {
        Self::push_to(shared, 0, request)
    }

    /// Tries each queue that the task may enter, one in each critical section.
    #[inline(never)]
    fn push_to_any(self, request: &mut Request<'_, D>) -> Admission {
        // A pinned task's queue depends on how many workers are started.
        if request.terms.lane.is_pinned() && !self.shared.gate.is_started() {
            return Err(RejectReason::NotStarted);
        }
        let mut worker = self.first_queue(&mut request.terms);
        while let Err(reason) = Self::push_to(self.shared, worker, request) {
            match self.after_refusal(worker, &request.terms) {
                Some(next) if reason == RejectReason::QueueFull => worker = next,
                _ => return Err(reason),
            }
        }
        self.announce(worker, request.terms.lane);
        Ok(())
    }

    /// Wakes a worker, and gives the next queue to try, unless the task is pinned or has tried all.
    #[cold]
    #[inline(never)]
    fn after_refusal(self, worker: usize, terms: &Terms) -> Option<usize> {
        self.announce(worker, terms.lane);
        let is_last = worker + 1 >= self.lock(|state| state.queues.in_use());
        let next = if is_last { 0 } else { worker + 1 };
        (!terms.lane.is_pinned() && terms.worker != Some(next)).then_some(next)
    }

    #[inline(always)]
    fn push_to(shared: &Shared<D>, worker: usize, request: &mut Request<'_, D>) -> Admission {
        shared.state.with(|state| {
            shared.check_gate(state, &request.terms)?;
            let is_pushed = state.free_slots(worker, request.terms.priority) > 0
                && request.fill_slot(state, worker);
            is_pushed.then_some(()).ok_or(RejectReason::QueueFull)
        })
    }

    #[inline(always)]
    pub(super) fn announce(&self, worker: usize, lane: Lane) {
        if lane.is_pinned() {
            D::notify(self, Cause::Pinned(worker));
        } else {
            D::notify(self, Cause::Work);
        }
    }

    /// Whose queue the task tries first. The choice stands for its later tries.
    #[inline(always)]
    fn first_queue(&self, terms: &mut Terms) -> usize {
        if D::Queues::IS_SINGLE {
            return 0;
        }
        let choose = || match self.policies().placement(terms.affinity) {
            Placement::Shortest => self.shortest_queue(),
            placement => self.exact_queue(placement),
        };
        *terms.worker.insert(terms.worker.unwrap_or_else(choose))
    }

    /// Ties go to the lowest id.
    #[inline(always)]
    fn shortest_queue(self) -> usize {
        self.lock(|state| {
            let (mut shortest, queues) = (0, &mut state.queues);
            for worker in 1..D::Queues::COUNT {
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
            let index = match placement {
                Placement::Worker(worker) => worker.index(),
                _ => state.round_robin(),
            };
            index % state.queues.in_use()
        })
    }

    /// The queue of a task that may enter no other.
    pub(super) fn only_queue(&self, terms: &mut Terms) -> Option<usize> {
        (terms.lane.is_pinned()).then(|| self.first_queue(terms))
    }
}

impl<D: Driver + ?Sized> Shared<D> {
    #[inline(always)]
    pub(super) fn check_gate(&self, state: &State<D::Queues>, terms: &Terms) -> Admission {
        self.gate.check_with(|| {
            terms.allow_after_stop
                && self.policies().drain_on_shutdown
                && !state.lifecycle.is_closed()
        })
    }
}
