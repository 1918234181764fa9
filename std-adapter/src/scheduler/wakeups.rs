//! Wakers that wait for an instant. They have no thread of their own: whoever keeps time rings them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::task::Waker;

use slab::Slab;

use crate::Instant;
use crate::contain::contain_panic;
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::sync::{AtomicInstant, Mutex};

const SPARE_KEYS: usize = 64;

/// Finds a wakeup until it is rung or cancelled. Those for one instant are rung in the order they were set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WakeupKey {
    at: Instant,
    serial: u64,
    slot: usize,
}

#[derive(Default)]
pub(crate) struct Wakeups {
    /// The earliest. Written under the lock.
    next: AtomicInstant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each with the serial of its key.
    wakers: Slab<(u64, Waker)>,
    /// The key of one that is cancelled stays until it is the first, or most keys are such.
    order: BinaryHeap<Reverse<WakeupKey>>,
    serial: u64,
    /// Once they are closed, the last instant for which any is left to be rung on time.
    closed_at: Option<Instant>,
}

impl State {
    fn get(&self, key: WakeupKey) -> Option<&Waker> {
        let (serial, waker) = self.wakers.get(key.slot)?;
        (*serial == key.serial).then_some(waker)
    }

    fn take(&mut self, key: WakeupKey) -> Option<Waker> {
        self.get(key)?;
        Some(self.wakers.remove(key.slot).1)
    }

    /// The earliest key that is live.
    fn first(&mut self) -> Option<WakeupKey> {
        if self.order.len() > 2 * self.wakers.len() + SPARE_KEYS {
            let mut order = std::mem::take(&mut self.order);
            order.retain(|entry| self.get(entry.0).is_some());
            order.shrink_to(2 * order.len() + 2 * SPARE_KEYS);
            self.order = order;
        }
        while let Some(&Reverse(key)) = self.order.peek() {
            match self.get(key) {
                Some(_) => return Some(key),
                None => self.order.pop(),
            };
        }
        if self.wakers.capacity() > 2 * SPARE_KEYS {
            (self.wakers, self.order) = Default::default();
        }
        None
    }
}

impl Wakeups {
    /// `None` once they are closed.
    pub(crate) fn set(&self, at: Instant, waker: Waker) -> Option<WakeupKey> {
        let mut waker = Some(waker); // If it is refused, it is dropped outside the lock.
        self.state.with(|state| {
            let waker = waker.take_if(|_| state.closed_at.is_none())?;
            state.serial += 1;
            let (serial, slot) = (state.serial, state.wakers.insert((state.serial, waker)));
            let key = WakeupKey { at, serial, slot };
            state.order.push(Reverse(key));
            self.next.store(self.next().min(at), Release);
            Some(key)
        })
    }

    /// Returns false if it has been rung.
    pub(crate) fn cancel(&self, key: WakeupKey) -> bool {
        self.remove(|state| state.take(key)).is_some()
    }

    /// Whether it has yet to be rung, and will then wake `waker`.
    pub(crate) fn will_wake(&self, key: WakeupKey, waker: &Waker) -> bool {
        (self.state).with(|state| state.get(key).is_some_and(|own| own.will_wake(waker)))
    }

    pub(crate) fn next(&self) -> Instant {
        self.next.load(Acquire)
    }

    /// Wakes those that are due by `now`, the earliest first.
    pub(crate) fn ring(&self, now: Instant) {
        let take_due = |state: &mut State| {
            let key = state.first().filter(|key| key.at <= now)?;
            state.take(key)
        };
        while self.next() <= now
            && let Some(waker) = self.remove(take_due)
        {
            contain_panic(|| waker.wake());
        }
    }

    pub(crate) fn has_been_used(&self) -> bool {
        self.state.with(|state| state.serial > 0)
    }

    /// Refuses any more, and takes out those that are due after `now`, for the caller to wake.
    pub(crate) fn close_after(&self, now: Instant) -> Vec<Waker> {
        self.remove(|state| {
            let at = *state.closed_at.get_or_insert(now);
            let keys = state.order.iter().map(|&Reverse(key)| key);
            let mut late = Vec::from_iter(keys.filter(|key| key.at > at));
            late.sort_unstable();
            late.into_iter().filter_map(|key| state.take(key)).collect()
        })
    }

    /// Whether they were closed before `at`.
    pub(crate) fn rule_out(&self, at: Instant) -> bool {
        let closed_at = self.state.lock().closed_at;
        closed_at.is_some_and(|closed| closed < at)
    }

    /// Wakes them all, due or not, and refuses any more.
    pub(crate) fn close(&self) {
        self.state.lock().closed_at = Some(Instant::ZERO);
        self.ring(Instant::NEVER);
    }

    fn remove<R>(&self, remove: impl FnOnce(&mut State) -> R) -> R {
        self.state.with(|state| {
            let removed = remove(state);
            let next = state.first().map_or(Instant::NEVER, |key| key.at);
            self.next.store(next, Release);
            removed
        })
    }
}
