//! The threads that run one loop, and when each of them stops.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use millpond_core::internal::Ticket;

use super::chunks::Chunks;
use super::head_start::HeadStart;
use super::warrant::Warrant;
use crate::fork::{self, Left, Role, Work};
use crate::platform::checked::Forker;
use crate::scope::Failure;
use crate::sync::Brief;
use crate::{Platform, Spawner, TaskError};

/// Chunks grow until they take this long.
const QUICK: Duration = Duration::from_micros(25);
const GROWTH: usize = 4;

pub(super) struct Crew<'a, P: Platform> {
    spawner: &'a Spawner<P>,
    warrant: Warrant<'a, P>,
    chunks: &'a dyn Chunks,
    chunk_len: AtomicUsize,
    longest: usize,
    failure: Brief<Failure>,
    /// An outsider's task, which has given way and may now be far back in its queue.
    lead: Brief<Option<Ticket>>,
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
        chunks: &'a dyn Chunks,
        longest: usize,
    ) -> Result<(), TaskError> {
        let crew = Self {
            spawner,
            warrant: Warrant::new(spawner),
            chunks,
            chunk_len: AtomicUsize::new(1),
            longest,
            failure: Brief::new(Failure::default()),
            lead: Brief::new(None),
            forker: Forker::here(),
        };
        if spawner.is_at_work() {
            spawner.forking(&mut || _ = fork::offer(&crew, || crew.work(Shift::ToTheEnd)));
        } else {
            let lead = |publish: &(dyn Fn() + Sync)| crew.lead_from_outside(publish);
            spawner.forking_as(Role::Outsider, &mut || fork::offer_later(&crew, lead));
        }
        crew.failure.into_inner().take().map_or(Ok(()), Err)
    }

    /// Keeps one task queued or running while items are left, so that the loop is admitted, refused,
    /// cleared and timed out as any task is. The others join it after its [`HeadStart`].
    fn lead_from_outside(&self, publish: &(dyn Fn() + Sync)) {
        let (spawner, platform) = (
            self.spawner.without_affinity(),
            self.spawner.engine.platform(),
        );
        let (caller, mut has_started) = (platform.current(), false);
        let head_start = HeadStart::new(publish);
        let lead = || {
            let shift = if platform.current() == caller {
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
                let ticket = scope.spawn_tracked(self.warrant.options(), lead);
                if has_started {
                    self.lead.replace(ticket);
                    if self.chunks.are_all_claimed() {
                        scope.cancel();
                    }
                } else {
                    head_start.time(platform);
                }
            });
            has_started = true;
            led.unwrap_or_else(|error| self.stop(error));
        }
    }

    fn work(&self, shift: Shift) -> Left {
        let (platform, mut since) = (self.spawner.engine.platform(), None);
        loop {
            if let Err(error) = self.warrant.check() {
                self.stop(error);
                return Left::Nothing;
            }
            let most = self.chunk_len.load(Relaxed);
            let start =
                (most < self.longest).then(|| since.take().unwrap_or_else(|| platform.now()));
            match platform.catch_panic(|| self.chunks.run_next(most)) {
                Ok(0) => return Left::Nothing,
                Ok(len) if len < most => {}
                Ok(_) => {
                    if start.is_some_and(|start| *since.insert(platform.now()) - start < QUICK) {
                        let longer = most.saturating_mul(GROWTH).min(self.longest);
                        self.chunk_len.store(longer, Relaxed);
                    }
                }
                Err(panic) => self.fail(TaskError::Panicked(panic)),
            }
            if shift == Shift::UntilWanted && self.spawner.should_give_way() {
                return Left::More;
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
            self.spawner.engine.report(unseen);
        }
    }
}

impl<P: Platform> Work for Crew<'_, P> {
    fn run(&self) -> Left {
        let left = self.forker.lend(|| self.work(Shift::UntilWanted));
        if self.chunks.are_all_claimed()
            && let Some(lead) = self.lead.replace(None)
        {
            self.spawner.engine.help(lead);
        }
        left
    }

    fn is_shared(&self) -> bool {
        true
    }
}
