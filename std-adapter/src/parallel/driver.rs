//! Runs one loop on several threads, and decides when each of them stops.

use super::chunks::Chunks;
use super::head_start::HeadStart;
use super::limits::Limits;
use super::pace::Pace;
use crate::contain::catch_panic;
use crate::fork::{self, Left, Role, Work};
use crate::platform::checked::Forker;
use crate::scheduler::yield_point;
use crate::sync::Mutex;
use crate::task::Task;
use crate::{Platform, Spawner, TaskError};

pub(super) struct Driver<'a, P: Platform> {
    spawner: &'a Spawner<P>,
    limits: &'a Limits<'a, P>,
    chunks: &'a dyn Chunks,
    pace: Pace,
    /// The task of a loop that was called from outside, once it has given way and been queued
    /// again. It may be far back in its queue, so whoever claims the last chunk helps it to end.
    requeued: Mutex<Option<Task>>,
    forker: Forker,
}

/// How long a thread keeps taking chunks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Until {
    /// The caller: it parks at a yield point if it must, and then goes on.
    Done,
    /// Any other thread: it leaves the loop when its worker is needed elsewhere.
    Outranked,
}

impl<'a, P: Platform> Driver<'a, P> {
    /// Runs all the `chunks`.
    pub(super) fn run(limits: &'a Limits<'a, P>, chunks: &'a dyn Chunks, pace: Pace) {
        let spawner = limits.spawner;
        let driver = Self {
            spawner,
            limits,
            chunks,
            pace,
            requeued: Mutex::new(None),
            forker: Forker::here(),
        };
        if spawner.is_callers_group() {
            spawner.forking(&mut || _ = fork::offer(&driver, || driver.work(Until::Done)));
        } else {
            let body = |publish: &(dyn Fn() + Sync)| driver.run_from_outside(publish);
            fork::forking(spawner.origin(), Role::External, &mut || {
                fork::offer_later(&driver, body)
            });
        }
    }

    /// Keeps one task queued or running while items are left, so that the loop is admitted, refused,
    /// cleared and timed out as any task is. Other workers join in after its [`HeadStart`].
    fn run_from_outside(&self, publish: &(dyn Fn() + Sync)) {
        let (spawner, pool) = (self.spawner.without_affinity(), &self.spawner.pool);
        let (caller, mut has_started) = (pool.current_thread(), false);
        let head_start = HeadStart::new(publish);
        let body = || {
            let until = if pool.current_thread() == caller {
                publish();
                Until::Done
            } else {
                head_start.arrive();
                Until::Outranked
            };
            if self.work(until) == Left::Nothing {
                head_start.finish();
            }
        };
        while !self.chunks.are_all_claimed() {
            let ended = spawner.scope(|scope| {
                let task = scope.spawn_tracked(self.limits.options(), body);
                if has_started {
                    self.requeued.replace(Some(task));
                    if self.chunks.are_all_claimed() {
                        scope.cancel();
                    }
                } else {
                    head_start.time(pool);
                }
            });
            has_started = true;
            ended.unwrap_or_else(|error| self.stop(error));
        }
    }

    fn work(&self, until: Until) -> Left {
        let (pool, mut since) = (&self.spawner.pool, None);
        loop {
            if let Err(error) = self.limits.check() {
                self.stop(error);
                return Left::Nothing;
            }
            let run_next = |max| self.chunks.run_next(max);
            match catch_panic(|| self.pace.step(pool, &mut since, run_next)) {
                Ok(0) => return Left::Nothing,
                Ok(_) => {}
                Err(panic) => {
                    self.chunks.abandon();
                    self.limits.fail(TaskError::Panicked(panic));
                }
            }
            match until {
                Until::Done => yield_point(),
                Until::Outranked if pool.should_leave() => return Left::More,
                Until::Outranked => {}
            }
        }
    }

    fn stop(&self, error: TaskError) {
        if self.chunks.abandon() {
            self.limits.fail(error);
        }
    }
}

impl<P: Platform> Work for Driver<'_, P> {
    fn run(&self) -> Left {
        let left = self.forker.run_fork(|| self.work(Until::Outranked));
        if self.chunks.are_all_claimed()
            && let Some(task) = self.requeued.replace(None)
        {
            self.spawner.pool.help(&task, self.spawner.group.as_ref());
        }
        left
    }
}
