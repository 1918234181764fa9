//! Threads that borrow. std's scope keeps that safe, but would wait for them without giving up its
//! turn, so the run waits for them first.

use std::cell::Cell;
use std::{fmt, io, ptr, thread};

use super::handle::ScopedJoinHandle;
use super::spawn::{Builder, REFUSED};
use crate::contain::on_drop;
use crate::platform::simulation::{Effect, Member, Point, RunThread};

/// As [`std::thread::scope`]. Inside a run its threads take turns with the others.
///
/// # Panics
///
/// Once all its threads have ended, if `f` panicked, or a thread did that was not joined.
#[track_caller]
pub fn scope<'env, F, T>(f: F) -> T
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
{
    let point = Point::here("scope");
    thread::scope(|real| {
        // SAFETY: `Scope` is a transparent wrapper of std's, and the lifetimes are the same.
        #[allow(unsafe_code)]
        let scope = unsafe { &*ptr::from_ref(real).cast::<Scope<'_, 'env>>() };
        let has_returned = Cell::new(false);
        let _wait = on_drop(|| {
            while let Some(id) = Member::with(|me| scope.wait_for_one(me, point)).flatten() {
                // std passes a thread's panic on, unless the closure has one of its own.
                if has_returned.get() {
                    Member::with(|me| me.world().read_panic_of(id));
                }
            }
        });
        let value = f(scope);
        has_returned.set(true);
        value
    })
}

/// As [`std::thread::Scope`].
// It is std's and no more, because nothing that `scope` could make would live for `'scope`.
#[repr(transparent)]
pub struct Scope<'scope, 'env: 'scope>(thread::Scope<'scope, 'env>);

impl<'scope> Scope<'scope, '_> {
    /// Starts a thread that the scope waits for.
    ///
    /// # Panics
    ///
    /// If the operating system refuses a thread.
    #[track_caller]
    pub fn spawn<F, T>(&'scope self, f: F) -> ScopedJoinHandle<'scope, T>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        Builder::new().spawn_scoped(self, f).expect(REFUSED)
    }

    /// Waits for one of its threads and returns it, if any is left. That thread may start more.
    fn wait_for_one(&self, me: &Member, point: Point) -> Option<usize> {
        let mut world = me.world();
        let mut threads = world.threads.all.iter();
        let id = threads.position(|thread| thread.scope == Some(self.address()))?;
        world.threads[id].scope = None;
        if !world.threads[id].has_ended() {
            drop(world);
            point.switch(Effect::Join(id));
        }
        Some(id)
    }

    /// What a run knows it by, until it ends.
    fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Builder {
    /// As [`Scope::spawn`].
    ///
    /// # Errors
    ///
    /// If the operating system refuses a thread.
    #[track_caller]
    pub fn spawn_scoped<'scope, 'env, F, T>(
        self,
        scope: &'scope Scope<'scope, 'env>,
        f: F,
    ) -> io::Result<ScopedJoinHandle<'scope, T>>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        let (handle, in_run) = self.start(f, |real, main| real.spawn_scoped(&scope.0, main))?;
        if let Some(RunThread { run, id }) = &in_run {
            run.world().threads[*id].scope = Some(scope.address());
        }
        Ok(ScopedJoinHandle::new(handle, in_run))
    }
}
