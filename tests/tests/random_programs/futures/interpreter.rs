//! Runs a program, and notes what can be seen of it from outside the pool.

use std::collections::BTreeMap;
use std::fmt;
use std::future::poll_fn;
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use futures::{FutureExt, StreamExt};
use millpond::mock::MockPlatform;
use millpond::{
    CancelSource, Metrics, TaskError, TaskHandle, TaskOptions, TaskSet, TaskStatus, ThreadPool,
    WorkerId, this_worker,
};
use millpond_tests::{Bell, HOUR, MockGroup, OnDrop, block_on, yield_now};

use super::program::{BELLS, Op, Place, Program, Step};
use crate::journal::{Moment, Span};

#[derive(Debug, Default)]
pub struct Record {
    pub call: Option<Span>,
    /// Each with the index of its worker.
    pub polls: Vec<(Span, Option<usize>)>,
    /// Those of its script that it has completed.
    pub steps: Vec<Span>,
    pub has_finished: bool,
    pub drops: Vec<Moment>,
    /// What its handle said, if that was read.
    pub reported: Option<TaskStatus>,
}

#[derive(Debug, Default)]
pub struct Journal {
    ticks: u32,
    pub futures: Vec<Record>,
    pub ops: Vec<(Op, Span)>,
    /// When each bell was first rung.
    pub rings: [Option<Moment>; BELLS],
    /// Once all is idle.
    pub metrics: Metrics,
    pub suspended: usize,
}

struct World {
    mock: MockPlatform,
    program: Program,
    pool: ThreadPool<MockPlatform>,
    group: MockGroup,
    source: CancelSource,
    bells: [Bell; BELLS],
    journal: Mutex<Journal>,
}

type Handle = TaskHandle<(), MockPlatform>;

pub fn run(mock: &MockPlatform, program: &Program) -> Journal {
    let setup = program.setup;
    let pool = ThreadPool::builder()
        .thread_count(setup.workers)
        .work_sharing(setup.sharing)
        .drain_on_shutdown(setup.drain)
        .max_queue_size(setup.bound)
        .queue_policy(setup.queue)
        .rejection_policy(setup.rejection);
    let pool = pool.build_on(mock.clone()).unwrap();
    let group = pool.group().max_running(setup.cap);
    let group = (setup.weight.into_iter()).fold(group, |it, weight| it.weight(weight));
    let world = Arc::new(World {
        mock: mock.clone(),
        program: program.clone(),
        group: group.build().unwrap(),
        pool,
        source: CancelSource::new(),
        bells: Default::default(),
        journal: Mutex::new(Journal {
            futures: program.futures.iter().map(|_| Record::default()).collect(),
            ..Journal::default()
        }),
    });
    let start = |ops: &Vec<Op>| {
        let (world, ops) = (world.clone(), ops.clone());
        mock.spawn_thread(move || world.serve(&ops))
    };
    let clients = Vec::from_iter(program.clients.iter().map(start));
    mock.sleep(HOUR);
    (0..BELLS).for_each(|bell| world.ring(bell));
    clients.into_iter().for_each(|client| client.join());
    // Everything must end by itself. A shutdown would drop a future whose wake had been lost.
    mock.sleep(HOUR);
    let journal = Journal {
        metrics: world.pool.metrics(),
        suspended: world.pool.suspended() + world.group.suspended(),
        ..world.note(std::mem::take)
    };
    world.note(|it| {
        it.futures
            .resize_with(program.futures.len(), Record::default)
    });
    world.pool.shutdown();
    journal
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

    fn since(&self, from: Moment) -> Span {
        let to = self.moment();
        Span { from, to }
    }

    fn report(&self, id: usize, outcome: Result<(), TaskError>) {
        let status = match outcome {
            Ok(()) => TaskStatus::Completed,
            Err(TaskError::Panicked(_)) => TaskStatus::Panicked,
            Err(TaskError::Cancelled) => TaskStatus::Cancelled,
            Err(TaskError::Expired) => TaskStatus::Expired,
            Err(TaskError::Evicted) => TaskStatus::Evicted,
            Err(TaskError::Discarded) => TaskStatus::Discarded,
            Err(_) => TaskStatus::Rejected,
        };
        self.note(|journal| journal.futures[id].reported = Some(status));
    }

    fn ring(&self, bell: usize) {
        let now = self.moment();
        self.note(|journal| _ = journal.rings[bell].get_or_insert(now));
        self.bells[bell].ring();
    }

    fn serve(self: Arc<Self>, ops: &[Op]) {
        let mut handles = BTreeMap::new();
        for &op in ops {
            let from = self.moment();
            match op {
                Op::Spawn(id) => _ = handles.insert(id, self.spawn(id)),
                Op::Join(id) => self.report(id, handles.remove(&id).unwrap().join()),
                Op::Await(id) => {
                    self.report(id, block_on(&self.mock, handles.remove(&id).unwrap()))
                }
                Op::Cancel(id) => _ = handles[&id].cancel(),
                Op::Detach(id) => _ = handles.remove(&id),
                Op::Ring(bell) => self.ring(bell),
                Op::Sleep(duration) => self.mock.sleep(duration),
                Op::WaitIdle => self.pool.wait_idle().unwrap(),
                Op::Clear => _ = self.pool.clear(),
                Op::CancelToken => self.source.cancel(),
                Op::CancelGroup => _ = self.group.cancel_all(),
                Op::CancelAll => _ = self.pool.cancel_all(),
                Op::Stop => self.pool.stop(),
            }
            let span = self.since(from);
            self.note(|journal| journal.ops.push((op, span)));
        }
        let (ids, handles): (Vec<_>, Vec<_>) = handles.into_iter().unzip();
        let mut rest = TaskSet::from_iter(handles);
        while let Some((index, outcome)) = rest.wait_next() {
            self.report(ids[index], outcome);
        }
    }

    fn spawn(self: &Arc<Self>, id: usize) -> Handle {
        let script = &self.program.futures[id];
        let mut spawner = match script.place {
            Place::Anywhere => self.pool.spawner(),
            Place::Group => self.group.spawner(),
            Place::Worker(index) => self.pool.with(WorkerId::from_index(index)),
        };
        if script.token {
            spawner = spawner.with(self.source.token());
        }
        if let Some(deadline) = script.deadline {
            spawner = spawner.with(TaskOptions::new().deadline_in(deadline));
        }
        let from = self.moment();
        let handle = spawner.with(script.priority).spawn_future(self.watched(id));
        let span = self.since(from);
        self.note(|journal| journal.futures[id].call = Some(span));
        handle
    }

    /// The future, with its polls and its drop noted.
    fn watched(self: &Arc<Self>, id: usize) -> impl Future<Output = ()> + use<> {
        let (world, witness) = (self.clone(), self.clone());
        let on_drop = OnDrop::new(move || {
            let now = witness.moment();
            witness.note(|journal| journal.futures[id].drops.push(now));
        });
        let mut acting = self.clone().act(id).boxed();
        poll_fn(move |context| {
            let (_on_drop, from) = (&on_drop, world.moment());
            let polled = acting.poll_unpin(context);
            // So that another poll, or a drop, has a chance to overlap.
            world.mock.yield_now();
            let poll = (world.since(from), this_worker::id().map(WorkerId::index));
            world.note(|journal| {
                journal.futures[id].polls.push(poll);
                journal.futures[id].has_finished = polled.is_ready();
            });
            if polled == Poll::Ready(()) && world.program.futures[id].panics {
                resume_unwind(Box::new("told to"));
            }
            polled
        })
    }

    #[allow(clippy::manual_async_fn)] // It is recursive, so that it is `Send` cannot be inferred.
    fn act(self: Arc<Self>, id: usize) -> impl Future<Output = ()> + Send {
        async move {
            for step in &self.program.futures[id].steps {
                let from = self.moment();
                match step {
                    Step::Yield => yield_now().await,
                    Step::Sleep(duration) => self.pool.sleep(*duration).await.unwrap(),
                    Step::Work(duration) => self.mock.sleep(*duration),
                    Step::Hear(bell) => self.bells[*bell].heard().await,
                    Step::Ring(bell) => self.ring(*bell),
                    Step::Gather(ids) => {
                        let mut set = TaskSet::from_iter(ids.iter().map(|&id| self.spawn(id)));
                        while let Some((index, outcome)) = set.next().await {
                            self.report(ids[index], outcome);
                        }
                    }
                }
                let span = self.since(from);
                self.note(|journal| journal.futures[id].steps.push(span));
            }
        }
    }
}

impl fmt::Display for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (id, record) in self.futures.iter().enumerate() {
            writeln!(f, "future {id}: {record:?}")?;
        }
        for (op, span) in &self.ops {
            writeln!(f, "{op:?}: {span:?}")?;
        }
        writeln!(f, "rings: {:?}\n{:?}", self.rings, self.metrics)
    }
}
