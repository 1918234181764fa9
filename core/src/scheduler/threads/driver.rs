//! A thread for each worker, which parks when it is idle. `workers` says why no wake is lost.

use super::workers::{Status, Workers};
use crate::lane::Lanes;
use crate::maybe_arc::MaybeArc;
use crate::platform::{Runnable, park_until};
use crate::scheduler::engine::{Cause, Driver, Engine, Environment, WhenFull};
use crate::scheduler::storage::{Earliest, PanicHandler};
use crate::state::{Idleness, Room, Searchers};
use crate::sync::{array, const_fn};
use crate::time::Nanos;
use crate::{Entry, Instant, Panic, Platform, StartError, ThreadSettings, WorkerId, WouldDeadlock};

pub(crate) struct Threads<P: Platform, const W: usize, const C: usize, const B: usize> {
    pub(super) platform: P,
    /// Written under the scheduler's lock.
    searchers: Searchers,
    /// For producers whose task is pinned to each worker.
    rooms: [Room<P>; W],
}

impl<P: Platform, const W: usize, const C: usize, const B: usize> Threads<P, W, C, B> {
    pub(super) const BLOCK: WhenFull<Self> =
        |engine, request| engine.block_for_room(&engine.driver.platform, request);

    const_fn! {
        pub(super) fn new(platform: P) -> Self {
            Self { platform, searchers: Searchers::new(), rooms: array![Room::new(); W] }
        }
    }
}

impl<P: Platform, const W: usize, const C: usize, const B: usize> Environment
    for Threads<P, W, C, B>
{
    #[inline(always)]
    fn now(&self) -> Instant {
        self.platform.now()
    }

    #[inline(always)]
    fn resolution(&self) -> Nanos {
        Nanos::new(self.platform.resolution())
    }

    #[inline(always)]
    fn catch_panic(&self, f: &mut dyn FnMut()) -> Result<(), Panic> {
        self.platform.catch_panic(f)
    }
}

impl<P: Platform, const W: usize, const C: usize, const B: usize> Driver for Threads<P, W, C, B> {
    type Platform = P;
    type Buffer = [u8; B];
    type Queues = Workers<P, W, C, B>;

    const HAS_THREADS: bool = true;

    fn room_of(&self, worker: usize) -> Option<&Room<P>> {
        self.rooms.get(worker)
    }

    /// A worker that waited for room might be the only one who could make it.
    fn may_block(engine: &Engine<'_, Self>) -> bool {
        engine.current_worker().is_none()
    }

    #[inline(always)]
    fn notify(engine: &Engine<'_, Self>, cause: Cause) {
        match cause {
            Cause::Removal => engine.close_if_drained(),
            // Whoever fell asleep before the caller's last section has been counted by now.
            _ if engine.driver.searchers.idle() + engine.driver.searchers.searching() == 0 => {}
            Cause::Work => engine.wake(None),
            Cause::Pinned(worker) => engine.wake(Some(worker)),
            Cause::Time | Cause::Busy => engine.wake_if_needed(),
        }
    }

    fn close_if_drained(engine: &Engine<'_, Self>) {
        let Some(idleness) = engine.lock(|state| state.settle(engine.driver.searchers.idle()))
        else {
            return;
        };
        if idleness == Idleness::Closing {
            engine.unpark_all();
            engine.refuse_producers();
        }
        engine.wake_watchers();
    }
}

impl<P: Platform, const W: usize, const C: usize, const B: usize> Engine<'_, Threads<P, W, C, B>> {
    /// Starts `workers` threads to run `body`, with `bound` slots in each queue.
    pub(super) fn start_workers(
        &self,
        body: &'static dyn Runnable,
        workers: usize,
        bound: usize,
    ) -> Result<(), StartError<P::SpawnError>> {
        if !(1..=W).contains(&workers) {
            return Err(StartError::WorkerCount { max: W });
        }
        self.begin(workers, bound, C)?;
        self.lock(|state| state.queues.started = workers);
        let platform = &self.driver.platform;
        // The gate opens only once all have a thread, so a failure leaves no task to be cancelled.
        let spawned = (0..workers).try_for_each(|index| {
            let entry = Entry::new(MaybeArc::Static(body), WorkerId::from_index(index));
            let spawned = platform.spawn(&ThreadSettings::default(), entry);
            spawned.map_err(|error| (error, workers - index))
        });
        self.lock(|state| match spawned {
            Ok(()) => self.shared.gate.open(&mut state.lifecycle),
            Err((_, missing)) => {
                self.shared.gate.abandon(&mut state.lifecycle);
                state.lifecycle.workers_ended(missing);
            }
        });
        self.unpark_all();
        self.close_if_drained();
        spawned.map_err(|(error, _)| StartError::Spawn(error))
    }

    /// A worker's whole life.
    pub(super) fn work(&self, worker: usize) {
        let (platform, hooks) = (&self.driver.platform, &self.shared.hooks);
        let me = platform.current();
        self.lock(|state| state.queues.threads[worker] = Some(me.clone()));
        while !self.shared.gate.is_started() {
            platform.park(&me, None);
        }
        self.call_hook(hooks.on_thread_start, worker);
        while self.run_one(worker) || self.pass_turns_on() || self.sleep(worker, &me) {}
        self.call_hook(hooks.on_thread_stop, worker);
        self.lock(|state| state.lifecycle.workers_ended(1));
        self.close_if_drained();
    }

    fn call_hook(&self, hook: Option<fn(WorkerId)>, worker: usize) {
        if let Some(hook) = hook {
            self.contain(&mut || hook(WorkerId::from_index(worker)));
        }
    }

    /// Sleeps until there may be work. Returns false if the scheduler has closed.
    #[inline]
    fn sleep(&self, worker: usize, me: &P::Thread) -> bool {
        let searchers = &self.driver.searchers;
        let until = self.lock(|state| {
            if state.has_shared_work() || state.has_tasks_in(worker, Lanes::PINNED) {
                return None;
            }
            state.queues.fall_asleep(worker, searchers);
            if !state.needs_alarm() {
                return Some(Instant::NEVER);
            }
            state.alarm = Earliest::at(state.next_due());
            state.queues.timekeeper = Some(WorkerId::from_index(worker));
            Some(state.alarm.get())
        });
        let Some(until) = until else { return true };
        self.close_if_drained();
        let mut has_time_left = true;
        loop {
            let is_open = self.lock(|state| {
                let is_open = !state.lifecycle.is_closed();
                if is_open && has_time_left && state.queues.status[worker] == Status::Asleep {
                    return None;
                }
                if state.queues.arrive(worker, searchers) {
                    state.alarm = Earliest::NEVER;
                }
                Some(is_open)
            });
            match is_open {
                Some(is_open) => return is_open,
                None => has_time_left = park_until(&self.driver.platform, me, until),
            }
        }
    }

    /// Wakes `worker`, or for `None` whichever is best.
    #[inline(never)]
    fn wake(self, worker: Option<usize>) {
        let searchers = &self.driver.searchers;
        let thread = self.lock(|state| {
            let worker = worker.or_else(|| state.queues.best_to_wake(searchers))?;
            state.queues.wake(worker, searchers)
        });
        if let Some(thread) = thread {
            P::unpark(&thread);
        }
    }

    #[inline(never)]
    fn wake_if_needed(self) {
        if self.lock(|state| state.has_shared_work() || state.needs_alarm()) {
            self.wake(None);
        }
    }

    /// The threads that have begun to run.
    pub(super) fn threads(&self) -> impl Iterator<Item = P::Thread> {
        (0..W).filter_map(|worker| self.lock(|state| state.queues.threads[worker].clone()))
    }

    /// Has every worker see that the gate has opened, or that the scheduler has closed.
    fn unpark_all(&self) {
        self.threads().for_each(|thread| P::unpark(&thread));
    }

    pub(super) fn current_worker(&self) -> Option<usize> {
        let me = Some(self.driver.platform.current());
        self.lock(|state| state.queues.threads.iter().position(|thread| *thread == me))
    }

    pub(super) fn wait_idle(&self) -> Result<(), WouldDeadlock> {
        if self.current_worker().is_some() {
            return Err(WouldDeadlock);
        }
        self.link_close();
        self.wait(Instant::NEVER, || {
            let next_timer = self.lock(|state| {
                (state.is_quiet(self.driver.searchers.idle())).then(|| state.next_timer())
            });
            next_timer.is_some_and(|due| !due.has_passed(|| self.driver.now()))
        });
        Ok(())
    }

    pub(super) fn wait(&self, limit: Instant, is_done: impl Fn() -> bool) -> bool {
        (self.shared.watchers).wait_until(&self.driver.platform, limit, is_done)
    }
}
