//! Looks for a simpler schedule that fails in the same way.
//!
//! It leaves out deviations, in runs of halving length. That can get stuck where two of them are
//! needed together, so it also builds short schedules up from none.

use super::trial::{Subject, Trial};
use crate::platform::simulation::{Deviation, Plan, Scene, Site};

const MOST_RUNS: u32 = 600;
/// Each run that fails leaks its threads.
const MOST_FAILURES: u32 = 40;
const MOST_STEPS: u64 = 500_000;

pub(super) fn shrink(subject: &Subject, seed: u64, failed: Trial) -> Trial {
    let mut shrinker = Shrinker {
        subject,
        seed,
        best: failed,
        runs: 0,
        failures: 0,
        steps: 0,
    };
    // `None` only says that the search has reached a bound.
    let _ = shrinker.search();
    shrinker.best
}

struct Shrinker<'a> {
    subject: &'a Subject,
    seed: u64,
    best: Trial,
    runs: u32,
    failures: u32,
    steps: u64,
}

type Openings = Vec<(Deviation, Option<Site>)>;

impl Shrinker<'_> {
    fn search(&mut self) -> Option<()> {
        let openings = self.attempt(&[])?;
        self.leave_out()?;
        let mut second_round = Vec::new();
        for first in self.likeliest_first(openings) {
            if self.best.preemptions <= 1 && self.best.deviations.len() <= 1 {
                return Some(());
            }
            second_round.push((first, self.attempt(&[first])?));
        }
        for (first, openings) in second_round {
            for second in self.likeliest_first(openings) {
                if self.best.preemptions <= 1 || self.best.deviations.len() <= 2 {
                    return Some(());
                }
                self.attempt(&[first, second])?;
            }
        }
        Some(())
    }

    fn leave_out(&mut self) -> Option<()> {
        let mut length = self.best.deviations.len().div_ceil(2);
        while length > 0 {
            let (before, mut end) = (cost(&self.best), self.best.deviations.len());
            // From the end, since what came after the harm was done is the least likely to matter.
            while end > 0 {
                let mut script = self.best.deviations.clone();
                let start = end.saturating_sub(length);
                script.drain(start..end);
                self.attempt(&script)?;
                end = start.min(self.best.deviations.len());
            }
            if length > 1 || cost(&self.best) == before {
                length /= 2;
            }
        }
        Some(())
    }

    /// Those at a line where the best schedule has a preemption.
    fn likeliest_first(&self, mut openings: Openings) -> Vec<Deviation> {
        let world = self.best.run.world();
        let preempted = world.story.iter().filter_map(|(_, scene)| match scene {
            Scene::Preempted(operation) => operation.site,
            _ => None,
        });
        let suspects = Vec::from_iter(preempted.take(MOST_RUNS as usize));
        openings.sort_by_key(|(_, site)| !site.is_some_and(|site| suspects.contains(&site)));
        openings.into_iter().map(|(it, _)| it).collect()
    }

    /// Keeps the run if it is the best so far, and returns where else it could have deviated.
    fn attempt(&mut self, script: &[Deviation]) -> Option<Openings> {
        if self.runs == MOST_RUNS || self.failures == MOST_FAILURES || self.steps > MOST_STEPS {
            return None;
        }
        let mut trial = self.subject.attempt(self.seed, Plan::Scripted(script));
        self.runs += 1;
        self.failures += u32::from(trial.failure.is_some());
        self.steps += trial.steps;
        if trial.hung() {
            return None;
        }
        let openings = std::mem::take(&mut trial.openings);
        if trial.fails_as(&self.best) && cost(&trial) < cost(&self.best) {
            self.best = trial;
        }
        Some(openings)
    }
}

fn cost(trial: &Trial) -> (usize, usize) {
    (trial.preemptions, trial.deviations.len())
}
