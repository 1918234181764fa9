//! The one way a task ends: closure dropped, outcome counted, and then its handle resolved.

use core::task::Waker;

use super::counters::{Counter, Counters};
use super::{Engine, Host, JobOf, LockOf};
use crate::sync::atomic::Ordering::Acquire;
use crate::task::{Ending, Fate, Limits, Progress, Step, Supervisor};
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
    pub(super) generation: usize,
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

    #[inline]
    fn run(
        &self,
        ending: &Ending<'_>,
        progress: Option<&Progress>,
        step: Step<'_>,
    ) -> Result<(), TaskError> {
        let (engine, limits, generation) = (self.engine, ending.limits, self.generation);
        if let Some(progress) = progress {
            progress.set_status(TaskStatus::Running);
        }
        if let Some(observer) = ending.observer {
            engine.contain(&mut || observer.starting());
        }
        let budget_end = limits.map_or(Instant::NEVER, |limits| {
            limits.run_budget.after(|| engine.now())
        });
        let is_cancelled = || {
            let deadline = limits.map_or(Instant::NEVER, |limits| limits.deadline);
            progress.is_some_and(Progress::cancel_requested)
                || engine.generation.load(Acquire) != generation
                || limits.is_some_and(Limits::is_cancelled)
                || deadline.min(budget_end).has_passed(|| engine.now())
        };
        let context = TaskContext::new(self.id, &is_cancelled);
        let outcome = engine.platform.catch_panic(|| step(Some(&context)));
        if budget_end != Instant::NEVER && engine.now() > budget_end {
            self.count(Counter::Overran);
        }
        if let Some(observer) = ending.observer {
            engine.contain(&mut || observer.finished());
        }
        outcome.map_err(TaskError::Panicked)
    }
}

impl<H: Host> Supervisor for Finish<'_, H> {
    fn conclude(
        &self,
        ending: &Ending<'_>,
        progress: Option<&Progress>,
        step: Step<'_>,
    ) -> Result<(), TaskError> {
        let outcome = match self.verdict(ending) {
            Ok(()) => self.run(ending, progress, step),
            Err(error) => {
                self.engine.contain(&mut || step(None));
                Err(error)
            }
        };
        self.count(match &outcome {
            Ok(()) => Counter::Completed,
            Err(error) => Counter::of_outcome(error.status()),
        });
        outcome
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
        let generation = self.generation.load(Acquire);
        let finish = Finish {
            engine: self,
            counters,
            alone: false,
            id,
            generation,
        };
        job.end(&Ending::new(&finish, fate));
    }

    /// Ends a job that will not run, and counts it for `queue`.
    pub(super) fn dismiss(&self, job: JobOf<H>, fate: Fate, queue: Option<usize>) {
        self.finish(job, fate, TaskId::UNSEEN, self.counters_of(queue));
    }

    /// Calls user code that must not take the thread down with it.
    #[inline(never)]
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
