//! The one step that a worker takes, whatever drives it.

use core::mem;
use core::time::Duration;

use super::hooks::Hooks;
use super::parts::{Engine, Seat, TimersOf};
use crate::backlog::{Backlog, Queue, Reach};
use crate::state::Version;
use crate::sync::atomic::Ordering::Relaxed;
use crate::{Instant, Platform, WorkerId};

/// A worker that has read the clock this often without running out of work asks for a reminder.
const LONG_BACKLOG: u32 = 256;

/// A reminder comes this early, so that what is due does not depend on when its thread gets to run.
const REMINDER_LEAD: Duration = Duration::from_millis(2);

pub(crate) enum Step {
    /// It did some work, and there may be more.
    Ran,
    /// It is asleep. It must [`resume`](Engine::resume) once it is woken, or at this instant.
    Idle(Instant),
    Closed,
}

/// What only a worker itself knows.
pub(crate) struct Local<'a, B: Backlog> {
    id: WorkerId,
    seat: &'a Seat<B::Platform>,
    /// Whether it is counted among the searchers.
    searching: bool,
    cursor: B::Cursor<'a>,
    /// When something was next due, as of this version.
    next_wake: Option<(Version, Instant)>,
    clock_readings: u32,
    /// Timed and queued work take turns, so that neither can starve the other.
    ran_timed_last: bool,
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Makes the calling thread the worker `id`.
    pub(crate) fn enter(&self, id: WorkerId) -> Local<'_, B> {
        let (seat, me) = (self.seat(id), self.platform.current());
        seat.thread.with(|thread| *thread = Some(me));
        self.contain(&mut || self.hooks.on_thread_start(id));
        Local {
            id,
            seat,
            searching: false,
            cursor: self.backlog.cursor(id),
            next_wake: None,
            clock_readings: 0,
            ran_timed_last: false,
        }
    }

    /// Runs one piece of work, or else puts the worker to sleep.
    #[inline(always)]
    pub(crate) fn run_one<'a>(&'a self, worker: &mut Local<'a, B>) -> Step {
        loop {
            if self.clock_watch.version().is_some() && self.attend_to_clock(worker) {
                return Step::Ran;
            }
            let ran = self.backlog.next(
                &mut worker.cursor,
                &self.platform,
                #[inline(always)]
                |job, origin| {
                    self.stop_searching(&mut worker.searching, worker.id);
                    self.made_room(origin.queue);
                    self.run_job(worker.seat, job, origin);
                },
            );
            if ran {
                return Step::Ran;
            }
            if let Some(step) = self.run_out_of_work(worker) {
                return step;
            }
        }
    }

    pub(crate) fn is_asleep(&self, worker: &Local<'_, B>) -> bool {
        self.idle.is_asleep(worker.id)
    }

    /// Makes a worker that was [idle](Step::Idle) a searcher, unless whoever woke it has.
    pub(crate) fn resume(&self, worker: &Local<'_, B>) {
        if self.is_asleep(worker) {
            self.state.with(|state| {
                self.idle.wake(&mut state.timekeeping, worker.id);
                // Its alarm may have beaten a reminder.
                self.clock_watch.renew(&mut state.timers);
            });
        }
    }

    /// Returns `None`, with the worker searching, if there may be work after all.
    #[inline(never)]
    fn run_out_of_work(&self, worker: &mut Local<'_, B>) -> Option<Step> {
        worker.clock_readings = 0;
        if self.attend_to_clock(worker) {
            return Some(Step::Ran);
        }
        self.start_searching(&mut worker.searching);
        let id = worker.id;
        let has_work =
            || self.backlog.has_shared_work() || !self.queue_of(id).occupied().is_empty();
        if self.idle_waiters.is_empty() && self.idle.linger_alone(|| self.platform.linger(has_work))
        {
            return None;
        }
        if self.producers.futures_have_turns() {
            self.stop_searching(&mut worker.searching, id);
            while self.producers.claim_lapsing() {
                self.pass_turns_on();
            }
            return Some(Step::Ran);
        }
        if self.limits_used.load(Relaxed) {
            // Or a deadline that no task has any more would wake an idle pool.
            self.queues().every().for_each(Queue::tidy);
            self.recompute_expiry();
        }

        let alarm = self.notice_idleness(|state| {
            let is_open = !state.lifecycle.is_closed();
            is_open.then(|| self.idle.fall_asleep(&mut state.timekeeping, id))
        });
        let Some(alarm) = alarm else {
            return Some(Step::Closed);
        };
        if self
            .idle
            .work_for_sleeper(|| has_work() || self.producers.futures_have_turns())
        {
            self.resume(worker);
            return None;
        }
        Some(Step::Idle(alarm))
    }

    /// Ends expired tasks or runs timed work, if either is due. Returns whether that was this step.
    #[inline(never)]
    fn attend_to_clock(&self, worker: &mut Local<'_, B>) -> bool {
        let Some(version) = self.clock_watch.version() else {
            return false;
        };
        let is_queues_turn = mem::take(&mut worker.ran_timed_last);
        let next_wake = match worker.next_wake {
            Some((seen, next_wake)) if seen == version => next_wake,
            _ => self.state.with(|state| state.timers.next_wake()),
        };
        worker.next_wake = Some((version, next_wake));
        let now = self.now();
        if now < next_wake {
            self.ask_for_reminder(worker, version, now, next_wake);
            return false;
        }
        self.stop_searching(&mut worker.searching, worker.id);
        if self.state.with(|state| state.timers.expiry()) <= now && !self.shed(Reach::All) {
            self.recompute_expiry();
        }
        if is_queues_turn {
            return false;
        }
        if TimersOf::<B>::ENABLED
            && let Some(due) = self.change_timers(|state| state.timers.take_due(now))
        {
            worker.ran_timed_last = true;
            // As a searcher, this worker will watch the next tick unless it finds other work.
            let cancelled = self.run_due(worker.seat, due, || {
                self.start_searching(&mut worker.searching)
            });
            if cancelled.is_some() {
                self.stop_searching(&mut worker.searching, worker.id);
                self.dismiss_timed(cancelled);
            }
        }
        true
    }

    /// Spares a worker with a long backlog from reading the clock for something that is far off.
    #[inline]
    fn ask_for_reminder(
        &self,
        worker: &mut Local<'_, B>,
        version: Version,
        now: Instant,
        due: Instant,
    ) {
        worker.clock_readings += 1;
        if worker.clock_readings == LONG_BACKLOG {
            worker.clock_readings = 0;
            let at = due - REMINDER_LEAD;
            if now < at && self.hooks.remind(at) {
                self.state
                    .with(|state| self.clock_watch.suspend(&mut state.timers, version));
            }
        }
    }

    fn start_searching(&self, searching: &mut bool) {
        if !mem::replace(searching, true) {
            self.idle.start_searching();
        }
    }

    /// A searcher runs no user code.
    #[inline]
    fn stop_searching(&self, searching: &mut bool, id: WorkerId) {
        if *searching {
            *searching = false;
            self.end_search(id);
        }
    }
}
