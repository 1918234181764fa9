//! A pool's one timekeeper: a thread that starts on first use, and only wakes others and queues work.
//!
//! So workers read no clock for timers or deadlines. If the system refuses the thread, they keep time
//! themselves, between tasks and while they are idle.

use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use millpond_core::internal::Listener;

use super::overtake::Stuck;
use super::{Scheduler, Stat, WakeupKey, Wakeups, context};
use crate::platform::Thread;
use crate::sync::Mutex;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::{AtomicU64, fence};
use crate::{CancelToken, Instant, WorkerId};

/// Past every worker's and every counted spare's.
pub(super) const THREAD_ID: WorkerId = WorkerId::from_index(8192);

/// How often a draining pool asks whether its futures' sleeps are needed.
const DRAIN_PERIOD: Duration = Duration::from_millis(1);

pub(crate) struct Timer {
    /// Timed work. Waking an entry queues it.
    pub(crate) work: Wakeups,
    /// The sleeps of the pool's own futures, which must not hold a draining pool open.
    pub(crate) sleeps: Wakeups,
    /// All other sleeps, and deadlines.
    pub(crate) alarms: Wakeups,
    /// When running tasks are next asked to look at the waiting work, and when they last were.
    tick: AtomicU64,
    last_tick: AtomicU64,
    /// When the thread will wake by itself. Whoever sets anything earlier unparks it.
    wakes_at: AtomicU64,
    keeper: Mutex<Keeper>,
    last_overtime: Mutex<Instant>,
    stuck: Mutex<Vec<Stuck>>,
}

#[derive(Clone)]
enum Keeper {
    Nobody,
    /// It looks at the time before it first parks.
    Starting,
    Thread(Thread),
    Workers,
}

const NEVER: u64 = Instant::NEVER.as_nanos();

impl Timer {
    pub(super) fn new() -> Self {
        Self {
            work: Wakeups::new(),
            sleeps: Wakeups::new(),
            alarms: Wakeups::new(),
            tick: AtomicU64::new(NEVER),
            last_tick: AtomicU64::new(0),
            wakes_at: AtomicU64::new(NEVER),
            keeper: Mutex::new(Keeper::Nobody),
            last_overtime: Mutex::new(Instant::ZERO),
            stuck: Mutex::default(),
        }
    }

    pub(super) fn last_tick(&self) -> Instant {
        Instant::from_nanos(self.last_tick.load(Relaxed))
    }
}

/// Wakes a waker at an instant, unless it is dropped first.
pub(crate) struct Alarm(Weak<Scheduler>, WakeupKey);

impl Drop for Alarm {
    fn drop(&mut self) {
        self.0
            .upgrade()
            .map(|pool| pool.timer.alarms.cancel(self.1));
    }
}

/// Wakes a waiter at a deadline, and when a token is cancelled, until it is dropped.
pub(crate) struct Watch {
    _alarm: Option<Alarm>,
    _listener: Option<Listener>,
}

impl Scheduler {
    pub(crate) fn timer(&self) -> &Timer {
        &self.timer
    }

    pub(super) fn set_alarm(self: &Arc<Self>, at: Instant, waker: Waker) -> Option<Alarm> {
        let key = self.timer.alarms.set(at, waker)?;
        self.expect_wakeup(at);
        Some(Alarm(Arc::downgrade(self), key))
    }

    /// The caller must look at the token afterwards: one that is cancelled already wakes nobody.
    pub(crate) fn watch(
        self: &Arc<Self>,
        waker: &Waker,
        deadline: Instant,
        token: Option<&CancelToken>,
    ) -> Option<Box<Watch>> {
        let has_deadline = deadline != Instant::NEVER;
        (has_deadline || token.is_some()).then(|| {
            Box::new(Watch {
                _alarm: has_deadline
                    .then(|| self.set_alarm(deadline, waker.clone()))
                    .flatten(),
                _listener: token.and_then(|token| Listener::new(token, waker.clone())),
            })
        })
    }

    /// Has the running tasks look at the waiting work again by `at`, and the parked and stuck ones seen to.
    pub(super) fn tick_at(self: &Arc<Self>, at: Instant) {
        if at.as_nanos() < self.timer.tick.fetch_min(at.as_nanos(), SeqCst) {
            self.expect_wakeup(at);
        }
    }

    /// Whether `at` is still to come, unless the timer's thread is a second late.
    pub(crate) fn is_far_off(&self, at: Instant) -> bool {
        let wakes_at = Instant::from_nanos(self.timer.wakes_at.load(Relaxed));
        wakes_at + Duration::from_secs(1) < at && self.has_real_time()
    }

    /// Something has been set for `at`.
    pub(crate) fn expect_wakeup(self: &Arc<Self>, at: Instant) {
        // With the fence in `ring`: either this sees that it is looking, or it sees what has been set.
        fence(SeqCst);
        let wakes_at = &self.timer.wakes_at;
        if at.as_nanos() < wakes_at.load(Relaxed)
            && at.as_nanos() < wakes_at.fetch_min(at.as_nanos(), Relaxed)
        {
            self.rouse_timer(true);
        }
    }

    pub(super) fn rouse_timer(self: &Arc<Self>, may_start: bool) {
        let keeper = self.timer.keeper.with(|keeper| match keeper {
            Keeper::Nobody if may_start => std::mem::replace(keeper, Keeper::Starting),
            _ => keeper.clone(),
        });
        match keeper {
            Keeper::Nobody if may_start => self.start_timer(),
            Keeper::Thread(thread) => thread.unpark(),
            Keeper::Workers => self.rouse_idle(|_| true),
            Keeper::Nobody | Keeper::Starting => {}
        }
    }

    fn start_timer(self: &Arc<Self>) {
        let is_counted = self.permits.with(|permits| {
            let is_open = !permits.lifecycle.is_closed();
            if is_open {
                permits.lifecycle.add_worker();
                permits.non_workers += 1;
            }
            is_open
        });
        let pool = Arc::clone(self);
        let keep_time = move || {
            let thread = pool.current_thread();
            context::with(|cx| cx.role.set(Some((pool.id, None))));
            pool.timer.keeper.replace(Keeper::Thread(thread.clone()));
            while let next = pool.ring()
                && !pool.is_closed.load(SeqCst)
            {
                thread.park_until(next);
            }
            pool.vacate(None, Some(thread));
        };
        if is_counted
            && self
                .os
                .spawn(&self.threads.settings(), THREAD_ID, Box::new(keep_time))
                .is_err()
        {
            self.timer.keeper.replace(Keeper::Workers);
            self.signal.set_no_timer();
            self.vacate(None, None);
            self.rouse_idle(|_| true);
        }
    }

    /// For a worker. Returns when it must next call this.
    pub(super) fn keep_time_if_needed(self: &Arc<Self>) -> Instant {
        if self.signal.read().lacks_timer() {
            self.ring()
        } else {
            Instant::NEVER
        }
    }

    /// Sees to all that is due, and returns when more will be.
    fn ring(self: &Arc<Self>) -> Instant {
        let (timer, now) = (&*self.timer, self.now());
        if timer.work.next() <= now {
            // From its store to its queue, due work keeps the pool from looking idle.
            let _open = self.hold_open();
            timer.work.ring(now);
        }
        timer.alarms.ring(now);
        let holds_sleeps = timer.sleeps.next() <= now && self.is_stopped() && !self.needs_sleeps();
        if !holds_sleeps {
            timer.sleeps.ring(now);
        }
        if timer.tick.load(Relaxed) <= now.as_nanos() {
            timer.tick.swap(NEVER, SeqCst);
            self.tick(now);
        }
        timer.wakes_at.store(NEVER, Relaxed);
        fence(SeqCst);
        let sleeps = if holds_sleeps {
            now + DRAIN_PERIOD
        } else {
            timer.sleeps.next()
        };
        let tick = Instant::from_nanos(timer.tick.load(Relaxed));
        let next = timer
            .work
            .next()
            .min(timer.alarms.next())
            .min(sleeps)
            .min(tick);
        timer.wakes_at.fetch_min(next.as_nanos(), Relaxed);
        next
    }

    fn tick(self: &Arc<Self>, now: Instant) {
        self.timer.last_tick.store(now.as_nanos(), Relaxed);
        self.signal.add_news();
        self.end_starvation(now, &self.timer.last_overtime);
        if self.overtake_after != Duration::MAX {
            let mut stuck = self.timer.stuck.replace(Vec::new());
            self.look_for_stuck(now, &mut stuck);
            self.timer.stuck.replace(stuck);
        }
    }

    /// Whether, in a draining pool, something may be waiting for a future that sleeps: a closure that is
    /// unfinished, a poll that is blocked, or `shutdown_timeout`.
    fn needs_sleeps(&self) -> bool {
        self.permits.with(|permits| {
            let counts = self.total(permits);
            let has_closures = counts.gauge(Stat::ACTIVE) > counts.gauge(Stat::POLLING)
                || self.queued_tasks(&counts) > 0;
            has_closures || permits.absent() > 0 || permits.patient > 0
        })
    }
}
