//! Timed work: `post_after` and `post_every`.
//!
//! It waits in the timer. Each time that it falls due, a task is queued to run it: in its group, past
//! the bound, or else in the pool's queue of due work.

use std::sync::{Arc, Weak};
use std::task::Wake;
use std::time::Duration;

use millpond_core::internal::{CancelTimer, Counter, Options, timer};

use super::{Home, Scheduler, WakeupKey};
use crate::contain::{contain_panic, on_drop};
use crate::group::Node;
use crate::observe::{Observation, Submission};
use crate::sync::Mutex;
use crate::task::{Job, Once, Outcome, Stamp, Task, Terms};
use crate::{CancelToken, Instant, TaskStatus, Timer};

pub(crate) struct Timed {
    pool: Weak<Scheduler>,
    period: Option<Duration>,
    token: Option<CancelToken>,
    /// `None` once it is over.
    state: Mutex<Option<State>>,
}

/// Dropping it runs user code.
struct State {
    /// `None` while it runs.
    closure: Option<Box<dyn FnMut() + Send>>,
    observation: Option<Arc<Observation>>,
    label: Option<&'static str>,
    group: Option<Arc<Node>>,
    due: Instant,
    stage: Stage,
}

enum Stage {
    InTimer(WakeupKey),
    /// On its way from the timer to a queue.
    Due,
    Queued(Task),
}

impl Timed {
    /// `None`, and `closure` is not called, if the pool is stopped.
    pub(crate) fn schedule(
        pool: &Arc<Scheduler>,
        group: Option<&Arc<Node>>,
        options: Options,
        delay: Duration,
        period: Option<Duration>,
        closure: &mut dyn FnMut() -> Box<dyn FnMut() + Send>,
    ) -> Option<Timer> {
        pool.home.expect_caller();
        let node = group.unwrap_or(&pool.root);
        let mut observation = Observation::if_needed(node, options.label).map(Arc::new);
        let due = pool.now() + delay;
        let this = Arc::new(Self {
            pool: Arc::downgrade(pool),
            period,
            token: options.token,
            state: Mutex::default(),
        });
        let is_set = this.state.with(|state| {
            let key = this.set(pool, due)?;
            *state = Some(State {
                closure: Some(closure()),
                observation: observation.take(),
                label: options.label,
                group: group.cloned(),
                due,
                stage: Stage::InTimer(key),
            });
            Some(())
        });
        if is_set.is_none() {
            count_unqueued(pool, group, Outcome::Stopped);
            return None;
        }
        pool.expect_wakeup(due);
        Some(timer(this))
    }

    /// Puts it in the timer, unless the pool is stopped.
    fn set(self: &Arc<Self>, pool: &Scheduler, due: Instant) -> Option<WakeupKey> {
        (!pool.is_stopped()).then(|| pool.timer.work.set(due, Arc::clone(self).into()))?
    }

    /// The body of the task. Whether it is called or only dropped, the work then ends or is set again.
    fn body(self: Arc<Self>) -> impl FnOnce() + Send {
        let this = Arc::clone(&self);
        let sequel = on_drop(move || this.carry_on());
        move || {
            let _sequel = sequel;
            let closure = self.state.with(|state| state.as_mut()?.closure.take());
            let closure = std::cell::RefCell::new(closure);
            let _put_back = on_drop(|| {
                self.state
                    .with(|state| state.as_mut().map(|state| state.closure = closure.take()));
            });
            if let Some(run) = &mut *closure.borrow_mut() {
                run();
            }
        }
    }

    fn carry_on(self: Arc<Self>) {
        let Some(pool) = self.pool.upgrade() else {
            return;
        };
        let is_cancelled = || self.token.as_ref().is_some_and(CancelToken::is_cancelled);
        let period = self.period.filter(|_| !is_cancelled());
        let now = period.map(|_| pool.now());
        let mut guard = self.state.lock();
        if let (Some(state), Some(period), Some(now)) = (guard.as_mut(), period, now) {
            // The rate is fixed, and the ticks that have been missed are skipped.
            let late = (now - state.due).as_nanos() % period.as_nanos();
            let due = (now - Duration::from_nanos(late as u64)) + period;
            if let Some(key) = self.set(&pool, due) {
                (state.stage, state.due) = (Stage::InTimer(key), due);
                drop(guard);
                return pool.expect_wakeup(due);
            }
        }
        let state = guard.take();
        drop(guard);
        if let Some(state) = state {
            state.abandon(&pool, period.is_none());
        }
    }
}

impl CancelTimer for Timed {
    fn cancel_timer(&self, _: u64) -> bool {
        let Some(pool) = self.pool.upgrade() else {
            return false;
        };
        let group = self.state.with(|state| state.as_ref()?.group.clone());
        let (group, _ending) = (group.as_ref(), pool.begin_ending(group.as_ref()));
        let mut doomed = None;
        let ends = |state: &mut State| {
            // A queued run is raced for through its task, which then counts as the cancellation.
            if let Stage::Queued(task) = &state.stage
                && pool.doom(task, Home::of(task, group), Outcome::Cancelled, true)
            {
                return doomed.replace(task.clone()).is_none();
            }
            match state.stage {
                Stage::InTimer(_) | Stage::Due => !pool.timer.work.rule_out(state.due),
                Stage::Queued(_) => self.period.is_some() && !pool.is_stopped(),
            }
        };
        let Some(state) = self.state.with(|state| state.take_if(ends)) else {
            return false;
        };
        let has_task = doomed.is_some() || matches!(state.stage, Stage::Due);
        state.abandon(&pool, has_task);
        if let Some(task) = doomed {
            pool.made_room(Home::of(&task, group));
            pool.end_if_dead(&task, group);
        }
        true
    }
}

impl State {
    /// Drops work that will not run again. Unless a task stands for it, it counts as one cancelled submission.
    fn abandon(self, pool: &Scheduler, has_task: bool) {
        if let Stage::InTimer(key) = self.stage {
            pool.timer.work.cancel(key);
        }
        contain_panic(|| drop(self.closure));
        contain_panic(|| drop(self.observation));
        if !has_task {
            let (label, group) = (self.label, self.group.as_ref());
            if let Some(monitor) = &pool.monitor {
                let submission = Submission {
                    stamp: Stamp::NONE,
                    label,
                    group,
                };
                monitor.never_ran(pool, &submission, TaskStatus::Cancelled);
            }
            count_unqueued(pool, group, Outcome::Cancelled);
        }
    }
}

/// Counts work that has ended with no task to stand for it.
fn count_unqueued(pool: &Scheduler, group: Option<&Arc<Node>>, outcome: Outcome) {
    pool.count(None, group, Counter::Unqueued, 1);
    pool.count(None, group, outcome, 1);
}

/// It has fallen due, or a stop has ruled it out.
impl Wake for Timed {
    fn wake(self: Arc<Self>) {
        let Some(pool) = self.pool.upgrade() else {
            return;
        };
        let mut guard = self.state.lock();
        if let Some(late) = guard.take_if(|state| pool.timer.work.rule_out(state.due)) {
            drop(guard);
            return late.abandon(&pool, false);
        }
        let Some(state) = guard.as_mut() else { return };
        state.stage = Stage::Due;
        let (group, label) = (state.group.clone(), state.label);
        let observation = state.observation.clone();
        drop(guard);
        let has_terms = observation.is_some() || self.token.is_some() || pool.monitor.is_some();
        let terms = has_terms.then(|| {
            let terms = Terms {
                token: self.token.clone(),
                ..Terms::new(Stamp::NONE, label)
            };
            terms.observed_by(observation.map(Arc::unwrap_or_clone))
        });
        let mut body = Some(Once::new(Arc::clone(&self).body()));
        pool.queue_due(group.as_ref(), terms, &mut |request| {
            let body = body.take().expect("a job is made once");
            let task = Task::detached(&pool.depot, request.take_parts(), body);
            self.state.with(|state| match state {
                Some(state) => state.stage = Stage::Queued(task.clone()),
                None => _ = task.request_cancel(),
            });
            Job::Task(task)
        });
    }
}
