//! The tasks that map a pipeline's items, in batches that are sized by time.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use super::buffer::{Buffer, Order, Position};
use crate::contain::{catch_panic, on_drop};
use crate::parallel::Limits;
use crate::platform::Thread;
use crate::scheduler::{context, yield_point};
use crate::sync::Mutex;
use crate::{Instant, Platform, Scope, Spawner, TaskError};

/// Each batch may wake the caller, which costs several microseconds.
const BATCH_TIME: Duration = Duration::from_micros(100);
const MAX_BATCH: usize = 256;
/// At least this many in a full batch, so that a mapper soon notices when items turn slow.
const CLOCK_READINGS: usize = 32;
const BATCHES_PER_WORKER: usize = 4;
/// A few batches. Only the wait that follows notices a cancel or a deadline while no mapper runs.
const STAND_BACK: Duration = Duration::from_micros(500);
const MAX_SLICE: Duration = Duration::from_millis(10);
/// Long enough for a free worker to wake, even on a crowded host.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(10);

pub(super) struct Mappers<'a, I, T, S, P: Platform> {
    pub(super) spawner: &'a Spawner<P>,
    pub(super) limits: Limits<'a, P>,
    caller: Thread,
    init: &'a (dyn Fn() -> S + Sync),
    map: &'a (dyn Fn(&mut S, I) -> T + Sync),
    states: Mutex<Vec<(Thread, S)>>,
    shared: Mutex<Shared<I, T>>,
    batch_len: AtomicUsize,
    /// A copy of `Buffer::has_results`, written under the buffer's lock and read without it.
    has_results: AtomicBool,
    is_stopped: AtomicBool,
    /// An item has panicked, and only those before it are still mapped.
    is_ending: AtomicBool,
}

struct Shared<I, T> {
    buffer: Buffer<I, T>,
    /// Tasks that have been spawned, and will look at the buffer again.
    active: usize,
    /// Whether the caller is waiting for `active` to reach 0.
    is_closing: bool,
}

impl<I, T> Shared<I, T> {
    fn needs_mapper(&self, workers: usize) -> bool {
        self.active < workers && self.buffer.claimable() > 0
    }
}

impl<'a, I: Send, T: Send, S: Send, P: Platform> Mappers<'a, I, T, S, P> {
    pub(super) fn new(
        spawner: &'a Spawner<P>,
        order: Order,
        init: &'a (dyn Fn() -> S + Sync),
        map: &'a (dyn Fn(&mut S, I) -> T + Sync),
    ) -> Self {
        let buffer = Buffer::new(order);
        Self {
            spawner,
            limits: Limits::new(spawner),
            caller: spawner.pool.current_thread(),
            init,
            map,
            states: Mutex::new(Vec::new()),
            shared: Mutex::new(Shared {
                buffer,
                active: 0,
                is_closing: false,
            }),
            batch_len: AtomicUsize::new(1),
            has_results: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
            is_ending: AtomicBool::new(false),
        }
    }

    pub(super) fn default_window(&self) -> usize {
        BATCHES_PER_WORKER * self.spawner.thread_count() * self.batch_len.load(Relaxed)
    }

    /// Adds `item` to the buffer, and spawns a mapper if there is work for one more.
    pub(super) fn supply<'s>(&'s self, scope: &'s Scope<'s, '_, P>, item: Option<I>) {
        let needs_mapper = self.shared.with(|shared| {
            if let Some(item) = item {
                shared.buffer.push(item);
            }
            let needs_mapper = shared.needs_mapper(self.spawner.thread_count());
            shared.active += usize::from(needs_mapper);
            needs_mapper
        });
        if needs_mapper {
            self.spawn(scope, None);
        }
    }

    /// Whether the caller has results to sink, a mapper to spawn, or a reason to stop.
    pub(super) fn needs_caller(&self) -> bool {
        self.has_results()
            || self.is_stopped()
            || self.has_ended()
            || (self.shared).with(|shared| shared.needs_mapper(self.spawner.thread_count()))
    }

    /// Parks a caller from outside the pool briefly, if every worker is busy. Its next step is a wait
    /// that spins. Results come often enough for that spin never to end, so it would take a core
    /// from a worker.
    pub(super) fn stand_back(&self) {
        let pool = &self.spawner.pool;
        if !context::is_in_a_pool() && !pool.has_free_permit() && !self.needs_caller() {
            self.caller.park_until(pool.now() + STAND_BACK);
        }
    }

    pub(super) fn has_results(&self) -> bool {
        self.has_results.load(Relaxed)
    }

    pub(super) fn take_results(&self) -> Vec<T> {
        self.shared.with(|Shared { buffer, .. }| {
            let results = buffer.take_results();
            self.has_results.store(buffer.has_results(), Relaxed);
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
        self.is_ending() && self.shared.with(|shared| shared.buffer.has_ended())
    }

    pub(super) fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
        self.caller.unpark();
    }

    /// Called once every result has been sunk. Waits a little for the remaining mappers to exit,
    /// and returns whether they have.
    pub(super) fn close(&self) -> bool {
        let pool = &self.spawner.pool;
        let have_exited = || {
            self.shared.with(|shared| {
                shared.is_closing = true;
                shared.active == 0
            })
        };
        let limit = pool.now() + CLOSE_TIMEOUT;
        pool.os().linger(&mut &have_exited);
        while !have_exited() {
            if self.is_stopped() || !self.caller.park_until(limit) {
                return false;
            }
        }
        true
    }

    /// Called by a mapper as it exits. The last one wakes a caller that waits in `close`.
    fn notify_if_last(&self) {
        let is_awaited = |shared: &mut Shared<I, T>| shared.is_closing && shared.active == 0;
        if self.shared.with(is_awaited) {
            self.caller.unpark();
        }
    }

    pub(super) fn fail(&self, error: TaskError) {
        self.limits.fail(error);
        self.stop();
    }

    /// `requeued` is the time at which the mapper that this one continues gave way.
    fn spawn<'s>(&'s self, scope: &'s Scope<'s, '_, P>, requeued: Option<Instant>) {
        // If the pool drops the task, the pipeline stops, and the scope says why.
        let unstarted = on_drop(|| self.stop());
        scope.spawn_with(self.limits.options(), move || {
            mem::forget(unstarted);
            match catch_panic(|| self.work(requeued)) {
                Ok(Exit::Requeue) => self.spawn(scope, Some(self.spawner.pool.now())),
                Ok(Exit::Done) => self.notify_if_last(),
                Err(panic) => self.fail(TaskError::Panicked(panic)),
            }
        });
    }

    fn work(&self, requeued: Option<Instant>) -> Exit {
        let pool = &self.spawner.pool;
        // To share the worker evenly with tasks of equal rank, run for as long as this one waited
        // behind them.
        let slice_end = requeued.map_or(Instant::ZERO, |since| {
            pool.now() + (pool.now() - since).min(MAX_SLICE)
        });
        let me = pool.current_thread();
        let (mut state, mut items) = (None, VecDeque::new());
        let exit = loop {
            let Some(first) = self.claim(&mut items) else {
                break Exit::Done;
            };
            let state = state.get_or_insert_with(|| self.state_of(&me));
            let now = self.map_batch(state, first, &mut items);
            if me == self.caller {
                // The caller has results to sink, and spawns another mapper when it is ready to.
                self.shared.with(|shared| shared.active -= 1);
                yield_point();
                break Exit::Done;
            } else if pool.should_leave() || (now >= slice_end && pool.has_waiting_equal()) {
                break self.give_way();
            }
        };
        if let Some(state) = state {
            self.states.with(|states| states.push((me, state)));
        }
        exit
    }

    /// Requeues only if items are waiting. Otherwise the caller would have to wait for a task with
    /// nothing to do.
    fn give_way(&self) -> Exit {
        self.shared.with(|Shared { buffer, active, .. }| {
            if buffer.claimable() > 0 && *active <= self.spawner.thread_count() {
                return Exit::Requeue;
            }
            *active -= 1;
            Exit::Done
        })
    }

    fn state_of(&self, thread: &Thread) -> S {
        let kept = self.states.with(|states| {
            let index = states.iter().position(|(owner, _)| owner == thread)?;
            Some(states.swap_remove(index).1)
        });
        kept.unwrap_or_else(self.init)
    }

    /// After `None` the mapper no longer counts as active, and must exit.
    fn claim(&self, into: &mut VecDeque<I>) -> Option<Position> {
        let checked = self.limits.check();
        let mut has_work = false;
        let first = self.shared.with(|Shared { buffer, active, .. }| {
            has_work = buffer.claimable() > 0 && !self.is_stopped();
            if !has_work || checked.is_err() {
                *active -= 1;
                return None;
            }
            let fair_part = buffer.claimable().div_ceil(self.spawner.thread_count());
            buffer.claim(self.batch_len.load(Relaxed).min(fair_part), into)
        });
        if has_work && let Err(error) = checked {
            self.fail(error);
        }
        first
    }

    /// Returns the time at its end.
    fn map_batch(&self, state: &mut S, first: Position, items: &mut VecDeque<I>) -> Instant {
        let (pool, mut results) = (&self.spawner.pool, Vec::with_capacity(items.len()));
        let between_readings = (self.batch_len.load(Relaxed) / CLOCK_READINGS).max(1);
        let start = pool.now();
        let mapped = catch_panic(|| {
            while !self.is_stopped()
                && !self.limits.is_cancelled()
                && let Some(item) = items.pop_front()
            {
                results.push((self.map)(state, item));
                let reads_clock = results.len() % between_readings == 0;
                if self.is_ending() || (reads_clock && pool.now() - start > 2 * BATCH_TIME) {
                    break;
                }
            }
        });
        let (now, next, has_panicked) = (pool.now(), first.after(results.len()), mapped.is_err());
        self.resize_batches(results.len(), now - start);
        if let Err(panic) = mapped {
            self.limits.fail(TaskError::Panicked(panic));
        }
        let wakes_caller = self.shared.with(|Shared { buffer, .. }| {
            buffer.put_back(next.after(has_panicked.into()), items);
            buffer.finish(first, results);
            if has_panicked && buffer.is_ordered() {
                buffer.end_at(next);
                self.is_ending.store(true, Relaxed);
            } else if has_panicked {
                self.is_stopped.store(true, Relaxed);
            }
            (buffer.has_results() && !self.has_results.swap(true, Relaxed)) || has_panicked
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
        } else if mapped >= len && len < MAX_BATCH && took < BATCH_TIME * 2 / 3 {
            self.batch_len.store((2 * len).min(MAX_BATCH), Relaxed);
        }
    }
}

enum Exit {
    /// The mapper has given way to other work, and still counts as active.
    Requeue,
    Done,
}
