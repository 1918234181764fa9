//! Which workers sleep, and whom to wake. `docs/architecture.md` argues that no wake is lost.
//!
//! A worker is *working*, *searching* (awake, and bound to look for work before it does anything
//! else) or *asleep*. The invariant: while there is work that any worker may do and a worker sleeps,
//! somebody is searching, or about to wake a searcher. Three steps could break it, and each is a
//! write, then `fence(SeqCst)`, then a read of what the other two write:
//!
//! | Step                     | Writes         | Reads               | And if need be  |
//! |--------------------------|----------------|---------------------|-----------------|
//! | work appears             | the work       | searchers, sleepers | wakes a sleeper |
//! | a searcher finds work    | searchers      | sleepers, the work  | wakes a sleeper |
//! | a searcher goes to sleep | both counts    | the work            | wakes itself    |
//!
//! Of any two such steps, the one whose fence comes second sees the other's write. In an elastic pool
//! a *vacancy* counts as a sleeper, and opening one as going to sleep.

#[cfg(feature = "std")]
use crate::sync::Annex;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicUsize, fence};
use crate::sync::{CachePadded, const_fn};
use crate::{Instant, WorkerId};

/// The half that is read without the lock. `Flags` has an `AtomicBool` for each worker.
pub(crate) struct Idle<Flags> {
    counts: CachePadded<Counts>,
    /// Written under the lock.
    asleep: Flags,
    /// For the ids past those.
    #[cfg(feature = "std")]
    added: Annex<AtomicBool>,
}

struct Counts {
    searching: AtomicUsize,
    /// One searcher is polling for work. No wake depends on this.
    lingering: AtomicBool,
    /// Written under the lock, as is `needs_timekeeper`.
    sleeping: AtomicUsize,
    needs_timekeeper: AtomicBool,
    /// Written under the lock. A spare may be called.
    #[cfg(feature = "std")]
    has_vacancy: AtomicBool,
}

/// The half under the lock. Of the sleepers, one, the *timekeeper*, sets an alarm.
pub(crate) struct Timekeeping {
    /// When some worker must be awake.
    alarm: Option<Instant>,
    keeper: Option<WorkerId>,
}

impl Timekeeping {
    pub(crate) const NEW: Self = Self {
        alarm: None,
        keeper: None,
    };

    #[cfg(feature = "std")]
    pub(crate) fn has_alarm(&self) -> bool {
        self.alarm.is_some()
    }

    /// When some worker must be awake, as last [set](Idle::set_alarm).
    #[inline]
    pub(crate) fn alarm(&self) -> Instant {
        self.alarm.unwrap_or(Instant::NEVER)
    }
}

impl<Flags: AsRef<[AtomicBool]>> Idle<Flags> {
    const_fn! {
        pub(crate) fn new(asleep: Flags) -> Self {
            let counts = Counts {
                searching: AtomicUsize::new(0),
                lingering: AtomicBool::new(false),
                sleeping: AtomicUsize::new(0),
                needs_timekeeper: AtomicBool::new(false),
                #[cfg(feature = "std")]
                has_vacancy: AtomicBool::new(false),
            };
            Self {
                counts: CachePadded::new(counts),
                asleep,
                #[cfg(feature = "std")]
                added: Annex::new(),
            }
        }
    }

    /// Follows the publishing of work that any worker may do. Returns whether to wake a searcher.
    #[inline]
    pub(crate) fn work_appeared(&self) -> bool {
        fence(SeqCst);
        self.lacks_searcher()
    }

    /// Follows the publishing of work for `worker` alone. Returns whether to wake it.
    #[inline]
    pub(crate) fn work_appeared_for(&self, worker: WorkerId) -> bool {
        fence(SeqCst);
        self.flag(worker).load(Relaxed)
    }

    pub(crate) fn start_searching(&self) {
        self.counts.searching.fetch_add(1, Relaxed);
    }

    /// Nobody may have been woken because the caller was searching. Returns whether it must now look
    /// for further work, and wake a searcher if there is any.
    pub(crate) fn stop_searching(&self) -> bool {
        let before = self.counts.searching.fetch_sub(1, Relaxed);
        debug_assert!(before > 0);
        fence(SeqCst);
        self.lacks_searcher()
    }

    /// Calls `linger`, unless another worker is doing so.
    pub(crate) fn linger_alone(&self, linger: impl FnOnce() -> bool) -> bool {
        if self.counts.lingering.swap(true, Relaxed) {
            return false;
        }
        let found = linger();
        self.counts.lingering.store(false, Relaxed);
        found
    }

    /// Turns a searcher into a sleeper, and returns when it must wake by itself. Before it parks it
    /// must pass [`work_for_sleeper`](Self::work_for_sleeper).
    pub(crate) fn fall_asleep(&self, time: &mut Timekeeping, worker: WorkerId) -> Instant {
        debug_assert!(!self.is_asleep(worker));
        self.flag(worker).store(true, Relaxed);
        self.counts.sleeping.store(self.sleeping() + 1, Relaxed);
        let searchers = self.counts.searching.fetch_sub(1, Relaxed);
        debug_assert!(searchers > 0);
        let (Some(alarm), None) = (time.alarm, time.keeper) else {
            return Instant::NEVER;
        };
        self.set_keeper(time, Some(worker));
        alarm
    }

    /// A sleeper's last look, with `has_work`.
    pub(crate) fn work_for_sleeper(&self, has_work: impl FnOnce() -> bool) -> bool {
        fence(SeqCst);
        has_work()
    }

    /// Makes `worker` a searcher if it is asleep, and returns whether it was.
    pub(crate) fn wake(&self, time: &mut Timekeeping, worker: WorkerId) -> bool {
        if !self.flag(worker).load(Relaxed) {
            return false;
        }
        self.start_searching();
        self.counts.sleeping.store(self.sleeping() - 1, Relaxed);
        if time.keeper == Some(worker) {
            self.set_keeper(time, None);
        }
        self.flag(worker).store(false, Release);
        true
    }

    /// Makes a sleeper a searcher, `preferred` if possible, unless somebody is searching already.
    pub(crate) fn wake_searcher(
        &self,
        time: &mut Timekeeping,
        preferred: WorkerId,
    ) -> Option<WorkerId> {
        if !self.lacks_searcher() || (cfg!(feature = "std") && self.sleeping() == 0) {
            return None;
        }
        // The timekeeper goes last, since another sleeper would have to take over from it.
        let is_free = |&worker: &WorkerId| {
            let flag = self.asleep.as_ref().get(worker.index());
            #[cfg(feature = "std")]
            let flag = flag.or_else(|| self.added_flag(worker));
            flag.is_some_and(|asleep| asleep.load(Relaxed)) && Some(worker) != time.keeper
        };
        let count = self.asleep.as_ref().len();
        #[cfg(feature = "std")]
        let count = count + self.added.len();
        let all = (0..count).map(WorkerId::from_index);
        let worker = Some(preferred)
            .into_iter()
            .chain(all)
            .find(is_free)
            .or(time.keeper);
        debug_assert!(worker.is_some(), "the count of sleepers is out of step");
        worker.filter(|&worker| self.wake(time, worker))
    }

    /// Changes when some worker must be awake. Returns the timekeeper, now a searcher, whose alarm
    /// is out of date. If there was none, the caller must heed [`Self::needs_timekeeper`].
    #[inline(always)] // Firmware has interrupts masked here.
    pub(crate) fn set_alarm(&self, time: &mut Timekeeping, alarm: Instant) -> Option<WorkerId> {
        debug_assert!(alarm != time.alarm());
        time.alarm = Some(alarm).filter(|&alarm| alarm != Instant::NEVER);
        let outdated = time.keeper;
        self.set_keeper(time, None);
        outdated.filter(|&keeper| self.wake(time, keeper))
    }

    /// An alarm is wanted and no sleeper has set it. This counts as work, so that a worker is woken
    /// to go back to sleep as the timekeeper.
    #[inline]
    pub(crate) fn needs_timekeeper(&self) -> bool {
        self.counts.needs_timekeeper.load(Relaxed)
    }

    pub(crate) fn is_asleep(&self, worker: WorkerId) -> bool {
        self.flag(worker).load(Acquire)
    }

    #[inline]
    pub(crate) fn sleeping(&self) -> usize {
        self.counts.sleeping.load(Relaxed)
    }

    #[inline]
    pub(crate) fn lacks_searcher(&self) -> bool {
        self.counts.searching.load(Relaxed) == 0 && (self.sleeping() > 0 || self.has_vacancy())
    }

    #[inline]
    fn has_vacancy(&self) -> bool {
        #[cfg(feature = "std")]
        return self.counts.has_vacancy.load(Relaxed);
        #[cfg(not(feature = "std"))]
        false
    }

    fn set_keeper(&self, time: &mut Timekeeping, keeper: Option<WorkerId>) {
        debug_assert!(keeper.is_none_or(|keeper| self.is_asleep(keeper)));
        time.keeper = keeper;
        let needed = time.alarm.is_some() && keeper.is_none();
        self.counts.needs_timekeeper.store(needed, Relaxed);
    }

    #[inline]
    fn flag(&self, worker: WorkerId) -> &AtomicBool {
        #[cfg(feature = "std")]
        if let Some(flag) = self.added_flag(worker) {
            return flag;
        }
        &self.asleep.as_ref()[worker.index()]
    }
}

#[cfg(feature = "std")]
impl<Flags: AsRef<[AtomicBool]>> Idle<Flags> {
    /// Whoever opens one must then look for work, as one who goes to sleep does.
    #[inline]
    pub(crate) fn set_vacancy(&self, has_vacancy: bool) {
        if self.has_vacancy() != has_vacancy {
            self.counts.has_vacancy.store(has_vacancy, Relaxed);
        }
    }

    /// Makes room for the worker that is `index` past the first added one. Called under the lock.
    pub(crate) fn add_flag(&self, index: usize) {
        self.added.reach(index, || AtomicBool::new(false));
    }

    #[inline]
    fn added_flag(&self, worker: WorkerId) -> Option<&AtomicBool> {
        let index = worker.index().checked_sub(self.asleep.as_ref().len())?;
        self.added.get(index)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const WORKERS: [WorkerId; 3] = [
        WorkerId::from_index(0),
        WorkerId::from_index(1),
        WorkerId::from_index(2),
    ];
    const SOON: Instant = Instant::from_nanos(5);

    /// Three workers that went to sleep in order, and the alarm that each set.
    fn asleep(alarm: Instant) -> (Idle<[AtomicBool; 3]>, Timekeeping, [Instant; 3]) {
        let (idle, mut time) = (Idle::new(Default::default()), Timekeeping::NEW);
        if alarm != time.alarm() {
            idle.set_alarm(&mut time, alarm);
        }
        let alarms = WORKERS.map(|worker| {
            idle.start_searching();
            idle.fall_asleep(&mut time, worker)
        });
        (idle, time, alarms)
    }

    #[test]
    fn one_searcher_is_woken_at_a_time_and_passes_the_search_on() {
        let (idle, mut time, _) = asleep(Instant::NEVER);
        assert!(idle.work_appeared());
        assert_eq!(idle.wake_searcher(&mut time, WORKERS[1]), Some(WORKERS[1]));
        assert!(!idle.work_appeared());
        assert_eq!(idle.wake_searcher(&mut time, WORKERS[2]), None);
        assert!(idle.stop_searching());
        assert_eq!(idle.wake_searcher(&mut time, WORKERS[1]), Some(WORKERS[0]));
    }

    #[test]
    fn pinned_work_wakes_its_worker_whoever_is_searching() {
        let (idle, mut time, _) = asleep(Instant::NEVER);
        assert!(idle.wake(&mut time, WORKERS[0]));
        assert_eq!(
            WORKERS.map(|worker| idle.work_appeared_for(worker)),
            [false, true, true]
        );
        assert!(!idle.wake(&mut time, WORKERS[0]));
    }

    #[test]
    fn one_sleeper_keeps_time_and_is_woken_last() {
        let (idle, mut time, alarms) = asleep(SOON);
        assert_eq!(alarms, [SOON, Instant::NEVER, Instant::NEVER]);
        let woken = [(); 3].map(|()| {
            assert!(!idle.needs_timekeeper());
            let woken = idle.wake_searcher(&mut time, WORKERS[0]);
            idle.stop_searching();
            woken.unwrap().index()
        });
        assert_eq!((woken, idle.needs_timekeeper()), ([1, 2, 0], true));
    }

    #[test]
    fn a_new_alarm_wakes_the_timekeeper() {
        let (idle, mut time, _) = asleep(SOON);
        assert_eq!(idle.set_alarm(&mut time, Instant::NEVER), Some(WORKERS[0]));
        assert!(!idle.needs_timekeeper());
    }
}
