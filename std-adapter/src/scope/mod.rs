//! Tasks that borrow from their caller.
//!
//! Why the borrows are sound:
//! 1. A task is entered in its scope's roster before the engine sees it, and struck off only when
//!    its `Membership` is dropped, which is after its closure is gone.
//! 2. `scope` neither returns nor unwinds until the body has ended and the roster is empty.
//! 3. Only the body and the scope's tasks can reach the `Scope`, so by then nobody can add to it.
#![allow(unsafe_code)]

mod erased;
mod failure;
mod handle;
mod ledger;
mod member;
mod roster;
mod tasks;

use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

use millpond_core::internal::Ticket;

use self::erased::Erased;
pub(crate) use self::failure::Failure;
pub use self::handle::ScopedHandle;
use self::ledger::Serial;
use self::member::{Heir, Scoped};
use self::roster::{Cancellation, Roster};
use crate::host::nesting;
use crate::platform::checked::Call;
use crate::sync::lock;
use crate::{Platform, Spawner, StdPlatform, TaskError, TaskOptions};

/// Spawns tasks that may borrow whatever outlives the call to [`Spawner::scope`].
///
/// The lifetimes are those of [`std::thread::Scope`]. A task cannot borrow the body's own locals:
///
/// ```compile_fail,E0373
/// let pool = millpond::ThreadPool::new(1);
/// pool.scope(|scope| {
///     let local = 1;
///     scope.spawn(|| println!("{local}"));
/// });
/// ```
///
/// Nor can it borrow another task's:
///
/// ```compile_fail,E0373
/// let pool = millpond::ThreadPool::new(1);
/// pool.scope(|scope| {
///     scope.spawn(|| {
///         let local = 1;
///         scope.spawn(|| println!("{local}"));
///     });
/// });
/// ```
///
/// Two tasks cannot share a mutable borrow:
///
/// ```compile_fail,E0499
/// let (pool, mut count) = (millpond::ThreadPool::new(1), 0);
/// pool.scope(|scope| {
///     scope.spawn(|| count += 1);
///     scope.spawn(|| count += 1);
/// });
/// ```
///
/// And the scope cannot be kept for later:
///
/// ```compile_fail,E0521
/// let (pool, mut kept) = (millpond::ThreadPool::new(1), None);
/// pool.scope(|scope| kept = Some(scope));
/// ```
pub struct Scope<'scope, 'env: 'scope, P: Platform = StdPlatform> {
    // Counted, not borrowed, so that the pool need not outlive `'env`.
    spawner: Spawner<P>,
    roster: Arc<Roster<P>>,
    deferred: nesting::Mark,
    // Invariant, or `'scope` could shrink to fit a borrow that ends too early.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<P: Platform> Spawner<P> {
    /// Calls `body`, whose tasks may borrow from the caller, and blocks until they have all ended.
    ///
    /// A worker of this pool runs the scope's waiting tasks while it waits, oldest first, so
    /// scopes nest even on one thread. Any other caller sleeps. Without
    /// [work sharing](crate::Builder::work_sharing) a worker can run only the tasks in its own
    /// queue, and nested scopes can deadlock.
    ///
    /// Its tasks have the spawner's options and group. A [capped](crate::GroupBuilder::max_running)
    /// group takes them past its bound.
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let mut rows = [[3, 1, 2], [9, 8, 7]];
    /// pool.scope(|scope| {
    ///     for row in &mut rows {
    ///         scope.spawn(|| row.sort());
    ///     }
    /// })?;
    /// assert_eq!(rows, [[1, 2, 3], [7, 8, 9]]);
    /// # Ok::<(), millpond::TaskError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `Ok` means that every task ran to its end. Otherwise the error is the first task's panic;
    /// or else `Cancelled`, after [`Scope::cancel`]; or else why the first task that did not run
    /// was cancelled, expired, evicted or rejected. One task's failure does not stop the others.
    /// Panics that are not returned go to the pool's `on_panic` hook.
    ///
    /// # Panics
    ///
    /// If `body` panics, once the tasks have ended.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn scope<'env, T>(
        &self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env, P>) -> T,
    ) -> Result<T, TaskError> {
        let _call = Call::enter("scope");
        let engine = &self.engine;
        let scope = Scope {
            spawner: self.clone(),
            roster: Arc::new(Roster::new(engine.platform().current())),
            deferred: nesting::Mark::here(),
            lifetimes: PhantomData,
        };
        let returned = catch_unwind(AssertUnwindSafe(|| body(&scope)));
        // Only a platform that lets a task's panic through can make this unwind.
        let wait = || scope.roster.wait(engine, scope.deferred, None);
        if catch_unwind(AssertUnwindSafe(wait)).is_err() {
            std::process::abort();
        }
        match (returned, scope.roster.close(engine)) {
            (Ok(value), None) => Ok(value),
            (Ok(_), Some(failure)) => Err(failure),
            (Err(payload), failure) => {
                if let Some(TaskError::Panicked(unseen)) = failure {
                    engine.report(unseen);
                }
                resume_unwind(payload)
            }
        }
    }
}

impl<'scope, P: Platform> Scope<'scope, '_, P> {
    /// Queues `f`, which may itself spawn on this scope.
    ///
    /// If the pool is full or stopped, `f` runs on this thread before the call returns, whatever
    /// the rejection policy. Once 128 such runs are nested on a thread, the next is left to the
    /// outermost of them, so a chain of any length cannot overflow the stack.
    ///
    /// A closure of up to three words is not boxed.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn spawn(&'scope self, f: impl FnOnce() + Send + 'scope) {
        self.spawn_with(TaskOptions::new(), f);
    }

    /// As [`spawn`](Self::spawn), with options. A pinned task that is refused fails the scope.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn spawn_with(
        &'scope self,
        options: impl Into<TaskOptions>,
        f: impl FnOnce() + Send + 'scope,
    ) {
        let _call = Call::enter("spawn");
        self.start(options.into(), Heir::Scope, f);
    }

    /// As [`spawn`](Self::spawn), with a handle to a result that may borrow too.
    ///
    /// A result that nobody reads is dropped before the scope returns.
    ///
    /// ```
    /// let pool = millpond::ThreadPool::new(2);
    /// let lines = ["mill pond", "weir"];
    /// let words = pool.scope(|scope| {
    ///     let handles = lines.each_ref().map(|line| scope.submit(|| line.split(' ').count()));
    ///     handles.map(|handle| handle.join())
    /// })?;
    /// assert_eq!(words, [Ok(2), Ok(1)]);
    /// # Ok::<(), millpond::TaskError>(())
    /// ```
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn submit<T: Send + 'scope>(
        &'scope self,
        f: impl FnOnce() -> T + Send + 'scope,
    ) -> ScopedHandle<'scope, T, P> {
        let _call = Call::enter("submit");
        let (value, deferred) = (Arc::new(Mutex::new(None)), nesting::Mark::here());
        let place = Arc::clone(&value);
        let (serial, _) = self.start(TaskOptions::new(), Heir::Handle, move || {
            let value = f();
            *lock(&place) = Some(value);
        });
        ScopedHandle {
            engine: &self.spawner.engine,
            roster: &self.roster,
            serial,
            deferred,
            value,
        }
    }

    /// As [`spawn_with`](Self::spawn_with), and says where the task waits, unless it was deferred.
    pub(crate) fn spawn_tracked(
        &'scope self,
        options: TaskOptions,
        f: impl FnOnce() + Send + 'scope,
    ) -> Option<Ticket> {
        self.start(options, Heir::Scope, f).1
    }

    /// The owner's wait, from the body, which also ends once `is_ready`. Whoever makes that true unparks the owner.
    pub(crate) fn wait_until(&self, is_ready: &dyn Fn() -> bool) {
        (self.roster).wait(&self.spawner.engine, self.deferred, Some(is_ready));
    }

    #[inline]
    fn start(
        &'scope self,
        options: TaskOptions,
        heir: Heir,
        f: impl FnOnce() + Send + 'scope,
    ) -> (Serial, Option<Ticket>) {
        // SAFETY: by rules 1 to 3 the closure is gone before `'scope` ends.
        let task = Scoped::new(&self.roster, unsafe { Erased::new(f) }, heir);
        (task.serial(), self.hand_over(task, options))
    }

    fn hand_over(&self, task: Scoped<P>, options: TaskOptions) -> Option<Ticket> {
        let (roster, spawner, options) =
            (&self.roster, &self.spawner, self.spawner.options(options));
        if let Some(_frame) = nesting::Frame::enter() {
            return Some(task.submit(roster, spawner, options));
        }
        let defer = |refused: Scoped<P>| {
            let (roster, spawner, options) = (Arc::clone(roster), spawner.clone(), options.clone());
            nesting::defer(move || _ = refused.submit(&roster, &spawner, options));
        };
        task.offer(roster, spawner, options.clone())
            .map_err(defer)
            .ok()
    }

    /// Cancels the scope's waiting tasks, and any spawned from now on. Running ones finish.
    ///
    /// The scope then gives [`TaskError::Cancelled`], unless a task panicked.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn cancel(&self) {
        let _call = Call::enter("cancel");
        self.cancel_as(Cancellation::IsTheFailure);
    }

    /// As [`cancel`](Self::cancel), but any other failure is given before `Cancelled`.
    pub(crate) fn withdraw(&self) {
        self.cancel_as(Cancellation::FollowsAFailure);
    }

    fn cancel_as(&self, cancellation: Cancellation) {
        if self.roster.cancel(cancellation) {
            for ticket in self.roster.tickets() {
                self.spawner.engine.cancel(ticket);
            }
        }
    }
}

impl<P: Platform> fmt::Debug for Scope<'_, '_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope")
            .field("is_cancelled", &self.roster.is_cancelled())
            .finish_non_exhaustive()
    }
}
