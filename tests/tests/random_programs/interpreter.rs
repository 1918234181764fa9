//! Runs a program, and tells the referee what happens.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::iter;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use millpond::mock::{self, MockPlatform};
use millpond::{
    CancelSource, Group, Panic, PipelineError, RejectReason, Spawner, TaskError, TaskOptions,
    TaskSet, Timer, WorkerId, this_worker,
};
use millpond_tests::{AnyHandle, block_on, yield_now};

use crate::pools::{Pool, with_pool};
use crate::program::{Call, Id, Op, Place, Program, SOURCES, Setting, Split};
use crate::referee::{Doing, Referee, Wait};

pub fn run(mock: &MockPlatform, program: Arc<Program>, referee: Arc<Mutex<Referee>>) {
    let pool = Pool::build(mock, &program);
    let sources = iter::successors(Some(CancelSource::new()), |parent| Some(parent.child()));
    let stage = Arc::new(Stage {
        mock: mock.clone(),
        groups: pool.build_groups(&program),
        sources: sources.take(SOURCES).collect(),
        lock: mock::sync::Mutex::new(()),
        settings: mock::sync::Mutex::new(()),
        pool,
        program,
        referee,
    });
    let clients = Vec::from_iter(stage.program.clients().map(|id| {
        let stage = Arc::clone(&stage);
        mock.spawn_thread(move || {
            let mut held = Held::default();
            block_on(&stage.mock, stage.body(id, &mut held));
            held.handles
        })
    }));
    let handles = Vec::from_iter(clients.into_iter().flat_map(|client| client.join()));
    stage.control(0, &Op::Shutdown);
    for (id, handle) in handles {
        stage.report(id, handle.join());
    }

    let groups = stage.groups.iter().enumerate();
    let groups = groups.filter_map(|(index, it)| Some((Some(index), it.as_ref()?.metrics())));
    let whole = with_pool!(stage.pool, pool => pool.metrics());
    let metrics = Vec::from_iter(groups.chain([(None, whole)]));
    stage.referee().close(&metrics);
    let stage = Arc::into_inner(stage).expect("a closure or a panic was never dropped");
    stage.pool.dispose();
}

struct Stage {
    mock: MockPlatform,
    program: Arc<Program>,
    pool: Pool,
    groups: Vec<Option<Group<MockPlatform>>>,
    sources: Vec<CancelSource>,
    lock: mock::sync::Mutex<()>,
    /// Held to change a setting, so that the referee knows which change came last.
    settings: mock::sync::Mutex<()>,
    /// Never held across a switch of threads.
    referee: Arc<Mutex<Referee>>,
}

/// What a body has been given for the tasks that it started.
#[derive(Default)]
struct Held {
    handles: BTreeMap<Id, AnyHandle>,
    timers: BTreeMap<Id, Timer>,
}

impl Stage {
    fn referee(&self) -> MutexGuard<'_, Referee> {
        let mut referee = self.referee.lock().unwrap();
        referee.advance(self.mock.elapsed());
        referee
    }

    fn spawner(&self, place: Place) -> Spawner<MockPlatform> {
        self.pool.spawner(&self.program, &self.groups, place)
    }

    fn group(&self, index: usize) -> &Group<MockPlatform> {
        self.groups[index].as_ref().unwrap()
    }

    fn options(&self, id: Id) -> TaskOptions {
        let task = &self.program.tasks[id];
        let mut options = TaskOptions::from(task.priority).allow_after_stop(task.allow_after_stop);
        if let Some(pin) = task.pin {
            options = options.affinity(WorkerId::from_index(pin));
        }
        if let Some(deadline) = task.deadline {
            options = options.deadline_in(deadline);
        }
        if let Some(budget) = task.budget {
            options = options.run_budget(budget);
        }
        if let Some(source) = task.token {
            options = options.cancel_token(self.sources[source].token());
        }
        options
    }

    /// Tells the referee that a run or a poll of task `id` begins on this thread.
    fn enter(&self, id: Id) {
        let worker = match self.pool {
            Pool::Static(pool, _) => pool.current_worker(),
            _ => this_worker::id(),
        };
        self.referee().enter(id, worker.map(WorkerId::index));
    }

    fn run_closure(self: &Arc<Self>, id: Id) {
        self.enter(id);
        let ended = self.body(id, &mut Held::default()).now_or_never();
        ended.expect("a closure awaits nothing");
    }

    async fn body(self: &Arc<Self>, id: Id, held: &mut Held) {
        let task = &self.program.tasks[id];
        if self.referee().runs(id) == 0 {
            self.steps(id, &task.body, held).await;
        }
        self.referee().finish(id);
        if task.panics {
            // Unlike `panic!`, this prints nothing.
            resume_unwind(Box::new(Payload(Arc::clone(self), id)));
        }
    }

    fn steps<'a>(
        self: &'a Arc<Self>,
        me: Id,
        ops: &'a [Op],
        held: &'a mut Held,
    ) -> futures::future::BoxFuture<'a, ()> {
        Box::pin(async move {
            for op in ops {
                self.referee().note(me, op);
                self.step(me, op, held).await;
                self.referee().set_doing(me, Doing::Computing);
            }
        })
    }

    async fn step(self: &Arc<Self>, me: Id, op: &Op, held: &mut Held) {
        let wait_for = |ids: &[Id], wait| self.referee().wait(me, ids, wait);
        match *op {
            Op::Work(time) => self.mock.sleep(time),
            Op::Sleep(Duration::ZERO) => yield_now().await,
            Op::Sleep(time) => {
                let until = self.mock.elapsed() + time;
                self.referee().set_doing(me, Doing::Sleeping(until));
                let slept = self.spawner(None).sleep(time).await;
                self.referee().wake(me, until, slept.is_ok());
            }
            Op::Checkpoint => {
                let from = self.referee().set_doing(me, Doing::Yielding);
                let result = millpond::checkpoint();
                self.referee().pass_checkpoint(me, from, result.is_ok());
            }
            Op::Blocking(ref ops) => {
                self.referee().block(me, true);
                millpond::blocking(|| self.steps(me, ops, held).now_or_never().unwrap());
                self.referee().block(me, false);
            }
            Op::Locked(ref ops) => {
                let _guard = self.lock.lock().unwrap();
                self.steps(me, ops, held).now_or_never().unwrap();
            }
            Op::Start(id) if self.program.tasks[id].call == Call::WhenReady => {
                let (spawner, job) = (self.spawner(self.program.tasks[id].place), self.job(me, id));
                let room = spawner.submit_when_ready(self.options(id), job.into_closure());
                let handle = room.await;
                self.referee().end_call(id, handle.reject_reason());
                held.handles.insert(id, AnyHandle::Hosted(handle));
            }
            Op::Start(id) => self.start(self.job(me, id), held),
            Op::Join(id) | Op::Await(id) => {
                if let Some(handle) = held.handles.remove(&id) {
                    wait_for(&[id], Wait::Join);
                    let awaits = *op == Op::Await(id);
                    self.report(id, if awaits { handle.await } else { handle.join() });
                }
            }
            Op::WaitTimeout(id, limit) => {
                if let Some(handle) = held.handles.get(&id) {
                    let until = self.mock.elapsed() + limit;
                    wait_for(&[id], Wait::Until(until));
                    let is_finished = handle.wait_timeout(limit);
                    self.referee().end_timed_wait(id, until, is_finished);
                }
            }
            Op::Cancel(id) => {
                self.referee().begin_control(op);
                let timer = held.timers.get(&id).map(Timer::cancel);
                if let Some(ended) = timer.or_else(|| held.handles.get(&id).map(AnyHandle::cancel))
                {
                    self.referee().end_cancel(id, ended);
                }
            }
            Op::Gather(ref ids, awaits) => {
                let (mut set, mut members) = (TaskSet::default(), BTreeMap::new());
                for &id in ids {
                    if let Some(AnyHandle::Hosted(handle)) = held.handles.remove(&id) {
                        members.insert(set.push(handle), id);
                    }
                }
                while !members.is_empty() {
                    wait_for(&Vec::from_iter(members.values().copied()), Wait::Next);
                    let next = if awaits {
                        set.next().await
                    } else {
                        set.wait_next()
                    };
                    let (index, result) = next.expect("the set lost a member");
                    self.report(members.remove(&index).unwrap(), result);
                }
            }
            Op::Scope(ref ids, cancels) => self.scope(me, ids, cancels),
            Op::Split(split, ref parts) => self.split(me, split, parts),
            _ => self.control(me, op),
        }
    }

    fn job(self: &Arc<Self>, parent: Id, id: Id) -> Job {
        self.referee().begin_call(parent, id);
        Job(Arc::clone(self), id)
    }

    fn start(&self, job: Job, held: &mut Held) {
        let id = job.1;
        let (task, options) = (&self.program.tasks[id], self.options(id));
        let spawner = || self.spawner(task.place);
        macro_rules! on_either {
            ($it:ident => $call:expr) => {
                match self.pool {
                    Pool::Static($it, _) => $call,
                    _ => {
                        let $it = spawner();
                        $call
                    }
                }
            };
        }
        let mut keep_timer = |timer: Option<Timer>| {
            held.timers.extend(timer.map(|timer| (id, timer)));
            (!held.timers.contains_key(&id)).then_some(RejectReason::Stopped)
        };
        let refusal = match (task.call, &self.pool) {
            (Call::Post, _) => {
                on_either!(it => it.post_with(options, job.into_closure()).err().map(|no| no.reason()))
            }
            (Call::TryPost, _) => {
                on_either!(it => it.try_post(options, job.into_closure()).err().map(|no| no.reason()))
            }
            (Call::After(delay), _) => {
                keep_timer(on_either!(it => it.post_after(delay, job.into_closure()).ok()))
            }
            (Call::Every(period), _) => {
                keep_timer(on_either!(it => it.post_every(period, job.into_closure()).ok()))
            }
            (_, Pool::Static(pool, slots)) => {
                let handle = pool
                    .submit_with(options, &slots[id], job.into_closure())
                    .ok()
                    .unwrap();
                let refusal = handle.reject_reason();
                held.handles.insert(id, AnyHandle::Static(handle));
                refusal
            }
            (call, _) => {
                let handle = match call {
                    Call::Future => spawner().with(options).spawn_future(job.into_future()),
                    _ => spawner().submit_with(options, job.into_closure()),
                };
                let refusal = handle.reject_reason();
                held.handles.insert(id, AnyHandle::Hosted(handle));
                refusal
            }
        };
        self.referee().end_call(id, refusal);
    }

    fn scope(self: &Arc<Self>, me: Id, ids: &[Id], cancels: bool) {
        let result = self
            .spawner(self.program.tasks[ids[0]].place)
            .scope(|scope| {
                for &id in ids {
                    let job = self.job(me, id);
                    scope.spawn_with(self.options(id), job.into_closure());
                    self.referee().end_call(id, None);
                }
                if cancels {
                    for &id in ids {
                        self.referee().begin_control(&Op::Cancel(id));
                    }
                    scope.cancel();
                }
                self.referee().wait(me, ids, Wait::Scope);
            });
        self.report_all(ids, result, cancels);
    }

    fn split(self: &Arc<Self>, me: Id, split: Split, parts: &[Id]) {
        let spawner = self.spawner(self.program.tasks[parts[0]].place);
        let spawner = spawner.with(self.options(parts[0]));
        for &id in parts {
            self.referee().begin_call(me, id);
        }
        self.referee().wait(me, parts, Wait::Split);
        let run = |index: usize| self.run_closure(parts[index]);
        let result = match split {
            Split::Fork | Split::Join => {
                let forked = catch_unwind(AssertUnwindSafe(|| match split {
                    Split::Fork => millpond::join(|| run(0), || run(1)),
                    _ => spawner.join(|| run(0), || run(1)),
                }));
                let mut tasks = parts.iter().map(|&id| &self.program.tasks[id]);
                assert_eq!(forked.is_err(), tasks.any(|it| it.panics), "a fork's panic");
                return self.referee().end_fork(parts);
            }
            Split::Loop => spawner.parallel_for(0..parts.len(), run),
            Split::Pipeline => {
                let mut sunk = Vec::new();
                let map = |index| {
                    run(index);
                    index
                };
                let sink = |index| {
                    sunk.push(index);
                    Ok::<_, ()>(())
                };
                let result = spawner.pipeline(0..parts.len()).window(3).run(map, sink);
                self.referee().end_pipeline(parts, &sunk, result.is_ok());
                result.map_err(|error| match error {
                    PipelineError::Task(error) => error,
                    _ => unreachable!("the sink never fails"),
                })
            }
        };
        self.report_all(parts, result, false);
    }

    /// Takes a step that acts on the whole pool, or on a whole group.
    fn control(&self, me: Id, op: &Op) {
        let _in_turn = matches!(op, Op::Set(..)).then(|| self.settings.lock().unwrap());
        let (pool, from) = (&self.pool, self.referee().begin_control(op));
        let mut succeeded = true;
        match *op {
            Op::CancelSource(index) => self.sources[index].cancel(),
            Op::CancelAll(None) => _ = with_pool!(pool, it => it.cancel_all()),
            Op::CancelAll(Some(group)) => _ = self.group(group).cancel_all(),
            Op::Clear => _ = with_pool!(pool, Thread | Static, it => it.clear()),
            Op::Set(Setting::Threads, count) => {
                succeeded =
                    with_pool!(pool, Thread | Cpu, it => it.set_thread_count(count).is_ok());
            }
            Op::Set(Setting::Cap(group), cap) => self.group(group).set_max_running(cap),
            Op::Set(Setting::Bound(Some(group)), size) => {
                self.group(group).set_max_queue_size(size)
            }
            Op::Set(Setting::Bound(None), size) => {
                for id in (0..self.program.setup.workers).map(WorkerId::from_index) {
                    with_pool!(pool, Thread | Static, it => it.worker(id).unwrap().set_max_queue_size(size));
                }
            }
            Op::WaitIdle(None) => with_pool!(pool, it => it.wait_idle().unwrap()),
            Op::WaitIdle(Some(group)) => self.group(group).wait_idle().unwrap(),
            Op::Stop => with_pool!(pool, it => it.stop()),
            Op::Shutdown => with_pool!(pool, it => it.shutdown()),
            Op::ShutdownTimeout(limit) => {
                succeeded = with_pool!(pool, it => it.shutdown_timeout(limit).is_ok());
            }
            _ => unreachable!("{op:?} acts on one task"),
        }
        self.referee().end_control(me, op, from, succeeded);
    }

    fn report(&self, id: Id, result: Result<(), TaskError>) {
        self.referee().report(id, &result);
        if let Err(TaskError::Panicked(panic)) = result {
            on_panic(panic);
        }
    }

    fn report_all(&self, ids: &[Id], result: Result<(), TaskError>, was_cancelled: bool) {
        self.referee().report_all(ids, &result, was_cancelled);
        if let Err(TaskError::Panicked(panic)) = result {
            on_panic(panic);
        }
    }
}

/// What a task's closure or future captures.
struct Job(Arc<Stage>, Id);

impl Job {
    fn into_closure(self) -> impl Fn() + Send {
        move || self.run()
    }

    fn run(&self) {
        self.0.run_closure(self.1);
    }

    async fn into_future(self) {
        let (stage, id, mut held) = (&self.0, self.1, Held::default());
        let mut body = pin!(stage.body(id, &mut held));
        poll_fn(|context| {
            stage.enter(id);
            let poll = body.as_mut().poll(context);
            if poll.is_pending() {
                stage.referee().suspend(id);
            }
            poll
        })
        .await;
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let (stage, id) = (&self.0, self.1);
        // These would deadlock, or fail the run, under one of the pool's locks.
        if id % 4 == 0 {
            stage.mock.sleep(Duration::ZERO);
            with_pool!(stage.pool, pool => _ = pool.metrics());
        }
        stage.referee().drop_closure(id);
    }
}

/// What a task panics with.
struct Payload(Arc<Stage>, Id);

/// Takes a panic, from the pool's hook or from whoever read it.
pub fn on_panic(panic: Panic) {
    let payload = panic.into_payload().downcast();
    let Payload(stage, id) = *payload.expect("a task panicked that was not meant to");
    stage.referee().deliver_panic(id);
}
