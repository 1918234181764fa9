//! Runs a program, and notes what can be seen of it from outside the pool.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};

use millpond::mock::MockPlatform;
use millpond::{CancelSource, Metrics, Spawner, TaskError, TaskHandle, ThreadPool, this_worker};
use millpond_tests::{HOUR, MockGroup, OnDrop, block_on};

use super::program::{Call, Op, Program, Terms};
use crate::journal::{Moment, Span};

thread_local! {
    /// The tasks on this thread's stack.
    static STACK: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Debug)]
pub struct Run {
    pub span: Span,
    pub worker: Option<usize>,
    /// The tasks that it ran inside.
    pub within: Vec<usize>,
}

#[derive(Debug, Default)]
pub struct Record {
    pub call: Option<Span>,
    pub runs: Vec<Run>,
    pub drops: Vec<Moment>,
    /// What its handle, or a refused post, reported.
    pub outcome: Option<Result<(), TaskError>>,
}

#[derive(Debug, Default)]
pub struct Journal {
    ticks: u32,
    pub tasks: Vec<Record>,
    /// Each step, and the task that took it, if one did.
    pub steps: Vec<(Op, Span, Option<usize>)>,
    /// Each scope's tasks, and whether it succeeded.
    pub scopes: Vec<(Vec<usize>, bool)>,
    /// Of the pool, as `None`, and of the groups that were kept, once all is idle.
    pub metrics: Vec<(Option<usize>, Metrics)>,
}

struct World {
    mock: MockPlatform,
    program: Program,
    pool: ThreadPool<MockPlatform>,
    source: CancelSource,
    journal: Mutex<Journal>,
}

/// A client or a task, with the groups that it still has a use for.
#[derive(Clone)]
struct Actor {
    world: Arc<World>,
    groups: BTreeMap<usize, MockGroup>,
}

type Handles = BTreeMap<usize, TaskHandle<(), MockPlatform>>;

macro_rules! with_terms {
    ($builder:expr, $terms:expr) => {
        $builder
            .max_queue_size($terms.bound)
            .queue_policy($terms.queue)
            .rejection_policy($terms.rejection)
            .max_queue_delay($terms.delay)
            .adaptive_lifo($terms.adaptive)
    };
}

pub fn run(mock: &MockPlatform, program: &Program) -> Journal {
    let pool = with_terms!(ThreadPool::builder(), program.pool)
        .thread_count(program.workers)
        .work_sharing(program.sharing)
        .drain_on_shutdown(program.drain);
    let pool = pool.build_on(mock.clone()).unwrap();
    let build = |terms: &Terms| {
        let group = with_terms!(pool.group(), terms).max_running(terms.cap);
        let group = terms
            .weight
            .into_iter()
            .fold(group, |it, weight| it.weight(weight));
        group.build().unwrap()
    };
    let groups = program.groups.iter().map(build).enumerate().collect();
    let tasks = program.tasks.iter().map(|_| Record::default()).collect();
    let world = Arc::new(World {
        mock: mock.clone(),
        program: program.clone(),
        pool,
        source: CancelSource::new(),
        journal: Mutex::new(Journal {
            tasks,
            ..Journal::default()
        }),
    });
    let mut main = Actor {
        world: world.clone(),
        groups,
    };
    let start = |ops: &Vec<Op>| {
        let (client, ops) = (main.clone(), ops.clone());
        mock.spawn_thread(move || client.perform(&ops, None))
    };
    let clients = Vec::from_iter(program.clients.iter().map(start));
    main.groups.retain(|&id, _| !program.groups[id].detached);
    clients.into_iter().for_each(|client| client.join());
    // Everything must end by itself. A shutdown wakes workers, and could hide a lost wake.
    mock.sleep(HOUR);
    world.pool.wait_idle().unwrap();
    let mut metrics = vec![(None, world.pool.metrics())];
    metrics.extend(main.groups.iter().map(|(&id, it)| (Some(id), it.metrics())));
    let journal = world.note(std::mem::take);
    world.pool.shutdown();
    Journal { metrics, ..journal }
}

impl World {
    fn note<T>(&self, f: impl FnOnce(&mut Journal) -> T) -> T {
        f(&mut self.journal.lock().unwrap())
    }

    fn moment(&self) -> Moment {
        let time = self.mock.elapsed();
        self.note(|journal| {
            journal.ticks += 1;
            Moment {
                tick: journal.ticks,
                time,
            }
        })
    }

    fn span(&self, f: impl FnOnce()) -> Span {
        let from = self.moment();
        f();
        Span {
            from,
            to: self.moment(),
        }
    }

    fn report(&self, task: usize, outcome: Result<(), TaskError>) {
        self.note(|journal| journal.tasks[task].outcome = Some(outcome));
    }
}

impl Actor {
    fn perform(self, ops: &[Op], task: Option<usize>) {
        let (mut handles, Self { world, .. }) = (Handles::new(), self.clone());
        for op in ops {
            let span = world.span(|| self.step(op, &mut handles));
            world.note(|journal| journal.steps.push((op.clone(), span, task)));
        }
        drop(self);
        for (task, handle) in handles {
            world.report(task, handle.join());
        }
    }

    fn step(&self, op: &Op, handles: &mut Handles) {
        let (world, groups) = (&self.world, &self.groups);
        match *op {
            Op::HandIn(task) => self.call(task, || {
                handles.extend(self.hand_in(task).map(|it| (task, it)))
            }),
            Op::Join(task) => world.report(task, handles.remove(&task).unwrap().join()),
            Op::Cancel(task) => _ = handles[&task].cancel(),
            Op::Scope(ref tasks) => {
                let group = &groups[&world.program.tasks[tasks[0]].group.unwrap()];
                let outcome = group.scope(|scope| {
                    for &task in tasks {
                        self.call(task, || {
                            scope.spawn_with(self.options(task), self.closure(task))
                        });
                    }
                });
                world.note(|journal| journal.scopes.push((tasks.clone(), outcome.is_ok())));
            }
            Op::Sleep(duration) => world.mock.sleep(duration),
            Op::CancelToken => world.source.cancel(),
            Op::CancelEverything => _ = world.pool.cancel_all(),
            Op::Stop => world.pool.stop(),
            Op::SetWeight(group, weight) => groups[&group].set_weight(weight).unwrap(),
            Op::SetCap(group, cap) => groups[&group].set_max_running(cap),
            Op::SetBound(group, bound) => groups[&group].set_max_queue_size(bound),
            Op::CancelAll(group) => _ = groups[&group].cancel_all(),
            Op::WaitIdle(group) => groups[&group].wait_idle().unwrap(),
        }
    }

    fn call(&self, task: usize, f: impl FnOnce()) {
        let span = self.world.span(f);
        self.world
            .note(|journal| journal.tasks[task].call = Some(span));
    }

    fn options(&self, task: usize) -> millpond::TaskOptions {
        let task = &self.world.program.tasks[task];
        let token = task.token.then(|| self.world.source.child().token());
        token
            .into_iter()
            .fold(task.priority.into(), millpond::TaskOptions::cancel_token)
    }

    fn spawner(&self, task: usize) -> Spawner<MockPlatform> {
        match self.world.program.tasks[task].group {
            Some(group) => self.groups[&group].with(self.options(task)),
            None => self.world.pool.with(self.options(task)),
        }
    }

    fn hand_in(&self, task: usize) -> Option<TaskHandle<(), MockPlatform>> {
        let (world, spawner, f) = (&self.world, self.spawner(task), self.closure(task));
        let refusal = match world.program.tasks[task].call {
            Call::Submit => return Some(spawner.submit(f)),
            Call::WhenReady => {
                let waiting = spawner.submit_when_ready(millpond::TaskOptions::new(), f);
                return Some(block_on(&world.mock, waiting));
            }
            Call::Post => spawner.post(f).err()?.into(),
            Call::After(delay) => spawner
                .post_after(delay, f)
                .err()
                .map(|_| millpond::RejectReason::Stopped)?
                .into(),
            Call::Scoped => unreachable!("its scope spawns it"),
        };
        world.report(task, Err(refusal));
        None
    }

    fn closure(&self, id: usize) -> impl FnOnce() + Send + use<> {
        let (mut actor, world) = (self.clone(), self.world.clone());
        let task = world.program.tasks[id].clone();
        if matches!(task.body[..], [] | [Op::Sleep(_)]) {
            actor.groups.clear();
        }
        let witness = world.clone();
        let dropped = OnDrop::new(move || {
            let moment = witness.moment();
            witness.note(|journal| journal.tasks[id].drops.push(moment));
        });
        move || {
            let (_dropped, within) = (dropped, STACK.with_borrow(Vec::clone));
            STACK.with_borrow_mut(|stack| stack.push(id));
            let span = world.span(|| {
                world.mock.yield_now();
                actor.perform(&task.body, Some(id));
            });
            STACK.with_borrow_mut(Vec::pop);
            let worker = this_worker::id().map(|id| id.index());
            world.note(|journal| {
                journal.tasks[id].runs.push(Run {
                    span,
                    worker,
                    within,
                })
            });
            if task.panics {
                resume_unwind(Box::new(id));
            }
        }
    }
}

impl fmt::Display for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (id, record) in self.tasks.iter().enumerate() {
            writeln!(f, "task {id}: {record:?}")?;
        }
        self.steps
            .iter()
            .try_for_each(|step| writeln!(f, "{step:?}"))?;
        write!(f, "scopes: {:?}\n{:?}", self.scopes, self.metrics)
    }
}
