//! Starting a thread. It is always one of std's, and inside a run it waits for its turns.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::{io, thread};

use millpond_core::Panic;

use super::handle::JoinHandle;
use super::park::Thread;
use crate::mock::switch::Point;
use crate::platform::simulation::{Effect, Main, Member, Role, Run};

pub(super) const REFUSED: &str = "the operating system refused a thread";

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
    Builder::new().spawn(f).expect(REFUSED)
}

/// As [`std::thread::Builder`].
#[derive(Debug)]
#[must_use = "it starts no thread until it is told to spawn one"]
pub struct Builder {
    real: thread::Builder,
    name: Option<String>,
}

impl Builder {
    /// For a thread with no name, and a stack of the usual size.
    #[allow(clippy::new_without_default)] // Nor has std's.
    pub fn new() -> Self {
        let real = thread::Builder::new();
        Self { real, name: None }
    }

    /// Names the thread, in reports too.
    pub fn name(self, name: String) -> Self {
        let (real, name) = (self.real.name(name.clone()), Some(name));
        Self { real, name }
    }

    /// Sets the size of its stack, in bytes.
    pub fn stack_size(self, size: usize) -> Self {
        let real = self.real.stack_size(size);
        Self { real, ..self }
    }

    /// As [`spawn`](spawn()).
    ///
    /// # Errors
    ///
    /// If the operating system refuses a thread.
    #[track_caller]
    pub fn spawn<F, T>(self, f: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.start(f, thread::Builder::spawn).map(joinable)
    }

    /// As [`spawn`](Self::spawn), for a closure that borrows.
    ///
    /// # Errors
    ///
    /// If the operating system refuses a thread.
    ///
    /// # Safety
    ///
    /// Whatever `f` and its value borrow must outlive the thread.
    #[allow(unsafe_code)]
    #[track_caller]
    pub unsafe fn spawn_unchecked<F, T>(self, f: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send,
        T: Send,
    {
        // SAFETY: `main` borrows only what `f` does, and the caller answers for that.
        let started = self.start(f, |real, main| unsafe { real.spawn_unchecked(main) });
        started.map(joinable)
    }

    /// Has `launch` start a thread that calls `f`, and gives it a seat in the caller's run, if any.
    #[track_caller]
    pub(super) fn start<'a, T: 'a, H>(
        self,
        f: impl FnOnce() -> T + Send + 'a,
        launch: impl FnOnce(thread::Builder, Main<'a, T>) -> io::Result<H>,
    ) -> io::Result<(H, Seat)> {
        let (Self { real, name }, site) = (self, Point::here("spawn").site);
        let Some(run) = Member::with(|me| Arc::clone(&me.run)) else {
            return Ok((launch(real, Box::new(f))?, None));
        };
        let title = name.clone().unwrap_or_else(|| "spawned".to_owned());
        let (body, launch) = (|| live(f), |main| launch(real, main));
        let (id, handle) = run.spawn_with(title, (Role::Thread, site), body, launch)?;
        let actor = run.world().threads[id].owner;
        run.world().cast[actor].label = name;
        Ok((handle, Some((run, id))))
    }
}

type Seat = Option<(Arc<Run>, usize)>;

fn joinable<T>((handle, seat): (thread::JoinHandle<T>, Seat)) -> JoinHandle<T> {
    let real = handle.thread().clone();
    JoinHandle {
        real: handle,
        thread: Thread { real, seat },
    }
}

/// Tells the run how `f` ends, and then ends in the same way, for std's handle to keep.
fn live<T>(f: impl FnOnce() -> T) -> T {
    let ended = catch_unwind(AssertUnwindSafe(f)).map_err(Panic::from);
    Member::with(|me| {
        if let Err(panic) = &ended {
            me.world().catch_panic(panic.message());
            me.world().store_panic();
        }
        Point::in_destructor("return").step(me, None, Effect::Finish);
    });
    ended.unwrap_or_else(|panic| resume_unwind(panic.into_payload()))
}
