//! How every task ends: closure dropped, outcome counted, and then its handle resolved.

use core::task::Waker;

use super::hooks::Hooks;
use super::local::Seat;
use super::parts::{EndingDuties, Engine, JobOf, LockOf};
use crate::backlog::{Backlog, Generation, Group, Origin, QueueId};
use crate::state::{Counter, Counters};
use crate::task::{Ending, Fate, Limits, Progress, Step, Supervisor, Terms};
use crate::{Instant, Lock, Panic, Platform, TaskContext, TaskError, TaskId, TaskStatus};

/// How many times in a row a panic's payload may panic on drop before it is leaked instead.
const PAYLOAD_DROPS: usize = 8;

/// Who ends a task, and so where it is counted.
enum Ender<'a, L> {
    /// A worker, with its own counters.
    Worker(&'a Counters<L>),
    /// Anybody else, who as a rule does not run it.
    Other(&'a Counters<L>),
    /// Its submitter, because the queue with the counters `refused_by` would not take it.
    Caller {
        pool: &'a Counters<L>,
        refused_by: &'a Counters<L>,
    },
}

impl<L: Lock> Ender<'_, L> {
    #[inline]
    fn count(&self, counter: Counter) {
        match self {
            Self::Worker(counters) => counters.add_alone(counter),
            Self::Other(counters) | Self::Caller { pool: counters, .. } => {
                _ = counters.add(counter)
            }
        }
    }
}

#[inline]
pub(super) fn count_for<P: Platform>(group: Option<&Group<P>>, counter: Counter) {
    if let Some(group) = group {
        group.counters.add(counter);
    }
}

/// The engine, at the end of one task.
struct Finish<'a, B: Backlog, H: 'static> {
    engine: &'a Engine<B, H>,
    ender: Ender<'a, LockOf<B>>,
    group: Option<&'a Group<B::Platform>>,
    id: TaskId,
    /// The generation in which the task left its queue.
    generation: Generation,
}

impl<B: Backlog, H: Hooks<B>> Finish<'_, B, H> {
    #[inline]
    fn count(&self, counter: Counter) {
        self.ender.count(counter);
        count_for(self.group, counter);
    }

    #[inline(always)]
    fn verdict(&self, terms: &Terms<'_>) -> Result<(), TaskError> {
        match (terms.fate, terms.limits) {
            (Fate::Run, None) => Ok(()),
            (Fate::Run, Some(limits)) => Ok(limits.check(|| self.engine.now())?),
            (Fate::EXPIRE, Some(limits)) if limits.is_cancelled() => Err(TaskError::Cancelled),
            (fate, _) => fate.error().map_or(Ok(()), Err),
        }
    }

    #[inline(always)]
    fn run(
        &self,
        progress: Option<&Progress>,
        step: Step<'_>,
        past_limits: impl Fn() -> bool + Sync,
    ) -> Result<(), Panic> {
        if let Some(progress) = progress {
            progress.set_status(TaskStatus::Running);
        }
        let is_cancelled = move || {
            progress.is_some_and(Progress::cancel_requested)
                || self.engine.generation_of(self.group) != self.generation
                || past_limits()
        };
        let context = TaskContext::new(self.id, &is_cancelled);
        self.engine
            .call(|| step(Some(&context)), |counter| self.count(counter))
    }

    /// Runs the task if its fate and limits allow, and otherwise drops it.
    #[inline(never)]
    fn run_within_limits(&self, terms: &Terms<'_>, step: Step<'_>) -> Result<(), TaskError> {
        let (engine, limits) = (self.engine, terms.limits);
        let observer = terms.around.filter(|_| cfg!(feature = "alloc"));
        self.verdict(terms).inspect_err(|error| {
            engine.contain(&mut || step(None));
            self.count(Counter::of_outcome(error.status()));
            if let Some(observer) = observer {
                engine.contain(&mut || observer.never_ran(engine, error.status()));
            }
        })?;
        if let Ender::Caller { refused_by, .. } = self.ender {
            refused_by.add(Counter::CallerRuns);
            count_for(self.group, Counter::CallerRuns);
        }
        let mut run = || {
            let budget_end =
                limits.map_or(Instant::NEVER, |it| it.run_budget.after(|| engine.now()));
            let past_limits = || {
                limits.is_some_and(|limits| {
                    limits.is_cancelled()
                        || budget_end
                            .min(limits.deadline())
                            .has_passed(|| engine.now())
                })
            };
            let token = limits.and_then(Limits::token);
            let outcome = engine.hooks.with_token(
                token,
                #[inline(always)]
                || self.run(terms.progress, step, past_limits),
            );
            if budget_end != Instant::NEVER && engine.now() > budget_end {
                self.count(Counter::Overran);
            }
            outcome
        };
        let mut outcome = None;
        if let Some(observer) = observer {
            let mut run = || match outcome.insert(run()) {
                Ok(()) => TaskStatus::Completed,
                Err(_) => TaskStatus::Panicked,
            };
            engine.contain(&mut || observer.around(engine, self.id, &mut run));
        }
        // An observer that panics first does not keep the task from running.
        outcome.unwrap_or_else(run).map_err(TaskError::Panicked)
    }
}

impl<B: Backlog, H: Hooks<B>> Supervisor for Finish<'_, B, H> {
    fn conclude(&self, terms: &Terms<'_>, step: Step<'_>) -> Result<(), TaskError> {
        // Timed work, which has no id, has no budget either.
        if self.engine.applies_default_budget()
            && terms.limits.is_none()
            && self.id != TaskId::UNSEEN
        {
            let limits = Limits {
                deadline: Instant::NEVER,
                run_budget: self.engine.policies().default_run_budget,
                token: None,
            };
            let limits = Some(&limits);
            return self.run_within_limits(&Terms { limits, ..*terms }, step);
        }
        match terms {
            Terms {
                fate: Fate::Run,
                limits: None,
                around: None,
                progress,
            } if cfg!(feature = "alloc") && matches!(self.ender, Ender::Worker(_)) => {
                (self.run(*progress, step, || false)).map_err(TaskError::Panicked)
            }
            _ => self.run_within_limits(terms, step),
        }
    }

    #[cfg(feature = "alloc")]
    fn begin(&self, terms: &Terms<'_>, step: Step<'_>) -> bool {
        if self.verdict(terms).is_err() {
            return false;
        }
        if let Some(progress) = terms.progress {
            progress.set_status(TaskStatus::Running);
        }
        let is_flagged = || self.engine.generation_of(self.group) != self.generation;
        let context = TaskContext::new(self.id, &is_flagged);
        self.engine.contain(&mut || step(Some(&context)));
        true
    }

    fn contain(&self, f: &mut dyn FnMut()) {
        self.engine.contain(f);
    }

    fn report(&self, panic: Panic) {
        self.engine.report(panic);
    }

    #[cfg(feature = "alloc")]
    fn now(&self) -> Instant {
        self.engine.now()
    }

    fn retain_hooks(&self) {
        self.engine.hooks.retain();
    }

    fn release_hooks(&self) {
        self.engine.release_hooks();
    }
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    pub(super) const ENDING_DUTIES: &'static EndingDuties<B, H> = &EndingDuties {
        run: Self::run_on_terms,
        run_inline: |engine, job, id, queue| engine.run_as_caller(job, id, queue, None),
        refuse: |engine, job, fate, queue| engine.refuse_on_terms(job, fate, queue, None),
    };

    /// Comes before a task that is not bare is handed over.
    #[inline(always)]
    pub(super) fn expect_ending_duties(&self) {
        if Self::LINKS_ON_USE {
            self.ending_duties.set(Self::ENDING_DUTIES);
        }
    }

    #[inline(always)]
    fn ending_duties(&self) -> &EndingDuties<B, H> {
        let duties = self.ending_duties.get();
        duties.unwrap_or_else(|| unreachable!("a task's terms, or the policy, linked these"))
    }

    /// Whether a task that carries no limits has a run budget all the same.
    #[inline(always)]
    fn applies_default_budget(&self) -> bool {
        Self::LINKS_ON_USE && self.has_default_budget
    }

    /// The one place where a task's closure is called, and its outcome counted.
    #[inline(always)]
    fn call(&self, closure: impl FnOnce(), count: impl FnOnce(Counter)) -> Result<(), Panic> {
        match self.platform.catch_panic(closure) {
            Ok(()) => {
                count(Counter::Completed);
                Ok(())
            }
            Err(panic) => {
                count(Counter::Panicked);
                Err(panic)
            }
        }
    }

    /// Runs a job that has left its queue. The caller is the worker in `seat`.
    #[inline(always)]
    pub(super) fn run_job(
        &self,
        seat: &Seat<B::Platform>,
        job: &mut JobOf<B>,
        origin: Origin<'_, B::Platform>,
    ) {
        let (counters, group) = (&seat.counters, origin.group);
        if origin.stolen {
            counters.own().add_alone(Counter::Stolen);
        }
        counters.while_active(
            #[inline(always)]
            || {
                // A bare closure has no terms to meet and nobody to tell, so only the call is left.
                if !self.applies_default_budget()
                    && let Some(closure) = job.as_bare()
                {
                    let count = |counter| {
                        counters.own().add_alone(counter);
                        count_for(group, counter);
                    };
                    return self
                        .call(closure, count)
                        .unwrap_or_else(|panic| self.report(panic));
                }
                match Self::LINKS_ON_USE {
                    true => (self.ending_duties().run)(self, counters.own(), job, origin),
                    false => self.run_on_terms(counters.own(), job, origin),
                }
            },
        );
    }

    #[inline(always)]
    fn run_on_terms(
        &self,
        counters: &Counters<LockOf<B>>,
        job: &mut JobOf<B>,
        origin: Origin<'_, B::Platform>,
    ) {
        let finish = Finish {
            engine: self,
            ender: Ender::Worker(counters),
            group: origin.group,
            id: self.task_id(origin.queue, origin.sequence),
            generation: origin.generation,
        };
        job.end_in_place(&Ending::new(&finish, Fate::Run));
    }

    /// Counts one run of timed work as submitted, and calls `run` with its ending. The caller is
    /// the worker in `seat`.
    pub(super) fn run_timed(&self, seat: &Seat<B::Platform>, run: impl FnOnce(&Ending<'_>)) {
        let counters = &seat.counters;
        counters.own().add_alone(Counter::Unqueued);
        let finish = self.finish(Ender::Worker(counters.own()), None, TaskId::UNSEEN);
        counters.while_active(|| {
            self.hooks
                .enter(None, || run(&Ending::new(&finish, Fate::Run)))
        });
    }

    /// Runs a job on its submitter's thread, because `queue` or `group` would not take it.
    pub(super) fn run_inline(
        &self,
        job: JobOf<B>,
        id: TaskId,
        queue: Option<QueueId>,
        group: Option<&Group<B::Platform>>,
    ) {
        match Self::LINKS_ON_USE {
            true => (self.ending_duties().run_inline)(self, job, id, queue),
            false => self.run_as_caller(job, id, queue, group),
        }
    }

    #[inline]
    fn run_as_caller(
        &self,
        job: JobOf<B>,
        id: TaskId,
        queue: Option<QueueId>,
        group: Option<&Group<B::Platform>>,
    ) {
        let ender = Ender::Caller {
            pool: &self.counters,
            refused_by: self.counters_of(queue),
        };
        job.end(&Ending::new(&self.finish(ender, group, id), Fate::Run));
    }

    /// Runs a job that has left its group's queue, on a thread that is no worker.
    pub(super) fn run_off_worker(&self, job: &mut JobOf<B>, origin: Origin<'_, B::Platform>) {
        let finish = Finish {
            engine: self,
            ender: Ender::Other(&self.counters),
            group: origin.group,
            id: self.task_id(origin.queue, origin.sequence),
            generation: origin.generation,
        };
        job.end_in_place(&Ending::new(&finish, Fate::Run));
    }

    /// Ends a job that has left `queue` and will not run.
    pub(super) fn dismiss(&self, job: JobOf<B>, fate: Fate, queue: QueueId) {
        let group = self.group_of(queue);
        self.hooks
            .dismissing(|| self.refuse(job, fate, Some(queue), group.as_deref()));
        if let Some(groups) = self.backlog.groups().filter(|_| group.is_some()) {
            groups.ended(queue);
        }
    }

    /// Ends a job that will not run, and counts it for `queue` and `group`.
    pub(super) fn refuse(
        &self,
        job: JobOf<B>,
        fate: Fate,
        queue: Option<QueueId>,
        group: Option<&Group<B::Platform>>,
    ) {
        debug_assert!(fate != Fate::Run);
        if !Self::LINKS_ON_USE {
            self.refuse_on_terms(job, fate, queue, group);
        } else if let Some(duties) = self.ending_duties.get() {
            (duties.refuse)(self, job, fate, queue);
        } else if let Some(error) = fate.error() {
            // No task has had terms to meet or anybody to tell, so only the drop is left.
            let mut job = Some(job);
            self.contain(&mut || drop(job.take()));
            self.counters_of(queue)
                .add(Counter::of_outcome(error.status()));
        }
    }

    #[inline]
    fn refuse_on_terms(
        &self,
        job: JobOf<B>,
        fate: Fate,
        queue: Option<QueueId>,
        group: Option<&Group<B::Platform>>,
    ) {
        let finish = self.finish(Ender::Other(self.counters_of(queue)), group, TaskId::UNSEEN);
        job.end(&Ending::new(&finish, fate));
    }

    /// Ends a task that has had its first turn, and whose future has been dropped.
    #[cfg(feature = "alloc")]
    pub fn conclude<T>(
        &self,
        slot: &crate::task::Slot<B::Platform, T>,
        outcome: Result<T, TaskError>,
        group: Option<&Group<B::Platform>>,
        has_overrun: bool,
    ) {
        let own = self.current_worker().map(|it| QueueId::new(it.index()));
        let finish = self.finish(Ender::Other(self.counters_of(own)), group, TaskId::UNSEEN);
        if has_overrun {
            finish.count(Counter::Overran);
        }
        finish.count(Counter::of_outcome(TaskError::status_of(&outcome)));
        slot.resolve(outcome, &finish);
    }

    fn finish<'a>(
        &'a self,
        ender: Ender<'a, LockOf<B>>,
        group: Option<&'a Group<B::Platform>>,
        id: TaskId,
    ) -> Finish<'a, B, H> {
        Finish {
            engine: self,
            ender,
            group,
            id,
            generation: self.generation_of(group),
        }
    }

    fn generation_of(&self, group: Option<&Group<B::Platform>>) -> Generation {
        group.map_or_else(|| self.queues().generation(), Group::generation)
    }

    /// Calls user code that must not take the thread down with it.
    #[inline(never)]
    #[allow(clippy::drop_non_drop, clippy::forget_non_drop)] // With `alloc`, a panic has a payload.
    pub fn contain(&self, f: &mut dyn FnMut()) {
        let mut caught = self.platform.catch_panic(f);
        for _ in 0..PAYLOAD_DROPS {
            let Err(panic) = caught else { return };
            caught = self.platform.catch_panic(|| drop(panic));
        }
        core::mem::forget(caught);
    }

    /// Gives the panic hook a panic that nobody else will see.
    #[cold]
    pub fn report(&self, panic: Panic) {
        let mut panic = Some(panic);
        self.contain(&mut || (panic.take().into_iter()).for_each(|it| self.hooks.on_panic(it)));
    }

    pub(super) fn release_hooks(&self) {
        self.contain(&mut || self.hooks.release());
    }

    pub fn wake_task(&self, waker: Waker) {
        let mut waker = Some(waker);
        self.contain(&mut || waker.take().into_iter().for_each(Waker::wake));
    }
}
