//! The slots that are held back for producers who have been woken to take them.

use crate::Priority;
use crate::sync::Rank;

pub(super) const PRIORITIES: usize = Priority::ALL.len();

/// A *turn* is one waiter's claim on one free slot. A thread keeps its turn until it gives it back.
/// A future's can lapse, since nothing says that it will ever be polled.
pub(super) struct Turns {
    /// By line, for threads and for futures.
    held: [[u16; PRIORITIES]; 2],
    /// Each turn is stamped with this. A future's turn is valid only until it changes.
    epoch: usize,
    arrivals: usize,
}

impl Turns {
    pub(super) const NEW: Self = Self {
        held: [[0; PRIORITIES]; 2],
        epoch: 0,
        arrivals: 0,
    };

    /// The stamp of a waiter that was woken with no turn.
    pub(super) const NONE: usize = usize::MAX;

    pub(super) fn arrive(&mut self, priority: Priority, is_future: bool) -> Rank {
        self.arrivals = self.arrivals.wrapping_add(1);
        Rank {
            line: priority as u8,
            arrival: self.arrivals,
            is_future,
        }
    }

    /// How many are held in `line` and above.
    pub(super) fn held_from(&self, line: u8) -> usize {
        let [threads, futures] = &self.held;
        let in_line = |line: usize| usize::from(threads[line]) + usize::from(futures[line]);
        (line.into()..PRIORITIES).map(in_line).sum()
    }

    /// The stamp for the next turn, unless too many are held to count another.
    pub(super) fn next_stamp(&self) -> Option<usize> {
        (self.held_from(0) < u16::MAX.into()).then_some(self.epoch)
    }

    pub(super) fn grant(&mut self, to: Rank) {
        *self.count(to) += 1;
    }

    pub(super) fn is_valid(&self, holder: Rank, stamp: Option<usize>) -> bool {
        stamp.is_some_and(|stamp| stamp == self.epoch || (!holder.is_future && stamp != Self::NONE))
    }

    pub(super) fn give_back(&mut self, holder: Rank, stamp: Option<usize>) {
        if self.is_valid(holder, stamp) {
            debug_assert!(*self.count(holder) > 0);
            *self.count(holder) -= 1;
        }
    }

    /// Takes the futures' turns away, and returns whether they had any.
    pub(super) fn lapse(&mut self) -> bool {
        self.epoch = (self.epoch + 1) % Self::NONE;
        core::mem::take(&mut self.held[1]) != [0; PRIORITIES]
    }

    fn count(&mut self, rank: Rank) -> &mut u16 {
        &mut self.held[usize::from(rank.is_future)][usize::from(rank.line) % PRIORITIES]
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn grant(turns: &mut Turns, priority: Priority, is_future: bool) -> (Rank, Option<usize>) {
        let (rank, stamp) = (turns.arrive(priority, is_future), turns.next_stamp());
        turns.grant(rank);
        (rank, stamp)
    }

    #[test]
    fn turns_are_counted_by_priority_until_they_are_given_back() {
        let mut turns = Turns::NEW;
        let (low, _) = grant(&mut turns, Priority::Low, false);
        let (high, stamp) = grant(&mut turns, Priority::High, true);
        assert_eq!(
            [low.line, high.line, high.line + 1].map(|line| turns.held_from(line)),
            [2, 1, 0]
        );
        turns.give_back(low, Some(Turns::NONE));
        turns.give_back(high, stamp);
        assert_eq!(turns.held_from(0), 1);
    }

    #[test]
    fn only_a_futures_turn_lapses_and_it_is_not_given_back_twice() {
        let mut turns = Turns::NEW;
        let held = [false, true].map(|is_future| grant(&mut turns, Priority::Normal, is_future));
        assert!(turns.lapse() && !turns.lapse());
        assert_eq!(
            held.map(|(rank, stamp)| turns.is_valid(rank, stamp)),
            [true, false]
        );
        grant(&mut turns, Priority::Normal, true);
        turns.give_back(held[1].0, held[1].1);
        assert_eq!(turns.held_from(0), 2);
    }
}
