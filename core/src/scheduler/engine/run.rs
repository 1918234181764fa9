//! A worker's step, and how a task ends: closure dropped, outcome counted, handle resolved.

use super::room::RoomEvent;
use super::state::{Queues, Task, TaskKey};
use super::{Cause, Driver, Engine};
use crate::context::task_context;
use crate::lane::Lanes;
use crate::scheduler::storage::{Completion, Limits, PanicHandler};
use crate::state::Counter;
use crate::{Instant, Panic, RejectReason, TaskContext, TaskError};

/// Runs a task for a worker, or else for its submitter.
pub(super) type Run<D> =
    fn(&Engine<'_, D>, &mut Task<<D as Driver>::Buffer>, TaskKey, Option<usize>);

/// Whether a count also ends one of a worker's active tasks. One function does both, to save flash.
#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Unchanged,
    Ends,
}

impl<D: Driver + ?Sized> Engine<'_, D> {
    pub(super) const RUN_IN_CONTEXT: Run<D> =
        |engine, task, key, worker| engine.run_in_context(task, key, worker);

    /// Must be called before a task that has limits or a handle is submitted.
    #[inline]
    pub(crate) fn link_context(&self) {
        let linked = &self.shared.linked;
        linked.run_in_context.set(const { &Self::RUN_IN_CONTEXT });
    }

    /// Does one piece of work as `worker`. Returns false if there was none.
    #[inline(always)]
    pub(crate) fn run_one(&self, worker: usize) -> bool {
        if (self.shared.linked.run_timed.get()).is_some_and(|run_timed| run_timed(self, worker)) {
            return true;
        }
        let mut chosen = None;
        while !self.take_and_run(chosen, worker) {
            if D::Queues::IS_SINGLE {
                return false;
            }
            // Choosing among several queues has a section of its own, to keep both short.
            match self.lock(|state| state.next_task(worker, self.order())) {
                Some(next) => chosen = Some(next.key),
                None => return false,
            }
        }
        true
    }

    /// Runs the task `chosen`, if it is still waiting and is not pinned to another worker. With `None`,
    /// runs the next task if that takes no choosing among queues. Returns whether it ran one.
    #[inline(always)]
    pub(crate) fn take_and_run(&self, chosen: Option<TaskKey>, worker: usize) -> bool {
        let (order, mut task) = (self.order(), Task::vacant());
        let taken = self.lock(|state| {
            let key = match chosen {
                Some(key) => {
                    let lane = state.find(key)?.lane()?;
                    (!lane.is_pinned() || key.worker == worker).then_some(key)?
                }
                None => {
                    let sole = state.sole_queue()?;
                    state.head(sole, Lanes::ALL, order)?.key
                }
            };
            state.remove(key.worker, key.slot, &mut task);
            state.queues.get(worker).active += 1;
            Some((key, state.total_len == 0))
        });
        if let Some((key, was_last)) = taken {
            if !D::Queues::IS_SINGLE && (!was_last || self.may_have_other_work()) {
                D::notify(self, Cause::Busy);
            }
            if !D::Queues::IS_SINGLE && key.worker != worker {
                self.count(worker, Counter::Stolen);
            }
            self.tell_producers(RoomEvent::SlotFreed);
            self.run(&mut task, key, Some(worker));
        }
        // The task is vacant again. Forgetting it keeps the code that drops one out of flash.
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
    /// With no `worker`, the caller is its submitter, whose policy has linked the context.
    #[inline(always)]
    pub(super) fn run(&self, task: &mut Task<D::Buffer>, key: TaskKey, worker: Option<usize>) {
        if let Some(run) = self.shared.linked.run_in_context.get() {
            run(self, task, key, worker);
        } else if let Some(worker) = worker {
            self.run_plain(worker, &mut || task.job.run(TaskContext::NONE));
        }
    }

    /// Runs work that has no limits and no handle. `worker` has counted it as active.
    #[inline(always)]
    pub(super) fn run_plain(&self, worker: usize, call: &mut dyn FnMut()) {
        let outcome = self.driver.catch_panic(call);
        self.count_end(worker, counter_of(&outcome), Activity::Ends);
        if let Err(panic) = outcome {
            self.report(panic);
        }
    }

    fn run_in_context(&self, task: &mut Task<D::Buffer>, key: TaskKey, worker: Option<usize>) {
        let (limits, completion) = (task.limits.as_ref(), task.job.completion());
        let (counted_for, activity) = match worker {
            Some(worker) => (worker, Activity::Ends),
            None => (key.worker, Activity::Unchanged),
        };
        if let Some(Err(reason)) = limits.map(|limits| self.check(limits)) {
            self.count_end(counted_for, counter_of_refusal(reason), activity);
            return self.end_unstarted(task, reason.into());
        }

        let budget = limits.map(Limits::run_budget);
        let budget_end = self.after(budget.unwrap_or(self.policies().default_run_budget));
        let is_cancelled = || self.should_stop(key, completion, limits, budget_end);
        if let Some(completion) = completion {
            completion.start();
        }
        let context = task_context(key.id(), &is_cancelled);
        let outcome = self.driver.catch_panic(&mut || task.job.run(&context));
        task.limits = None;
        if budget_end != Instant::NEVER && self.driver.now() > budget_end {
            self.count(counted_for, Counter::Overran);
        }
        self.count_end(counted_for, counter_of(&outcome), activity);
        match completion {
            Some(completion) => completion.resolve(outcome.map_err(TaskError::Panicked), self),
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
        key: TaskKey,
        completion: Option<&dyn Completion>,
        limits: Option<&Limits>,
        budget_end: Instant,
    ) -> bool {
        completion.is_some_and(Completion::is_cancel_requested)
            || key.sequence <= self.lock(|state| state.cancelled_through)
            || limits.is_some_and(|limits| self.check(limits).is_err())
            || budget_end.has_passed(|| self.driver.now())
    }

    fn count(&self, worker: usize, counter: Counter) {
        self.count_end(worker, counter, Activity::Unchanged);
    }

    fn count_end(self, worker: usize, counter: Counter, activity: Activity) {
        self.with_queue(worker, |queue| {
            queue.active -= usize::from(activity == Activity::Ends);
            queue.count(counter);
        });
    }

    /// Ends a task that will not run, and has been counted. It does nothing to a vacant one.
    pub(super) fn end_unstarted(&self, task: &mut Task<D::Buffer>, error: TaskError) {
        let completion = task.job.completion();
        task.limits = None;
        self.contain(&mut || task.job.clear());
        if let Some(completion) = completion {
            completion.resolve(Err(error), self);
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
