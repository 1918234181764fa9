//! Pools on the mock, and the shapes that a long job can have.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use millpond::mock::{MockPlatform, Runner};
use millpond::{
    Builder, Platform, Spawner, TaskError, TaskHandle, TaskSet, ThreadPool, checkpoint,
};
use millpond_tests::{Stage, millis, tree, workers};

pub type MockSpawner = Spawner<MockPlatform>;

const SEEDS: u64 = 30;

pub fn on(count: usize, scenario: impl Fn(&Stage) + Send + Sync + 'static) {
    on_pool(move || workers(count), scenario);
}

pub fn on_pool(
    builder: impl Fn() -> Builder + Send + Sync + 'static,
    scenario: impl Fn(&Stage) + Send + Sync + 'static,
) {
    Stage::explore(SEEDS, builder, scenario);
}

/// Runs `scenario` for each case, and names all that fail.
pub fn each<C: Copy + std::fmt::Debug + Send + Sync + 'static>(
    cases: impl IntoIterator<Item = C>,
    builder: fn() -> Builder,
    scenario: fn(&Stage, C),
) {
    let fails = |&case: &C| {
        catch_unwind(AssertUnwindSafe(|| {
            Stage::explore(SEEDS / 2, builder, move |stage| scenario(stage, case))
        }))
        .is_err()
    };
    let failed = Vec::from_iter(cases.into_iter().filter(fails));
    assert!(failed.is_empty(), "these cases failed: {failed:?}");
}

/// For tests that need `Spawner::current` or a lock, and so the default platform.
pub fn checked(test: impl Fn() + Send + Sync + 'static) {
    Runner::new().check(0..SEEDS, test);
}

/// Submits a task that takes `length`, and gives the time at which it started.
pub fn timed(stage: &Stage, into: &MockSpawner, length: u64) -> TaskHandle<u64, MockPlatform> {
    let (stage, work) = (stage.clone(), stage.lasting(length));
    into.submit(move || (stage.time(), work()).0)
}

/// Submits `f`, which gets the stage.
pub fn submit<T: Send + 'static>(
    stage: &Stage,
    into: &MockSpawner,
    f: impl FnOnce(&Stage) -> T + Send + 'static,
) -> TaskHandle<T, MockPlatform> {
    let stage = stage.clone();
    into.submit(move || f(&stage))
}

/// A job that has a yield point between any two items.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Tree,
    Loop,
    Reduction,
    Pipeline,
    Scope,
    Checkpoints,
}

impl Shape {
    pub const ALL: [Self; 6] = [
        Self::Tree,
        Self::Loop,
        Self::Reduction,
        Self::Pipeline,
        Self::Scope,
        Self::Checkpoints,
    ];

    /// Calls `item` `2^levels` times. The caller is a task of `spawner`.
    pub fn run<P: Platform>(
        self,
        spawner: &Spawner<P>,
        levels: u32,
        item: &(dyn Fn() + Sync),
    ) -> Result<(), TaskError> {
        let mut items = 0..1 << levels;
        match self {
            Self::Tree => tree(levels, item),
            Self::Loop => spawner.parallel_for(items, |_| item())?,
            Self::Reduction => {
                spawner.parallel_reduce(&vec![(); items.end], (), |()| item(), |(), ()| ())?;
            }
            Self::Pipeline => {
                let sunk = spawner.pipeline(items).run(|_| item(), Ok::<_, TaskError>);
                sunk.map_err(|error| match error {
                    millpond::PipelineError::Task(error) => error,
                    error => panic!("{error}"),
                })?;
            }
            Self::Scope => spawner.scope(|scope| items.for_each(|_| scope.spawn(item)))?,
            Self::Checkpoints => items.try_for_each(|_| {
                item();
                checkpoint()
            })?,
        }
        Ok(())
    }

    /// Submits the job, with items that take `length`. It gives the time at which it ended.
    pub fn start(
        self,
        stage: &Stage,
        into: &MockSpawner,
        (levels, length): (u32, u64),
        spent: &Spent,
    ) -> TaskHandle<u64, MockPlatform> {
        let (spawner, item) = (into.clone(), spent.task(stage, length));
        submit(stage, into, move |stage| {
            self.run(&spawner, levels, &item).unwrap();
            stage.time()
        })
    }
}

/// The milliseconds that some tasks have had. Clones share one count.
#[derive(Clone, Default)]
pub struct Spent(Arc<AtomicU64>);

impl Spent {
    pub fn task(&self, stage: &Stage, length: u64) -> impl Fn() + Clone + Send + Sync + use<> {
        let (spent, work) = (self.clone(), stage.lasting(length));
        move || {
            work();
            spent.0.fetch_add(length, SeqCst);
        }
    }

    pub fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }

    /// Checks that it has had `due`, to within `slack`.
    #[track_caller]
    pub fn assert_near(&self, due: u64, slack: u64) {
        let had = self.get();
        assert!(had.abs_diff(due) <= slack, "had {had} ms of {due}");
    }
}

/// A way to start one task and wait for it.
#[derive(Clone, Copy, Debug)]
pub enum Way {
    Join,
    Timeout,
    Set,
    Scope,
    ScopedHandle,
    Future,
    Install,
}

impl Way {
    pub const ALL: [Self; 7] = [
        Self::Join,
        Self::Timeout,
        Self::Set,
        Self::Scope,
        Self::ScopedHandle,
        Self::Future,
        Self::Install,
    ];

    pub fn wait(self, into: &MockSpawner, f: impl FnOnce() + Send + 'static) {
        match self {
            Self::Join => into.submit(f).join().unwrap(),
            Self::Timeout => assert!(into.submit(f).wait_timeout(millis(60_000))),
            Self::Set => {
                let mut set = TaskSet::from_iter([into.submit(f)]);
                assert_eq!(set.wait_next(), Some((0, Ok(()))));
            }
            Self::Scope => into.scope(|scope| scope.spawn(f)).unwrap(),
            Self::ScopedHandle => into.scope(|it| it.submit(f).join().unwrap()).unwrap(),
            Self::Future => into.spawn_future(async { f() }).join().unwrap(),
            Self::Install => into.install(f),
        }
    }
}

/// Runs `scenario` on a pool whose platform refuses it any thread beyond its `count` workers.
pub fn with_no_more_threads(count: usize, scenario: fn(&MockPlatform, &ThreadPool<MockPlatform>)) {
    let runner = (count..1_000).fold(Runner::new(), Runner::fail_spawn);
    runner.explore(0..SEEDS, move |mock| {
        scenario(mock, &workers(count).build_on(mock.clone()).unwrap())
    });
}
