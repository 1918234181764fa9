//! Real threads that take turns. A thread runs only while it holds the run's one baton.

use std::cell::OnceCell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use crossbeam_utils::sync::Parker;
use millpond_core::Panic;

use super::trace::Action;
use super::world::World;

thread_local! {
    /// Set before the thread does anything else. Thread-locals are dropped newest first, so the
    /// others' destructors still run in turn, and this one's ends the thread. Were one to run
    /// later, it would count as outside the run: sound, but not scheduled.
    static MEMBER: OnceCell<Member> = const { OnceCell::new() };
}

/// One execution of a test.
pub(super) struct Run {
    /// Tells runs apart. It depends on earlier runs, so it must not reach a trace.
    pub(super) serial: u32,
    world: Mutex<World>,
    over: Condvar,
}

impl Run {
    pub(super) fn new(world: World) -> Arc<Self> {
        static SERIAL: AtomicU32 = AtomicU32::new(1);
        Arc::new(Self {
            serial: SERIAL.fetch_add(1, Relaxed),
            world: Mutex::new(world),
            over: Condvar::new(),
        })
    }

    pub(super) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The calling thread's number, if it belongs to this run.
    pub(super) fn current_id(&self) -> Option<usize> {
        Member::with(|me| (me.run.serial == self.serial).then_some(me.id)).flatten()
    }

    /// Takes a step, if the calling thread belongs to this run, and returns whether it does.
    pub(super) fn step(&self, action: Action) -> bool {
        self.current_id().is_some() && Member::with(|me| me.step(action)).is_some()
    }

    /// Adds a thread that waits for its first turn. Only the baton's holder may call this.
    pub(super) fn spawn(
        self: &Arc<Self>,
        name: String,
        stack_size: Option<usize>,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<usize> {
        let mut builder = thread::Builder::new().name(name.clone());
        if let Some(bytes) = stack_size {
            builder = builder.stack_size(bytes);
        }
        let (run, turn) = (Arc::clone(self), Parker::new());
        let baton = turn.unparker().clone();
        let id = self.world().next_thread_id();
        builder.spawn(move || {
            turn.park();
            MEMBER.with(|member| member.get_or_init(|| Member { run, id, turn }).live(body));
        })?;
        self.world().add_thread(name, baton);
        Ok(id)
    }

    /// Gives the first thread the baton, and waits for the run's outcome.
    pub(super) fn supervise(&self, watchdog: Duration) -> Result<(), String> {
        let mut world = self.world();
        world.baton(0).unpark();
        loop {
            let steps = world.steps();
            (world, _) = self
                .over
                .wait_timeout_while(world, watchdog, |world| world.outcome().is_none())
                .unwrap_or_else(PoisonError::into_inner);
            if world.outcome().is_none() && world.steps() == steps {
                world.fail_running_thread(&format!(
                    "has not come back to the mock for {watchdog:?} of real time. It is probably \
                     blocked outside the mock, on a std lock, a channel or I/O, where no other \
                     thread gets a turn. If it is only slow, raise `Runner::watchdog`"
                ));
            }
            if let Some(outcome) = world.outcome() {
                return outcome.clone();
            }
        }
    }
}

/// A thread's place in its run.
pub(super) struct Member {
    pub(super) run: Arc<Run>,
    id: usize,
    turn: Parker,
}

impl Member {
    /// Calls `f` if the calling thread belongs to any run.
    pub(super) fn with<R>(f: impl FnOnce(&Self) -> R) -> Option<R> {
        MEMBER.try_with(|member| member.get().map(f)).ok().flatten()
    }

    /// Returns when this thread is next chosen: never, if the run has failed.
    pub(super) fn step(&self, action: Action) {
        if !self.keeps_baton(action) {
            self.turn.park();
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
            let message = panic.message().unwrap_or("(the payload is not text)");
            let what_it_did = format!("panicked: {message}");
            self.run.world().fail_running_thread(&what_it_did);
            // Stays for good, since this thread's destructors might wait for the others.
            self.step(Action::End);
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.keeps_baton(Action::End);
    }
}
