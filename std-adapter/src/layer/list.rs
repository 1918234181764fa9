//! The jobs of one scope, and how workers come to run them.
//!
//! They are not in the pool's queues, so that the scope's owner can run its own and no others. Workers
//! learn of them as they do of forks: while a job waits, a *request* is queued, as begun work with the
//! scope's priority and group.

use std::any::Any;
use std::collections::VecDeque;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::job::{self, KEPT_JOBS, Order};
use crate::contain::contain_panic;
use crate::observe::Span;
use crate::platform::Thread;
use crate::platform::checked::Forker;
use crate::scheduler::inbox::{self, Takes};
use crate::scheduler::{context, yield_point};
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, Ordering::Relaxed};
use crate::task::Inline;
use crate::{Instant, Spawner, WorkerId};

/// How far from the newest job a worker looks for one that it spawned itself.
const LOOK_BACK: usize = 16;
/// A worker goes back to the pool after this many, so that other begun work has its turn.
const MAX_JOBS: u32 = 256;

pub(super) type Payload = Box<dyn Any + Send>;

/// The call that has opened a scope, and waits for its jobs.
pub(super) struct Owner {
    pub(super) spawner: Spawner,
    thread: Thread,
    span: Option<Span>,
    forker: Forker,
}

/// It serves one scope after another, since a request may outlive its scope.
#[derive(Default)]
pub(super) struct List {
    state: Mutex<State>,
    /// Set when the owner is unparked, and cleared before it waits. The owner spins on it first.
    is_notified: AtomicBool,
}

#[derive(Default)]
struct State {
    /// `None` between scopes.
    owner: Option<Arc<Owner>>,
    /// Each with the worker that is to take it newest first.
    jobs: VecDeque<(Inline, Option<WorkerId>)>,
    /// The jobs that are running, or are in an inbox.
    taken: usize,
    is_requested: bool,
    /// The owner is waiting, and must be woken when the last job ends.
    owner_waits: bool,
    /// The owner is a worker that may run the jobs itself, so a new one must wake it too.
    owner_helps: bool,
    panic: Option<Payload>,
}

impl State {
    fn pop(&mut self, me: Option<WorkerId>) -> Option<Inline> {
        let mut newest = self.jobs.iter().rev().take(LOOK_BACK);
        let own = newest.position(|(_, spawner)| spawner.is_some() && *spawner == me);
        let (job, _) = match own {
            Some(back) => self.jobs.remove(self.jobs.len() - 1 - back),
            None => self.jobs.pop_front(),
        }?;
        self.taken += 1;
        Some(job)
    }

    fn is_done(&self) -> bool {
        self.jobs.is_empty() && self.taken == 0
    }

    /// Returns whether the caller must queue the request.
    fn needs_request(&mut self) -> bool {
        !self.jobs.is_empty() && !mem::replace(&mut self.is_requested, true)
    }
}

impl List {
    /// Makes the caller its owner, until it has called [`finish`](Self::finish).
    pub(super) fn open(&self, spawner: &Spawner) -> Arc<Owner> {
        let owner = Arc::new(Owner {
            spawner: spawner.clone(),
            thread: spawner.pool.current_thread(),
            span: Span::current(),
            forker: Forker::here(),
        });
        (self.state).with(|state| state.owner = Some(Arc::clone(&owner)));
        owner
    }

    #[inline]
    pub(super) fn push(self: &Arc<Self>, owner: &Owner, order: Order, job: Inline) {
        let me = owner
            .spawner
            .pool
            .worker_id()
            .filter(|_| order == Order::Lifo);
        let (needs_request, wakes_owner) = self.state.with(|state| {
            state.jobs.push_back((job, me));
            let wakes_owner = state.owner_helps && mem::take(&mut state.owner_waits);
            (state.needs_request(), wakes_owner)
        });
        if wakes_owner {
            self.wake(owner);
        }
        if needs_request {
            self.request(&owner.spawner);
        }
    }

    /// As [`job::broadcast`].
    pub(super) fn broadcast(
        self: &Arc<Self>,
        owner: &Arc<Owner>,
        jobs: impl ExactSizeIterator<Item = Inline>,
    ) {
        self.state.with(|state| state.taken += jobs.len());
        let will_wait = owner.thread == owner.spawner.pool.current_thread();
        job::broadcast(&owner.spawner, will_wait, jobs, |spawner, job| {
            let (list, owner) = (Arc::clone(self), Arc::clone(owner));
            move || {
                let run = |_: &Spawner| list.run_from(&owner, job, || false);
                job::enter(&spawner, owner.span.as_ref(), run);
            }
        });
    }

    #[cold]
    fn request(self: &Arc<Self>, spawner: &Spawner) {
        let list = Arc::clone(self);
        job::queue(spawner, move || list.serve());
    }

    /// A worker has come for the request.
    fn serve(self: &Arc<Self>) {
        let Some(owner) = self.state.with(|state| {
            state.is_requested = !state.jobs.is_empty();
            state.owner.clone().filter(|_| state.is_requested)
        }) else {
            return;
        };
        // A worker that is inside a wait or a yield has a task to return to, so it runs only one job.
        let max_jobs = context::with(|context| context.frame.map_or(MAX_JOBS, |_| 1));
        job::enter(&owner.spawner, owner.span.as_ref(), |spawner| {
            let me = spawner.pool.worker_id();
            let (first, needs_request) = self.state.with(|state| {
                state.is_requested = false;
                // The scope may have ended meanwhile, and another begun.
                let is_same = matches!(&state.owner, Some(now) if Arc::ptr_eq(now, &owner));
                (is_same.then(|| state.pop(me)), state.needs_request())
            });
            if needs_request {
                self.request(spawner);
            }
            if let Some(first) = first.flatten() {
                let mut more = 1..max_jobs;
                let should_continue = || more.next().is_some() && !spawner.pool.should_leave();
                self.run_from(&owner, first, should_continue);
            }
        });
    }

    /// Runs a job that has been taken, and then more for as long as `should_continue` says so.
    fn run_from(&self, owner: &Owner, first: Inline, mut should_continue: impl FnMut() -> bool) {
        let me = context::with(|context| Some(context.local?.worker.id));
        let (mut next, mut wakes_owner) = (Some(first), false);
        while let Some(job) = next {
            let run = || catch_unwind(AssertUnwindSafe(|| job.call()));
            if let Err(payload) = owner.forker.run_fork(run) {
                self.fail(payload);
            }
            let takes_next = should_continue();
            next = self.state.with(|state| {
                state.taken -= 1;
                wakes_owner = state.is_done() && mem::take(&mut state.owner_waits);
                if takes_next { state.pop(me) } else { None }
            });
        }
        if wakes_owner {
            self.wake(owner);
        }
    }

    /// Keeps the first panic for the owner.
    #[cold]
    pub(super) fn fail(&self, payload: Payload) {
        let later = self.state.with(|state| match state.panic {
            Some(_) => Some(payload),
            None => state.panic.replace(payload),
        });
        contain_panic(|| drop(later));
    }

    fn wake(&self, owner: &Owner) {
        self.is_notified.store(true, Relaxed);
        owner.thread.unpark();
    }

    /// For the owner: returns when every job has ended, with the first panic. It runs them if it may.
    pub(super) fn finish(&self, owner: &Owner) -> Option<Payload> {
        enum Step {
            Run(Inline),
            Wait,
            Return(Option<Payload>),
        }

        let (me, helps) = (
            owner.spawner.pool.worker_id(),
            owner.spawner.is_callers_group(),
        );
        loop {
            let step = self.state.with(|state| {
                state.owner_waits = false;
                if helps && let Some(job) = state.pop(me) {
                    Step::Run(job)
                } else if state.is_done() {
                    state.owner = None;
                    state.jobs.shrink_to(KEPT_JOBS);
                    Step::Return(state.panic.take())
                } else {
                    (state.owner_waits, state.owner_helps) = (true, helps);
                    self.is_notified.store(false, Relaxed);
                    Step::Wait
                }
            });
            match step {
                Step::Run(job) => self.run_from(owner, job, || {
                    yield_point();
                    true
                }),
                Step::Wait => self.wait(owner, helps),
                Step::Return(panic) => return panic,
            }
        }
    }

    /// Parks the owner until it is notified, unless it can run other work meanwhile.
    fn wait(&self, owner: &Owner, helps: bool) {
        let (pool, is_notified) = (&owner.spawner.pool, || self.is_notified.load(Relaxed));
        context::with(|context| {
            let own_pool = context.local.map(|me| &me.pool);
            let fixed = own_pool.filter(|own| own.is_fixed());
            let has_work = || fixed.is_some_and(|own| own.has_begun_work(None));
            if inbox::read()
                || fixed.is_some_and(|own| own.help_begun(None))
                || pool.os().linger(&mut || is_notified() || has_work())
            {
                return;
            }
            // An owner that runs the jobs itself keeps its turn under the group's cap. A thread that
            // borrowed the turn might steal one of the owner's outer forks, and then the owner would
            // need the turn back.
            let lend_to = (owner.spawner.group.as_ref()).filter(|_| !helps);
            let takes = fixed.map_or(Takes::Inbox, |_| Takes::InboxAndBegunWork);
            inbox::listening(takes, |has_job| {
                pool.without_permit(lend_to, || {
                    while !is_notified() && !has_job() && !has_work() {
                        owner.thread.park_until(Instant::NEVER);
                    }
                });
            });
        });
    }
}
