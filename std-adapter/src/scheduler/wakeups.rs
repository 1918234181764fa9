//! Wakers that wait for an instant. They have no thread of their own: whoever keeps time rings them.

use std::collections::BTreeMap;
use std::task::Waker;

use crate::Instant;
use crate::contain::contain_panic;
use crate::sync::Mutex;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Release};

/// Finds a wakeup until it is rung or cancelled. Those for one instant are rung in the order they were set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WakeupKey {
    at: Instant,
    serial: u64,
}

pub(crate) struct Wakeups {
    /// The earliest, in nanoseconds. Written under the lock.
    next: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    wakers: BTreeMap<WakeupKey, Waker>,
    serial: u64,
    /// Once they are closed, the last instant for which any is left to be rung on time.
    closed_at: Option<Instant>,
}

impl Wakeups {
    pub(crate) fn new() -> Self {
        Self {
            next: AtomicU64::new(Instant::NEVER.as_nanos()),
            state: Mutex::default(),
        }
    }

    /// `None` once they are closed.
    pub(crate) fn set(&self, at: Instant, waker: Waker) -> Option<WakeupKey> {
        let mut waker = Some(waker); // If it is refused, it is dropped outside the lock.
        self.state.with(|state| {
            let waker = waker.take_if(|_| state.closed_at.is_none())?;
            state.serial += 1;
            let key = WakeupKey {
                at,
                serial: state.serial,
            };
            state.wakers.insert(key, waker);
            self.next.store(self.next().min(at).as_nanos(), Release);
            Some(key)
        })
    }

    /// Returns false if it has been rung.
    pub(crate) fn cancel(&self, key: WakeupKey) -> bool {
        self.remove(|state| state.wakers.remove(&key)).is_some()
    }

    /// Whether it has yet to be rung, and will then wake `waker`.
    pub(crate) fn will_wake(&self, key: WakeupKey, waker: &Waker) -> bool {
        (self.state).with(|state| state.wakers.get(&key).is_some_and(|it| it.will_wake(waker)))
    }

    pub(crate) fn next(&self) -> Instant {
        Instant::from_nanos(self.next.load(Acquire))
    }

    /// Wakes those that are due by `now`, the earliest first.
    pub(crate) fn ring(&self, now: Instant) {
        let take_due = |state: &mut State| {
            Some(
                state
                    .wakers
                    .first_entry()
                    .filter(|it| it.key().at <= now)?
                    .remove(),
            )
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
            let (at, serial) = (*state.closed_at.get_or_insert(now), u64::MAX);
            state
                .wakers
                .split_off(&WakeupKey { at, serial })
                .into_values()
                .collect()
        })
    }

    /// Whether they were closed before `at`.
    pub(crate) fn rule_out(&self, at: Instant) -> bool {
        self.state
            .with(|state| state.closed_at.is_some_and(|it| it < at))
    }

    /// Wakes them all, due or not, and refuses any more.
    pub(crate) fn close(&self) {
        self.state
            .with(|state| state.closed_at = Some(Instant::ZERO));
        self.ring(Instant::NEVER);
    }

    fn remove<R>(&self, remove: impl FnOnce(&mut State) -> R) -> R {
        self.state.with(|state| {
            let removed = remove(state);
            let next = (state.wakers.first_key_value()).map_or(Instant::NEVER, |it| it.0.at);
            self.next.store(next.as_nanos(), Release);
            removed
        })
    }
}
