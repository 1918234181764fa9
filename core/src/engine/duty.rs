//! What a worker does between tasks while the pool is crowded, or has a queue with no worker.

use core::mem;
use core::time::Duration;

use super::hooks::Hooks;
use super::local::Local;
use super::parts::Engine;
use crate::backlog::{Backlog, Next};
use crate::platform::park_until;
use crate::state::Duty;
use crate::{Instant, Platform, WorkerId};

/// A spare ends when it has had no work for this long.
const SPARE_IDLENESS: Duration = Duration::from_secs(10);

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// `take` runs the next task that the worker's cursor finds.
    #[inline(never)]
    pub(super) fn run_next_on_duty<'a>(
        &'a self,
        worker: &mut Local<'a, B>,
        take: fn(&'a Self, &mut Local<'a, B>) -> Next,
    ) -> Next {
        if self.bulletin.notices().must_report() {
            match self.report_for_duty(worker) {
                Duty::Work => {}
                Duty::Visit => {
                    self.visit(worker, Duty::Visit, take);
                    return Next::Ran;
                }
                Duty::Errand | Duty::Rest => return Next::Ran,
                Duty::Leave => return Next::Nothing,
            }
        }
        // Visits take turns with its own work.
        if mem::take(&mut worker.post.visited_last) {
            return match take(self, worker) {
                Next::Nothing => self.visit(worker, Duty::Work, take),
                ran => ran,
            };
        }
        match self.visit(worker, Duty::Work, take) {
            Next::Nothing => take(self, worker),
            ran => ran,
        }
    }

    /// If the duty is an errand or a rest, it returns when that is over.
    fn report_for_duty<'a>(&'a self, worker: &mut Local<'a, B>) -> Duty {
        let id = worker.search.worker;
        let (duty, keeps_queue) = self.change_staff(|state| {
            if state.lifecycle.is_closed() {
                state.elastic.staff.close(); // Whoever closed the pool may not have got this far.
            }
            state.elastic.staff.report(id, self.idle.sleeping())
        });
        if mem::replace(&mut worker.post.keeps_queue, keeps_queue) != keeps_queue {
            (self.backlog).move_cursor(&mut worker.cursor, keeps_queue.then_some(id));
        }
        if matches!(duty, Duty::Work | Duty::Visit) {
            return duty;
        }
        // Others may have been relying on it to search, and it may have left a vacancy.
        self.start_searching(&mut worker.search);
        self.stop_searching(&mut worker.search);
        if duty == Duty::Errand {
            self.run_errand(id);
        } else if duty == Duty::Rest {
            self.notice_idleness(|_| ());
            self.rest(id);
            worker.search.is_searching = true; // Whoever recalled it has counted it.
        } else {
            worker.post.is_leaving = true;
            let has_left_work = || id.index() < self.worker_count() && self.has_pinned_work(id);
            if self.idle.work_for_sleeper(has_left_work) {
                self.call_visitor(id);
            }
        }
        duty
    }

    fn rest(&self, id: WorkerId) {
        let (me, mut limit) = (self.platform.current(), self.limit_of_idleness(id));
        while self.state.with(|state| state.elastic.staff.is_resting(id)) {
            if !park_until(&self.platform, &me, limit) {
                limit = Instant::NEVER;
                self.change_staff(|state| {
                    if state.elastic.staff.is_resting(id) {
                        state.elastic.staff.lay_off(id);
                    }
                });
            }
        }
    }

    /// Takes one step as the keeper of a queue that wants a visit, if there is one.
    fn visit<'a>(
        &'a self,
        worker: &mut Local<'a, B>,
        duty: Duty,
        take: fn(&'a Self, &mut Local<'a, B>) -> Next,
    ) -> Next {
        let id = worker.search.worker;
        let begin = || self.change_staff(|state| state.elastic.staff.begin_visit(id, duty));
        let Some(queue) = self.bulletin.notices().has_calls().then(begin).flatten() else {
            return Next::Nothing;
        };
        worker.post.visited_last = true;
        self.free_if_awaited(id);
        self.backlog.move_cursor(&mut worker.cursor, Some(queue));
        let next = take(self, worker);
        let home = worker.post.keeps_queue.then_some(id);
        self.backlog.move_cursor(&mut worker.cursor, home);
        // A producer takes this lock after its push, and leaves the call to a visitor that it finds.
        if self.change_staff(|state| {
            (state.elastic.staff).end_visit(queue, self.has_pinned_work(queue))
        }) {
            self.start_searching(&mut worker.search);
        }
        next
    }

    /// Follows a worker's falling asleep, which may make room for one that rests. Returns whether it
    /// has a reason to wake again.
    pub(super) fn is_wanted_awake(&self, id: WorkerId) -> bool {
        self.bulletin.notices().must_report()
            && self.change_staff(|state| state.elastic.staff.is_expected(id))
    }

    /// When a worker that is idle from now on is to end.
    pub(super) fn limit_of_idleness(&self, id: WorkerId) -> Instant {
        if id.index() < self.thread_count() {
            return Instant::NEVER;
        }
        self.expect_clock_duties();
        self.now() + SPARE_IDLENESS
    }

    /// For a worker that may have woken by itself. A spare that has slept to its limit must end,
    /// unless it alone can keep the time.
    pub(super) fn end_if_long_idle(&self, worker: &Local<'_, B>) {
        let id = worker.search.worker;
        if worker.post.idle_limit.has_passed(|| self.now()) {
            self.change_staff(|state| {
                let is_needed = state.timekeeping.has_alarm() && self.idle.sleeping() == 1;
                if self.idle.is_asleep(id) && !is_needed {
                    state.elastic.staff.lay_off(id);
                }
            });
        }
    }
}
