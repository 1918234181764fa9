//! The checks that need two threads. The caller and a spawned partner follow the same script, and
//! meet between its steps.
//!
//! They share nothing through the platform's lock, which may be broken. The spin mutexes are only
//! ever tried, at points where the script gives one thread sole use of them.

use core::hint::black_box;
use core::time::Duration;

use portable_atomic::Ordering::SeqCst;
use portable_atomic::{AtomicBool, AtomicU32};
use spin::mutex::SpinMutex;

use super::alone::{LONG_TIMEOUT, TOO_LONG, nap, time_a_park};
use super::{Check, Finding};
use crate::maybe_arc::MaybeArc;
use crate::platform::Runnable;
use crate::{Entry, Instant, Lock, Platform, ThreadSettings, WorkerId};

const CALLER: usize = 0;
const PARTNER: usize = 1;
/// How many parks may return for nothing before a wait gives up.
const MAX_SPURIOUS_WAKES: usize = 10_000;

type Part<P> = fn(&Side<'_, P>) -> Finding;

/// What both threads do, in order. Only the caller's findings are reported.
pub(super) fn script<P: Platform>() -> [(Check, Part<P>); 3] {
    [
        (Check::Wake, |side| side.wake()),
        (Check::SharedClock, |side| side.shared_clock()),
        (Check::Exclusion, |side| side.exclusion()),
    ]
}

/// A value that one thread leaves for the other.
struct Slot<T>(SpinMutex<Option<T>>);

impl<T> Slot<T> {
    const fn new() -> Self {
        Self(SpinMutex::new(None))
    }

    fn put(&self, value: T) {
        if let Some(mut slot) = self.0.try_lock() {
            *slot = Some(value);
        }
    }

    fn take(&self) -> Option<T> {
        self.0.try_lock()?.take()
    }
}

pub(super) struct Pair<P: Platform> {
    pub(super) platform: P,
    threads: [Slot<P::Thread>; 2],
    /// How many meetings each thread has come to.
    meetings: [AtomicU32; 2],
    /// Tells the partner that the caller has given up.
    abandoned: AtomicBool,
    reading: Slot<Instant>,
    clock_went_back: AtomicBool,
    lock: P::Lock,
    occupied: AtomicBool,
    overlapped: AtomicBool,
}

impl<P: Platform> Pair<P> {
    pub(super) const fn new(platform: P) -> Self {
        Self {
            platform,
            threads: [Slot::new(), Slot::new()],
            meetings: [AtomicU32::new(0), AtomicU32::new(0)],
            abandoned: AtomicBool::new(false),
            reading: Slot::new(),
            clock_went_back: AtomicBool::new(false),
            lock: P::Lock::UNLOCKED,
            occupied: AtomicBool::new(false),
            overlapped: AtomicBool::new(false),
        }
    }

    /// Starts the partner, and returns the caller's side once the partner has shown itself.
    pub(super) fn spawn(&'static self) -> Result<Side<'static, P>, &'static str> {
        let me = self.platform.current();
        self.threads[CALLER].put(me.clone());
        let entry = Entry::new(MaybeArc::Static(self), WorkerId::from_index(0));
        let spawned = self.platform.spawn(&ThreadSettings::default(), entry);
        spawned.or(Err("spawn returned an error"))?;
        // A lost wake is left for its own check to report.
        let _ = self.wait_for_partner(&me, 1);
        let arrived = self.meetings[PARTNER].load(SeqCst) > 0;
        let Some(other) = arrived.then(|| self.threads[PARTNER].take()).flatten() else {
            self.abandoned.store(true, SeqCst);
            return Err("the spawned thread did not run its entry");
        };
        self.meetings[CALLER].store(1, SeqCst);
        Ok(Side {
            pair: self,
            role: CALLER,
            me,
            other,
        })
    }

    fn wait_for_partner(&self, me: &P::Thread, meeting: u32) -> Finding {
        let arrived = || self.meetings[PARTNER].load(SeqCst) >= meeting;
        let mut waited = Duration::ZERO;
        for _ in 0..MAX_SPURIOUS_WAKES {
            if arrived() {
                return Ok(());
            }
            waited = waited.saturating_add(time_a_park(&self.platform, me, LONG_TIMEOUT));
            if waited >= TOO_LONG && arrived() {
                return Err("an unpark did not end another thread's timed park");
            } else if waited >= TOO_LONG {
                return Err("the spawned thread missed an unpark, or its long parks never sleep");
            }
        }
        Err("a long park returns at once, again and again")
    }

    /// Only the partner parks for good, so a lost wake cannot keep the report from being made.
    fn wait_for_caller(&self, me: &P::Thread, meeting: u32) -> Finding {
        const ENORMOUS: Duration = Duration::from_nanos(u64::MAX);
        let timeout = meeting.is_multiple_of(2).then_some(ENORMOUS);
        for _ in 0..MAX_SPURIOUS_WAKES {
            if self.abandoned.load(SeqCst) {
                break;
            } else if self.meetings[CALLER].load(SeqCst) >= meeting {
                return Ok(());
            }
            self.platform.park(me, timeout);
        }
        Err("the caller did not come")
    }
}

impl<P: Platform> Runnable for Pair<P> {
    fn run(&self, _: WorkerId) {
        let Some(caller) = self.threads[CALLER].take() else {
            return;
        };
        let me = self.platform.current();
        self.threads[PARTNER].put(me.clone());
        let side = Side {
            pair: self,
            role: PARTNER,
            me,
            other: caller,
        };
        side.arrive();
        for (_, part) in script() {
            if part(&side).is_err() {
                return;
            }
        }
    }
}

/// One thread's view of the pair.
pub(super) struct Side<'a, P: Platform> {
    pair: &'a Pair<P>,
    role: usize,
    me: P::Thread,
    other: P::Thread,
}

impl<P: Platform> Side<'_, P> {
    /// Whether every meeting so far has taken place.
    pub(super) fn in_step(&self) -> bool {
        !self.pair.abandoned.load(SeqCst)
    }

    pub(super) fn identity(&self) -> Finding {
        if self.pair.platform.current() != self.me {
            Err("two handles of one thread differ")
        } else if self.me == self.other {
            Err("the handles of two threads are equal")
        } else {
            Ok(())
        }
    }

    fn wake(&self) -> Finding {
        for round in 0..24 {
            // Two rounds with each thread surely parked, then two with a race.
            if round / 2 % 3 == self.role {
                self.nap();
            }
            self.meet()?;
        }
        Ok(())
    }

    fn shared_clock(&self) -> Finding {
        let pair = self.pair;
        for round in 0..16 {
            let first = round % 2 == self.role;
            if first {
                pair.reading.put(pair.platform.now());
            }
            self.meet()?;
            if !first && pair.reading.take() > Some(pair.platform.now()) {
                pair.clock_went_back.store(true, SeqCst);
            }
            self.meet()?;
        }
        let fault = "one thread's clock is behind another's";
        self.fault_if(&pair.clock_went_back, fault)
    }

    /// On one core, threads overlap only if one wakes while the other is busy. Which can preempt
    /// which is unknown, so they try both ways round.
    fn exclusion(&self) -> Finding {
        for busy in [CALLER, PARTNER] {
            if busy == self.role {
                self.hog_the_lock();
            } else {
                (0..64).for_each(|_| self.hold_the_lock());
                for _ in 0..8 {
                    self.nap();
                    self.hold_the_lock();
                }
            }
            self.meet()?;
        }
        self.fault_if(&self.pair.overlapped, "two threads held one lock at once")
    }

    /// Goes on until the other thread is done. That may need this one to stop first, and a virtual
    /// clock may stand still meanwhile, so there are two more bounds.
    fn hog_the_lock(&self) {
        let (platform, meetings) = (&self.pair.platform, &self.pair.meetings);
        let end = platform.now() + Duration::from_millis(100);
        for _ in 0..5_000 {
            self.hold_the_lock();
            let done = meetings[1 - self.role].load(SeqCst) > meetings[self.role].load(SeqCst);
            if done || platform.now() >= end {
                return;
            }
        }
    }

    fn hold_the_lock(&self) {
        let (pair, inner) = (self.pair, P::Lock::UNLOCKED);
        pair.lock.with(|| {
            // Plain loads and stores, since a swap may itself be a critical section.
            if pair.occupied.load(SeqCst) {
                pair.overlapped.store(true, SeqCst);
            }
            pair.occupied.store(true, SeqCst);
            inner.with(|| ());
            for spin in 0..500 {
                black_box(spin);
            }
            pair.occupied.store(false, SeqCst);
        });
    }

    /// Returns `None` if the partner may be stuck, when joining it would hang.
    pub(super) fn late_unpark(self) -> Option<Finding> {
        let platform = &self.pair.platform;
        let calls = || {
            // The naps let the partner end, and an idle task free it.
            for _ in 0..4 {
                self.nap();
                P::unpark(&self.other);
                platform.join(&self.other);
            }
        };
        let finding = self.in_step().then(|| platform.catch_panic(calls))?;
        Some(finding.map_err(|_| "unpark or join panicked on a thread that had ended"))
    }

    /// Only the caller reports a fault. The partner goes on, to keep in step.
    fn fault_if(&self, seen: &AtomicBool, fault: &'static str) -> Finding {
        if self.role == CALLER && seen.load(SeqCst) {
            return Err(fault);
        }
        Ok(())
    }

    fn nap(&self) {
        nap(&self.pair.platform, &self.me);
    }

    fn arrive(&self) -> u32 {
        let meetings = &self.pair.meetings[self.role];
        let meeting = meetings.load(SeqCst) + 1;
        meetings.store(meeting, SeqCst);
        P::unpark(&self.other);
        meeting
    }

    fn meet(&self) -> Finding {
        let meeting = self.arrive();
        if self.role == PARTNER {
            return self.pair.wait_for_caller(&self.me, meeting);
        }
        let waited = self.pair.wait_for_partner(&self.me, meeting);
        if waited.is_err() {
            self.pair.abandoned.store(true, SeqCst);
            P::unpark(&self.other);
        }
        waited
    }
}
