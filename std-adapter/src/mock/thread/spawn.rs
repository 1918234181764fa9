//! Starting a thread. It is always one of std's, and inside a run it waits for its turns.

use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::{io, thread};

use millpond_core::Panic;

use super::handle::JoinHandle;
use crate::platform::simulation::{Effect, Main, Member, Point, Role, RunThread};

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
        let (handle, in_run) = self.start(f, thread::Builder::spawn)?;
        Ok(JoinHandle::new(handle, in_run))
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
        let (handle, in_run) = self.start(f, |real, main| unsafe { real.spawn_unchecked(main) })?;
        Ok(JoinHandle::new(handle, in_run))
    }

    /// Has `launch` start a thread that calls `f`, and adds it to the caller's run, if any.
    #[track_caller]
    pub(super) fn start<'a, T: 'a, H>(
        self,
        f: impl FnOnce() -> T + Send + 'a,
        launch: impl FnOnce(thread::Builder, Main<'a, T>) -> io::Result<H>,
    ) -> io::Result<(H, Option<RunThread>)> {
        let (Self { real, name }, origin) = (self, Some(Location::caller()));
        let Some(run) = Member::with(|me| Arc::clone(&me.run)) else {
            return Ok((launch(real, Box::new(f))?, None));
        };
        let title = name.as_deref().unwrap_or("spawned");
        let (body, launch) = (|| report_end_of(f), |main| launch(real, main));
        let (handle, thread) = run.spawn_with(title, Role::Thread, origin, body, launch)?;
        let actor = run.world().threads[thread.id].owner;
        run.world().actors[actor].label = name;
        Ok((handle, Some(thread)))
    }
}

/// Tells the run how `f` ends, and then ends in the same way, for std's handle to keep.
fn report_end_of<T>(f: impl FnOnce() -> T) -> T {
    let ended = catch_unwind(AssertUnwindSafe(f)).map_err(Panic::from);
    if let Err(panic) = &ended {
        Member::with(|me| {
            me.world().catch_panic(panic.message());
            me.world().store_panic();
        });
    }
    Point::without_site("return").switch(Effect::Finish);
    ended.unwrap_or_else(|panic| resume_unwind(panic.into_payload()))
}
