//! The one step that a worker takes, whatever drives it.

use core::time::Duration;

use super::hooks::Hooks;
#[cfg(feature = "std")]
use super::local::Post;
use super::local::{ClockView, Local, Search, Seat};
use super::parts::{Engine, JobOf};
use crate::backlog::{Backlog, Next, Origin, Queue, Reach};
use crate::{Instant, Platform, WorkerId};

pub(crate) enum Step {
    /// It did some work, and there may be more.
    Ran,
    /// It is asleep. It must [`resume`](Engine::resume) once it is woken, or at this instant. A
    /// polled worker need only step again.
    Idle(Instant),
    Closed,
}

impl<B: Backlog, H: Hooks<B>> Engine<B, H> {
    /// Makes the calling thread the worker `id`.
    pub(crate) fn take_seat(&self, id: WorkerId) -> Local<'_, B> {
        let me = self.platform.current();
        self.seat(id).thread.with(|thread| *thread = Some(me));
        self.contain(&mut || self.hooks.on_thread_start(id));
        self.local(id)
    }

    /// The worker `id`, with nothing remembered. Only one caller at a time may be that worker.
    #[inline]
    pub(crate) fn local(&self, id: WorkerId) -> Local<'_, B> {
        let search = Search {
            worker: id,
            is_searching: false,
        };
        Local {
            seat: self.seat(id),
            search,
            cursor: self.backlog.cursor(id),
            clock: ClockView::default(),
            #[cfg(feature = "std")]
            post: Post {
                keeps_queue: !self.is_added(id),
                visited_last: false,
                is_leaving: false,
                idle_limit: Instant::NEVER,
            },
        }
    }

    /// A thread that comes late may have been started for work that nobody else is searching for.
    #[cfg(feature = "std")]
    pub(crate) fn search_if_late(&self, worker: &mut Local<'_, B>) {
        if self.is_added(worker.search.worker) || self.bulletin.count().is_some() {
            self.start_searching(&mut worker.search);
        }
    }

    /// Runs one piece of work, or else puts the worker to sleep.
    #[inline(always)]
    pub(crate) fn run_one<'a>(&'a self, worker: &mut Local<'a, B>) -> Step {
        loop {
            if self.ran_due_work(worker) {
                return Step::Ran;
            }
            let next = if self.backlog.has_detours() {
                self.run_next_with_detours(worker)
            } else {
                let run = self.runner(&worker.seat, &mut worker.search);
                self.backlog.next(&mut worker.cursor, &self.platform, run)
            };
            if next != Next::Nothing {
                return Step::Ran;
            }
            if let Some(step) = self.run_out_of_work(worker) {
                return step;
            }
        }
    }

    #[inline(never)]
    fn run_next_with_detours<'a>(&'a self, worker: &mut Local<'a, B>) -> Next {
        #[cfg(feature = "std")]
        if self.bulletin.notices().divert() {
            return self.run_next_on_duty(worker, Self::run_next_anywhere);
        }
        self.run_next_anywhere(worker)
    }

    #[inline(never)]
    fn run_next_anywhere<'a>(&'a self, worker: &mut Local<'a, B>) -> Next {
        let run = self.runner(&worker.seat, &mut worker.search);
        let next = (self.backlog).next_with_detours(&mut worker.cursor, &self.platform, run);
        if next == Next::RanAndReleased {
            // It will find that work itself, or else hand the search on.
            self.start_searching(&mut worker.search);
        }
        next
    }

    /// What a worker does with the task that it takes.
    #[inline(always)]
    fn runner(
        &self,
        seat: &&Seat<B::Platform>, // Read late, which spares a register.
        search: &mut Search,
    ) -> impl FnOnce(&mut JobOf<B>, Origin<'_, B::Platform>) {
        #[inline(always)]
        move |job, origin| {
            self.stop_searching(search);
            self.made_room(Reach::Only(origin.queue));
            self.run_job(seat, job, origin);
        }
    }

    #[inline(always)]
    fn ran_due_work(&self, worker: &mut Local<'_, B>) -> bool {
        self.clock_watch.version().is_some()
            && self
                .clock_duties
                .get()
                .is_some_and(|it| (it.attend)(self, worker))
    }

    /// How much longer a worker that is [idle](Step::Idle) until `alarm` may sleep: `None` for as
    /// long as it likes, and zero once it has been woken.
    pub(crate) fn time_to_sleep(&self, worker: &Local<'_, B>, alarm: Instant) -> Option<Duration> {
        if !self.idle.is_asleep(worker.search.worker) {
            return Some(Duration::ZERO);
        }
        let duties = self
            .clock_duties
            .get()
            .filter(|_| alarm != Instant::NEVER)?;
        Some((duties.time_until)(self, alarm))
    }

    /// Makes a worker that was [idle](Step::Idle) a searcher, unless whoever woke it has.
    pub(crate) fn resume(&self, worker: &Local<'_, B>) {
        let id = worker.search.worker;
        #[cfg(feature = "std")]
        self.end_if_long_idle(worker);
        if self.idle.is_asleep(id) {
            self.state.with(|state| {
                self.idle.wake(&mut state.timekeeping, id);
                // Its alarm may have beaten a reminder.
                self.clock_watch.renew(&mut state.timers);
            });
        }
    }

    /// Returns `None`, with the worker searching, if there may be work after all.
    #[inline(never)]
    fn run_out_of_work(&self, worker: &mut Local<'_, B>) -> Option<Step> {
        #[cfg(feature = "std")]
        if worker.is_leaving() {
            return Some(Step::Closed);
        }
        worker.clock.readings = 0;
        if self.ran_due_work(worker) {
            return Some(Step::Ran);
        }
        self.start_searching(&mut worker.search);
        let id = worker.search.worker;
        let keeps_queue = worker.keeps_queue();
        let has_work = || {
            self.backlog.has_shared_work()
                || (keeps_queue && !self.queue_of(id).occupied().is_empty())
                || (keeps_queue && self.backlog.has_begun_work(Some(id)))
                || self.wants_visitor()
        };
        if !Self::IS_POLLED
            && self.idle_waiters.is_empty()
            && self.idle.linger_alone(|| self.platform.linger(has_work))
        {
            return None;
        }
        if self.producers.futures_have_turns()
            && let Some(duties) = self.room_duties.get()
        {
            self.stop_searching(&mut worker.search);
            (duties.pass_turns_on)(self);
            // A polled worker may share an executor with those futures. If it yielded here, each
            // could find its own turn gone and the place held for the next, for ever.
            return (!Self::IS_POLLED).then_some(Step::Ran);
        }
        if let Some(duties) = self.clock_duties.get() {
            (duties.before_sleep)(self);
        }
        if Self::IS_POLLED {
            // Whatever comes after its last look asks for another poll.
            let alarm = |_| self.state.with(|state| state.timers.next_wake());
            return Some(Step::Idle(
                self.clock_duties.get().map_or(Instant::NEVER, alarm),
            ));
        }

        #[cfg(feature = "std")]
        {
            worker.post.idle_limit = self.limit_of_idleness(id);
        }

        let alarm = self.notice_idleness(|state| {
            let is_open = !state.lifecycle.is_closed();
            is_open.then(|| self.idle.fall_asleep(&mut state.timekeeping, id))
        });
        let Some(alarm) = alarm else {
            return Some(Step::Closed);
        };
        #[cfg(feature = "std")]
        let alarm = alarm.min(worker.post.idle_limit);
        #[cfg(feature = "std")]
        let has_work = || self.is_wanted_awake(id) || has_work();
        if self
            .idle
            .work_for_sleeper(|| has_work() || self.producers.futures_have_turns())
        {
            self.resume(worker);
            return None;
        }
        Some(Step::Idle(alarm))
    }
}
