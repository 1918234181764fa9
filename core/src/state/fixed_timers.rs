//! Timed work in fixed storage. No step takes longer than the logarithm of the capacity.
//!
//! Work stays in its slot, which the low bits of its id name. The slots are the leaves of a knockout
//! tournament, so a change replays one match in each round, and moves no work.

use super::timer_store::{Key, Timed, TimerId, TimerStore};
use crate::Instant;
use crate::time::Nanos;

pub struct FixedTimers<J, const N: usize> {
    slots: heapless::Vec<Slot<J>, N>,
    /// The winner of match `n` goes on to side `n % 2` of match `n / 2`, and so the final's to match
    /// 0. The slots enter as if they had won matches `N` and up.
    matches: [[Urgency; 2]; N],
    /// The slot that was freed last.
    free: Option<usize>,
}

struct Slot<J> {
    timed: Option<Timed<J>>,
    /// While it is free, the one that was freed before it.
    next_free: Option<usize>,
}

/// A [`Key`] with every bit inverted, so that an empty store is all zeroes.
#[derive(Clone, Copy)]
struct Urgency {
    due: u64,
    id: u64,
}

impl Urgency {
    const NONE: Self = Self { due: 0, id: 0 };

    #[inline(always)]
    fn of(key: Key) -> Self {
        Self {
            due: !key.due.as_nanos(),
            id: !key.id.0,
        }
    }

    #[inline(always)]
    fn key(self) -> Option<Key> {
        (self.id != 0).then(|| Key {
            due: Instant::from_nanos(!self.due),
            id: TimerId(!self.id),
        })
    }

    /// As one number, which is compared without a branch.
    #[inline(always)]
    fn score(self) -> u128 {
        u128::from(self.due) << 64 | u128::from(self.id)
    }
}

impl<J, const N: usize> FixedTimers<J, N> {
    const STRIDE: u64 = (N as u64).next_power_of_two();

    fn slot_of(id: TimerId) -> usize {
        (id.0 % Self::STRIDE) as usize
    }

    #[inline(always)]
    fn key_in(&self, slot: usize) -> Option<Key> {
        self.matches.as_flattened().get(N + slot)?.key()
    }

    /// Enters `slot` as `winner`, and replays its matches.
    fn replay(&mut self, slot: usize, mut winner: Urgency) {
        let (sides, mut side) = (self.matches.as_flattened_mut(), N + slot);
        assert!(side < 2 * N);
        while side > 1 {
            sides[side] = winner;
            if sides[side ^ 1].score() > winner.score() {
                winner = sides[side ^ 1];
            }
            side /= 2;
        }
        sides[1] = winner;
    }
}

impl<J: Send, const N: usize> TimerStore<J> for FixedTimers<J, N> {
    const EMPTY: Self = Self {
        slots: heapless::Vec::new(),
        matches: [[Urgency::NONE; 2]; N],
        free: None,
    };
    const CAPACITY: usize = N;

    fn next_id(&self, added: u64) -> TimerId {
        TimerId(added * Self::STRIDE + self.free.unwrap_or(self.slots.len()) as u64)
    }

    #[inline]
    fn insert(&mut self, key: Key, timed: Timed<J>) -> Option<Timed<J>> {
        if self.free.is_none()
            && self
                .slots
                .push(Slot {
                    timed: None,
                    next_free: None,
                })
                .is_err()
        {
            return Some(timed);
        }
        let index = Self::slot_of(key.id);
        debug_assert_eq!(index, self.free.unwrap_or(self.slots.len() - 1));
        let slot = &mut self.slots[index];
        (slot.timed, self.free) = (Some(timed), slot.next_free);
        self.replay(index, Urgency::of(key));
        None
    }

    #[inline]
    fn remove(&mut self, id: TimerId) -> Option<Timed<J>> {
        let index = Some(Self::slot_of(id)).filter(|_| self.contains(id))?;
        self.replay(index, Urgency::NONE);
        self.slots[index].next_free = self.free.replace(index);
        self.slots[index].timed.take()
    }

    #[inline]
    fn reschedule(&mut self, key: Key, job: Option<J>) -> Option<J> {
        if !self.contains(key.id) {
            return job;
        }
        let index = Self::slot_of(key.id);
        self.replay(index, Urgency::of(key));
        core::mem::replace(&mut self.slots[index].timed.as_mut()?.job, job)
    }

    fn period(&self, key: Key) -> Option<Nanos> {
        self.slots
            .get(Self::slot_of(key.id))?
            .timed
            .as_ref()?
            .period
    }

    #[inline]
    fn contains(&self, id: TimerId) -> bool {
        self.key_in(Self::slot_of(id))
            .is_some_and(|key| key.id == id)
    }

    #[inline]
    fn first(&self) -> Option<Key> {
        self.matches.first()?[1].key()
    }

    fn find_late(&self, step: usize, is_late: impl Fn(Key) -> bool) -> Option<Option<TimerId>> {
        let late = || self.key_in(step).filter(|&key| is_late(key));
        (step < self.slots.len()).then(|| late().map(|key| key.id))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_plain_list_whatever_is_added_moved_and_removed() {
        let mut store = FixedTimers::<u64, 13>::EMPTY;
        let (mut list, mut random) = (heapless::Vec::<(Key, u64), 13>::new(), 1_u64);
        for added in 0..5_000 {
            random = random
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            let choice = (random >> 40) as usize % 24;
            if choice < list.len() && added % 3 == 0 {
                let (key, job) = &mut list[choice];
                key.due = Instant::from_nanos(random >> 60);
                let swapped = store.reschedule(*key, Some(added));
                assert_eq!(swapped, Some(core::mem::replace(job, added)));
            } else if choice < list.len() {
                let (key, job) = list.swap_remove(choice);
                assert_eq!(store.remove(key.id).unwrap().job, Some(job));
                assert!(store.remove(key.id).is_none());
                assert_eq!(store.reschedule(key, Some(added)), Some(added));
            } else {
                let (due, id) = (Instant::from_nanos(random >> 60), store.next_id(added));
                let (job, period) = (Some(added), None);
                let refused = store.insert(Key { due, id }, Timed { job, period });
                assert_eq!(
                    refused.is_some(),
                    list.push((Key { due, id }, added)).is_err()
                );
            }
            assert_eq!(store.first(), list.iter().map(|&(key, _)| key).min());
        }
    }
}
