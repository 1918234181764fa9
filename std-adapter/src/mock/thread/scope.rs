//! Threads that borrow. std's scope keeps that safe, but would wait for them without giving up its
//! turn, so the run waits for them first.

use std::{fmt, io, ptr, thread};

use super::handle::ScopedJoinHandle;
use super::park::Thread;
use super::spawn::{Builder, REFUSED};
use crate::mock::switch::Point;
use crate::platform::simulation::{Effect, Member};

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
        let mut end = End {
            scope: scope.address(),
            point,
            has_returned: false,
        };
        let value = f(scope);
        end.has_returned = true;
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
        let (handle, seat) = self.start(f, |real, main| real.spawn_scoped(&scope.0, main))?;
        if let Some((run, id)) = &seat {
            run.world().threads[*id].scope = Some(scope.address());
        }
        let real = handle.thread().clone();
        Ok(ScopedJoinHandle {
            real: handle,
            thread: Thread { real, seat },
        })
    }
}

/// Waits for a scope's threads when it is dropped, whether its closure has returned or panicked.
struct End {
    scope: usize,
    point: Point,
    has_returned: bool,
}

impl Drop for End {
    fn drop(&mut self) {
        Member::with(|me| {
            // One at a time, since each may start more.
            let next = || me.world().threads.take_from_scope(self.scope);
            while let Some(id) = next() {
                if me.world().threads[id].need.is_some() {
                    self.point.step(me, None, Effect::Join(id));
                }
                // std passes a thread's panic on, unless the closure has one of its own.
                if self.has_returned {
                    me.world().read_panic_of(id);
                }
            }
        });
    }
}
