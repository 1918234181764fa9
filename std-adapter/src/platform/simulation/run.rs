//! Real threads that take turns. Each is parked until the one before it hands the turn on.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::{fmt, io};

use crossbeam_utils::sync::Parker;
use millpond_core::{Entry, Panic, ThreadSettings};

use super::{Access, Action, Fault, ObjectId, Role, Site, World};
use crate::platform::run_global::RunGlobal;
use crate::platform::thread::thread_builder;
use crate::sync::lock;

thread_local! {
    /// Set before the thread does anything else. Thread-locals are dropped newest first, so the
    /// others' destructors still run in turn, and this one's ends the thread. Were one to run
    /// later, it would count as outside the run: sound, but not scheduled.
    static MEMBER: OnceCell<Member> = const { OnceCell::new() };
}

pub(crate) const PARALLELISM: NonZeroUsize = NonZeroUsize::new(4).unwrap();

/// Until these are set, all that the feature costs a pool is to read them.
static HAS_CHECKED: AtomicBool = AtomicBool::new(false);
static HAS_EXPLORED: AtomicBool = AtomicBool::new(false);

/// The locks that the leaked threads of failed runs hold, by key.
static ABANDONED: Mutex<BTreeMap<usize, Access>> = Mutex::new(BTreeMap::new());

/// A thread's main function.
pub(crate) type Main<'a, T> = Box<dyn FnOnce() -> T + Send + 'a>;

/// One execution of a test.
pub(crate) struct Run {
    /// Tells runs apart. It depends on earlier runs, so it must not reach a trace.
    pub(crate) serial: u32,
    /// In real time.
    pub(crate) began: Instant,
    /// Whether it schedules the pools that are built on `StdPlatform`.
    pub(crate) is_check: bool,
    pub(crate) global: Mutex<RunGlobal>,
    world: Mutex<World>,
    over: Condvar,
}

impl Run {
    pub(crate) fn new(world: World) -> Arc<Self> {
        static SERIAL: AtomicU32 = AtomicU32::new(1);
        let is_check = world.is_check();
        HAS_CHECKED.fetch_or(is_check, Relaxed);
        HAS_EXPLORED.fetch_or(!is_check, Relaxed);
        Arc::new(Self {
            serial: SERIAL.fetch_add(1, Relaxed),
            began: Instant::now(),
            is_check,
            global: Mutex::default(),
            world: Mutex::new(world),
            over: Condvar::new(),
        })
    }

    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        lock(&self.world)
    }

    /// Whether the calling thread belongs to this run.
    pub(crate) fn has_caller(&self) -> bool {
        Member::with(|me| me.run.serial) == Some(self.serial)
    }

    /// Takes a step, if the calling thread belongs to this run, and returns whether it does.
    pub(crate) fn step(&self, action: Action) -> bool {
        self.has_caller() && Member::with(|me| me.step(action)).is_some()
    }

    /// Adds a thread that waits for its first turn, and fails the run if it panics. Only the thread
    /// whose turn it is may call this.
    pub(crate) fn spawn(
        self: &Arc<Self>,
        name: &str,
        role: Role,
        stack_size: Option<usize>,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<RunThread> {
        if role == Role::Worker && self.refuses_worker() {
            return Err(io::Error::other("the mock was told to fail this spawn"));
        }
        let builder = thread_builder(Some(name.to_owned()), stack_size);
        let body = || {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(body)).map_err(Panic::from) {
                Member::with(|me| {
                    me.world().catch_panic(panic.message());
                    me.fail(Fault::Panicked(panic.message().map(str::to_owned)));
                });
            }
        };
        let (_, thread) = self.spawn_with(name, role, None, body, |main| builder.spawn(main))?;
        Ok(thread)
    }

    /// As `spawn`, but `launch` starts the real thread, and a panic is left to that.
    pub(crate) fn spawn_with<'a, T, H>(
        self: &Arc<Self>,
        name: &str,
        role: Role,
        origin: Option<Site>,
        body: impl FnOnce() -> T + Send + 'a,
        launch: impl FnOnce(Main<'a, T>) -> io::Result<H>,
    ) -> io::Result<(H, RunThread)> {
        let (run, id, turn) = (self.clone(), self.world().threads.all.len(), Parker::new());
        let unparker = turn.unparker().clone();
        let handle = launch(Box::new(move || {
            turn.park();
            MEMBER.with(|member| _ = member.set(Member { run, id, turn }));
            body()
        }))?;
        self.world().add_thread(name, role, origin, unparker);
        let run = Arc::clone(self);
        Ok((handle, RunThread { run, id }))
    }

    pub(crate) fn spawn_worker(
        self: &Arc<Self>,
        settings: &ThreadSettings<'_>,
        entry: Entry,
    ) -> io::Result<RunThread> {
        let name = format!("{}-{}", settings.name, entry.worker());
        self.spawn(&name, Role::Worker, settings.stack_size, || entry.run())
    }

    /// Counts a pool's request for a thread, and says whether the rules refuse it.
    fn refuses_worker(&self) -> bool {
        let mut world = self.world();
        let refuses = world.rules.failing_spawns.contains(&world.pool_spawns);
        world.pool_spawns += 1;
        drop(world);
        if refuses && !self.is_check {
            self.step(Action::RefusedSpawn);
        }
        refuses
    }

    /// Gives the first thread its turn, and waits until the run has an outcome.
    pub(crate) fn supervise(&self) -> Result<(), Fault> {
        let mut world = self.world();
        world.threads[0].unparker.unpark();
        loop {
            let (steps, watchdog) = (world.steps, world.rules.watchdog);
            let is_running = |world: &mut World| world.outcome.is_none();
            let waited = self.over.wait_timeout_while(world, watchdog, is_running);
            (world, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if world.steps == steps {
                world.fail(Fault::Unresponsive);
            }
            if let Some(Err(_)) = world.outcome {
                for hold in &world.threads.holds {
                    lock(&ABANDONED).insert(world.objects[hold.lock].key, hold.access);
                }
            }
            if let Some(outcome) = &world.outcome {
                return outcome.clone();
            }
        }
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.serial == other.serial
    }
}

impl Eq for Run {}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").finish_non_exhaustive()
    }
}

/// Names a thread of a run, for other threads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RunThread {
    pub(crate) run: Arc<Run>,
    pub(crate) id: usize,
}

/// The calling thread's membership of a run, kept in a thread-local.
pub(crate) struct Member {
    pub(crate) run: Arc<Run>,
    pub(crate) id: usize,
    turn: Parker,
}

impl Member {
    /// Calls `f` if the calling thread belongs to any run.
    pub(crate) fn with<R>(f: impl FnOnce(&Self) -> R) -> Option<R> {
        MEMBER.try_with(|member| member.get().map(f)).ok().flatten()
    }

    /// Calls `f` if the calling thread belongs to a run of `check`.
    #[inline]
    pub(crate) fn checking<R>(f: impl FnOnce(&Self) -> R) -> Option<R> {
        #[cold]
        #[inline(never)]
        fn slow_path<R>(f: impl FnOnce(&Member) -> R) -> Option<R> {
            Member::with(|me| me.run.is_check.then(|| f(me))).flatten()
        }

        Self::may_be_checking().then(|| slow_path(f))?
    }

    /// A member was spawned after its run set the flag, so it sees that.
    #[inline]
    pub(crate) fn may_be_checking() -> bool {
        HAS_CHECKED.load(Relaxed)
    }

    #[inline]
    pub(crate) fn may_be_exploring() -> bool {
        HAS_EXPLORED.load(Relaxed)
    }

    pub(crate) fn thread(&self) -> RunThread {
        let run = Arc::clone(&self.run);
        RunThread { run, id: self.id }
    }

    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        self.run.world()
    }

    /// Returns when this thread is next chosen: never, if the run has failed.
    pub(crate) fn step(&self, action: Action) {
        if self.hand_on_turn(action) != Some(self.id) {
            self.turn.park();
        }
    }

    /// Never returns: this thread's destructors might wait for the others.
    pub(crate) fn fail(&self, fault: Fault) {
        self.world().fail(fault);
        self.step(Action::End);
    }

    /// Fails the run if the real lock would never come free, as can happen to one in a `static`.
    pub(crate) fn expect_not_abandoned(&self, id: ObjectId, access: Access) {
        let key = self.world().objects[id].key;
        let held = lock(&ABANDONED).get(&key).copied();
        if held.is_some_and(|held| held.conflicts_with(access)) {
            self.fail(Fault::AbandonedLock(id));
        }
    }

    /// Takes the step, wakes whoever is to run next, and returns who that is.
    fn hand_on_turn(&self, action: Action) -> Option<usize> {
        let mut world = self.world();
        let next = world.step(action);
        match next {
            Some(next) if next == self.id => {}
            Some(next) => {
                let unparker = world.threads[next].unparker.clone();
                drop(world); // Or the thread that wakes would block on it at once.
                unparker.unpark();
            }
            None => self.run.over.notify_one(),
        }
        next
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.hand_on_turn(Action::End);
    }
}
