//! A schedule, as its deviations from the usual one.
//!
//! Usually a thread runs until it waits or yields, and then the next in line does. A deviation is
//! tied to a step of one task, and not of the run, so it keeps its meaning when others are left out.
//! That is what lets a schedule be shrunk.

use std::collections::BTreeMap;
use std::time::Duration;

use super::super::action::Site;
use super::super::cast::ActorId;
use super::candidate::Candidate;
use super::sampler::Sampler;

/// How often a thread may be passed over before even the usual schedule runs it.
const TOLERANCE: u64 = 2000;
const MOST_OPENINGS: usize = 4096;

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

enum Source {
    Sampler(Sampler),
    Script {
        runs: BTreeMap<Moment, ActorId>,
        stalls: BTreeMap<Moment, Duration>,
    },
}

pub(crate) struct Director {
    source: Source,
    tolerance: u32,
    /// As a script, these repeat the run.
    pub(crate) deviations: Vec<Deviation>,
    pub(crate) preemptions: usize,
    /// Deviations that a scripted run could have made, and the line that each would have preempted.
    pub(crate) openings: Vec<(Deviation, Option<Site>)>,
}

impl Director {
    pub(crate) fn new(seed: u64, plan: Plan<'_>, step_budget: u64) -> Self {
        let tolerance = TOLERANCE.min(step_budget / 16) as u32;
        let source = match plan {
            Plan::Sampled => Source::Sampler(Sampler::new(seed, tolerance)),
            Plan::Scripted(script) => {
                let (mut runs, mut stalls) = (BTreeMap::new(), BTreeMap::new());
                for &Deviation(moment, choice) in script {
                    match choice {
                        Choice::Run(actor) => _ = runs.insert(moment, actor),
                        Choice::Stall(time) => _ = stalls.insert(moment, time),
                    }
                }
                Source::Script { runs, stalls }
            }
        };
        Self {
            source,
            tolerance,
            deviations: Vec::new(),
            preemptions: 0,
            openings: Vec::new(),
        }
    }

    /// How long to stall for. Unless there is a script, `draw` decides.
    pub(crate) fn stall(
        &mut self,
        moment: Moment,
        draw: impl FnOnce() -> Option<Duration>,
    ) -> Option<Duration> {
        let time = match &self.source {
            Source::Sampler(_) => draw(),
            Source::Script { stalls, .. } => stalls.get(&moment).copied(),
        }?;
        self.deviations.push(Deviation(moment, Choice::Stall(time)));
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
        let current = ready.iter().position(|it| it.thread == running);
        let next_in_line = ready.iter().position(|it| it.thread > running).unwrap_or(0);
        let usual = (ready.iter().position(|it| it.waited > self.tolerance))
            .or(current.filter(|&it| !ready[it].is_yielding()))
            .unwrap_or(next_in_line);
        let deviation = |index: usize| Deviation(moment, Choice::Run(ready[index].actor));

        let chosen = match &mut self.source {
            Source::Sampler(sampler) => sampler.choose(ready, current),
            Source::Script { runs, .. } => {
                let site = current.and_then(|it| ready[it].operation?.site);
                let others = (0..ready.len()).filter(|&it| it != usual);
                let room = MOST_OPENINGS - self.openings.len();
                (self.openings).extend(others.take(room).map(|it| (deviation(it), site)));
                // A task that is not ready may still be queued, and then a worker leads to it.
                runs.get(&moment).map_or(usual, |&actor| {
                    let is_in_pool =
                        |it: &Candidate| it.operation.is_none() && it.thread != running;
                    (ready.iter().position(|it| it.actor == actor))
                        .or_else(|| ready.iter().position(is_in_pool))
                        .unwrap_or(next_in_line)
                })
            }
        };
        if chosen != usual {
            self.deviations.push(deviation(chosen));
        }
        let preempts = current.is_some_and(|it| it != chosen && ready[it].is_under_way());
        self.preemptions += usize::from(preempts);
        (ready[chosen].thread, preempts)
    }
}
