//! The tasks that map a pipeline's items, in batches that are sized by time.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use super::belt::{Belt, Order, Position};
use crate::parallel::Warrant;
use crate::scope::Failure;
use crate::sync::Brief;
use crate::{Platform, Scope, Spawner, TaskError};

/// Each batch may wake the caller, which costs several microseconds.
const BATCH_TIME: Duration = Duration::from_micros(100);
const LONGEST_BATCH: usize = 256;
/// At least this many in a full batch, so that a mapper soon notices when items turn slow.
const CLOCK_READINGS: usize = 32;
const BATCHES_PER_WORKER: usize = 4;
/// Long enough for a free worker to wake, even on a crowded host.
const LAST_CALL: Duration = Duration::from_millis(10);

pub(super) struct Mappers<'a, I, T, S, P: Platform> {
    pub(super) spawner: &'a Spawner<P>,
    pub(super) warrant: Warrant<'a, P>,
    caller: P::Thread,
    workers: usize,
    init: &'a (dyn Fn() -> S + Sync),
    map: &'a (dyn Fn(&mut S, I) -> T + Sync),
    states: Brief<Vec<(P::Thread, S)>>,
    shared: Brief<Shared<I, T>>,
    batch_len: AtomicUsize,
    /// A copy of the belt's, written under its lock.
    has_results: AtomicBool,
    is_stopped: AtomicBool,
    failure: Brief<Failure>,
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
        self.on_duty < workers && self.belt.waiting() > 0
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
            warrant: Warrant::new(spawner),
            caller: spawner.engine.platform().current(),
            workers: spawner.engine.thread_count(),
            init,
            map,
            states: Brief::new(Vec::new()),
            shared: Brief::new(Shared {
                belt,
                on_duty: 0,
                is_last_call: false,
            }),
            batch_len: AtomicUsize::new(1),
            has_results: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
            failure: Brief::new(Failure::default()),
        }
    }

    pub(super) fn default_window(&self) -> usize {
        BATCHES_PER_WORKER * self.workers * self.batch_len.load(Relaxed)
    }

    /// Puts `item` on the belt, and spawns a task if the belt could use one.
    pub(super) fn supply<'s>(&'s self, scope: &'s Scope<'s, '_, P>, item: Option<I>) {
        let is_short_handed = self.shared.with(|shared| {
            item.into_iter().for_each(|item| shared.belt.push(item));
            let is_short_handed = shared.is_short_handed(self.workers);
            shared.on_duty += usize::from(is_short_handed);
            is_short_handed
        });
        if is_short_handed {
            self.spawn(scope);
        }
    }

    /// Whether [`supply`](Self::supply) would spawn a task.
    pub(super) fn is_short_handed(&self) -> bool {
        (self.shared).with(|shared| shared.is_short_handed(self.workers))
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

    pub(super) fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
        P::unpark(&self.caller);
    }

    /// Every result has been sunk. Waits a little for the tasks that have yet to find that out, and
    /// returns whether they have.
    pub(super) fn call_last(&self) -> bool {
        let platform = self.spawner.engine.platform();
        let are_off_duty = || {
            self.shared.with(|shared| {
                shared.is_last_call = true;
                shared.on_duty == 0
            })
        };
        let limit = platform.now() + LAST_CALL;
        platform.linger(are_off_duty);
        while !are_off_duty() {
            let time_left = limit - platform.now();
            if time_left.is_zero() || self.is_stopped() {
                return false;
            }
            platform.park(&self.caller, Some(time_left));
        }
        true
    }

    /// For a task that has gone off duty.
    fn answer_last_call(&self) {
        if self.shared.with(|it| it.is_last_call && it.on_duty == 0) {
            P::unpark(&self.caller);
        }
    }

    pub(super) fn fail(&self, error: TaskError) {
        let lost = self.failure.with(|it| it.note(error));
        self.stop();
        if let Some(TaskError::Panicked(unseen)) = lost {
            self.spawner.engine.report(unseen);
        }
    }

    pub(super) fn take_failure(&self) -> Option<TaskError> {
        self.failure.with(Failure::take)
    }

    fn spawn<'s>(&'s self, scope: &'s Scope<'s, '_, P>) {
        /// Stops the pipeline if the pool drops the task. The scope then says why.
        struct Unstarted<F: Fn()>(F);

        impl<F: Fn()> Drop for Unstarted<F> {
            fn drop(&mut self) {
                self.0();
            }
        }

        let unstarted = Unstarted(|| self.stop());
        scope.spawn_with(self.warrant.options(), move || {
            mem::forget(unstarted);
            match self.spawner.engine.platform().catch_panic(|| self.work()) {
                Ok(Leaving::ForNow) => self.spawn(scope),
                Ok(Leaving::ForGood) => self.answer_last_call(),
                Err(panic) => self.fail(TaskError::Panicked(panic)),
            }
        });
    }

    fn work(&self) -> Leaving {
        let me = self.spawner.engine.platform().current();
        let (mut state, mut items) = (None, VecDeque::new());
        let leaving = loop {
            let Some(first) = self.claim(&mut items) else {
                break Leaving::ForGood;
            };
            let state = state.get_or_insert_with(|| self.state_of(&me));
            self.map_batch(state, first, &mut items);
            if me == self.caller {
                // It has results to sink, and spawns another task when it is ready to.
                self.shared.with(|shared| shared.on_duty -= 1);
                break Leaving::ForGood;
            } else if self.spawner.should_give_way() {
                break self.give_way();
            }
        };
        (self.states).with(|states| states.extend(state.map(|state| (me, state))));
        leaving
    }

    /// A task that came back to an empty belt would only keep the caller waiting for its turn.
    fn give_way(&self) -> Leaving {
        self.shared.with(|Shared { belt, on_duty, .. }| {
            if belt.waiting() > 0 {
                return Leaving::ForNow;
            }
            *on_duty -= 1;
            Leaving::ForGood
        })
    }

    fn state_of(&self, thread: &P::Thread) -> S {
        let kept = self.states.with(|states| {
            let index = states.iter().position(|(its, _)| its == thread)?;
            Some(states.swap_remove(index).1)
        });
        kept.unwrap_or_else(self.init)
    }

    /// With `None`, the task goes off duty.
    fn claim(&self, into: &mut VecDeque<I>) -> Option<Position> {
        let verdict = self.warrant.check();
        let mut has_work = false;
        let first = self.shared.with(|Shared { belt, on_duty, .. }| {
            has_work = belt.waiting() > 0 && !self.is_stopped();
            let most = (self.batch_len.load(Relaxed)).min(belt.waiting().div_ceil(self.workers));
            let may_claim = has_work && verdict.is_ok();
            *on_duty -= usize::from(!may_claim);
            may_claim.then(|| belt.claim(most, into))?
        });
        if let (true, Err(error)) = (has_work, verdict) {
            self.fail(error);
        }
        first
    }

    fn map_batch(&self, state: &mut S, first: Position, items: &mut VecDeque<I>) {
        let (start, mut results) = (self.spawner.now(), Vec::with_capacity(items.len()));
        let between_readings = (self.batch_len.load(Relaxed) / CLOCK_READINGS).max(1);
        while !self.is_stopped()
            && !self.warrant.is_token_cancelled()
            && let Some(item) = items.pop_front()
        {
            results.push((self.map)(state, item));
            if results.len() % between_readings == 0 && self.spawner.now() - start > 2 * BATCH_TIME
            {
                break;
            }
        }
        self.resize_batches(results.len(), self.spawner.now() - start);
        let wakes_caller = self.shared.with(|Shared { belt, .. }| {
            belt.put_back(first.after(results.len()), items);
            belt.finish(first, results);
            belt.has_results() && !self.has_results.swap(true, Relaxed)
        });
        if wakes_caller {
            P::unpark(&self.caller);
        }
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
