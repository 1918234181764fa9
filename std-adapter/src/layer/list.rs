//! The jobs of one scope, or a pool's detached ones, and how workers come to run them.
//!
//! They are not in the pool's queues, so that a scope's owner can run its own and no others. Workers
//! learn of them as they do of forks: from a *request*, which is begun work with the jobs' priority and
//! group. While a job waits, a request is queued or its worker is about to look.

use std::any::Any;
use std::collections::VecDeque;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::abort;
use std::sync::Arc;
use std::time::Duration;

use super::fixed::{FixedPool, Thread as FixedThread};
use crate::contain::contain_panic;
use crate::observe::Span;
use crate::platform::Thread;
use crate::platform::checked::{self, Forker};
use crate::scheduler::{context, inbox, numbers, yield_point};
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, Ordering::Relaxed};
use crate::task::{Inline, Job};
use crate::{Instant, Panic, Spawner, WorkerId, fork};

/// How far from the newest job a worker looks for one that it spawned itself.
const LOOK_BACK: usize = 16;
/// A worker goes back to the pool after this many, so that other begun work has its turn.
const MOST_JOBS: u32 = 256;
/// The jobs that an empty list keeps memory for: 64 KiB.
const KEPT_JOBS: usize = 1024;
/// A job shorter than this costs more to move to another core than to run. A worker that has run one
/// while others use the list backs off for a moment.
const TINY: Duration = Duration::from_nanos(500);
const PAUSE: Duration = Duration::from_micros(10);

/// In which order a worker runs the jobs that it has spawned. It takes other threads' oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The newest first, which keeps a recursion's memory small.
    Lifo,
    /// The oldest first.
    Fifo,
}

pub(super) type Payload = Box<dyn Any + Send>;

/// What the jobs of one scope or broadcast share, or detached ones until their list is next empty.
pub(super) struct Batch {
    pub(super) spawner: Spawner,
    span: Option<Span>,
    forker: Forker,
    /// Whoever waits for the jobs. With none, their panics go to the pool's hook.
    owner: Option<Thread>,
}

impl Batch {
    pub(super) fn new(spawner: &Spawner, owner: Option<Thread>) -> Arc<Self> {
        let inherits = owner.is_some() && Span::may_exist();
        Arc::new(Self {
            spawner: spawner.clone(),
            span: inherits.then(Span::current).flatten(),
            forker: Forker::here(),
            owner,
        })
    }

    /// Calls `run`, numbered, with the priority of `spawner` and in its group.
    fn enter(&self, spawner: &Spawner, run: &mut dyn FnMut()) {
        let run = &mut || numbers::numbered(run);
        fork::as_part_of(spawner.origin(), self.span.as_ref(), run);
    }
}

#[derive(Default)]
pub(super) struct List {
    state: Mutex<State>,
    /// The owner has been unparked since it last looked. It lingers on this.
    has_news: AtomicBool,
}

#[derive(Default)]
struct State {
    /// Each with the worker that is to take it newest first.
    jobs: VecDeque<(Inline, Option<WorkerId>)>,
    /// The jobs that are running, or are in an inbox.
    out: usize,
    /// Counts pushes and pops, so that a worker can tell whether it is alone.
    changes: usize,
    is_requested: bool,
    /// Whether the owner waits for the end, and whether also for a job to run.
    is_awaited: bool,
    owner_helps: bool,
    batch: Option<Arc<Batch>>,
    panic: Option<Payload>,
}

impl State {
    fn pop(&mut self, me: Option<WorkerId>) -> Option<Inline> {
        let mut newest = self.jobs.iter().rev().take(LOOK_BACK);
        let own = newest.position(|it| it.1.is_some() && it.1 == me);
        let (job, _) = match own {
            Some(0) => self.jobs.pop_back(),
            Some(back) => self.jobs.remove(self.jobs.len() - 1 - back),
            None => self.jobs.pop_front(),
        }?;
        self.out += 1;
        self.changes = self.changes.wrapping_add(1);
        Some(job)
    }

    fn is_done(&self) -> bool {
        self.jobs.is_empty() && self.out == 0
    }

    /// Returns whether the caller must make the request.
    fn needs_request(&mut self) -> bool {
        !self.jobs.is_empty() && !mem::replace(&mut self.is_requested, true)
    }

    /// Returns whether the caller must tell the owner that the last job has ended.
    fn settle(&mut self, batch: &Batch) -> bool {
        if self.is_done() && batch.owner.is_none() {
            self.batch = None; // It refers to the pool, which refers to this list.
            self.jobs.shrink_to(KEPT_JOBS);
        }
        self.is_done() && mem::take(&mut self.is_awaited)
    }
}

impl List {
    pub(super) fn open(&self, batch: &Arc<Batch>) {
        (self.state).with(|it| it.batch = Some(Arc::clone(batch)));
    }

    /// Detached jobs share the batch of the first, and `spawner` is for that.
    #[inline]
    pub(super) fn push(self: &Arc<Self>, spawner: &Spawner, order: Order, job: Inline) {
        let me = context::with(|it| it.worker_of(&spawner.pool).map(|me| me.worker.id));
        let mut entry = Some((job, me.filter(|_| order == Order::Lifo)));
        let (needs_request, to_tell) = self.state.with(|state| {
            state.jobs.extend(entry.take());
            state.changes = state.changes.wrapping_add(1);
            let wakes = state.owner_helps && mem::take(&mut state.is_awaited);
            let needs_request = state.needs_request();
            let batch = (state.batch).get_or_insert_with(|| Batch::new(spawner, None));
            (needs_request, wakes.then(|| Arc::clone(batch)))
        });
        to_tell.iter().for_each(|batch| self.tell(batch));
        if needs_request {
            self.request(spawner);
        }
    }

    /// Has each built thread run the job at its index, outside any group. If they cannot be reached, any will.
    pub(super) fn send(self: &Arc<Self>, batch: &Arc<Batch>, jobs: impl Iterator<Item = Inline>) {
        let spawner = batch.spawner.outside_group();
        let pool = &spawner.pool;
        let Some(hold) = pool
            .hold_open()
            .filter(|_| pool.has_inboxes())
            .map(Arc::new)
        else {
            return jobs.for_each(|job| self.push(&batch.spawner, Order::Fifo, job));
        };
        let jobs = Vec::from_iter(jobs.map(|job| {
            let (list, batch) = (Arc::clone(self), Arc::clone(batch));
            let (spawner, hold) = (spawner.clone(), Arc::clone(&hold));
            Inline::new(Box::new(move || {
                let mut job = Some(job);
                batch.enter(&spawner, &mut || {
                    (job.take().into_iter()).for_each(|job| list.run(&batch, job));
                });
                if (list.state).with(|it| (it.out -= 1, it.settle(&batch)).1) {
                    list.tell(&batch);
                }
                drop(hold);
            }))
        }));
        self.state.with(|it| it.out += jobs.len());
        let is_owner = batch.owner == Some(pool.current_thread());
        pool.send_to_all(spawner.origin().rank, is_owner, jobs);
    }

    #[cold]
    fn request(self: &Arc<Self>, spawner: &Spawner) {
        let (pool, list) = (&spawner.pool, Arc::clone(self));
        // A pool does not close under a worker that has a permit, and that one will look before it sleeps.
        // An idle one may get here too, from a waker that it calls in the timer thread's place.
        let is_awake = context::with(|it| it.worker_of(pool)?.permit.get()).is_some();
        let hold = (!is_awake).then(|| pool.hold_open());
        if let Some(None) = hold {
            return self.request_elsewhere();
        }
        let request = Inline::new(move || (list.serve(), drop(hold)).0);
        let rank = spawner.origin().rank;
        pool.queue_begun(spawner.group.as_ref(), rank, Job::Inline(request));
    }

    /// The pool has closed, and the jobs must still run. They get one that lasts as long as they do.
    fn request_elsewhere(self: &Arc<Self>) {
        let (pool, threads) = FixedPool::new(1, None, None);
        for thread in threads {
            // To unwind would leave jobs behind that borrow from the caller's stack.
            FixedThread::spawn(None, None, || thread.run()).unwrap_or_else(|_| abort());
        }
        self.request(&pool.0);
    }

    /// A worker has come for a request.
    fn serve(self: &Arc<Self>) {
        let batch = self.state.with(|state| {
            state.is_requested &= !state.jobs.is_empty();
            state.batch.clone().filter(|_| state.is_requested)
        });
        let Some(batch) = batch else { return };
        context::with(|context| {
            let me = context.local.expect("a request is run by a worker");
            let elsewhere = (!Arc::ptr_eq(&me.pool, &batch.spawner.pool))
                .then(|| Spawner::new(Arc::clone(&me.pool)));
            let spawner = elsewhere.as_ref().unwrap_or(&batch.spawner);
            // One that is only passing the time in a wait or a yield has its own task to go back to.
            let most = context.frame.map_or(MOST_JOBS, |_| 1);
            batch.enter(spawner, &mut || {
                self.work(&batch, spawner, me.worker.id, most);
            });
        });
    }

    /// Runs jobs for the request that the caller has taken, `most` at most.
    fn work(self: &Arc<Self>, batch: &Arc<Batch>, spawner: &Spawner, me: WorkerId, most: u32) {
        let (pool, mut changes, mut len) = (&spawner.pool, None, 0);
        let (mut has_request, mut has_run, mut backs_off) = (true, false, false);
        for count in 0.. {
            let stays = count == 0 || (count < most && !pool.should_leave());
            let (job, has_company, needs_request, has_ended) = self.state.with(|state| {
                state.out -= usize::from(has_run);
                state.is_requested &= !has_request;
                let is_same = (state.batch.as_ref()).is_some_and(|it| Arc::ptr_eq(it, batch));
                let has_company = changes.is_some_and(|it| it != state.changes);
                // Only for a producer, or a worker that is running a job. Two that backed off for each
                // other would both crawl.
                backs_off &= state.out > 0 || state.jobs.len() > len;
                let takes = stays && is_same && !backs_off;
                let job = takes.then(|| state.pop(Some(me))).flatten();
                (changes, len) = (Some(state.changes), state.jobs.len());
                let has_ended = is_same && state.settle(batch);
                // One that backs off holds the request meanwhile, so that nobody else is woken.
                has_request = backs_off && stays && !mem::replace(&mut state.is_requested, true);
                (job, has_company, state.needs_request(), has_ended)
            });
            if needs_request {
                self.request(spawner);
            }
            if has_ended {
                self.tell(batch);
            }
            has_run = job.is_some();
            backs_off = match job {
                Some(job) => {
                    let start = has_company.then(|| pool.now());
                    self.run(batch, job);
                    start.is_some_and(|start| pool.now() - start < TINY)
                }
                None if backs_off && stays => (pool.os().pause(PAUSE), false).1,
                None => return,
            };
        }
    }

    #[inline]
    fn run(&self, batch: &Batch, job: Inline) {
        let run = || catch_unwind(AssertUnwindSafe(|| job.call()));
        if let Err(payload) = batch.forker.lend(run) {
            self.fail(batch, payload);
        }
    }

    /// Keeps the first panic for the owner.
    #[cold]
    pub(super) fn fail(&self, batch: &Batch, payload: Payload) {
        if batch.owner.is_some() {
            let mut payload = Some(payload);
            (self.state).with(|it| it.panic = it.panic.take().or_else(|| payload.take()));
            return contain_panic(|| drop(payload));
        }
        let (pool, panic) = (&batch.spawner.pool, Panic::from(payload));
        let has_hook = pool.has_panic_hook();
        checked::panic_caught(&panic);
        pool.report(panic);
        if !has_hook && !checked::is_in_run() {
            abort();
        }
    }

    fn tell(&self, batch: &Batch) {
        self.has_news.store(true, Relaxed);
        batch.owner.iter().for_each(Thread::unpark);
    }

    /// For the owner: returns when every job has ended, with the first panic. It runs them if it `helps`.
    pub(super) fn finish(&self, batch: &Batch, helps: bool) -> Option<Payload> {
        let (me, mut has_run) = (context::with(|it| Some(it.local?.worker.id)), false);
        loop {
            let next = self.state.with(|state| {
                state.out -= usize::from(has_run);
                let job = helps.then(|| state.pop(me)).flatten();
                let is_done = state.is_done();
                (state.is_awaited, state.owner_helps) = (job.is_none() && !is_done, helps);
                if is_done {
                    state.batch = None;
                    state.jobs.shrink_to(KEPT_JOBS);
                    return Err(state.panic.take());
                } else if state.is_awaited {
                    self.has_news.store(false, Relaxed);
                }
                Ok(job)
            });
            has_run = matches!(next, Ok(Some(_)));
            match next {
                Ok(Some(job)) => (yield_point(), self.run(batch, job)).1,
                Ok(None) => self.wait(batch, helps),
                Err(panic) => return panic,
            }
        }
    }

    /// Parks the owner until there is news, or runs something else in its place.
    fn wait(&self, batch: &Batch, helps: bool) {
        let (spawner, has_news) = (&batch.spawner, || self.has_news.load(Relaxed));
        let (pool, thread) = (&spawner.pool, batch.owner.as_ref().expect("it waits"));
        context::with(|context| {
            let fixed = context.local.map(|me| &me.pool).filter(|it| it.is_fixed());
            let has_work = || fixed.is_some_and(|own| own.has_begun_work(None));
            if inbox::read_inbox()
                || fixed.is_some_and(|own| own.help_begun(None))
                || pool.os().linger(&mut || has_news() || has_work())
            {
                return;
            }
            inbox::listening(|has_mail| {
                let _helping = fixed.map(|own| own.offer_help());
                // One that helps needs nobody in its place, who might take one of its outer forks and
                // then need its turn back.
                pool.without_permit(spawner.group.as_ref().filter(|_| !helps), || {
                    while !has_news() && !has_mail() && !has_work() {
                        thread.park_until(Instant::NEVER);
                    }
                });
            });
        });
    }
}
