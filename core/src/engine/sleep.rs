//! The sleep protocol. `docs/architecture.md` argues that it loses no wake.
//!
//! A worker is *working*, *searching* (awake, and bound to look at every queue before it does
//! anything else) or *asleep*. The invariant: while an unpinned task waits and a worker sleeps,
//! somebody is searching, or about to wake a searcher. Three steps could break it, and each is a
//! write, then `fence(SeqCst)`, then a read of what the other two write:
//!
//! | Step                      | Writes            | Reads                | And if need be   |
//! |---------------------------|-------------------|----------------------|------------------|
//! | a push opens a lane       | the lane's bit    | searchers, sleepers  | wakes a sleeper  |
//! | the last searcher leaves  | searchers         | sleepers, every lane | wakes a sleeper  |
//! | a searcher goes to sleep  | both counts       | every lane           | wakes itself     |
//!
//! Of any two such steps, the one whose fence comes second sees the other's write. A hosted producer
//! may look at every lane and the agenda once more before it wakes anyone, in case nothing waits.

use core::ops::ControlFlow;
use core::time::Duration;

use super::life::Life;
use super::worker::Shift;
use super::{Engine, Host, WorkerIndex};
use crate::queue::Lane;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicUsize, fence};
use crate::sync::const_fn;
use crate::{Instant, Platform};

/// Long enough for a worker to get from one task to the next, and a small part of a wake-up.
const GRACE: Duration = Duration::from_micros(1);

/// What a producer reads to decide whether to wake anyone.
pub(super) struct Idlers {
    searching: AtomicUsize,
    /// One searcher is polling for work. No wake depends on this.
    lingering: AtomicBool,
    /// Written under the life lock, as is `agenda_unwatched`.
    sleeping: AtomicUsize,
    /// Timed work is waiting, and no sleeper has set an alarm for it. This counts as work, so that
    /// a worker is woken to go back to sleep as the timekeeper.
    pub(super) agenda_unwatched: AtomicBool,
}

impl Idlers {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                searching: AtomicUsize::new(0),
                lingering: AtomicBool::new(false),
                sleeping: AtomicUsize::new(0),
                agenda_unwatched: AtomicBool::new(false),
            }
        }
    }

    #[inline]
    fn need_searcher(&self) -> bool {
        self.searching.load(Relaxed) == 0 && self.sleeping.load(Relaxed) > 0
    }
}

impl<H: Host> Engine<H> {
    /// A push has opened `lane` of `queue`.
    pub(super) fn signal_work(&self, queue: WorkerIndex, lane: Lane) {
        if !lane.is_pinned() {
            return self.ensure_searcher(queue);
        }
        fence(SeqCst);
        if self.worker_at(queue).asleep.load(Relaxed) {
            self.wake(queue);
        }
    }

    /// Wakes a sleeper, `preferred` if possible, unless somebody is searching already.
    #[inline]
    pub(super) fn ensure_searcher(&self, preferred: WorkerIndex) {
        fence(SeqCst);
        if self.idlers.need_searcher() && !(Self::TWO_SIDED && self.is_soon_taken()) {
            self.wake_searcher(preferred);
        }
    }

    /// Gives a worker that is just ending a task a moment to take the waiting work. A caller that
    /// answers one result with the next task would otherwise outrun it, and pay for a wake.
    #[inline(never)]
    fn is_soon_taken(&self) -> bool {
        let caller = usize::from(H::current_worker(self).is_some());
        if self.idlers.sleeping.load(Relaxed) + caller >= self.worker_count() {
            return false;
        }
        self.platform.pause(GRACE);
        !self.has_work_for_anyone()
    }

    #[inline]
    fn has_work_for_anyone(&self) -> bool {
        self.has_unpinned_work() || self.idlers.agenda_unwatched.load(Relaxed)
    }

    pub(super) fn start_searching(&self, shift: &mut Shift) {
        if !core::mem::replace(&mut shift.searching, true) {
            self.idlers.searching.fetch_add(1, Relaxed);
        }
    }

    /// The worker has found something to run. Producers may have woken nobody because it was
    /// searching, so the last searcher to leave wakes the next if there is more to find.
    #[inline]
    pub(super) fn stop_searching(&self, shift: &mut Shift) {
        if !core::mem::take(&mut shift.searching) {
            return;
        }
        self.idlers.searching.fetch_sub(1, Relaxed);
        fence(SeqCst);
        if self.idlers.need_searcher() && self.has_work_for_anyone() {
            self.wake_searcher(shift.worker);
        }
    }

    /// Returns, with the worker searching, when there may be work. Breaks once the pool has closed.
    #[inline(never)]
    pub(super) fn wait_for_work(
        &self,
        shift: &mut Shift,
        me: &<H::Platform as Platform>::Thread,
    ) -> ControlFlow<()> {
        let worker = shift.worker;
        self.start_searching(shift);
        if self.linger(worker) {
            return ControlFlow::Continue(());
        }

        let alarm = self.notice_idleness(|life| self.mark_asleep(life, worker));
        let Some(alarm) = alarm else {
            return ControlFlow::Break(());
        };
        fence(SeqCst);
        let asleep = &self.worker_at(worker).asleep;
        if !self.has_work_for(worker) {
            while asleep.load(Acquire) && alarm.park_until(&self.platform, me) {}
        }
        if asleep.load(Acquire) {
            self.busy.life.with(|life| self.mark_awake(life, worker));
        }
        ControlFlow::Continue(())
    }

    /// Polls for work for a moment, unless another worker is doing so. Returns whether any came.
    fn linger(&self, worker: WorkerIndex) -> bool {
        let lingering = &self.idlers.lingering;
        if !self.busy.idle_waiters.is_empty() || lingering.swap(true, Relaxed) {
            return false;
        }
        let found = self.platform.linger(|| self.has_work_for(worker));
        lingering.store(false, Relaxed);
        found
    }

    /// Returns when the worker must wake by itself, or `None` if the pool has closed.
    fn mark_asleep(&self, life: &mut Life<H>, worker: WorkerIndex) -> Option<Instant> {
        if life.is_closed() {
            return None;
        }
        life.busy -= 1;
        self.worker_at(worker).asleep.store(true, Relaxed);
        self.idlers
            .sleeping
            .store(self.idlers.sleeping.load(Relaxed) + 1, Relaxed);
        self.idlers.searching.fetch_sub(1, Relaxed);
        Some(self.offer_timekeeper(life, worker))
    }

    /// Makes `worker` a searcher if it is asleep, and returns whether it was.
    pub(super) fn mark_awake(&self, life: &mut Life<H>, worker: WorkerIndex) -> bool {
        let asleep = &self.worker_at(worker).asleep;
        if !asleep.load(Relaxed) {
            return false;
        }
        life.busy += 1;
        self.idlers.searching.fetch_add(1, Relaxed);
        self.idlers
            .sleeping
            .store(self.idlers.sleeping.load(Relaxed) - 1, Relaxed);
        self.relieve_timekeeper(life, worker);
        asleep.store(false, Release);
        true
    }

    pub(super) fn wake(&self, worker: WorkerIndex) {
        if self.busy.life.with(|life| self.mark_awake(life, worker)) {
            self.unpark(worker);
        }
    }

    #[inline(never)]
    fn wake_searcher(&self, preferred: WorkerIndex) {
        let woken = self.busy.life.with(|life| {
            if !self.idlers.need_searcher() {
                return None;
            }
            // The timekeeper goes last, since another sleeper would have to take over from it.
            let timekeeper = life.timekeeper.map(|(worker, _)| worker);
            preferred
                .rotation(self.worker_count())
                .filter(|&worker| Some(worker) != timekeeper)
                .chain(timekeeper)
                .find(|&worker| self.mark_awake(life, worker))
        });
        if let Some(worker) = woken {
            self.unpark(worker);
        }
    }

    pub(super) fn unpark(&self, worker: WorkerIndex) {
        if let Some(thread) = self.worker_at(worker).thread() {
            H::Platform::unpark(&thread);
        }
    }
}
