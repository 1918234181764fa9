//! The tasks that map a pipeline's items, in batches that are sized by time.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use super::belt::{Belt, Order, Position};
use crate::contain::catch_panic;
use crate::parallel::Limits;
use crate::platform::Thread;
use crate::scheduler::yield_point;
use crate::scope::Failure;
use crate::sync::Mutex;
use crate::{Instant, Platform, Scope, Spawner, TaskError};

/// Each batch may wake the caller, which costs several microseconds.
const BATCH_TIME: Duration = Duration::from_micros(100);
const LONGEST_BATCH: usize = 256;
/// At least this many in a full batch, so that a mapper soon notices when items turn slow.
const CLOCK_READINGS: usize = 32;
const BATCHES_PER_WORKER: usize = 4;
const LONGEST_STAY: Duration = Duration::from_millis(10);
/// Long enough for a free worker to wake, even on a crowded host.
const LAST_CALL: Duration = Duration::from_millis(10);

pub(super) struct Mappers<'a, I, T, S, P: Platform> {
    pub(super) spawner: &'a Spawner<P>,
    pub(super) limits: Limits<'a, P>,
    caller: Thread,
    init: &'a (dyn Fn() -> S + Sync),
    map: &'a (dyn Fn(&mut S, I) -> T + Sync),
    states: Mutex<Vec<(Thread, S)>>,
    shared: Mutex<Shared<I, T>>,
    batch_len: AtomicUsize,
    /// A copy of the belt's, written under its lock.
    has_results: AtomicBool,
    is_stopped: AtomicBool,
    /// An item has panicked, and only those before it are still mapped.
    is_ending: AtomicBool,
    failure: Mutex<Failure>,
}

struct Shared<I, T> {
    belt: Belt<I, T>,
    /// Tasks that have been spawned, and will look at the belt again.
    on_duty: usize,
    /// Whether the caller waits for that to reach 0.
    is_last_call: bool,
}

impl<I, T> Shared<I, T> {
    fn is_short_handed(&self, workers: usize) -> bool {
        self.on_duty < workers && self.belt.claimable() > 0
    }
}

impl<'a, I: Send, T: Send, S: Send, P: Platform> Mappers<'a, I, T, S, P> {
    pub(super) fn new(
        spawner: &'a Spawner<P>,
        order: Order,
        init: &'a (dyn Fn() -> S + Sync),
        map: &'a (dyn Fn(&mut S, I) -> T + Sync),
    ) -> Self {
        let belt = Belt::new(order);
        Self {
            spawner,
            limits: Limits::new(spawner),
            caller: spawner.pool.current_thread(),
            init,
            map,
            states: Mutex::new(Vec::new()),
            shared: Mutex::new(Shared {
                belt,
                on_duty: 0,
                is_last_call: false,
            }),
            batch_len: AtomicUsize::new(1),
            has_results: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
            is_ending: AtomicBool::new(false),
            failure: Mutex::new(Failure::default()),
        }
    }

    pub(super) fn default_window(&self) -> usize {
        BATCHES_PER_WORKER * self.spawner.thread_count() * self.batch_len.load(Relaxed)
    }

    /// Puts `item` on the belt, and spawns a task if the belt could use one.
    pub(super) fn supply<'s>(&'s self, scope: &'s Scope<'s, '_, P>, item: Option<I>) {
        let is_short_handed = self.shared.with(|shared| {
            item.into_iter().for_each(|item| shared.belt.push(item));
            let is_short_handed = shared.is_short_handed(self.spawner.thread_count());
            shared.on_duty += usize::from(is_short_handed);
            is_short_handed
        });
        if is_short_handed {
            self.spawn(scope, None);
        }
    }

    /// Whether [`supply`](Self::supply) would spawn a task.
    pub(super) fn is_short_handed(&self) -> bool {
        (self.shared).with(|shared| shared.is_short_handed(self.spawner.thread_count()))
    }

    pub(super) fn has_results(&self) -> bool {
        self.has_results.load(Relaxed)
    }

    pub(super) fn take_results(&self) -> Vec<T> {
        self.shared.with(|Shared { belt, .. }| {
            let results = belt.take_results();
            self.has_results.store(belt.has_results(), Relaxed);
            results
        })
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    pub(super) fn is_ending(&self) -> bool {
        self.is_ending.load(Relaxed)
    }

    /// Whether every result before the item that panicked has been taken.
    pub(super) fn has_ended(&self) -> bool {
        self.is_ending() && self.shared.with(|it| it.belt.has_ended())
    }

    pub(super) fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
        self.caller.unpark();
    }

    /// Every result has been sunk. Waits a little for the tasks that have yet to find that out, and
    /// returns whether they have.
    pub(super) fn call_last(&self) -> bool {
        let pool = &self.spawner.pool;
        let are_off_duty = || {
            self.shared.with(|shared| {
                shared.is_last_call = true;
                shared.on_duty == 0
            })
        };
        let limit = pool.now() + LAST_CALL;
        pool.os().linger(&mut &are_off_duty);
        while !are_off_duty() {
            if self.is_stopped() || !self.caller.park_until(limit) {
                return false;
            }
        }
        true
    }

    /// For a task that has gone off duty.
    fn answer_last_call(&self) {
        if self.shared.with(|it| it.is_last_call && it.on_duty == 0) {
            self.caller.unpark();
        }
    }

    pub(super) fn fail(&self, error: TaskError) {
        self.note(error);
        self.stop();
    }

    fn note(&self, error: TaskError) {
        if let Some(TaskError::Panicked(unseen)) = self.failure.with(|it| it.note(error)) {
            self.spawner.pool.report(unseen);
        }
    }

    pub(super) fn take_failure(&self) -> Option<TaskError> {
        self.failure.with(Failure::take)
    }

    /// A task that has left for its equals says when it `requeued`.
    fn spawn<'s>(&'s self, scope: &'s Scope<'s, '_, P>, requeued: Option<Instant>) {
        /// Stops the pipeline if the pool drops the task. The scope then says why.
        struct Unstarted<F: Fn()>(F);

        impl<F: Fn()> Drop for Unstarted<F> {
            fn drop(&mut self) {
                self.0();
            }
        }

        let unstarted = Unstarted(|| self.stop());
        scope.spawn_with(self.limits.options(), move || {
            mem::forget(unstarted);
            match catch_panic(|| self.work(requeued)) {
                Ok(Leaving::ForNow) => self.spawn(scope, Some(self.spawner.pool.now())),
                Ok(Leaving::ForGood) => self.answer_last_call(),
                Err(panic) => self.fail(TaskError::Panicked(panic)),
            }
        });
    }

    fn work(&self, requeued: Option<Instant>) -> Leaving {
        let pool = &self.spawner.pool;
        // It shares the worker evenly with its equals: it stays for as long as it has waited behind them.
        let stays_until = requeued.map_or(Instant::ZERO, |since| {
            pool.now() + (pool.now() - since).min(LONGEST_STAY)
        });
        let me = self.spawner.pool.current_thread();
        let (mut state, mut items) = (None, VecDeque::new());
        let leaving = loop {
            let Some(first) = self.claim(&mut items) else {
                break Leaving::ForGood;
            };
            let state = state.get_or_insert_with(|| self.state_of(&me));
            let now = self.map_batch(state, first, &mut items);
            if me == self.caller {
                // It has results to sink, and spawns another task when it is ready to.
                self.shared.with(|shared| shared.on_duty -= 1);
                yield_point();
                break Leaving::ForGood;
            } else if pool.should_leave() || (now >= stays_until && pool.has_waiting_equal()) {
                break self.give_way();
            }
        };
        (self.states).with(|states| states.extend(state.map(|state| (me, state))));
        leaving
    }

    /// A task that came back to an empty belt would only keep the caller waiting for its turn.
    fn give_way(&self) -> Leaving {
        self.shared.with(|Shared { belt, on_duty, .. }| {
            if belt.claimable() > 0 && *on_duty <= self.spawner.thread_count() {
                return Leaving::ForNow;
            }
            *on_duty -= 1;
            Leaving::ForGood
        })
    }

    fn state_of(&self, thread: &Thread) -> S {
        let kept = self.states.with(|states| {
            let index = states.iter().position(|(its, _)| its == thread)?;
            Some(states.swap_remove(index).1)
        });
        kept.unwrap_or_else(self.init)
    }

    /// With `None`, the task goes off duty.
    fn claim(&self, into: &mut VecDeque<I>) -> Option<Position> {
        let verdict = self.limits.check();
        let mut has_work = false;
        let first = self.shared.with(|Shared { belt, on_duty, .. }| {
            has_work = belt.claimable() > 0 && !self.is_stopped();
            let most = (self.batch_len.load(Relaxed))
                .min(belt.claimable().div_ceil(self.spawner.thread_count()));
            let may_claim = has_work && verdict.is_ok();
            *on_duty -= usize::from(!may_claim);
            may_claim.then(|| belt.claim(most, into))?
        });
        if let (true, Err(error)) = (has_work, verdict) {
            self.fail(error);
        }
        first
    }

    /// Returns the time at its end.
    fn map_batch(&self, state: &mut S, first: Position, items: &mut VecDeque<I>) -> Instant {
        let (pool, mut results) = (&self.spawner.pool, Vec::with_capacity(items.len()));
        let (start, between_readings) = (
            pool.now(),
            (self.batch_len.load(Relaxed) / CLOCK_READINGS).max(1),
        );
        let mapped = catch_panic(|| {
            while !self.is_stopped()
                && !self.limits.is_cancelled()
                && let Some(item) = items.pop_front()
            {
                results.push((self.map)(state, item));
                if self.is_ending()
                    || (results.len() % between_readings == 0
                        && pool.now() - start > 2 * BATCH_TIME)
                {
                    break;
                }
            }
        });
        let (now, next, has_panicked) = (pool.now(), first.after(results.len()), mapped.is_err());
        self.resize_batches(results.len(), now - start);
        mapped.unwrap_or_else(|panic| self.note(TaskError::Panicked(panic)));
        let wakes_caller = self.shared.with(|Shared { belt, .. }| {
            belt.put_back(next.after(has_panicked.into()), items);
            belt.finish(first, results);
            if has_panicked {
                let flag = if belt.end_at(next) {
                    &self.is_ending
                } else {
                    &self.is_stopped
                };
                flag.store(true, Relaxed);
            }
            (belt.has_results() && !self.has_results.swap(true, Relaxed)) || has_panicked
        });
        if wakes_caller {
            self.caller.unpark();
        }
        now
    }

    fn resize_batches(&self, mapped: usize, took: Duration) {
        let len = self.batch_len.load(Relaxed);
        if took > 2 * BATCH_TIME {
            let fitting = mapped as f32 * BATCH_TIME.div_duration_f32(took);
            self.batch_len.store((fitting as usize).max(1), Relaxed);
        } else if mapped >= len && len < LONGEST_BATCH && took < BATCH_TIME * 2 / 3 {
            self.batch_len.store((2 * len).min(LONGEST_BATCH), Relaxed);
        }
    }
}

enum Leaving {
    /// It has given way to other work, and is still on duty.
    ForNow,
    ForGood,
}
