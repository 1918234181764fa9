//! A schedule of `check`, as its deviations from the usual one.
//!
//! Usually a thread runs until it waits or yields, and then the next in line does. A deviation is
//! tied to a step of one task, and not of the run, so it keeps its meaning when others are left out.
//! That is what lets a schedule be shrunk.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Candidate;
use super::sampler::Sampler;
use crate::platform::simulation::{ActorId, Site};

/// How often a thread may be passed over before even the usual schedule runs it.
const STARVATION_LIMIT: u64 = 2000;
const MAX_ALTERNATIVES: usize = 4096;

/// An actor, and how many steps it has come to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub(crate) ActorId, pub(crate) u32);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Choice {
    Run(ActorId),
    Stall(Duration),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Deviation(pub(crate) Moment, pub(crate) Choice);

/// How a run of `check` is to be scheduled.
#[derive(Clone, Copy)]
pub(crate) enum Plan<'a> {
    /// As its seed decides.
    Sampled,
    Scripted(&'a [Deviation]),
}

/// How it was scheduled.
#[derive(Default)]
pub(crate) struct Choices {
    /// As a script, these repeat the run.
    pub(crate) deviations: Vec<Deviation>,
    pub(crate) preemptions: usize,
    /// Deviations that a scripted run could have made, and the line that each would have preempted.
    pub(crate) alternatives: Vec<(Deviation, Option<Site>)>,
}

pub(crate) struct TaskChooser {
    /// `None` if there is a script, which is in the next two fields.
    sampler: Option<Sampler>,
    runs: BTreeMap<Moment, ActorId>,
    stalls: BTreeMap<Moment, Duration>,
    starvation_limit: u32,
    pub(crate) choices: Choices,
}

impl TaskChooser {
    pub(crate) fn new(seed: u64, plan: Plan<'_>, step_budget: u64) -> Self {
        let starvation_limit = STARVATION_LIMIT.min(step_budget / 16) as u32;
        let (sampler, script) = match plan {
            Plan::Sampled => (Some(Sampler::new(seed, starvation_limit)), &[][..]),
            Plan::Scripted(script) => (None, script),
        };
        let (mut runs, mut stalls) = (BTreeMap::new(), BTreeMap::new());
        for &Deviation(moment, choice) in script {
            match choice {
                Choice::Run(actor) => _ = runs.insert(moment, actor),
                Choice::Stall(time) => _ = stalls.insert(moment, time),
            }
        }
        Self {
            sampler,
            runs,
            stalls,
            starvation_limit,
            choices: Choices::default(),
        }
    }

    /// How long to stall for. Unless there is a script, `draw` decides.
    pub(crate) fn stall(
        &mut self,
        moment: Moment,
        draw: impl FnOnce() -> Option<Duration>,
    ) -> Option<Duration> {
        let time = match self.sampler {
            Some(_) => draw()?,
            None => *self.stalls.get(&moment)?,
        };
        let stall = Deviation(moment, Choice::Stall(time));
        self.choices.deviations.push(stall);
        Some(time)
    }

    /// Returns the thread to run, and whether that preempts `running`.
    pub(crate) fn choose(
        &mut self,
        ready: &[Candidate],
        running: usize,
        moment: Moment,
    ) -> (usize, bool) {
        if let [only] = ready {
            return (only.thread, false);
        }
        let find = |is_wanted: &dyn Fn(&Candidate) -> bool| ready.iter().position(is_wanted);
        let current = find(&|other| other.thread == running);
        let next_in_line = find(&|other| other.thread > running).unwrap_or(0);
        let usual = find(&|other| other.waited > self.starvation_limit)
            .or(current.filter(|&at| !ready[at].is_yielding()))
            .unwrap_or(next_in_line);
        let deviation = |at: usize| Deviation(moment, Choice::Run(ready[at].actor));

        let chosen = if let Some(sampler) = &mut self.sampler {
            sampler.choose(ready, current)
        } else {
            let site = current.and_then(|at| ready[at].operation?.point.site);
            let others = (0..ready.len()).filter(|&at| at != usual);
            let alternatives = &mut self.choices.alternatives;
            alternatives.extend(others.map(|at| (deviation(at), site)));
            alternatives.truncate(MAX_ALTERNATIVES);
            self.runs.get(&moment).map_or(usual, |&actor| {
                // A task that is not ready may still be queued, and then a worker leads to it.
                find(&|other| other.actor == actor)
                    .or_else(|| find(&|other| other.operation.is_none() && other.thread != running))
                    .unwrap_or(next_in_line)
            })
        };
        if chosen != usual {
            self.choices.deviations.push(deviation(chosen));
        }
        let preempts = current.is_some_and(|at| at != chosen && ready[at].is_under_way());
        self.choices.preemptions += usize::from(preempts);
        (ready[chosen].thread, preempts)
    }
}
