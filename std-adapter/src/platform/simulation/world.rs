//! The state of a run: who waits for what, what time it is, and what has happened. Once the run has
//! an outcome, the state stays as it was for the report.

use std::time::Duration;

use crossbeam_utils::sync::Unparker;
use millpond_core::Instant;
use oorandom::Rand32;

use super::actors::{Actor, Actors};
use super::choice::{Candidate, Chooser, Stalls, TaskChooser, ThreadChooser};
use super::objects::Objects;
use super::threads::Threads;
use super::{
    ActorId, Call, Choices, Entry, Event, Moment, ObjectId, PanicRecord, Plan, Role, Site,
    TraceLine,
};

/// A day in, so that subtracting from an early reading does not saturate.
pub(crate) const START: Instant = Instant::from_nanos(24 * 60 * 60 * 1_000_000_000);

/// The settings that, with the seed, decide a run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    pub(crate) step_budget: u64,
    pub(crate) watchdog: Duration,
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
    /// The watchdog has fired.
    Unresponsive,
    SleptUnderLock,
    /// It gave work to a pool that was not built in this run.
    ForeignPool,
    /// It asked for a lock that a leaked thread of an earlier run holds.
    AbandonedLock(ObjectId),
}

pub(crate) struct World {
    pub(crate) seed: u64,
    pub(crate) rules: Rules,
    pub(crate) threads: Threads,
    pub(crate) actors: Actors,
    pub(crate) objects: Objects,
    pub(crate) panics: Vec<PanicRecord>,
    /// Kept by `run` and `explore`, as `history` is by `check`.
    pub(crate) trace: Vec<TraceLine>,
    pub(crate) history: Vec<Entry>,
    pub(super) chooser: Chooser,
    pub(super) stalls: Stalls,
    /// As of the last choice, in order.
    pub(super) ready: Vec<Candidate>,
    pub(crate) running: usize,
    pub(crate) now: Instant,
    pub(crate) steps: u64,
    /// Once this is set, no thread is chosen again.
    pub(crate) outcome: Option<Result<(), Fault>>,
    /// How many threads pools have asked for.
    pub(super) pool_spawns: usize,
}

impl World {
    /// With a `plan` it is a run of `check`, and otherwise of `run` or `explore`.
    pub(crate) fn new(seed: u64, rules: Rules, plan: Option<Plan<'_>>) -> Self {
        Self {
            seed,
            threads: Threads::default(),
            actors: Actors::default(),
            objects: Objects::default(),
            panics: Vec::new(),
            trace: Vec::new(),
            history: Vec::new(),
            chooser: match plan {
                Some(plan) => Chooser::Tasks(TaskChooser::new(seed, plan, rules.step_budget)),
                None => Chooser::Threads(ThreadChooser::new(seed)),
            },
            stalls: Stalls::new(seed, rules.stalls),
            ready: Vec::new(),
            running: 0,
            now: START,
            steps: 0,
            outcome: None,
            pool_spawns: 0,
            rules,
        }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.now - START
    }

    /// The task that the running thread is in, or else that thread itself.
    pub(crate) fn actor(&self) -> ActorId {
        self.threads[self.running].actor
    }

    pub(crate) fn actor_mut(&mut self) -> &mut Actor {
        &mut self.actors[self.threads[self.running].actor]
    }

    /// The innermost call into a pool that the running thread's actor is in.
    pub(crate) fn current_call(&self) -> Option<Call> {
        self.actors[self.actor()].calls.last().copied()
    }

    pub(super) fn fail(&mut self, fault: Fault) {
        self.outcome.get_or_insert(Err(fault));
    }

    pub(super) fn is_check(&self) -> bool {
        matches!(self.chooser, Chooser::Tasks(_))
    }

    /// How a run of `check` was scheduled.
    pub(crate) fn take_choices(&mut self) -> Choices {
        match &mut self.chooser {
            Chooser::Tasks(chooser) => std::mem::take(&mut chooser.choices),
            Chooser::Threads(_) => unreachable!("only a run of `check` records its choices"),
        }
    }

    pub(super) fn add_thread(&mut self, name: &str, role: Role, at: Option<Site>, turn: Unparker) {
        if let Chooser::Threads(chooser) = &mut self.chooser {
            chooser.add_thread();
        }
        let actor = match role {
            Role::Thread => self.add_child(role, self.actor(), at),
            _ => self.actors.add(role, at, None),
        };
        self.threads.add(name, actor, turn);
    }

    pub(crate) fn add_child(&mut self, role: Role, parent: ActorId, at: Option<Site>) -> ActorId {
        let child = self.actors.add(role, at, Some(parent));
        self.record_for(parent, Event::Started(child));
        child
    }

    /// A random number. Under `check` it depends only on the seed and the moment, so a script that
    /// comes to the same moment gets the same one.
    pub(crate) fn below(&mut self, bound: u32) -> u32 {
        if let Chooser::Threads(chooser) = &mut self.chooser {
            return chooser.below(bound);
        }
        let Moment(actor, steps) = self.moment();
        let stream = u64::from(actor.0) << 32 | u64::from(steps);
        Rand32::new_inc(self.seed, stream).rand_range(0..bound)
    }

    pub(crate) fn wakes_spuriously(&mut self) -> bool {
        self.rules.spurious_wakes && self.below(4) == 0
    }

    pub(super) fn moment(&self) -> Moment {
        Moment(self.actor(), self.actors[self.actor()].steps)
    }

    pub(super) fn trace(&mut self, line: TraceLine) {
        if !self.is_check() {
            self.trace.push(line);
        }
    }

    /// Adds an event of the running thread's actor to the history.
    pub(super) fn record(&mut self, event: Event) {
        self.record_for(self.actor(), event);
    }

    pub(super) fn record_for(&mut self, actor: ActorId, event: Event) {
        if self.is_check() && self.outcome.is_none() {
            self.history.push(Entry {
                actor,
                event,
                value: None,
            });
        }
    }
}
