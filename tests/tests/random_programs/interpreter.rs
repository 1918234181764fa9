//! Runs a program, and writes down what happens.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};
use std::time::Duration;

use millpond::mock::MockPlatform;
use millpond::{Panic, Platform, RejectReason, TaskError};
use millpond_tests::waker_from;

use crate::journal::{Execution, Journal, Moment, Record, Span, Step};
use crate::outcomes::Ending;
use crate::pools::{self, Handle, Pool};
use crate::program::{Body, Call, Op, Program};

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
        journal: Mutex::new(Journal {
            tasks: vec![Record::default(); program.tasks.len()],
            ..Journal::default()
        }),
    });
    let others = Vec::from_iter((1..program.clients.len()).map(|client| {
        let stage = Arc::clone(&stage);
        mock.spawn_thread(move || stage.client(client))
    }));
    let mut handles = stage.client(0);
    handles.extend(others.into_iter().flat_map(|client| client.join()));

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
    stage.pool.dispose();
    stage.journal.into_inner().unwrap()
}

struct Stage {
    mock: MockPlatform,
    program: Program,
    pool: Box<dyn Pool>,
    /// Never held across a switch of threads.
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
        let span = self.since(from);
        self.journal().steps.push(Step {
            op,
            span,
            succeeded,
        });
    }

    fn hand_in(self: &Arc<Self>, id: usize) -> Option<Box<dyn Handle>> {
        let task = &self.program.tasks[id];
        let job = Job(Arc::clone(self), id);
        let from = self.moment();
        HANDING_IN.with_borrow_mut(|ids| ids.push(id));
        let (handle, refusal) = match task.call {
            Call::Post | Call::TryPost => (None, self.pool.post(task, job).err()),
            Call::Submit | Call::SubmitWhenReady => (Some(self.pool.submit(task, job)), None),
        };
        HANDING_IN.with_borrow_mut(Vec::pop);
        let call = self.since(from);
        self.record(id, |record| record.call = Some(call));

        let reason = handle.as_ref().map_or(refusal, |h| h.reject_reason());
        self.record(id, |record| record.reason = reason);
        if let Some(reason) = refusal {
            self.report(id, Err(reason.into()));
        }
        handle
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

    /// Returns the task's number.
    pub fn run(self) -> usize {
        let (stage, id) = (&self.0, self.1);
        let from = stage.moment();
        let worker = stage.pool.current_worker();
        let depth = DEPTH.replace(DEPTH.get() + 1);
        let body = stage.program.tasks[id].body;
        let mut handles = Handles::new();
        match body {
            Body::Return | Body::Panic => {}
            Body::Sleep(duration) => stage.mock.sleep(duration),
            Body::Stop => stage.step(Op::Stop, &mut handles),
            Body::Nest(child) => stage.step(Op::HandIn(child), &mut handles),
        }
        if let Some(&child) = handles.keys().next() {
            stage.step(Op::Join(child), &mut handles);
        }
        DEPTH.set(depth);
        let execution = Execution {
            span: stage.since(from),
            worker,
            nested: depth > 0,
            inline: HANDING_IN.with_borrow(|ids| ids.contains(&id)),
        };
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
        if stage.program.tasks[id].reenters {
            // The mock fails a run that sleeps under a lock.
            stage.mock.sleep(Duration::ZERO);
            stage.pool.metrics();
        }
        let at = stage.moment();
        stage.record(id, |record| record.drops.push(at));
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

/// Polls only after a wake, and with a new waker each time, so that a lost or stale one deadlocks.
pub fn block_on<F: Future>(mock: &MockPlatform, future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        let woken = Arc::new(Mutex::new(false));
        let (flag, me) = (Arc::clone(&woken), mock.current());
        let waker = waker_from(move || {
            *flag.lock().unwrap() = true;
            MockPlatform::unpark(&me);
        });
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        while !*woken.lock().unwrap() {
            mock.park(&mock.current(), None);
        }
    }
}
