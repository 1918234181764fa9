//! Stands in for `std::thread`. Outside a run, each of these is std's.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
pub use std::thread::Result;
use std::thread::{self, Thread};
use std::time::Duration;

use millpond_core::Panic;

use super::switch::Point;
use crate::platform::simulation::{Effect, Member, Role, Run};
use crate::sync::lock;

/// As [`std::thread::spawn`]. Inside a run the thread takes turns with the others, and the run
/// waits for it. If it panics and is never joined, the run fails.
///
/// # Panics
///
/// If the operating system refuses a thread.
#[track_caller]
pub fn spawn<F, T>(f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    let point = Point::here("spawn");
    let Some(run) = Member::with(|me| Arc::clone(&me.run)) else {
        return JoinHandle(Inner::Real(thread::spawn(f)));
    };
    let outcome = Arc::new(Mutex::new(None));
    let (its_run, its_outcome) = (Arc::clone(&run), Arc::clone(&outcome));
    let body = move || {
        let ended = catch_unwind(AssertUnwindSafe(f)).map_err(Panic::from);
        if let Err(panic) = &ended {
            let mut world = its_run.world();
            world.catch_panic(panic.message());
            world.store_panic();
        }
        Member::with(|me| Point::in_destructor("return").step(me, None, Effect::Finish));
        *lock(&its_outcome) = Some(ended);
    };
    let spawned = run.spawn("spawned".to_owned(), None, (Role::Thread, point.site), body);
    let (id, thread) = spawned.expect("the operating system refused the mock a thread");
    JoinHandle(Inner::Scheduled {
        run,
        id,
        thread,
        outcome,
    })
}

/// As [`std::thread::sleep`]. Inside a run it blocks for that much virtual time.
#[track_caller]
pub fn sleep(duration: Duration) {
    let point = Point::here("sleep");
    Member::with(|me| point.step(me, None, Effect::Sleep(duration)))
        .unwrap_or_else(|| thread::sleep(duration));
}

/// As [`std::thread::yield_now`]. Inside a run it is a switch point, and the clock does not move.
#[track_caller]
pub fn yield_now() {
    let point = Point::here("yield_now");
    Member::with(|me| point.step(me, None, Effect::Yield)).unwrap_or_else(thread::yield_now);
}

/// As [`std::thread::JoinHandle`].
pub struct JoinHandle<T>(Inner<T>);

enum Inner<T> {
    Real(thread::JoinHandle<T>),
    Scheduled {
        run: Arc<Run>,
        id: usize,
        thread: Thread,
        outcome: Arc<Mutex<Option<std::result::Result<T, Panic>>>>,
    },
}

impl<T> JoinHandle<T> {
    /// Blocks until the thread has ended, and gives its value.
    ///
    /// # Errors
    ///
    /// The payload, if it panicked.
    ///
    /// # Panics
    ///
    /// If the thread belongs to a run and has not ended, and the caller is outside that run.
    #[track_caller]
    pub fn join(self) -> Result<T> {
        match self.0 {
            Inner::Real(handle) => handle.join(),
            Inner::Scheduled {
                run, id, outcome, ..
            } => {
                step_in(&run, Point::here("join"), Effect::Join(id));
                let outcome = lock(&outcome).take();
                let outcome = outcome.expect("a thread of a run was joined from outside that run");
                outcome.map_err(|panic| {
                    run.world().panics.read(panic.message());
                    panic.into_payload()
                })
            }
        }
    }

    /// Whether the thread's closure has returned or panicked.
    #[track_caller]
    pub fn is_finished(&self) -> bool {
        match &self.0 {
            Inner::Real(handle) => handle.is_finished(),
            Inner::Scheduled { run, outcome, .. } => {
                step_in(run, Point::here("is_finished"), Effect::Read);
                lock(outcome).is_some()
            }
        }
    }

    /// The operating system's thread. The mock does not see it park or be unparked.
    pub fn thread(&self) -> &Thread {
        match &self.0 {
            Inner::Real(handle) => handle.thread(),
            Inner::Scheduled { thread, .. } => thread,
        }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").finish_non_exhaustive()
    }
}

fn step_in(run: &Run, point: Point, effect: Effect) {
    if run.current_id().is_some() {
        Member::with(|me| point.step(me, None, effect));
    }
}
