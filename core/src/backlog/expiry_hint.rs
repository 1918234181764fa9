//! Knowing whether a task in a fixed queue may have died, and how far the search for it has come.
//!
//! A *pass* looks at each slot once, and at one in each critical section. A queue has one pass at a
//! time, and everybody who is shedding moves it on, so a searcher that is preempted holds nobody up.

use crate::Instant;
use crate::task::Limits;

/// A summary of the limits in a queue. It may suspect a death wrongly, but never misses one.
pub(super) struct ExpiryHint {
    /// No waiting task has an earlier deadline.
    earliest: Option<Instant>,
    tokens: Tokens,
    /// The latest that any searcher has read the clock.
    now: Instant,
    /// How many passes have begun, with wrapping.
    passes: usize,
    /// The slots that the last pass has yet to look at.
    unseen: usize,
    /// The earliest deadline of the tasks that it has spared, or that have arrived since it began.
    survivors: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tokens {
    NeverSeen,
    Unchecked,
    /// The last pass began when the count of cancellations stood at this.
    CheckedAt(usize),
}

/// One caller's search. It ends, at the latest, with the first pass that begins during it.
pub(super) struct Search {
    now: Instant,
    /// The count of cancelled tokens, or `None` to suspect every token.
    cancellations: Option<usize>,
    passes_before: Option<usize>,
}

impl Search {
    pub(super) fn new(now: Instant, cancellations: Option<usize>) -> Self {
        Self {
            now,
            cancellations,
            passes_before: None,
        }
    }
}

impl ExpiryHint {
    pub(super) const NONE: Self = Self {
        earliest: None,
        tokens: Tokens::NeverSeen,
        now: Instant::ZERO,
        passes: 0,
        unseen: 0,
        survivors: Instant::ZERO,
    };

    pub(super) fn earliest(&self) -> Instant {
        self.earliest.unwrap_or(Instant::NEVER)
    }

    /// The queue is empty.
    pub(super) fn forget(&mut self) {
        (self.earliest, self.tokens, self.unseen) = (None, Tokens::NeverSeen, 0);
    }

    /// Returns whether that has made [`earliest`](Self::earliest) earlier.
    #[inline(never)] // Most pushes have no limits, and want their registers.
    pub(super) fn note(&mut self, limits: &Limits) -> bool {
        // A token cancelled on its way here may have moved the count before the last pass.
        if limits.token.is_some() && (self.tokens == Tokens::NeverSeen || limits.is_cancelled()) {
            self.tokens = Tokens::Unchecked;
        }
        self.survivors = self.survivors.min(limits.deadline());
        let is_earlier = limits.deadline() < self.earliest();
        if is_earlier {
            self.earliest = Some(limits.deadline());
        }
        is_earlier
    }

    /// Which of `slots` to look at, or `None` once `search` is over. [`judge`](Self::judge) must
    /// follow in the same section.
    pub(super) fn next_slot(&mut self, search: &mut Search, slots: usize) -> Option<usize> {
        self.now = self.now.max(search.now);
        let begun = (self.passes).wrapping_sub(*search.passes_before.get_or_insert(self.passes));
        if begun > usize::from(self.unseen > 0) {
            return None;
        }
        if self.unseen == 0 {
            let tokens = search
                .cancellations
                .map_or(Tokens::Unchecked, Tokens::CheckedAt);
            let doubts_tokens = self.tokens != Tokens::NeverSeen
                && (tokens == Tokens::Unchecked || tokens != self.tokens);
            if !doubts_tokens && !self.earliest().has_passed(|| self.now) {
                return None;
            }
            if doubts_tokens {
                self.tokens = tokens;
            }
            self.passes = self.passes.wrapping_add(1);
            (self.unseen, self.survivors) = (slots, Instant::NEVER);
        }
        self.unseen = self.unseen.checked_sub(1)?;
        Some(self.unseen)
    }

    /// Whether the task in that slot, if it has `limits`, is dead.
    pub(super) fn judge(&mut self, limits: Option<&Limits>) -> bool {
        let is_dead = limits.is_some_and(|limits| limits.check(|| self.now).is_err());
        if let Some(limits) = limits.filter(|_| !is_dead) {
            self.survivors = self.survivors.min(limits.deadline());
        }
        if self.unseen == 0 {
            self.earliest = Some(self.survivors);
        }
        is_dead
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::time::Nanos;

    fn until(nanos: u64) -> Limits {
        Limits {
            deadline: Instant::from_nanos(nanos),
            run_budget: Nanos::FOR_EVER,
            token: None,
        }
    }

    fn search_at(nanos: u64) -> Search {
        Search::new(Instant::from_nanos(nanos), Some(0))
    }

    /// Takes one step, and empties the slot if its task is dead.
    fn step(hint: &mut ExpiryHint, search: &mut Search, slots: &mut [Option<Limits>]) -> bool {
        let slot = hint.next_slot(search, slots.len());
        if let Some(slot) = slot.filter(|&slot| hint.judge(slots[slot].as_ref())) {
            slots[slot] = None;
        }
        slot.is_some()
    }

    fn hint_for(slots: &[Option<Limits>]) -> ExpiryHint {
        let mut hint = ExpiryHint::NONE;
        slots.iter().flatten().for_each(|it| _ = hint.note(it));
        hint
    }

    #[test]
    fn a_task_that_arrives_behind_a_pass_is_not_forgotten() {
        let mut slots = [Some(until(90)), Some(until(5))];
        let (mut hint, mut search) = (hint_for(&slots), search_at(10));
        assert!(step(&mut hint, &mut search, &mut slots) && slots[1].is_none());
        hint.note(slots[1].insert(until(20)));
        while step(&mut hint, &mut search, &mut slots) {}
        assert_eq!(hint.earliest(), Instant::from_nanos(20));
        assert!(!step(&mut hint, &mut search_at(19), &mut slots));
    }

    #[test]
    fn a_later_search_finds_what_a_preempted_one_had_spared() {
        let mut slots = [Some(until(5)), Some(until(90)), Some(until(20))];
        let (mut hint, mut first, mut second) = (hint_for(&slots), search_at(10), search_at(30));
        assert!(step(&mut hint, &mut first, &mut slots));
        while step(&mut hint, &mut second, &mut slots) {}
        assert_eq!(slots.each_ref().map(Option::is_some), [false, true, false]);
        assert!(!step(&mut hint, &mut first, &mut slots));
    }
}
