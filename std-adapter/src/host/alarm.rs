//! The one extra thread that a pool may have. It sleeps until somebody is to be woken, and wakes them.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use millpond_core::internal::Mutex;
use millpond_core::{Instant, Platform};

type Key = (Instant, u64);

pub(super) struct AlarmClock<P: Platform>(Mutex<P::Lock, State<P>>);

struct State<P: Platform> {
    alarms: BTreeMap<Key, Waker>,
    alarms_set: u64,
    /// When the workers want to be told to watch the clock again.
    reminder: Instant,
    thread: Thread<P::Thread>,
    /// The thread will look at all this by then, unasked. A cancelled alarm does not move it: one
    /// needless wake costs less than two for every await.
    next_look: Instant,
    is_closed: bool,
}

enum Thread<T> {
    Unwanted,
    /// With the threads that wait to join it.
    Starting(Vec<T>),
    Running(T),
    Refused,
}

/// What the thread has for its pool to do.
pub(super) enum Ring {
    Alarm(Waker),
    Reminder,
}

/// Cancels its alarm when it is dropped.
pub(super) struct Alarm<P: Platform> {
    clock: Arc<AlarmClock<P>>,
    key: Key,
}

impl<P: Platform> Drop for Alarm<P> {
    fn drop(&mut self) {
        let waker = self.clock.0.with(|state| state.alarms.remove(&self.key));
        drop(waker); // User code, so outside the lock.
    }
}

/// Each `spawn` starts a thread that calls [`run`](Self::run), and returns whether it could.
impl<P: Platform> AlarmClock<P> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(State {
            alarms: BTreeMap::new(),
            alarms_set: 0,
            reminder: Instant::NEVER,
            thread: Thread::Unwanted,
            next_look: Instant::ZERO,
            is_closed: false,
        }))
    }

    pub(super) fn set(
        self: &Arc<Self>,
        at: Instant,
        waker: Waker,
        spawn: impl FnOnce() -> bool,
    ) -> Alarm<P> {
        let (key, _) = self.change(at, spawn, |state| {
            state.alarms_set += 1;
            state.alarms.insert((at, state.alarms_set), waker);
            (at, state.alarms_set)
        });
        Alarm {
            clock: Arc::clone(self),
            key,
        }
    }

    /// Brings the reminder forward to `at`. Returns false if no thread is yet there to ring it.
    pub(super) fn remind(&self, at: Instant, spawn: impl FnOnce() -> bool) -> bool {
        self.change(at, spawn, |state| state.reminder = state.reminder.min(at))
            .1
    }

    pub(super) fn hasten_reminder(&self) {
        if self.0.with(|state| state.reminder != Instant::NEVER) {
            self.remind(Instant::ZERO, || false);
        }
    }

    /// Makes a `change` that must be seen to by `at`. Also returns whether the thread is running.
    fn change<R>(
        &self,
        at: Instant,
        spawn: impl FnOnce() -> bool,
        change: impl FnOnce(&mut State<P>) -> R,
    ) -> (R, bool) {
        let (mut must_spawn, mut sleeper) = (false, None);
        let (result, has_thread) = self.0.with(|state| {
            match &state.thread {
                Thread::Unwanted if !state.is_closed => {
                    (state.thread, must_spawn) = (Thread::Starting(Vec::new()), true);
                }
                Thread::Running(thread) if at < state.next_look => {
                    (sleeper, state.next_look) = (Some(thread.clone()), at);
                }
                _ => {}
            }
            (
                change(state),
                !state.is_closed && matches!(state.thread, Thread::Running(_)),
            )
        });
        sleeper.iter().for_each(P::unpark);
        if must_spawn && !spawn() {
            self.settle(Thread::Refused);
        }
        (result, has_thread)
    }

    fn settle(&self, thread: Thread<P::Thread>) {
        if let Thread::Starting(joiners) =
            self.0.with(|state| mem::replace(&mut state.thread, thread))
        {
            joiners.iter().for_each(P::unpark);
        }
    }

    /// The life of the thread, until [`close`](Self::close).
    pub(super) fn run(&self, platform: &P, ring: impl Fn(Ring)) {
        let me = platform.current();
        self.settle(Thread::Running(me.clone()));
        loop {
            let now = platform.now();
            match self
                .0
                .with(|state| (!state.is_closed).then(|| state.take_due(now)))
            {
                None => return,
                Some(Ok(due)) => ring(due),
                Some(Err(next)) => platform.park(&me, (next != Instant::NEVER).then(|| next - now)),
            }
        }
    }

    pub(super) fn close(&self) {
        self.0.with(|state| state.is_closed = true);
        self.thread().iter().for_each(P::unpark);
    }

    pub(super) fn thread(&self) -> Option<P::Thread> {
        self.0.with(|state| match &state.thread {
            Thread::Running(thread) => Some(thread.clone()),
            _ => None,
        })
    }

    /// Blocks until the thread, if there was one, has ended. The clock must have been closed.
    pub(super) fn join(&self, platform: &P) {
        let me = platform.current();
        let wait_for_start = |state: &mut State<P>| match &mut state.thread {
            Thread::Starting(joiners) => {
                joiners.push(me.clone());
                true
            }
            _ => false,
        };
        while self.0.with(wait_for_start) {
            platform.park(&me, None);
        }
        self.thread()
            .iter()
            .for_each(|thread| platform.join(thread));
    }
}

impl<P: Platform> State<P> {
    /// What is due, or else when something will be.
    fn take_due(&mut self, now: Instant) -> Result<Ring, Instant> {
        self.next_look = Instant::ZERO;
        if self.reminder <= now {
            self.reminder = Instant::NEVER;
            return Ok(Ring::Reminder);
        }
        let first = self.alarms.first_entry();
        let due = first.as_ref().map_or(Instant::NEVER, |first| first.key().0);
        match first {
            Some(first) if due <= now => Ok(Ring::Alarm(first.remove())),
            _ => {
                self.next_look = due.min(self.reminder);
                Err(self.next_look)
            }
        }
    }
}
