//! No thread: whoever polls is the worker, until it is idle.

use core::mem;

use crate::backlog::Backlog;
use crate::engine::{Engine, Hooks, Step};
use crate::sync::{Late, Mutex, const_fn};
use crate::{Instant, Platform, WorkerId};

const WORKER: WorkerId = WorkerId::from_index(0);

/// Lets one caller at a time be the worker, and never makes another wait.
pub(crate) struct Poller<B: Backlog, H: 'static> {
    state: Mutex<<B::Platform as Platform>::Lock, State>,
    /// Set by a stop, so that firmware which never stops links no way of closing.
    end_if_drained: Late<fn(&Engine<B, H>)>,
}

struct State {
    is_polling: bool,
    /// A caller has been turned away, and may have used up a request for a poll.
    is_owed: bool,
    ran_timed_last: bool,
}

impl<B: Backlog, H: Hooks<B>> Poller<B, H> {
    const_fn! {
        pub(crate) fn new() -> Self {
            let state = State { is_polling: false, is_owed: false, ran_timed_last: false };
            Self { state: Mutex::new(state), end_if_drained: Late::new() }
        }
    }

    /// Takes one step, or else all until the worker is idle. Returns when the next poll is due.
    pub(crate) fn poll(&self, engine: &Engine<B, H>, until_idle: bool) -> Option<Instant> {
        let ran_timed_last = self.state.with(|state| {
            state.is_owed = mem::replace(&mut state.is_polling, true);
            (!state.is_owed).then_some(state.ran_timed_last)
        })?;
        let mut worker = engine.local(WORKER);
        *worker.ran_timed_last() = ran_timed_last;
        let due = loop {
            match engine.run_one(&mut worker) {
                Step::Ran if until_idle => {}
                Step::Ran => break Instant::ZERO,
                Step::Idle(due) => {
                    if let Some(end_if_drained) = self.end_if_drained.get() {
                        end_if_drained(engine);
                    }
                    break due;
                }
                Step::Closed => unreachable!("a polled worker closes its pool itself"),
            }
        };
        let is_owed = self.state.with(|state| {
            (state.is_polling, state.ran_timed_last) = (false, *worker.ran_timed_last());
            state.is_owed
        });
        if is_owed {
            engine.announce_work(WORKER);
        }
        (due != Instant::NEVER).then_some(due)
    }

    /// Comes before the engine is stopped.
    pub(crate) fn expect_stop(&self) {
        self.end_if_drained.set(&(Engine::end_if_drained as _));
    }
}
