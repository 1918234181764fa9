//! Wakers that wait for an instant. They have no thread of their own: whoever keeps time rings them.

use std::collections::BTreeMap;
use std::mem;
use std::task::Waker;

use millpond_core::internal::Mutex;
use millpond_core::{Instant, Platform};

use crate::contain::contain_panic;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Release};

/// Finds a wakeup until it is rung or cancelled.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WakeupKey {
    at: Instant,
    serial: u64,
}

pub(crate) struct Wakeups<P: Platform> {
    /// The earliest, in nanoseconds. Written under the lock.
    next: AtomicU64,
    state: Mutex<P::Lock, State<P>>,
}

struct State<P: Platform> {
    /// An emptied map keeps its last node, so a handful come and go with no allocation.
    wakers: BTreeMap<WakeupKey, Waker>,
    serial: u64,
    /// Threads to unpark, once, when the earliest comes forward.
    watchers: Vec<P::Thread>,
    is_closed: bool,
}

impl<P: Platform> Wakeups<P> {
    pub(crate) fn new() -> Self {
        Self {
            next: AtomicU64::new(Instant::NEVER.as_nanos()),
            state: Mutex::new(State {
                wakers: BTreeMap::new(),
                serial: 0,
                watchers: Vec::new(),
                is_closed: false,
            }),
        }
    }

    /// Calls `came_forward` if this is now the earliest. `None` once they are closed.
    pub(crate) fn set(
        &self,
        at: Instant,
        waker: Waker,
        came_forward: impl FnOnce(),
    ) -> Option<WakeupKey> {
        let mut waker = Some(waker); // If it is refused, it is dropped outside the lock.
        let (key, watchers) = self.change(|state| {
            let waker = waker.take_if(|_| !state.is_closed)?;
            state.serial += 1;
            let serial = state.serial;
            let key = WakeupKey { at, serial };
            state.wakers.insert(key, waker);
            let is_earliest = at < self.next();
            Some((key, is_earliest.then(|| mem::take(&mut state.watchers))))
        })?;
        if let Some(watchers) = watchers {
            watchers.iter().for_each(P::unpark);
            came_forward();
        }
        Some(key)
    }

    /// Does nothing if it has been rung.
    pub(crate) fn cancel(&self, key: WakeupKey) {
        drop(self.change(|state| state.wakers.remove(&key)));
    }

    /// Whether it has yet to be rung, and will then wake `waker`.
    pub(crate) fn will_wake(&self, key: WakeupKey, waker: &Waker) -> bool {
        (self.state).with(|state| state.wakers.get(&key).is_some_and(|it| it.will_wake(waker)))
    }

    #[inline]
    pub(crate) fn next(&self) -> Instant {
        Instant::from_nanos(self.next.load(Acquire))
    }

    /// As [`next`](Self::next), and has `thread` unparked if that comes forward.
    pub(crate) fn watch_next(&self, thread: &P::Thread) -> Instant {
        self.state.with(|state| {
            if !state.watchers.contains(thread) {
                state.watchers.push(thread.clone());
            }
            self.next()
        })
    }

    /// Wakes those that are due by `now`, the earliest first.
    pub(crate) fn ring(&self, now: Instant) {
        let take_due = |state: &mut State<P>| {
            let first = state.wakers.first_entry()?;
            (first.key().at <= now).then(|| first.remove())
        };
        while self.next() <= now
            && let Some(waker) = self.change(take_due)
        {
            contain_panic(|| waker.wake());
        }
    }

    /// Wakes them all, due or not, and refuses any more.
    pub(crate) fn close(&self) {
        self.state.with(|state| state.is_closed = true);
        self.ring(Instant::NEVER);
    }

    fn change<R>(&self, change: impl FnOnce(&mut State<P>) -> R) -> R {
        self.state.with(|state| {
            let result = change(state);
            let next = (state.wakers.first_key_value()).map_or(Instant::NEVER, |it| it.0.at);
            self.next.store(next.as_nanos(), Release);
            result
        })
    }
}
