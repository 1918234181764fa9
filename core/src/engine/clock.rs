//! Seeing that somebody watches the clock, with no timer thread.
//!
//! Working workers read it between tasks. Of the sleepers one, the timekeeper, sets an alarm.

use super::hooks::Hooks;
use super::parts::{Engine, State};
use crate::backlog::{Backlog, QueueId, Reach};
use crate::{Instant, WorkerId};

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Makes a `change` to the timers, and sees that the right alarm is set afterwards.
    pub(super) fn change_timers<R>(&self, change: impl FnOnce(&mut State<B>) -> R) -> R {
        let (result, moved) = self.state.with(|state| {
            debug_assert_eq!(state.timekeeping.alarm(), state.timers.next_wake());
            let result = change(state);
            (result, self.reset_alarm(state))
        });
        if let Some(moved) = moved {
            self.announce_alarm(moved);
        }
        result
    }

    fn reset_alarm(&self, state: &mut State<B>) -> Option<Moved> {
        let alarm = state.timers.next_wake();
        (alarm != state.timekeeping.alarm()).then(|| {
            self.clock_watch.renew_for(alarm, &mut state.timers);
            let outdated = self.idle.set_alarm(&mut state.timekeeping, alarm);
            Moved {
                outdated,
                is_needed: alarm != Instant::NEVER,
            }
        })
    }

    fn announce_alarm(&self, moved: Moved) {
        match moved.outdated {
            Some(timekeeper) => self.unpark(timekeeper),
            None if moved.is_needed => self.announce_work(QueueId::FIRST.owner()),
            None => {}
        }
        if !moved.is_needed {
            self.hooks.hasten_reminder();
        }
    }

    /// Has workers read the clock between tasks again, if a reminder had let them off.
    pub fn watch_clock(&self) {
        self.state
            .with(|state| self.clock_watch.renew(&mut state.timers));
    }

    /// Whether a worker that came to the end of a task now would have timed work to attend to.
    pub fn has_due_work(&self) -> bool {
        self.clock_watch.version().is_some()
            && self.state.with(|state| state.timers.next_wake()) <= self.now()
    }

    /// The next deadline in `queue` may have come forward.
    #[cold]
    pub(super) fn note_deadline(&self, queue: QueueId) {
        let deadline = self.next_deadline(Reach::Only(queue));
        self.change_timers(|State { timers, .. }| timers.set_expiry(timers.expiry().min(deadline)));
        if self.producers.any_waiting() {
            self.nudge_producers(queue);
        }
    }

    /// Queues may have forgotten deadlines. They are asked under the lock, so that this cannot
    /// overwrite a later [`note_deadline`](Self::note_deadline).
    pub(super) fn recompute_expiry(&self) {
        self.change_timers(|state| {
            let expiry = self.next_deadline(Reach::All);
            #[cfg(feature = "alloc")]
            let expiry = expiry.min(self.hooks.next_wakeup(self.is_stopped()));
            state.timers.set_expiry(expiry);
        });
    }
}

/// The time at which some worker must be awake has changed.
struct Moved {
    /// The timekeeper, if there was one.
    outdated: Option<WorkerId>,
    is_needed: bool,
}
