//! How a seed becomes a schedule of tasks, under `check`.
//!
//! A bug needs a few steps in the right order, and every other step dilutes the chance of that. So
//! the seed picks a *focus*, and steps outside it simply go first. It also picks a *style* for those
//! inside, since no one style finds every race.

use oorandom::Rand32;

use super::Candidate;
use crate::platform::simulation::{ActorId, Effect};

enum Style {
    /// The running task is preempted at one step in `odds`, for any other.
    Walk { odds: u32 },
    /// Probabilistic concurrency testing (PCT): the task of the highest rank runs, and at each of
    /// these choices it drops to the lowest.
    Ranked { demotions: [u32; 2] },
    /// Partial-order sampling: each step has a rank, drawn again when a conflicting one is taken.
    PartialOrder,
}

/// The number picks a subset at random.
enum Focus {
    Everything,
    Objects(u32),
    Actors(u32),
}

pub(super) struct Sampler {
    random: Rand32,
    style: Style,
    focus: Focus,
    /// If so, every task that can start has, before any is chosen.
    pools_go_first: bool,
    /// Only a `try_lock` can tell that a task was preempted just before it released a lock.
    preempts_releases: bool,
    /// Of each actor. Those that are drawn are above all that demotion gives.
    ranks: Vec<i64>,
    lowest_rank: i64,
    choices: u32,
    /// How often a thread may be passed over before the schedule turns fair.
    starvation_limit: u32,
}

impl Sampler {
    pub(super) fn new(seed: u64, max_starvation: u32) -> Self {
        let mut random = Rand32::new(seed);
        let mut below = |bound| random.rand_range(0..bound);
        let style = match below(8) {
            0..2 => Style::Walk {
                odds: 1 << below(5),
            },
            2..4 => {
                // PCT wants the length of the run, which a seed alone cannot know. So it guesses.
                let length = 4 << below(7);
                Style::Ranked {
                    demotions: [below(length), below(2 * length)],
                }
            }
            _ => Style::PartialOrder,
        };
        let focus = match below(8) {
            0..3 => Focus::Everything,
            3..6 => Focus::Objects(below(u32::MAX)),
            _ => Focus::Actors(below(u32::MAX)),
        };
        Self {
            style,
            pools_go_first: below(2) == 0 || !matches!(focus, Focus::Everything),
            preempts_releases: below(4) == 0,
            focus,
            ranks: Vec::new(),
            lowest_rank: 0,
            choices: 0,
            starvation_limit: (128 << below(4)).min(max_starvation),
            random,
        }
    }

    /// Both `current` and the result index `ready`.
    pub(super) fn choose(&mut self, ready: &[Candidate], current: Option<usize>) -> usize {
        let is_starved = |other: &Candidate| other.waited > self.starvation_limit;
        if ready.iter().any(is_starved) {
            // The others may be spinning until it has run, as they could on any real system.
            (self.style, self.focus) = (Style::Walk { odds: 4 }, Focus::Everything);
        }
        if let Some(current) = current.filter(|&at| !self.is_in_focus(&ready[at])) {
            return current;
        }
        // From any start, so that the order of threads favours none.
        let start = self.below(ready.len() as u32) as usize;
        let mut all = (start..ready.len()).chain(0..start);
        all.find(|&at| !self.is_in_focus(&ready[at]))
            .unwrap_or_else(|| self.choose_in_style(ready, current))
    }

    fn is_in_focus(&self, candidate: &Candidate) -> bool {
        let is_picked = |salt: u32, member: u32, odds| {
            Rand32::new(u64::from(salt) << 32 | u64::from(member)).rand_range(0..odds) == 0
        };
        match (candidate.effect(), &self.focus) {
            (None | Some(Effect::Begin), _) => !self.pools_go_first,
            (Some(Effect::Release), _) if !self.preempts_releases => false,
            (Some(Effect::Yield), _) | (_, Focus::Everything) => true,
            (_, &Focus::Objects(salt)) => is_picked(salt, candidate.family.unwrap_or(u32::MAX), 2),
            (_, &Focus::Actors(salt)) => is_picked(salt, candidate.actor.0, 3),
        }
    }

    fn choose_in_style(&mut self, ready: &[Candidate], current: Option<usize>) -> usize {
        match self.style {
            Style::Walk { odds } => match current {
                Some(at) if ready[at].is_under_way() && self.below(odds) != 0 => at,
                _ => self.below(ready.len() as u32) as usize,
            },
            Style::Ranked { demotions } => {
                if let Some(current) = current.map(|at| &ready[at]) {
                    if demotions.contains(&self.choices) || current.is_yielding() {
                        self.lowest_rank -= 1;
                        *self.rank(current.actor) = self.lowest_rank;
                    }
                    self.choices += u32::from(current.is_under_way());
                }
                self.highest(ready)
            }
            Style::PartialOrder => {
                let chosen = self.highest(ready);
                for (index, other) in ready.iter().enumerate() {
                    if index == chosen || other.conflicts_with(&ready[chosen]) {
                        *self.rank(other.actor) = self.random.rand_u32().into();
                    }
                }
                chosen
            }
        }
    }

    fn highest(&mut self, ready: &[Candidate]) -> usize {
        let highest = (0..ready.len()).max_by_key(|&at| *self.rank(ready[at].actor));
        highest.unwrap_or_default()
    }

    fn rank(&mut self, actor: ActorId) -> &mut i64 {
        while self.ranks.len() <= actor.0 as usize {
            self.ranks.push(self.random.rand_u32().into());
        }
        &mut self.ranks[actor.0 as usize]
    }

    fn below(&mut self, bound: u32) -> u32 {
        self.random.rand_range(0..bound)
    }
}
