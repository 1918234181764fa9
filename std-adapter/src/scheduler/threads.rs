//! The life of a pool's threads: starting, parking with no permit, resizing and ending.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::overtake::Stuck;
use super::permits::{Permits, Seat, Status};
use super::stack::Allowance;
use super::worker::{Local, Runner, Worker};
use super::{Scheduler, callbacks, context};
use crate::platform::{SpawnError, Thread};
use crate::{BuildError, Instant, ThreadSettings, WorkerId};

/// A spare that has been idle for this long ends.
const SPARE_LIFE: Duration = Duration::from_secs(10);

pub(crate) struct Threads {
    pub(crate) name: String,
    pub(crate) stack_size: Option<usize>,
}

impl Threads {
    pub(super) fn settings(&self) -> ThreadSettings<'_> {
        let mut settings = ThreadSettings::default();
        (settings.name, settings.stack_size) = (&self.name, self.stack_size);
        settings
    }
}

/// What an idle thread wakes to.
enum Awakening {
    Work(Option<Stuck>),
    Leave,
}

impl Scheduler {
    #[inline]
    pub(crate) fn thread_count(&self) -> usize {
        self.thread_count.load(Relaxed)
    }

    /// Opens the gate, and starts the threads that the pool is built with.
    pub(crate) fn start(self: &Arc<Self>) -> Result<(), SpawnError> {
        self.change_permits(|permits| {
            permits.lifecycle.start(0);
            self.gate.open(&mut permits.lifecycle);
        });
        (0..self.built).try_for_each(|index| self.start_at(index))
    }

    /// Does nothing if a thread has that seat.
    fn start_at(self: &Arc<Self>, index: usize) -> Result<(), SpawnError> {
        let worker = self.permits.with(|permits| permits.reserve(Some(index)));
        worker.map_or(Ok(()), |worker| self.start_worker(worker))
    }

    /// The seat of `worker` has been reserved.
    pub(super) fn start_worker(self: &Arc<Self>, worker: Arc<Worker>) -> Result<(), SpawnError> {
        let id = worker.id;
        let pool = Arc::clone(self);
        let callbacks = self.callbacks.upgrade().unwrap_or_default();
        let body = move || {
            let (me, thread) = (Local::new(&pool, worker), pool.current_thread());
            let allowance = Allowance::of_worker(pool.threads.stack_size);
            context::with(|cx| {
                cx.allowance.set(allowance);
                cx.role.set(Some((pool.id, Some(id))));
            });
            pool.depot.adopt();
            callbacks::call(&callbacks.on_thread_start, id);
            context::be_worker(&me, || pool.work(&me, &thread));
            pool.close_once();
            callbacks::call(&callbacks.on_thread_stop, id);
            drop(callbacks);
            pool.vacate(Some(id), Some(thread));
        };
        (self.os.spawn(&self.threads.settings(), id, Box::new(body)))
            .inspect_err(|_| self.vacate(Some(id), None))
    }

    /// Starts a thread that carries on in the caller's place. A worker's runs the hooks, under an id of
    /// its own. What `work` returns is called last.
    pub(super) fn spawn_stand_in<Report: FnOnce()>(
        self: &Arc<Self>,
        stack_size: usize,
        work: impl FnOnce() -> Report + Send + 'static,
    ) -> bool {
        let is_worker = self.is_on_worker();
        let seat = self.permits.with(|permits| {
            let id = is_worker.then(|| permits.reserve(None))??.id;
            permits.set_status(id.index(), Status::Leaving);
            Some(id)
        });
        let pool = Arc::clone(self);
        let callbacks = self.callbacks.upgrade().unwrap_or_default();
        let role = context::with(|cx| cx.role.get());
        let body = move || {
            let Some(id) = seat else {
                context::with(|cx| cx.role.set(role));
                return work()();
            };
            context::with(|cx| cx.role.set(Some((pool.id, seat))));
            callbacks::call(&callbacks.on_thread_start, id);
            let report = work();
            callbacks::call(&callbacks.on_thread_stop, id);
            drop(callbacks);
            report();
            pool.vacate(seat, None);
        };
        let mut settings = self.threads.settings();
        settings.stack_size = Some(stack_size);
        let id = seat.unwrap_or(super::timer::THREAD_ID);
        let is_spawned = self.os.spawn(&settings, id, Box::new(body)).is_ok();
        if !is_spawned && seat.is_some() {
            self.vacate(seat, None);
        }
        is_spawned
    }

    /// The `thread` with the seat of `id`, or else the timer's, is about to end, or was refused.
    pub(crate) fn vacate(self: &Arc<Self>, id: Option<WorkerId>, thread: Option<Thread>) {
        let earlier = self.permits.with(|permits| {
            match id {
                Some(id) => permits.set_status(id.index(), Status::Vacant),
                None => permits.non_workers -= 1,
            }
            permits.lifecycle.remove_worker();
            // A spare joins those that ended before it, or a pool that runs for years would keep them all.
            let joins = thread.is_some() && !permits.lifecycle.is_closed();
            let earlier = joins.then(|| std::mem::take(&mut permits.ended));
            permits.ended.extend(thread);
            earlier
        });
        self.review();
        earlier.iter().flatten().for_each(Thread::join);
    }

    fn work(self: &Arc<Self>, me: &Local, thread: &Thread) {
        let mut runner = Runner::new(self, me);
        self.permits.lock().seats[me.worker.id.index()].thread = Some(thread.clone());
        while let Awakening::Work(stuck) = self.sleep(me, thread, &mut runner) {
            runner.run(stuck);
        }
        // No other worker lists a group that this one has.
        runner.emptied.trim();
    }

    /// Gives up the caller's permit, if it has one, and parks until it is given another.
    fn sleep(self: &Arc<Self>, me: &Local, thread: &Thread, runner: &mut Runner<'_>) -> Awakening {
        let index = me.worker.id.index();
        // While it still counts as awake, so that the memory is back by the time that the pool is idle.
        let mut trims_at = runner.trim();
        let is_spare = self.change_permits(|permits| {
            me.release_permit(permits);
            permits.set_status(index, Status::Idle);
            self.set_idle(index, true);
            index >= permits.count.max(self.built)
        });
        // The last look, which may well wake the caller itself.
        runner.stop_searching(Some(index));
        if me.owns_queue {
            self.announce_pinned(index);
        }
        self.review();
        let mut ends_at = if is_spare {
            self.now() + SPARE_LIFE
        } else {
            Instant::NEVER
        };
        let (mut has_timed_out, mut naps_until) = (false, runner.nap_end());
        loop {
            // First, since the work that it finds due may be given to this thread.
            let alarm = self.keep_time_if_needed();
            let awaken = |permits: &mut _| self.awaken(permits, me, has_timed_out);
            if let Some(awakening) = self.change_permits(awaken) {
                runner.end_nap();
                return awakening;
            }
            if has_timed_out {
                ends_at = Instant::NEVER;
            }
            let next = ends_at.min(alarm).min(trims_at).min(naps_until);
            let is_due = !thread.park_until(next);
            has_timed_out = is_due && next == ends_at;
            if is_due && next == trims_at {
                trims_at = runner.trim();
            }
            if is_due && next == naps_until {
                runner.look_up_from_nap();
                naps_until = runner.nap_end();
            }
        }
    }

    fn awaken(&self, permits: &mut Permits, me: &Local, has_timed_out: bool) -> Option<Awakening> {
        let index = me.worker.id.index();
        if let Some((permit, stuck)) = permits.seats[index].grant.take() {
            me.permit.set(Some(permit));
            me.overtime.set(None);
            return Some(Awakening::Work(stuck));
        }
        let leaves = permits.lifecycle.is_closed()
            || permits.seats[index].retires
            || (has_timed_out && index >= permits.count);
        leaves.then(|| {
            permits.set_status(index, Status::Leaving);
            permits.seats[index].thread = None;
            Awakening::Leave
        })
    }

    /// Unparks the idle threads that `select` picks, to look at their seats again.
    pub(super) fn rouse_idle(&self, select: impl Fn(&Seat) -> bool) {
        let threads = self.permits.with(|permits| {
            let is_selected = |seat: &&Seat| seat.status == Status::Idle && select(seat);
            let seats = permits.seats.iter().filter(is_selected);
            Vec::from_iter(seats.filter_map(|seat| seat.thread.clone()))
        });
        threads.iter().for_each(Thread::unpark);
    }

    /// The threads are started first, so that a refusal leaves the count as it was.
    pub(crate) fn set_thread_count(self: &Arc<Self>, count: usize) -> Result<(), BuildError> {
        if self.policies.isolates_workers() {
            return Err(BuildError::NotResizable);
        }
        let Some(open) = self.hold_open().filter(|_| !self.is_stopped()) else {
            return Err(BuildError::Stopped);
        };
        let added = self.thread_count().max(self.built)..count;
        let started = added.clone().try_for_each(|index| self.start_at(index));
        self.change_permits(|permits| {
            let before = permits.count.max(added.end);
            if started.is_ok() {
                permits.count = count;
                self.thread_count.store(count, Relaxed);
            }
            for index in 0..before.min(permits.seats.len()) {
                let is_there = match permits.seats[index].status {
                    Status::Vacant | Status::Leaving => false,
                    status => status == Status::Awake || index >= self.built,
                };
                permits.set_retires(index, is_there && index >= permits.count);
            }
        });
        self.rouse_idle(|seat| seat.retires);
        self.signal.add_news();
        self.announce(None);
        drop(open);
        started.map_err(BuildError::Spawn)
    }
}
