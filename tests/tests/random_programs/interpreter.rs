//! Runs a program, and writes down what happens.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Poll, Waker};
use std::time::Duration;

use millpond::mock::MockPlatform;
use millpond::{Panic, RejectReason, TaskContext, TaskError, Timer};
use millpond_tests::{block_on, poll_with};

use crate::journal::{Execution, Journal, Moment, Record, ScopeRecord, Span, Step};
use crate::outcomes::Ending;
use crate::pools::{self, Handle, Pool};
use crate::program::{Body, Call, LONGEST, Op, Polling, Program, SLOW_RUNS};

type Handles = BTreeMap<usize, Box<dyn Handle>>;

thread_local! {
    /// How many tasks this thread is inside.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// The tasks that this thread is in the middle of handing in.
    static HANDING_IN: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

pub fn run(mock: &MockPlatform, program: &Program) -> Journal {
    let stage = Arc::new(Stage {
        mock: mock.clone(),
        program: program.clone(),
        pool: pools::build(mock, program),
        timers: Mutex::default(),
        journal: Mutex::new(Journal::new(program)),
    });
    let others = Vec::from_iter((1..program.clients.len()).map(|client| {
        let stage = Arc::clone(&stage);
        mock.spawn_thread(move || stage.client(client))
    }));
    let mut handles = stage.client(0);
    handles.extend(others.into_iter().flat_map(|client| client.join()));

    if program.waits_idle && !program.timers.is_empty() {
        // `wait_idle` does not wait for timed work, which could move the counters afterwards.
        for timer in 0..program.timers.len() {
            stage.step(Op::CancelTimer { timer }, &mut handles);
        }
        stage.step(Op::Sleep(LONGEST + Duration::from_secs(1)), &mut handles);
    }
    let endgame = [Op::WaitIdle, Op::Shutdown];
    for &op in &endgame[usize::from(!program.waits_idle)..] {
        stage.step(op, &mut handles);
        let metrics = stage.pool.metrics();
        stage.journal().metrics.push(metrics);
    }
    while let Some((&id, handle)) = handles.first_key_value() {
        assert!(handle.is_finished(), "task {id} never resolved");
        stage.step(Op::Join(id), &mut handles);
    }

    let stage = Arc::into_inner(stage).expect("a closure or a panic was never dropped");
    drop(stage.timers);
    stage.pool.dispose();
    stage.journal.into_inner().unwrap()
}

struct Stage {
    mock: MockPlatform,
    program: Program,
    pool: Box<dyn Pool>,
    /// Neither lock is ever held across a switch of threads.
    timers: Mutex<BTreeMap<usize, Timer>>,
    journal: Mutex<Journal>,
}

impl Stage {
    fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap()
    }

    fn record(&self, id: usize, change: impl FnOnce(&mut Record)) {
        change(&mut self.journal().tasks[id]);
    }

    fn moment(&self) -> Moment {
        let mut journal = self.journal();
        journal.ticks += 1;
        Moment {
            tick: journal.ticks,
            time: self.mock.elapsed(),
        }
    }

    fn since(&self, from: Moment) -> Span {
        let to = self.moment();
        Span { from, to }
    }

    fn client(self: &Arc<Self>, client: usize) -> Handles {
        let mut handles = Handles::new();
        for &op in &self.program.clients[client] {
            self.step(op, &mut handles);
        }
        handles
    }

    fn step(self: &Arc<Self>, op: Op, handles: &mut Handles) {
        let (pool, from) = (&self.pool, self.moment());
        let mut succeeded = true;
        match op {
            Op::HandIn(id) => return handles.extend(self.hand_in(id).map(|handle| (id, handle))),
            Op::Join(id) => self.report(id, handles.remove(&id).unwrap().join()),
            Op::Await(id) => self.report(id, block_on(&self.mock, handles.remove(&id).unwrap())),
            Op::WaitTimeout(id, limit) => succeeded = handles[&id].wait_timeout(limit),
            Op::Cancel(id) => succeeded = handles[&id].cancel(),
            Op::Detach(id) => drop(handles.remove(&id)),
            Op::Schedule { timer } => self.schedule(timer),
            Op::CancelTimer { timer } => {
                let timer = self.timers.lock().unwrap().get(&timer).cloned();
                succeeded = timer.is_some_and(|timer| timer.cancel());
            }
            Op::Scope { scope } => self.scope(scope),
            Op::CancelScope { .. } => unreachable!("only a scope's body can cancel it"),
            Op::Metrics => _ = pool.metrics(),
            Op::CancelToken => pool.cancel_token(),
            Op::Clear => pool.clear(),
            Op::CancelAll => pool.cancel_all(),
            Op::Resize { worker, bound } => pool.resize(worker, bound),
            Op::Sleep(duration) => self.mock.sleep(duration),
            Op::WaitIdle => pool.wait_idle(),
            Op::Stop => pool.stop(),
            Op::Shutdown => pool.shutdown(),
            Op::ShutdownTimeout(limit) => {
                succeeded = pool.shutdown_timeout(limit);
                let waited = self.mock.elapsed() - from.time;
                assert!(waited == limit || succeeded && waited < limit, "{op:?}");
            }
        }
        self.record_step(op, from, succeeded);
    }

    fn record_step(&self, op: Op, from: Moment, succeeded: bool) {
        let span = self.since(from);
        self.journal().steps.push(Step {
            op,
            span,
            succeeded,
        });
    }

    /// Records `call` as the one that hands task `id` in.
    fn handing_in<T>(self: &Arc<Self>, id: usize, call: impl FnOnce(Job) -> T) -> T {
        let from = self.moment();
        HANDING_IN.with_borrow_mut(|ids| ids.push(id));
        let result = call(Job(Arc::clone(self), id));
        HANDING_IN.with_borrow_mut(Vec::pop);
        let call = self.since(from);
        self.record(id, |record| record.call = Some(call));
        result
    }

    fn hand_in(self: &Arc<Self>, id: usize) -> Option<Box<dyn Handle>> {
        let task = &self.program.tasks[id];
        let (handle, refusal) = self.handing_in(id, |job| match task.call {
            Call::Post | Call::TryPost => (None, self.pool.post(task, job).err()),
            Call::Submit => (Some(self.pool.submit(task, job)), None),
            Call::SubmitWhenReady(polling) => (self.await_room(job, polling), None),
            Call::Spawn => unreachable!("only a scope's body can spawn"),
        });

        let reason = handle.as_ref().map_or(refusal, |h| h.reject_reason());
        self.record(id, |record| record.reason = reason);
        if let Some(reason) = refusal {
            self.report(id, Err(reason.into()));
        }
        handle
    }

    fn await_room(&self, job: Job, polling: Polling) -> Option<Box<dyn Handle>> {
        let id = job.id();
        let mut room = self.pool.submit_when_ready(&self.program.tasks[id], job);
        if let Polling::Late(pause) | Polling::Never(pause) = polling {
            if let Poll::Ready(handle) = poll_with(&mut room, Waker::noop()) {
                return Some(handle);
            }
            let from = self.moment();
            self.mock.sleep(pause);
            let (unpolled, withdrawn) = (self.since(from), polling == Polling::Never(pause));
            self.record(id, |record| {
                (record.unpolled, record.withdrawn) = (Some(unpolled), withdrawn);
            });
            if withdrawn {
                return None;
            }
        }
        Some(block_on(&self.mock, room))
    }

    fn schedule(self: &Arc<Self>, id: usize) {
        let (from, tick) = (self.moment(), Tick(Arc::clone(self), id));
        let timer = self.pool.schedule(&self.program.timers[id], tick);
        let call = self.since(from);
        let record = &mut self.journal().timers[id];
        (record.call, record.accepted) = (Some(call), timer.is_some());
        let mut timers = self.timers.lock().unwrap();
        timers.extend(timer.map(|timer| (id, timer)));
    }

    fn scope(self: &Arc<Self>, id: usize) {
        let (plan, mut body_end) = (&self.program.scopes[id], None);
        let result = self.pool.scope(&mut |scope| {
            let cancel_if_due = |spawned| {
                if plan.cancel_after == Some(spawned) {
                    let from = self.moment();
                    (scope.cancel)();
                    self.record_step(Op::CancelScope { scope: id }, from, true);
                }
            };
            cancel_if_due(0);
            for (spawned, task) in (1..).zip(plan.tasks.clone()) {
                self.handing_in(task, |job| (scope.spawn)(&self.program.tasks[task], job));
                cancel_if_due(spawned);
            }
            body_end = Some(self.moment());
        });
        let wait = self.since(body_end.unwrap());
        let ending = (result.as_ref()).map_or_else(Ending::of, |()| Ending::Completed);
        self.journal().scopes[id] = Some(ScopeRecord { wait, ending });
        if let Err(TaskError::Panicked(panic)) = result {
            let Payload(_, task) = Payload::of(panic);
            assert!(plan.tasks.contains(&task), "scope {id} gave a stray panic");
            self.record(task, |record| record.ending = Some(Ending::Panicked));
        }
    }

    /// Calls `body` as one run of a task or of timed work.
    fn execute(&self, inline: bool, body: impl FnOnce()) -> Execution {
        let (from, worker) = (self.moment(), self.pool.current_worker());
        let depth = DEPTH.replace(DEPTH.get() + 1);
        body();
        DEPTH.set(depth);
        Execution {
            span: self.since(from),
            worker,
            nested: depth > 0,
            inline,
        }
    }

    fn report(&self, id: usize, result: Result<usize, TaskError>) {
        let at = self.moment();
        let ending = result
            .as_ref()
            .map_or_else(Ending::of, |_| Ending::Completed);
        let reason: Option<RejectReason> = self.journal().tasks[id].reason;
        match result {
            Ok(value) => assert_eq!(value, id, "a handle gave another task's value"),
            Err(TaskError::Panicked(panic)) => assert_eq!(Payload::of(panic).1, id),
            Err(TaskError::Rejected(given)) => assert_eq!(Some(given), reason, "task {id}"),
            Err(_) => {}
        }
        self.record(id, |record| {
            (record.ending, record.reported) = (Some(ending), Some(at));
        });
    }
}

/// What a task's closure captures.
pub struct Job(Arc<Stage>, usize);

impl Job {
    pub fn id(&self) -> usize {
        self.1
    }

    /// [`run`](Self::run), and then asks `context` whether the task is cancelled.
    pub fn run_in(self, context: &TaskContext<'_>) -> usize {
        let stage = Arc::clone(&self.0);
        let id = self.run();
        let flagged = context.is_cancelled();
        stage.record(id, |record| record.flagged = Some(flagged));
        id
    }

    /// Returns the task's number.
    pub fn run(self) -> usize {
        let (stage, id) = (&self.0, self.1);
        let body = stage.program.tasks[id].body;
        let inline = HANDING_IN.with_borrow(|ids| ids.contains(&id));
        let execution = stage.execute(inline, || {
            let mut handles = Handles::new();
            match body {
                Body::Return | Body::Panic => {}
                Body::Sleep(duration) => stage.mock.sleep(duration),
                Body::Stop => stage.step(Op::Stop, &mut handles),
                Body::Nest(child) => stage.step(Op::HandIn(child), &mut handles),
                Body::Scope(scope) => stage.step(Op::Scope { scope }, &mut handles),
            }
            if let Some(&child) = handles.keys().next() {
                stage.step(Op::Join(child), &mut handles);
            }
        });
        stage.record(id, |record| record.executions.push(execution));
        if body == Body::Panic {
            // Unlike `panic!`, this prints nothing.
            resume_unwind(Box::new(Payload(Arc::clone(stage), id)));
        }
        id
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let (stage, id) = (&self.0, self.1);
        if let Some(op) = stage.program.tasks[id].on_drop {
            // The mock fails a run that sleeps under a lock.
            stage.mock.sleep(Duration::ZERO);
            stage.step(op, &mut Handles::new());
        }
        let at = stage.moment();
        stage.record(id, |record| record.drops.push(at));
    }
}

/// What the closure of timed work captures.
pub struct Tick(Arc<Stage>, usize);

impl Tick {
    pub fn run(&self) {
        let (stage, id) = (&self.0, self.1);
        let slow = stage.journal().timers[id].runs.len() < SLOW_RUNS;
        let run_time = stage.program.timers[id].run_time * u32::from(slow);
        let run = stage.execute(false, || stage.mock.sleep(run_time));
        stage.journal().timers[id].runs.push(run);
    }
}

impl Drop for Tick {
    fn drop(&mut self) {
        // The mock fails a run that sleeps under a lock.
        self.0.mock.sleep(Duration::ZERO);
        let at = self.0.moment();
        self.0.journal().timers[self.1].drops.push(at);
    }
}

/// What a task panics with.
struct Payload(Arc<Stage>, usize);

impl Payload {
    fn of(panic: Panic) -> Self {
        let payload = panic.into_payload().downcast();
        *payload.expect("a task panicked that was not meant to")
    }
}

pub fn on_panic(panic: Panic) {
    let Payload(stage, id) = Payload::of(panic);
    stage.record(id, |record| record.hooked += 1);
}
