//! What is waiting for the clock: timed work, and the deadlines of queued tasks.

use core::marker::PhantomData;
use core::num::NonZeroUsize;

use super::timer_store::{Key, Timed, TimerId, TimerStore};
use crate::Instant;
use crate::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use crate::sync::const_fn;
use crate::time::Nanos;

pub(crate) struct Timers<J, S> {
    store: S,
    added: u64,
    cutoff: Cutoff,
    /// No queued task has an earlier deadline, and the host no earlier wakeup.
    expiry: Option<Instant>,
    version: usize,
    job: PhantomData<fn() -> J>,
}

/// Which timed work may still run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cutoff {
    All,
    /// None for now: the pool has stopped, and whoever stopped it has yet to read the clock.
    Undecided,
    /// One-off work that was due by then.
    DueBy(Instant),
    Nothing,
}

/// Timed work that has left the store.
pub(crate) enum Due<J> {
    Once(J),
    /// To be handed to [`Timers::repeat`] after its run.
    Periodic(J, Repeat),
    /// A tick of periodic work, in a pool that has stopped.
    Cancelled(J),
}

#[derive(Clone, Copy)]
pub(crate) struct Repeat {
    last: Key,
    period: Nanos,
}

impl Repeat {
    pub(crate) fn id(self) -> TimerId {
        self.last.id
    }

    /// The first tick after `now`. It takes a long division, so is worked out before locking.
    pub(crate) fn next_after(self, now: Instant) -> Key {
        let Self { last, period } = self;
        let since_last_tick = (now.as_nanos() - last.due.as_nanos()) % period.0;
        let due = Nanos(period.0 - since_last_tick).after(|| now);
        Key { due, ..last }
    }
}

impl<J, S: TimerStore<J>> Timers<J, S> {
    pub(crate) const NEW: Self = Self {
        store: S::EMPTY,
        added: 0,
        cutoff: Cutoff::All,
        expiry: None,
        version: 0,
        job: PhantomData,
    };

    /// Whether there is room for any timed work at all.
    pub(crate) const ENABLED: bool = S::CAPACITY > 0;

    /// Takes the job out of `job`, unless the store is full.
    pub(crate) fn add(
        &mut self,
        job: &mut Option<J>,
        due: Instant,
        period: Option<Nanos>,
    ) -> Option<TimerId> {
        debug_assert!(
            self.cutoff == Cutoff::All,
            "a stopped pool takes no timed work"
        );
        let id = self.store.next_id(self.added);
        self.added += 1;
        let timed = Timed {
            job: Some(job.take()?),
            period,
        };
        match self.store.insert(Key { due, id }, timed) {
            None => return Some(id),
            Some(refused) => *job = refused.job,
        }
        None
    }

    /// Gives `Some(None)` for periodic work that is running, which [`repeat`](Self::repeat) ends.
    pub(crate) fn cancel(&mut self, id: TimerId) -> Option<Option<J>> {
        self.store.remove(id).map(|timed| timed.job)
    }

    pub(crate) fn is_empty(&self) -> bool {
        !Self::ENABLED || self.store.first().is_none()
    }

    fn first_runnable(&self) -> Option<Key> {
        let first = Self::ENABLED.then(|| self.store.first())??;
        match self.cutoff {
            Cutoff::All => Some(first),
            Cutoff::DueBy(stop) if first.due <= stop => Some(first),
            _ => None,
        }
    }

    pub(crate) fn next_due(&self) -> Instant {
        self.first_runnable()
            .map_or(Instant::NEVER, |first| first.due)
    }

    pub(crate) fn expiry(&self) -> Instant {
        self.expiry.unwrap_or(Instant::NEVER)
    }

    pub(crate) fn set_expiry(&mut self, expiry: Instant) {
        self.expiry = Some(expiry);
    }

    /// When a worker must next attend to anything here.
    #[inline]
    pub(crate) fn next_wake(&self) -> Instant {
        self.next_due().min(self.expiry())
    }

    pub(crate) fn take_due(&mut self, now: Instant) -> Option<Due<J>> {
        let last = self.first_runnable().filter(|first| first.due <= now)?;
        let Some(period) = self.store.period(last) else {
            return self.store.remove(last.id)?.job.map(Due::Once);
        };
        if self.cutoff != Cutoff::All {
            return self.store.remove(last.id)?.job.map(Due::Cancelled);
        }
        let due = Instant::NEVER;
        let job = self.store.reschedule(Key { due, ..last }, None);
        debug_assert!(job.is_some(), "running work is never due");
        Some(Due::Periodic(job?, Repeat { last, period }))
    }

    /// Whether the periodic work whose tick has been taken is still wanted.
    #[cfg(feature = "std")]
    pub(crate) fn is_booked(&self, repeat: Repeat) -> bool {
        self.store.contains(repeat.id())
    }

    /// Books the `next` tick. Returns `job` if it was cancelled while it ran.
    #[inline]
    pub(crate) fn repeat(&mut self, job: J, next: Key) -> Option<J> {
        if self.cutoff != Cutoff::All {
            self.store.remove(next.id);
            return Some(job);
        }
        self.store.reschedule(next, Some(job))
    }

    /// The pool has stopped. If it is to `drain`, returns whether
    /// [`stopped_at`](Self::stopped_at) must follow.
    pub(crate) fn stop(&mut self, drain: bool) -> bool {
        if !drain || self.is_empty() {
            self.cutoff = Cutoff::Nothing;
        } else if self.cutoff == Cutoff::All {
            self.cutoff = Cutoff::Undecided;
        }
        self.cutoff == Cutoff::Undecided
    }

    pub(crate) fn stopped_at(&mut self, now: Instant) {
        if self.cutoff == Cutoff::Undecided {
            self.cutoff = Cutoff::DueBy(now);
        }
    }

    /// One `step`, counting from 0, of cancelling the work that a stop has ruled out. `None` once
    /// there is no more.
    pub(crate) fn cancel_ruled_out(&mut self, step: usize) -> Option<Option<J>> {
        let found = self.store.find_late(step, |key| match self.cutoff {
            Cutoff::Nothing => true,
            Cutoff::DueBy(stop) => key.due > stop,
            Cutoff::All | Cutoff::Undecided => false,
        })?;
        Some(found.and_then(|id| self.cancel(id)?))
    }
}

/// Moves whenever workers must look at the [`Timers`] again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Version(NonZeroUsize);

/// Tells workers, in one load, whether they need read the clock between tasks.
pub(crate) struct ClockWatch(AtomicUsize);

impl ClockWatch {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self(AtomicUsize::new(0))
        }
    }

    /// `None` if they need not.
    #[inline]
    pub(crate) fn version(&self) -> Option<Version> {
        NonZeroUsize::new(self.0.load(Relaxed)).map(Version)
    }

    /// Has workers watch the clock for whatever is in `timers` now.
    pub(crate) fn renew<J, S: TimerStore<J>>(&self, timers: &mut Timers<J, S>) {
        self.renew_for(timers.next_wake(), timers);
    }

    /// The same, for a caller that already knows their `next_wake`.
    #[inline]
    pub(crate) fn renew_for<J, S>(&self, next_wake: Instant, timers: &mut Timers<J, S>) {
        timers.version = timers.version.wrapping_add(1).max(1);
        let needed = next_wake != Instant::NEVER;
        self.0
            .store(if needed { timers.version } else { 0 }, Relaxed);
    }

    /// Lets workers off until the next [`renew`](Self::renew), unless one has come since `seen`.
    pub(crate) fn suspend<J, S>(&self, timers: &mut Timers<J, S>, seen: Version) {
        if timers.version == seen.0.get() {
            self.0.store(0, Relaxed);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::state::FixedTimers;

    type Three = Timers<char, FixedTimers<char, 3>>;

    const fn at(nanos: u64) -> Instant {
        Instant::from_nanos(nanos)
    }

    fn take(timers: &mut Three, now: u64) -> Option<char> {
        let (Due::Once(job) | Due::Periodic(job, _) | Due::Cancelled(job)) =
            timers.take_due(at(now))?;
        Some(job)
    }

    #[test]
    fn work_leaves_when_due_and_ties_go_to_the_first_added() {
        let mut timers = Three::NEW;
        for (job, due) in [('c', 9), ('a', 5), ('b', 5)] {
            timers.add(&mut Some(job), at(due), None).unwrap();
        }
        let mut refused = Some('d');
        assert_eq!(
            (timers.add(&mut refused, at(1), None), refused),
            (None, Some('d'))
        );
        let taken = [4, 5, 5, 5, 9].map(|now| take(&mut timers, now));
        assert_eq!(taken, [None, Some('a'), Some('b'), None, Some('c')]);
    }

    #[test]
    fn periodic_work_skips_missed_ticks_and_can_be_cancelled_while_it_runs() {
        let mut timers = Three::NEW;
        let id = timers.add(&mut Some('p'), at(10), Some(Nanos(10))).unwrap();
        let Some(Due::Periodic(job, repeat)) = timers.take_due(at(10)) else {
            panic!()
        };
        assert_eq!(timers.next_due(), Instant::NEVER);
        let job = timers.repeat(job, repeat.next_after(at(35)));
        assert_eq!((job, timers.next_due()), (None, at(40)));

        let Some(Due::Periodic(job, repeat)) = timers.take_due(at(40)) else {
            panic!()
        };
        assert_eq!(timers.cancel(id), Some(None));
        assert_eq!(timers.repeat(job, repeat.next_after(at(41))), Some('p'));
        assert!(timers.is_empty());
    }

    #[test]
    fn work_that_was_not_due_at_the_stop_never_is() {
        let mut timers = Three::NEW;
        timers.add(&mut Some('a'), at(5), None).unwrap();
        timers.add(&mut Some('b'), at(9), None).unwrap();
        assert!(timers.stop(true));
        assert_eq!(take(&mut timers, 100), None);
        timers.stopped_at(at(6));
        assert!(!timers.stop(true));
        timers.stopped_at(at(100));
        assert_eq!([(); 2].map(|()| take(&mut timers, 100)), [Some('a'), None]);
        let steps = [0, 1, 2].map(|step| timers.cancel_ruled_out(step));
        assert_eq!(steps, [Some(None), Some(Some('b')), None]);
    }

    #[test]
    fn a_renewal_outranks_a_suspension_that_has_not_seen_it() {
        let (watch, mut timers) = (ClockWatch::new(), Three::NEW);
        watch.renew(&mut timers);
        assert!(watch.version().is_none());
        timers.set_expiry(at(7));
        watch.renew(&mut timers);
        let stale = watch.version().unwrap();
        watch.renew(&mut timers);
        watch.suspend(&mut timers, stale);
        let fresh = watch.version().unwrap();
        watch.suspend(&mut timers, fresh);
        assert!(watch.version().is_none());
    }
}
