//! Real threads that take turns. A thread runs only while it holds the run's one baton.

use std::cell::OnceCell;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use crossbeam_utils::sync::Parker;
use millpond_core::{Entry, Panic, ThreadSettings};

use super::action::{Action, Site};
use super::cast::Role;
use super::locks::LockId;
use super::objects::Object;
use super::world::{Fault, World};
use crate::platform::run_global::RunGlobal;
use crate::sync;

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

/// The keys of the user's locks that leaked threads hold.
static ABANDONED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

pub(crate) fn is_abandoned(lock: Object) -> bool {
    sync::lock(&ABANDONED).contains(&lock.key)
}

/// All that a thread does.
pub(crate) type Main<'a, T> = Box<dyn FnOnce() -> T + Send + 'a>;

/// One execution of a test.
pub(crate) struct Run {
    /// Tells runs apart. It depends on earlier runs, so it must not reach a trace.
    pub(crate) serial: u32,
    /// In real time.
    pub(crate) began: Instant,
    /// Whether it schedules the pools that are built on `StdPlatform`.
    pub(crate) is_check: bool,
    world: Mutex<World>,
    global: Mutex<RunGlobal>,
    over: Condvar,
}

impl Run {
    pub(crate) fn new(world: World) -> Arc<Self> {
        static SERIAL: AtomicU32 = AtomicU32::new(1);
        let is_check = world.director().is_some();
        HAS_CHECKED.fetch_or(is_check, Relaxed);
        HAS_EXPLORED.fetch_or(!is_check, Relaxed);
        Arc::new(Self {
            serial: SERIAL.fetch_add(1, Relaxed),
            began: Instant::now(),
            is_check,
            world: Mutex::new(world),
            global: Mutex::default(),
            over: Condvar::new(),
        })
    }

    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn global(&self) -> MutexGuard<'_, RunGlobal> {
        sync::lock(&self.global)
    }

    /// The calling thread's number, if it belongs to this run.
    pub(crate) fn current_id(&self) -> Option<usize> {
        Member::with(|me| (me.run.serial == self.serial).then_some(me.id)).flatten()
    }

    /// Takes a step, if the calling thread belongs to this run, and returns whether it does.
    pub(crate) fn step(&self, action: Action) -> bool {
        self.current_id().is_some() && Member::with(|me| me.step(action)).is_some()
    }

    /// Adds a thread that waits for its first turn, and fails the run if it panics. Only the
    /// baton's holder may call this.
    pub(crate) fn spawn(
        self: &Arc<Self>,
        name: String,
        stack_size: Option<usize>,
        part: (Role, Option<Site>),
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<usize> {
        let mut builder = thread::Builder::new().name(name.clone());
        if let Some(bytes) = stack_size {
            builder = builder.stack_size(bytes);
        }
        let body = || Member::with(|me| me.live(body));
        let (id, _) = self.spawn_with(name, part, body, |main| builder.spawn(main))?;
        Ok(id)
    }

    /// As `spawn`, but `launch` starts the real thread, and a panic is left to that.
    pub(crate) fn spawn_with<'a, T, H>(
        self: &Arc<Self>,
        name: String,
        part: (Role, Option<Site>),
        body: impl FnOnce() -> T + Send + 'a,
        launch: impl FnOnce(Main<'a, T>) -> io::Result<H>,
    ) -> io::Result<(usize, H)> {
        let (run, turn) = (Arc::clone(self), Parker::new());
        let baton = turn.unparker().clone();
        let id = self.world().threads.ids().end;
        let handle = launch(Box::new(move || {
            turn.park();
            MEMBER.with(|member| _ = member.get_or_init(|| Member { run, id, turn }));
            body()
        }))?;
        self.world().add_thread(name, part, baton);
        Ok((id, handle))
    }

    /// As `spawn`, for a pool. The rules may refuse it.
    pub(crate) fn spawn_worker(
        self: &Arc<Self>,
        settings: &ThreadSettings<'_>,
        entry: Entry,
    ) -> io::Result<usize> {
        let name = format!("{}-{}", settings.name, entry.worker());
        self.spawn_named_worker(name, settings.stack_size, || entry.run())
    }

    pub(crate) fn spawn_named_worker(
        self: &Arc<Self>,
        name: String,
        stack_size: Option<usize>,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<usize> {
        if self.world().refuses_spawn() {
            if !self.is_check {
                self.step(Action::RefusedSpawn);
            }
            return Err(io::Error::other("the mock was told to fail this spawn"));
        }
        self.spawn(name, stack_size, (Role::Worker, None), body)
    }

    /// Gives the first thread the baton, and waits until the run has an outcome.
    pub(crate) fn supervise(&self, watchdog: Duration) -> Result<(), Fault> {
        let mut world = self.world();
        world.baton(0).unpark();
        loop {
            let steps = world.steps();
            (world, _) = self
                .over
                .wait_timeout_while(world, watchdog, |world| world.outcome().is_none())
                .unwrap_or_else(PoisonError::into_inner);
            if world.steps() == steps {
                world.fail(Fault::Unresponsive(watchdog));
            }
            if let Some(outcome) = world.outcome() {
                for hold in world
                    .threads
                    .locks
                    .all()
                    .iter()
                    .filter(|_| outcome.is_err())
                {
                    if let LockId::User(lock) = hold.lock {
                        sync::lock(&ABANDONED).push(world.objects[lock].key);
                    }
                }
                return outcome.clone();
            }
        }
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").finish_non_exhaustive()
    }
}

/// A thread's place in its run.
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
        fn look<R>(f: impl FnOnce(&Member) -> R) -> Option<R> {
            Member::with(|me| me.run.is_check.then(|| f(me))).flatten()
        }

        Self::may_be_checking().then(|| look(f))?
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

    /// Never returns: this thread's destructors might wait for the others.
    pub(crate) fn fail(&self, fault: Fault) {
        self.world().fail(fault);
        self.halt_if_failed();
    }

    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        self.run.world()
    }

    /// Returns when this thread is next chosen: never, if the run has failed.
    pub(crate) fn step(&self, action: Action) {
        if !self.keeps_baton(action) {
            self.turn.park();
        }
    }

    /// Never returns, if the run has failed.
    pub(crate) fn halt_if_failed(&self) {
        if self.world().outcome().is_some() {
            self.step(Action::End);
        }
    }

    fn keeps_baton(&self, action: Action) -> bool {
        let mut world = self.run.world();
        let next = world.step(action);
        if next == Some(self.id) {
            return true;
        }
        let baton = next.map(|next| world.baton(next));
        drop(world); // Or the thread we wake would block on it at once.
        match baton {
            Some(baton) => baton.unpark(),
            None => self.run.over.notify_one(),
        }
        false
    }

    fn live(&self, body: impl FnOnce()) {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(body)) {
            let panic = Panic::from(payload);
            self.world().catch_panic(panic.message());
            self.fail(Fault::Panicked(panic.message().map(str::to_owned)));
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.keeps_baton(Action::End);
    }
}
