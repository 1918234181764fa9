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
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::fence;
use crate::sync::{AtomicInstant, Mutex};
use crate::{CancelToken, Instant, WorkerId};

/// Past every worker's and every counted spare's.
pub(super) const THREAD_ID: WorkerId = WorkerId::from_index(8192);

/// How often a draining pool asks whether its futures' sleeps are needed.
const DRAIN_PERIOD: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(crate) struct Timer {
    /// Timed work. Waking an entry queues it.
    pub(crate) work: Wakeups,
    /// The sleeps of the pool's own futures, which must not hold a draining pool open.
    pub(crate) sleeps: Wakeups,
    /// All other sleeps, and deadlines.
    pub(crate) alarms: Wakeups,
    /// When running tasks are next asked to look at the waiting work, and when they last were.
    tick: AtomicInstant,
    last_tick: AtomicInstant,
    /// When the thread will wake by itself. Whoever sets anything earlier unparks it.
    wakes_at: AtomicInstant,
    keeper: Mutex<Keeper>,
    /// When a task that had been parked too long last ran.
    pub(super) last_overtime: Mutex<Option<Instant>>,
    stuck: Mutex<Vec<Stuck>>,
}

#[derive(Clone, Default)]
enum Keeper {
    #[default]
    Nobody,
    /// It looks at the time before it first parks.
    Starting,
    Thread(Thread),
    Workers,
}

impl Timer {
    pub(super) fn last_tick(&self) -> Instant {
        match self.last_tick.load(Relaxed) {
            Instant::NEVER => Instant::ZERO,
            at => at,
        }
    }
}

/// Wakes a waker at an instant, unless it is dropped first.
pub(crate) struct Alarm(Weak<Scheduler>, WakeupKey);

impl Drop for Alarm {
    fn drop(&mut self) {
        if let Some(pool) = self.0.upgrade() {
            pool.timer.alarms.cancel(self.1);
        }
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

    /// `None` if the pool has closed.
    pub(crate) fn wake_at(self: &Arc<Self>, at: Instant, waker: Waker) -> Option<WakeupKey> {
        let key = self.timer.alarms.set(at, waker);
        key.inspect(|_| self.expect_wakeup(at))
    }

    pub(super) fn set_alarm(self: &Arc<Self>, at: Instant, waker: Waker) -> Option<Alarm> {
        Some(Alarm(Arc::downgrade(self), self.wake_at(at, waker)?))
    }

    /// The caller must look at the token afterwards: one that is cancelled already wakes nobody.
    pub(crate) fn watch(
        self: &Arc<Self>,
        waker: &Waker,
        deadline: Instant,
        token: Option<&CancelToken>,
    ) -> Option<Box<Watch>> {
        let deadline = (deadline != Instant::NEVER).then_some(deadline);
        (deadline.is_some() || token.is_some()).then(|| {
            Box::new(Watch {
                _alarm: deadline.and_then(|at| self.set_alarm(at, waker.clone())),
                _listener: token.and_then(|token| Listener::new(token, waker.clone())),
            })
        })
    }

    /// Has the running tasks look at the waiting work again by `at`, and the parked and stuck ones seen to.
    pub(super) fn tick_at(self: &Arc<Self>, at: Instant) {
        if self.timer.tick.bring_forward(at, SeqCst) {
            self.expect_wakeup(at);
        }
    }

    /// Whether `at` is still to come, unless the timer's thread is a second late.
    pub(crate) fn is_far_off(&self, at: Instant) -> bool {
        self.timer.wakes_at.load(Relaxed) + Duration::from_secs(1) < at && self.has_real_time()
    }

    /// Something has been set for `at`.
    pub(crate) fn expect_wakeup(self: &Arc<Self>, at: Instant) {
        // With the fence in `ring`: either this sees that it is looking, or it sees what has been set.
        fence(SeqCst);
        let wakes_at = &self.timer.wakes_at;
        if at < wakes_at.load(Relaxed) && wakes_at.bring_forward(at, Relaxed) {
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
        if !self.permits.lock().add_timer_thread() {
            return;
        }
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
        let settings = self.threads.settings();
        let spawned = self.os.spawn(&settings, THREAD_ID, Box::new(keep_time));
        if spawned.is_err() {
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
        if timer.tick.take_if_due(now) {
            self.tick(now);
        }
        timer.wakes_at.store(Instant::NEVER, Relaxed);
        fence(SeqCst);
        let sleeps = if holds_sleeps {
            now + DRAIN_PERIOD
        } else {
            timer.sleeps.next()
        };
        let next = timer.work.next().min(timer.alarms.next()).min(sleeps);
        let next = next.min(timer.tick.load(Relaxed));
        timer.wakes_at.bring_forward(next, Relaxed);
        next
    }

    fn tick(self: &Arc<Self>, now: Instant) {
        self.timer.last_tick.store(now, Relaxed);
        self.signal.add_news();
        self.end_starvation(now);
        if self.overtake_after != Duration::MAX {
            let before = self.timer.stuck.replace(Vec::new());
            self.timer.stuck.replace(self.look_for_stuck(now, &before));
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
