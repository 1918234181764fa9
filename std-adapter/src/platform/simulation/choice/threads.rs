//! How a seed becomes a schedule of threads, under `run` and `explore`.
//!
//! No one way of choosing finds every race. Frequent switches find narrow windows; rare ones, and
//! ranks, find the races that need one thread to fall far behind. So the seed picks the way too.

use oorandom::Rand32;

use super::Candidate;
use crate::platform::simulation::Action;

/// Every random choice of a run. All draws are 32 bits wide, so they are the same on any machine.
pub(crate) struct ThreadChooser {
    random: Rand32,
    /// A thread that could go on is preempted at one step in this many.
    odds: u32,
    /// If so, the ready thread of the best rank runs, as on an RTOS, and preemption demotes it.
    ranked: bool,
    /// Each thread's rank. Lower is better.
    ranks: Vec<u64>,
    worst_rank: u64,
}

impl ThreadChooser {
    pub(crate) fn new(seed: u64) -> Self {
        let mut random = Rand32::new(seed);
        let ranked = random.rand_range(0..3) == 0;
        let odds = if ranked { 8 } else { 2 } << random.rand_range(0..4);
        Self {
            random,
            odds,
            ranked,
            ranks: Vec::new(),
            worst_rank: u32::MAX.into(),
        }
    }

    pub(crate) fn below(&mut self, bound: u32) -> u32 {
        self.random.rand_range(0..bound)
    }

    pub(crate) fn add_thread(&mut self) {
        self.ranks.push(self.random.rand_u32().into());
    }

    /// Chooses among the `ready` threads, of which there is at least one. `current` has just
    /// announced `action`.
    pub(crate) fn choose(&mut self, ready: &[Candidate], current: usize, action: Action) -> usize {
        if let [only] = ready {
            return only.thread;
        }
        let yields =
            action.sleeps() || matches!(action, Action::Yield | Action::Linger | Action::Pause);
        let preempt = self.below(if yields { 2 } else { self.odds }) == 0;
        let mut threads = ready.iter().map(|candidate| candidate.thread);
        if self.ranked {
            if preempt {
                self.worst_rank += 1;
                self.ranks[current] = self.worst_rank;
            }
            return threads.min_by_key(|&id| self.ranks[id]).unwrap_or(current);
        }
        if !preempt && threads.any(|id| id == current) {
            return current;
        }
        ready[self.below(ready.len() as u32) as usize].thread
    }
}
