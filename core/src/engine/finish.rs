//! How every task ends: closure dropped, outcome counted, and then its handle resolved.

use core::task::Waker;

use super::counters::{Counter, Counters};
use super::{Engine, Generation, Host, JobOf, LockOf, WorkerIndex};
use crate::task::{Ending, Fate, Progress, Step, Supervisor};
use crate::{Instant, Panic, Platform, TaskContext, TaskError, TaskId, TaskStatus};

/// How many times in a row a panic's payload may panic on drop before it is leaked instead.
const PAYLOAD_DROPS: usize = 8;

/// The engine, at the end of one task.
pub(super) struct Finish<'a, H: Host> {
    pub(super) engine: &'a Engine<H>,
    pub(super) counters: &'a Counters<LockOf<H>>,
    /// Whether this thread is the only one that writes `counters`.
    pub(super) alone: bool,
    pub(super) id: TaskId,
    /// The engine's generation when the task left its queue.
    pub(super) generation: Generation,
}

impl<H: Host> Finish<'_, H> {
    #[inline]
    pub(super) fn count(&self, counter: Counter) {
        if self.alone {
            self.counters.add_alone(counter);
        } else {
            self.counters.add(counter);
        }
    }

    #[inline]
    fn verdict(&self, ending: &Ending<'_>) -> Result<(), TaskError> {
        match (ending.fate, ending.limits) {
            (Fate::Run, None) => Ok(()),
            (Fate::Run, Some(limits)) => Ok(limits.check(|| self.engine.now())?),
            (Fate::EXPIRE, Some(limits)) if limits.is_cancelled() => Err(TaskError::Cancelled),
            (Fate::Refuse(reason), _) => Err(reason.into()),
            (Fate::Discard, _) => Err(TaskError::Discarded),
            (Fate::Evict, _) => Err(TaskError::Evicted),
        }
    }

    #[inline(always)]
    fn run(
        &self,
        progress: Option<&Progress>,
        step: Step<'_>,
        past_limits: impl Fn() -> bool + Sync,
    ) -> Result<(), TaskError> {
        if let Some(progress) = progress {
            progress.set_status(TaskStatus::Running);
        }
        let is_cancelled = move || {
            progress.is_some_and(Progress::cancel_requested)
                || self.engine.generation() != self.generation
                || past_limits()
        };
        let context = TaskContext::new(self.id, &is_cancelled);
        self.engine
            .platform
            .catch_panic(|| step(Some(&context)))
            .map_err(TaskError::Panicked)
    }

    /// Runs the task if its fate and limits allow, and otherwise drops it.
    #[inline(never)]
    fn run_within_limits(
        &self,
        ending: &Ending<'_>,
        progress: Option<&Progress>,
        step: Step<'_>,
    ) -> Result<(), TaskError> {
        let (engine, limits) = (self.engine, ending.limits);
        self.verdict(ending)
            .inspect_err(|_| engine.contain(&mut || step(None)))?;
        if let Some(observer) = ending.observer {
            engine.contain(&mut || observer.starting());
        }
        let budget_end = limits.map_or(Instant::NEVER, |limits| {
            limits.run_budget.after(|| engine.now())
        });
        let outcome = self.run(progress, step, || {
            limits.is_some_and(|limits| {
                limits.is_cancelled() || budget_end.min(limits.deadline).has_passed(|| engine.now())
            })
        });
        if budget_end != Instant::NEVER && engine.now() > budget_end {
            self.count(Counter::Overran);
        }
        if let Some(observer) = ending.observer {
            engine.contain(&mut || observer.finished());
        }
        outcome
    }
}

impl<H: Host> Supervisor for Finish<'_, H> {
    fn conclude(
        &self,
        ending: &Ending<'_>,
        progress: Option<&Progress>,
        step: Step<'_>,
    ) -> Result<(), TaskError> {
        let outcome = match ending {
            Ending {
                fate: Fate::Run,
                limits: None,
                observer: None,
                ..
            } => self.run(progress, step, || false),
            _ => self.run_within_limits(ending, progress, step),
        };
        // Rebuilt and not passed on, since copying a result that was only just written is slow.
        match outcome {
            Ok(()) => {
                self.count(Counter::Completed);
                Ok(())
            }
            Err(ref error) => {
                self.count(Counter::of_outcome(error.status()));
                outcome
            }
        }
    }

    fn contain(&self, f: &mut dyn FnMut()) {
        self.engine.contain(f);
    }

    fn report(&self, panic: Panic) {
        self.engine.report(panic);
    }
}

impl<H: Host> Engine<H> {
    /// Ends a job on a thread that is not running it as a worker.
    pub(super) fn finish(
        &self,
        job: JobOf<H>,
        fate: Fate,
        id: TaskId,
        counters: &Counters<LockOf<H>>,
    ) {
        let generation = self.generation();
        let finish = Finish {
            engine: self,
            counters,
            alone: false,
            id,
            generation,
        };
        job.end(&Ending::new(&finish, fate));
    }

    /// [`Finish::conclude`] for a worker with a bare closure, which has nothing to check first and
    /// nobody to tell afterwards. It saves a third of such a task's instructions.
    #[inline(always)]
    pub(super) fn finish_bare(&self, call: impl FnOnce(), counters: &Counters<LockOf<H>>) {
        match self.platform.catch_panic(call) {
            Ok(()) => counters.add_alone(Counter::Completed),
            Err(panic) => {
                counters.add_alone(Counter::Panicked);
                self.report(panic);
            }
        }
    }

    /// Ends a job that will not run, and counts it for `queue`.
    pub(super) fn dismiss(&self, job: JobOf<H>, fate: Fate, queue: Option<WorkerIndex>) {
        self.finish(job, fate, TaskId::UNSEEN, self.counters_of(queue));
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
    pub fn report(&self, panic: Panic) {
        let mut panic = Some(panic);
        self.contain(&mut || {
            panic
                .take()
                .into_iter()
                .for_each(|panic| self.host.on_panic(panic))
        });
    }

    pub(super) fn wake_task(&self, waker: Waker) {
        let mut waker = Some(waker);
        self.contain(&mut || waker.take().into_iter().for_each(Waker::wake));
    }
}
