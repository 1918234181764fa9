//! The threads that run one loop, and when each of them stops.

use super::chunks::Chunks;
use super::head_start::HeadStart;
use super::limits::Limits;
use super::pace::Pace;
use crate::contain::catch_panic;
use crate::fork::{self, Left, Role, Work};
use crate::platform::checked::Forker;
use crate::scheduler::yield_point;
use crate::scope::Failure;
use crate::sync::Mutex;
use crate::task::Task;
use crate::{Platform, Spawner, TaskError};

pub(super) struct Crew<'a, P: Platform> {
    spawner: &'a Spawner<P>,
    limits: &'a Limits<'a, P>,
    chunks: &'a dyn Chunks,
    pace: Pace,
    failure: Mutex<Failure>,
    /// An outsider's task, which has given way and may now be far back in its queue.
    lead: Mutex<Option<Task>>,
    forker: Forker,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shift {
    ToTheEnd,
    UntilWanted,
}

impl<'a, P: Platform> Crew<'a, P> {
    /// Runs all the `chunks`, whose lengths start at 1 and grow to `longest`.
    pub(super) fn run(
        spawner: &'a Spawner<P>,
        limits: &'a Limits<'a, P>,
        chunks: &'a dyn Chunks,
        longest: usize,
    ) -> Result<(), TaskError> {
        let crew = Self {
            spawner,
            limits,
            chunks,
            pace: Pace::new(longest),
            failure: Mutex::new(Failure::default()),
            lead: Mutex::new(None),
            forker: Forker::here(),
        };
        if spawner.is_at_work() {
            spawner.forking(&mut || _ = fork::offer(&crew, || crew.work(Shift::ToTheEnd)));
        } else {
            let lead = |publish: &(dyn Fn() + Sync)| crew.lead_from_outside(publish);
            fork::forking(spawner.origin(), Role::Outsider, &mut || {
                fork::offer_later(&crew, lead)
            });
        }
        crew.failure.into_inner().take().map_or(Ok(()), Err)
    }

    /// Keeps one task queued or running while items are left, so that the loop is admitted, refused,
    /// cleared and timed out as any task is. The others join it after its [`HeadStart`].
    fn lead_from_outside(&self, publish: &(dyn Fn() + Sync)) {
        let (spawner, pool) = (self.spawner.without_affinity(), &self.spawner.pool);
        let (caller, mut has_started) = (pool.current_thread(), false);
        let head_start = HeadStart::new(publish);
        let lead = || {
            let shift = if pool.current_thread() == caller {
                publish();
                Shift::ToTheEnd
            } else {
                head_start.begin();
                Shift::UntilWanted
            };
            if self.work(shift) == Left::Nothing {
                head_start.win();
            }
        };
        while !self.chunks.are_all_claimed() {
            let led = spawner.scope(|scope| {
                let task = scope.spawn_tracked(self.limits.options(), lead);
                if has_started {
                    self.lead.replace(Some(task));
                    if self.chunks.are_all_claimed() {
                        scope.cancel();
                    }
                } else {
                    head_start.time(pool.os());
                }
            });
            has_started = true;
            led.unwrap_or_else(|error| self.stop(error));
        }
    }

    fn work(&self, shift: Shift) -> Left {
        let (pool, mut since) = (&self.spawner.pool, None);
        loop {
            if let Err(error) = self.limits.check() {
                self.stop(error);
                return Left::Nothing;
            }
            match catch_panic(|| {
                self.pace
                    .step(pool, &mut since, |most| self.chunks.run_next(most))
            }) {
                Ok(0) => return Left::Nothing,
                Ok(_) => {}
                Err(panic) => {
                    self.chunks.abandon();
                    self.fail(TaskError::Panicked(panic));
                }
            }
            match shift {
                Shift::ToTheEnd => yield_point(),
                Shift::UntilWanted if pool.should_leave() => return Left::More,
                Shift::UntilWanted => {}
            }
        }
    }

    fn stop(&self, error: TaskError) {
        if self.chunks.abandon() {
            self.fail(error);
        }
    }

    fn fail(&self, error: TaskError) {
        if let Some(TaskError::Panicked(unseen)) = self.failure.with(|it| it.note(error)) {
            self.spawner.pool.report(unseen);
        }
    }
}

impl<P: Platform> Work for Crew<'_, P> {
    fn run(&self) -> Left {
        let left = self.forker.lend(|| self.work(Shift::UntilWanted));
        if self.chunks.are_all_claimed()
            && let Some(lead) = self.lead.replace(None)
        {
            self.spawner.pool.help(&lead, self.spawner.group.as_ref());
        }
        left
    }

    fn is_shared(&self) -> bool {
        true
    }
}
