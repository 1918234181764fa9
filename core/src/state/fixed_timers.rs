//! Timed work in fixed storage. No step takes longer than the logarithm of the capacity.
//!
//! Work stays in its slot, which the low bits of its id name. Only the slots' numbers are moved
//! about, in a binary heap: `heapless` has one, but cannot remove from its middle.

use super::timer_store::{Key, Timed, TimerId, TimerStore};

pub struct FixedTimers<J, const N: usize> {
    slots: heapless::Vec<Slot<J>, N>,
    /// The first `len` are the heap. The slots that are free again follow, last freed first.
    order: [usize; N],
    len: usize,
}

struct Slot<J> {
    key: Key,
    timed: Option<Timed<J>>,
    /// Where it is in `order`.
    rank: usize,
}

impl<J, const N: usize> FixedTimers<J, N> {
    const STRIDE: u64 = (N as u64).next_power_of_two();

    fn slot_of(id: TimerId) -> usize {
        (id.0 % Self::STRIDE) as usize
    }

    fn key_at(&self, rank: usize) -> &Key {
        &self.slots[self.order[rank]].key
    }

    fn place(&mut self, slot: usize, rank: usize) {
        self.order[rank] = slot;
        self.slots[slot].rank = rank;
    }

    /// Puts `slot` in the heap, which has a gap at `gap`.
    fn settle(&mut self, slot: usize, mut gap: usize) {
        let key = self.slots[slot].key;
        while gap > 0 && key < *self.key_at((gap - 1) / 2) {
            self.place(self.order[(gap - 1) / 2], gap);
            gap = (gap - 1) / 2;
        }
        while let left = 2 * gap + 1
            && left < self.len
        {
            let right_is_first = left + 1 < self.len && self.key_at(left + 1) < self.key_at(left);
            let child = left + usize::from(right_is_first);
            if key < *self.key_at(child) {
                break;
            }
            self.place(self.order[child], gap);
            gap = child;
        }
        self.place(slot, gap);
    }
}

impl<J: Send, const N: usize> TimerStore<J> for FixedTimers<J, N> {
    const EMPTY: Self = Self {
        slots: heapless::Vec::new(),
        order: [0; N],
        len: 0,
    };
    const CAPACITY: usize = N;

    fn next_id(&self, added: u64) -> TimerId {
        let freed = self.order[..self.slots.len()].get(self.len);
        TimerId(added * Self::STRIDE + freed.map_or(self.len, |&slot| slot) as u64)
    }

    fn insert(&mut self, key: Key, timed: Timed<J>) -> Option<Timed<J>> {
        if self.len == N {
            return Some(timed);
        }
        let slot = Self::slot_of(key.id);
        debug_assert_eq!(slot, Self::slot_of(self.next_id(0)));
        if slot == self.slots.len() {
            let (timed, rank) = (None, self.len);
            _ = self.slots.push(Slot { key, timed, rank });
        }
        self.slots[slot].key = key;
        self.len += 1;
        self.settle(slot, self.len - 1);
        self.slots[slot].timed.replace(timed)
    }

    fn remove(&mut self, id: TimerId) -> Option<Timed<J>> {
        let slot = Some(Self::slot_of(id)).filter(|_| self.contains(id))?;
        self.len -= 1;
        let (gap, last) = (self.slots[slot].rank, self.order[self.len]);
        self.order[self.len] = slot;
        if last != slot {
            self.settle(last, gap);
        }
        self.slots[slot].timed.take()
    }

    fn contains(&self, id: TimerId) -> bool {
        let slot = self.slots.get(Self::slot_of(id));
        slot.is_some_and(|slot| slot.key.id == id && slot.timed.is_some())
    }

    #[inline]
    fn first(&self) -> Option<Key> {
        (N > 0 && self.len > 0).then(|| *self.key_at(0))
    }

    fn find_late(&self, step: usize, is_late: impl Fn(Key) -> bool) -> Option<Option<TimerId>> {
        let Slot { key, timed, .. } = self.slots.get(step)?;
        Some((timed.is_some() && is_late(*key)).then_some(key.id))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::Instant;

    #[test]
    fn it_agrees_with_a_plain_list_whatever_is_added_and_removed() {
        let mut store = FixedTimers::<u64, 13>::EMPTY;
        let (mut list, mut random) = (heapless::Vec::<(Key, u64), 13>::new(), 1_u64);
        for added in 0..5_000 {
            random = random
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            let choice = (random >> 40) as usize % 24;
            if choice < list.len() {
                let (key, job) = list.swap_remove(choice);
                assert_eq!(store.remove(key.id).unwrap().job, Some(job));
                assert!(store.remove(key.id).is_none());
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
