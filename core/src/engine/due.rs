//! What a worker does, between tasks, for whatever waits for the clock.

use core::mem;
use core::time::Duration;

use super::hooks::Hooks;
use super::local::{ClockView, Local};
use super::parts::{ClockDuties, Engine, TimersOf};
use crate::Instant;
use crate::backlog::{Backlog, Queue, Reach};
use crate::state::Version;
use crate::sync::atomic::Ordering::Relaxed;

/// A worker that has read the clock this often without running out of work asks for a reminder.
const LONG_BACKLOG: u32 = 256;

/// A reminder comes this early, so that what is due does not depend on when its thread gets to run.
const REMINDER_LEAD: Duration = Duration::from_millis(2);

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Comes before anything is given to the timers.
    #[inline]
    pub(super) fn expect_clock_duties(&self) {
        self.clock_duties.set(&ClockDuties {
            attend: Self::attend_to_clock,
            before_sleep: Self::forget_spent_deadlines,
            time_until: |engine, instant| instant - engine.now(),
            note_deadline: Self::note_deadline,
        });
    }

    /// Has a worker ring the host's wakeups at `at`, or as soon afterwards as one is between tasks.
    #[cfg(feature = "alloc")]
    pub fn expect_wakeup(&self, at: Instant) {
        self.expect_clock_duties();
        self.change_timers(|state| state.timers.set_expiry(state.timers.expiry().min(at)));
    }

    /// Ends expired tasks or runs timed work, if either is due. Returns whether that was this step.
    fn attend_to_clock(&self, worker: &mut Local<'_, B>) -> bool {
        let Local {
            seat,
            search,
            clock,
            ..
        } = worker;
        let Some(version) = self.clock_watch.version() else {
            return false;
        };
        let is_queues_turn = mem::take(&mut clock.ran_timed_last);
        let next_wake = match clock.next_wake {
            Some((seen, next_wake)) if seen == version => next_wake,
            _ => self.state.with(|state| state.timers.next_wake()),
        };
        clock.next_wake = Some((version, next_wake));
        let now = self.now();
        if now < next_wake {
            self.ask_for_reminder(clock, version, now, next_wake);
            return false;
        }
        #[cfg(feature = "std")]
        if !self.may_work(search.worker) {
            return false;
        }
        self.stop_searching(search);
        if self.state.with(|state| state.timers.expiry()) <= now {
            #[cfg(feature = "alloc")]
            self.hooks.ring_wakeups(now, self.is_stopped());
            if !self.shed(Reach::All) {
                self.recompute_expiry();
            }
        }
        if is_queues_turn {
            return false;
        }
        if TimersOf::<B>::ENABLED
            && let Some(due) = self.change_timers(|state| state.timers.take_due(now))
        {
            clock.ran_timed_last = true;
            #[cfg(feature = "std")]
            let Some(due) = self.send_to_group(due) else {
                return true;
            };
            self.run_due(seat, search, due);
        }
        true
    }

    /// Spares a worker with a long backlog from reading the clock for something that is far off.
    #[inline]
    fn ask_for_reminder(
        &self,
        clock: &mut ClockView,
        version: Version,
        now: Instant,
        due: Instant,
    ) {
        clock.readings += 1;
        if clock.readings == LONG_BACKLOG {
            clock.readings = 0;
            let at = due - REMINDER_LEAD;
            if now < at && self.hooks.remind(at) {
                self.state
                    .with(|state| self.clock_watch.suspend(&mut state.timers, version));
            }
        }
    }

    /// Or a deadline that no task has any more would wake an idle pool.
    fn forget_spent_deadlines(&self) {
        if self.limits_used.load(Relaxed) {
            self.queues().every().for_each(Queue::tidy);
            self.recompute_expiry();
        } else if cfg!(feature = "alloc")
            && self.state.with(|state| state.timers.expiry()) != Instant::NEVER
        {
            self.recompute_expiry(); // Its wakeup may have been cancelled.
        }
    }
}
