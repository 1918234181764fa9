//! All that a run consists of. Once it has an outcome, that stays as it was for the report.

use std::time::Duration;

use crossbeam_utils::sync::Unparker;
use millpond_core::Instant;
use oorandom::Rand32;

use super::super::action::{Event, Site};
use super::super::cast::{ActorId, Cast, Role};
use super::super::choice::{Candidate, Director, Moment, Plan, Stalls, Strategy};
use super::super::objects::{ObjectId, Objects};
use super::super::panics::Panics;
use super::super::story::Scene;
use super::super::threads::Threads;

/// A day in, so that subtracting from an early reading does not saturate.
pub(crate) const START: Instant = Instant::from_nanos(24 * 60 * 60 * 1_000_000_000);

/// The settings that, with the seed, decide a run.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub(crate) step_budget: u64,
    pub(crate) spurious_wakes: bool,
    pub(crate) failing_spawns: Vec<usize>,
    pub(crate) stalls: Duration,
    pub(crate) allow_task_panics: bool,
    /// Whether its panics are kept from the process's panic hook.
    pub(crate) is_quiet: bool,
}

/// Why a run was ended. Unless it names others, it is about the running thread.
#[derive(Clone)]
pub(crate) enum Fault {
    /// With the message.
    Panicked(Option<String>),
    UnreadPanic,
    Deadlock,
    /// Each of these threads waits for the next.
    LockCycle(Vec<usize>),
    OutOfSteps,
    /// The watchdog waited this long.
    Unresponsive(Duration),
    SleptUnderLock,
    /// It gave work to a pool that was not built in this run.
    ForeignPool,
    /// It asked for a lock that a leaked thread of an earlier run holds.
    AbandonedLock(ObjectId),
}

pub(super) enum Chooser {
    Threads(Strategy),
    Tasks(Director),
}

pub(crate) struct World {
    pub(crate) seed: u64,
    pub(crate) rules: Rules,
    pub(crate) threads: Threads,
    pub(crate) cast: Cast,
    pub(crate) objects: Objects,
    pub(crate) panics: Panics,
    /// Kept by `run` and `explore`, as `story` is by `check`.
    pub(crate) events: Vec<Event>,
    pub(crate) story: Vec<(ActorId, Scene)>,
    pub(super) chooser: Chooser,
    pub(super) stalls: Stalls,
    /// As of the last choice, in order.
    pub(super) ready: Vec<Candidate>,
    /// For each thread, how many choices in a row have passed it over.
    pub(super) waited: Vec<u32>,
    pub(super) running: usize,
    pub(super) now: Instant,
    pub(super) steps: u64,
    /// Once this is set, no thread is chosen again.
    pub(super) outcome: Option<Result<(), Fault>>,
    locks_seen: u32,
    pool_spawns: usize,
}

impl World {
    /// With a `plan` it is a run of `check`, and otherwise of `run` or `explore`.
    pub(crate) fn new(seed: u64, rules: Rules, plan: Option<Plan<'_>>) -> Self {
        Self {
            seed,
            threads: Threads::default(),
            cast: Cast::default(),
            objects: Objects::default(),
            panics: Panics::default(),
            events: Vec::new(),
            story: Vec::new(),
            chooser: match plan {
                Some(plan) => Chooser::Tasks(Director::new(seed, plan, rules.step_budget)),
                None => Chooser::Threads(Strategy::new(seed)),
            },
            stalls: Stalls::new(seed, rules.stalls),
            ready: Vec::new(),
            waited: Vec::new(),
            running: 0,
            now: START,
            steps: 0,
            outcome: None,
            locks_seen: 0,
            pool_spawns: 0,
            rules,
        }
    }

    pub(crate) fn now(&self) -> Instant {
        self.now
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.now - START
    }

    pub(crate) fn steps(&self) -> u64 {
        self.steps
    }

    pub(crate) fn running(&self) -> usize {
        self.running
    }

    /// Whom the running thread acts for.
    pub(crate) fn actor(&self) -> ActorId {
        self.threads[self.running].actor
    }

    pub(crate) fn outcome(&self) -> Option<&Result<(), Fault>> {
        self.outcome.as_ref()
    }

    pub(crate) fn fail(&mut self, fault: Fault) {
        self.outcome.get_or_insert(Err(fault));
    }

    /// `Some` under `check`.
    pub(crate) fn director(&self) -> Option<&Director> {
        match &self.chooser {
            Chooser::Tasks(director) => Some(director),
            Chooser::Threads(_) => None,
        }
    }

    pub(crate) fn director_mut(&mut self) -> Option<&mut Director> {
        match &mut self.chooser {
            Chooser::Tasks(director) => Some(director),
            Chooser::Threads(_) => None,
        }
    }

    pub(crate) fn add_thread(
        &mut self,
        name: String,
        (role, origin): (Role, Option<Site>),
        baton: Unparker,
    ) {
        if let Chooser::Threads(strategy) = &mut self.chooser {
            strategy.add_thread();
        }
        let parent = (role == Role::Thread).then(|| self.actor());
        let actor = self.cast.add(role, origin, parent);
        self.cast[actor].has_begun = true;
        self.threads.add(name, actor, baton);
        self.waited.push(0);
        if parent.is_some() {
            self.tell(Scene::Started(actor));
        }
    }

    pub(crate) fn baton(&self, thread: usize) -> Unparker {
        self.threads[thread].baton.clone()
    }

    pub(crate) fn number_a_lock(&mut self) -> u32 {
        self.locks_seen += 1;
        self.locks_seen
    }

    /// Counts a pool's request for a thread, and says whether to refuse it.
    pub(crate) fn refuses_spawn(&mut self) -> bool {
        self.pool_spawns += 1;
        self.rules.failing_spawns.contains(&(self.pool_spawns - 1))
    }

    pub(crate) fn give_token(&mut self, thread: usize) {
        self.threads[thread].token = true;
    }

    /// Lets a timed wait end after the run has, when no thread is left to move the clock.
    pub(crate) fn pass_time(&mut self, duration: Duration) {
        self.now = self.now + duration;
    }

    /// A random number. Under `check` it depends only on the seed and the moment, so a script that
    /// comes to the same moment gets the same one.
    pub(crate) fn below(&mut self, bound: u32) -> u32 {
        let Moment(actor, steps) = self.moment();
        match &mut self.chooser {
            Chooser::Threads(strategy) => strategy.below(bound),
            Chooser::Tasks(_) => {
                let stream = u64::from(actor.0) << 32 | u64::from(steps);
                Rand32::new_inc(self.seed, stream).rand_range(0..bound)
            }
        }
    }

    pub(crate) fn wakes_spuriously(&mut self) -> bool {
        self.rules.spurious_wakes && self.below(4) == 0
    }

    pub(super) fn moment(&self) -> Moment {
        Moment(self.actor(), self.cast[self.actor()].steps)
    }

    pub(super) fn trace(&mut self, event: Event) {
        if self.director().is_none() {
            self.events.push(event);
        }
    }

    /// Adds a scene of the running thread's actor to the story.
    pub(crate) fn tell(&mut self, scene: Scene) {
        self.tell_of(self.actor(), scene);
    }

    pub(super) fn tell_of(&mut self, actor: ActorId, scene: Scene) {
        if self.director().is_some() && self.outcome.is_none() {
            self.story.push((actor, scene));
        }
    }
}
