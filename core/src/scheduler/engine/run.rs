//! A worker's step, and how a task ends: closure dropped, outcome counted, handle resolved.

use super::room::RoomEvent;
use super::state::{Queues, Task, Ticket};
use super::{Cause, Driver, Engine};
use crate::lane::Lanes;
use crate::scheduler::storage::{Limits, Receipt, Supervisor};
use crate::state::Counter;
use crate::{Instant, Panic, RejectReason, TaskContext, TaskError};

/// Runs a task for a worker, or else for its submitter.
pub(super) type Run<D> =
    fn(&Engine<'_, D>, &mut Task<<D as Driver>::Buffer>, Ticket, Option<usize>);

impl<D: Driver + ?Sized> Engine<'_, D> {
    pub(super) const RUN_IN_CONTEXT: Run<D> =
        |engine, task, ticket, worker| engine.run_in_context(task, ticket, worker);

    /// Comes before a task that has limits or a handle is submitted.
    #[inline]
    pub(crate) fn link_context(&self) {
        self.shared
            .linked
            .run_in_context
            .set(const { &Self::RUN_IN_CONTEXT });
    }

    /// Does one piece of work as `worker`. Returns false if there was none.
    #[inline(always)]
    pub(crate) fn run_one(&self, worker: usize) -> bool {
        if (self.shared.linked.run_timed.get()).is_some_and(|run_timed| run_timed(self, worker)) {
            return true;
        }
        let mut chosen = None;
        while !self.take_and_run(chosen, worker) {
            // Choosing among several queues has a section of its own, to keep both short.
            let choose = || self.lock(|state| state.next_task(worker, self.order()));
            match (!D::Queues::IS_SINGLE).then(choose).flatten() {
                Some(next) => chosen = Some(next.ticket),
                None => return false,
            }
        }
        true
    }

    /// Runs the task `chosen`, if it is still waiting and is not pinned to another worker. With `None`,
    /// runs the next task if that takes no choosing among queues. Returns whether it ran one.
    #[inline(always)]
    pub(crate) fn take_and_run(&self, chosen: Option<Ticket>, worker: usize) -> bool {
        let (order, mut task) = (self.order(), Task::vacant());
        let taken = self.lock(|state| {
            let ticket = match chosen {
                Some(ticket) => {
                    let lane = state.find(ticket)?.lane()?;
                    (!lane.is_pinned() || ticket.worker == worker).then_some(ticket)?
                }
                None => {
                    let sole = state.sole_queue()?;
                    state.head(sole, Lanes::ALL, order)?.ticket
                }
            };
            state.remove(ticket.worker, ticket.slot, &mut task);
            state.queues.get(worker).active += 1;
            Some((ticket, state.total_len == 0))
        });
        if let Some((ticket, was_last)) = taken {
            if !D::Queues::IS_SINGLE && (!was_last || self.may_have_other_work()) {
                D::notify(self, Cause::Busy);
            }
            if !D::Queues::IS_SINGLE && ticket.worker != worker {
                self.count(worker, Counter::Stolen);
            }
            self.tell_producers(RoomEvent::SlotFreed);
            self.run(&mut task, ticket, Some(worker));
        }
        // It is vacant again, and this spares the code to drop a task.
        core::mem::forget(task);
        taken.is_some()
    }

    /// Whether workers have ever had anything to do but run tasks.
    #[inline(always)]
    fn may_have_other_work(&self) -> bool {
        let linked = &self.shared.linked;
        linked.run_timed.get().is_some() || linked.tell_producers.get().is_some()
    }

    /// Runs a task that is in no queue, and leaves it vacant. A `worker` has counted it as active.
    #[inline(always)]
    pub(super) fn run(&self, task: &mut Task<D::Buffer>, ticket: Ticket, worker: Option<usize>) {
        match (self.shared.linked.run_in_context.get(), worker) {
            (None, Some(worker)) => self.run_plain(worker, &mut || task.job.run(TaskContext::NONE)),
            (run, _) => run
                .into_iter()
                .for_each(|run| run(self, task, ticket, worker)),
        }
    }

    /// Runs work that has no limits and no handle. `worker` has counted it as active.
    #[inline(always)]
    pub(super) fn run_plain(&self, worker: usize, call: &mut dyn FnMut()) {
        let outcome = self.driver.catch_panic(call);
        self.count_end(worker, true, counter_of(&outcome));
        outcome.unwrap_or_else(|panic| self.report(panic));
    }

    fn run_in_context(&self, task: &mut Task<D::Buffer>, ticket: Ticket, worker: Option<usize>) {
        let (limits, receipt) = (task.limits.as_ref(), task.job.receipt());
        let counted_for = worker.unwrap_or(ticket.worker);
        if let Some(Err(reason)) = limits.map(|limits| self.check(limits)) {
            self.count_end(counted_for, worker.is_some(), counter_of_refusal(reason));
            return self.dismiss(task, reason.into());
        }

        let budget = limits.map(Limits::run_budget);
        let budget_end = self.after(budget.unwrap_or(self.policies().default_run_budget));
        let is_cancelled = || self.should_stop(ticket, receipt, limits, budget_end);
        receipt.inspect(|receipt| receipt.start());
        let context = TaskContext::new(ticket.id(), &is_cancelled);
        let outcome = self.driver.catch_panic(&mut || task.job.run(&context));
        task.limits = None;
        if budget_end != Instant::NEVER && self.driver.now() > budget_end {
            self.count(counted_for, Counter::Overran);
        }
        self.count_end(counted_for, worker.is_some(), counter_of(&outcome));
        match receipt {
            Some(receipt) => receipt.resolve(outcome.map_err(TaskError::Panicked), self),
            None => outcome.unwrap_or_else(|panic| self.report(panic)),
        }
    }

    /// Whether a task may still start.
    #[inline(never)]
    pub(super) fn check(&self, limits: &Limits) -> Result<(), RejectReason> {
        limits.check(|| self.driver.now())
    }

    /// What a running task's context tells it.
    #[inline(never)]
    fn should_stop(
        &self,
        ticket: Ticket,
        receipt: Option<&dyn Receipt>,
        limits: Option<&Limits>,
        budget_end: Instant,
    ) -> bool {
        receipt.is_some_and(Receipt::is_cancel_requested)
            || ticket.sequence <= self.lock(|state| state.cancelled_through)
            || limits.is_some_and(|it| self.check(it).is_err())
            || budget_end.has_passed(|| self.driver.now())
    }

    fn count(&self, worker: usize, counter: Counter) {
        self.count_end(worker, false, counter);
    }

    fn count_end(self, worker: usize, was_active: bool, counter: Counter) {
        self.lock(|state| {
            let queue = state.queues.get(worker);
            queue.active -= usize::from(was_active);
            queue.count(counter);
        });
    }

    /// Ends a task that will not run, and has been counted. It does nothing to a vacant one.
    pub(super) fn dismiss(&self, task: &mut Task<D::Buffer>, error: TaskError) {
        let receipt = task.job.receipt();
        task.limits = None;
        self.contain(&mut || task.job.clear());
        if let Some(receipt) = receipt {
            receipt.resolve(Err(error), self);
        }
    }
}

pub(super) fn counter_of_refusal(reason: RejectReason) -> Counter {
    match reason {
        RejectReason::Cancelled => Counter::Cancelled,
        RejectReason::Expired => Counter::Expired,
        _ => Counter::Rejected,
    }
}

fn counter_of(outcome: &Result<(), Panic>) -> Counter {
    match outcome {
        Ok(()) => Counter::Completed,
        Err(_) => Counter::Panicked,
    }
}
