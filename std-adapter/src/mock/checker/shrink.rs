//! Looks for a simpler schedule that fails in the same way.
//!
//! It leaves out deviations, in runs of halving length. That can get stuck where two of them are
//! needed together, so it also builds short schedules up from none.

use super::trial::{Test, Trial};
use crate::platform::simulation::{Deviation, Event, Plan, Site};

const MAX_RUNS: u32 = 600;
/// Each run that fails leaks its threads.
const MAX_FAILURES: u32 = 40;
const MAX_STEPS: u64 = 500_000;

pub(super) fn shrink(test: &Test, seed: u64, failed: Trial) -> Trial {
    let mut shrinker = Shrinker {
        test,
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
    test: &'a Test,
    seed: u64,
    best: Trial,
    runs: u32,
    failures: u32,
    steps: u64,
}

type Alternatives = Vec<(Deviation, Option<Site>)>;

impl Shrinker<'_> {
    fn search(&mut self) -> Option<()> {
        let alternatives = self.attempt(&[])?;
        self.leave_out()?;
        let mut second_round = Vec::new();
        for first in self.likeliest_first(alternatives) {
            if let (..=1, ..=1) = cost(&self.best) {
                return Some(());
            }
            second_round.push((first, self.attempt(&[first])?));
        }
        for (first, alternatives) in second_round {
            for second in self.likeliest_first(alternatives) {
                if let (..=1, _) | (_, ..=2) = cost(&self.best) {
                    return Some(());
                }
                self.attempt(&[first, second])?;
            }
        }
        Some(())
    }

    fn leave_out(&mut self) -> Option<()> {
        let mut length = self.best.choices.deviations.len().div_ceil(2);
        while length > 0 {
            let (before, mut end) = (cost(&self.best), self.best.choices.deviations.len());
            // From the end, since what came after the harm was done is the least likely to matter.
            while end > 0 {
                let mut script = self.best.choices.deviations.clone();
                let start = end.saturating_sub(length);
                script.drain(start..end);
                self.attempt(&script)?;
                end = start.min(self.best.choices.deviations.len());
            }
            if length > 1 || cost(&self.best) == before {
                length /= 2;
            }
        }
        Some(())
    }

    /// Those at a line where the best schedule has a preemption.
    fn likeliest_first(&self, mut alternatives: Alternatives) -> Vec<Deviation> {
        let world = self.best.run.world();
        let preempted = world.history.iter().filter_map(|entry| match entry.event {
            Event::Preempted(operation) => operation.point.site,
            _ => None,
        });
        let suspects = Vec::from_iter(preempted.take(MAX_RUNS as usize));
        alternatives.sort_by_key(|(_, site)| !site.is_some_and(|site| suspects.contains(&site)));
        alternatives.into_iter().map(|(first, _)| first).collect()
    }

    /// Keeps the run if it is the best so far, and returns where else it could have deviated.
    fn attempt(&mut self, script: &[Deviation]) -> Option<Alternatives> {
        if self.runs == MAX_RUNS || self.failures == MAX_FAILURES || self.steps > MAX_STEPS {
            return None;
        }
        let mut trial = self.test.attempt(self.seed, Plan::Scripted(script));
        self.runs += 1;
        self.failures += u32::from(trial.failure.is_some());
        self.steps += trial.run.world().steps;
        if trial.hung() {
            return None;
        }
        let alternatives = std::mem::take(&mut trial.choices.alternatives);
        if trial.fails_as(&self.best) && cost(&trial) < cost(&self.best) {
            self.best = trial;
        }
        Some(alternatives)
    }
}

/// Its preemptions, and then its deviations.
fn cost(trial: &Trial) -> (usize, usize) {
    (trial.choices.preemptions, trial.choices.deviations.len())
}
