//! Tasks that borrow from their caller.
//!
//! Why the borrows are sound:
//! 1. Only the body and the scope's tasks can reach the `Scope`, and each enters a task in the roster
//!    before its own call to spawn returns.
//! 2. `scope` neither returns nor unwinds until the body has ended, every task in the roster is done,
//!    and their results are gone. By rule 1, nobody is then left to add another.
#![allow(unsafe_code)]

mod failure;
mod handle;
mod roster;

use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub(crate) use self::failure::Failure;
pub use self::handle::ScopedHandle;
use self::roster::{Cancellation, Roster};
use crate::platform::checked::Call;
use crate::scheduler::{Body, Kind, Request};
use crate::task::{Once, Output, Task};
use crate::{Platform, RejectReason, Spawner, StdPlatform, TaskError, TaskOptions};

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
    roster: Roster,
    // Invariant, or `'scope` could shrink to fit a borrow that ends too early.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<P: Platform> Spawner<P> {
    #[doc = crate::spawner::doc_of!(scope)]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn scope<'env, T>(
        &self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env, P>) -> T,
    ) -> Result<T, TaskError> {
        let _call = Call::enter("scope");
        let scope = Scope {
            spawner: self.clone(),
            roster: Roster::new(&self.pool, self.group.as_ref()),
            lifetimes: PhantomData,
        };
        let returned = catch_unwind(AssertUnwindSafe(|| body(&scope)));
        // All user code is contained, so only a platform that breaks its promises can make this unwind.
        let failure = catch_unwind(AssertUnwindSafe(|| scope.roster.close()));
        match (returned, failure.unwrap_or_else(|_| std::process::abort())) {
            (Ok(value), None) => Ok(value),
            (Ok(_), Some(failure)) => Err(failure),
            (Err(payload), failure) => {
                if let Some(TaskError::Panicked(unseen)) = failure {
                    self.pool.report(unseen);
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
    /// the rejection policy. A chain of such runs moves to a fresh thread before it can overflow the stack.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn spawn(&'scope self, f: impl FnOnce() + Send + 'scope) {
        let _call = Call::enter("spawn");
        self.roster
            .add(self.start(TaskOptions::new(), f).into_unread());
    }

    /// As [`spawn`](Self::spawn), with options. A pinned task that is refused fails the scope.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn spawn_with(
        &'scope self,
        options: impl Into<TaskOptions>,
        f: impl FnOnce() + Send + 'scope,
    ) {
        let _call = Call::enter("spawn");
        self.roster.add(self.start(options.into(), f).into_unread());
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
        let (output, unread) = self.start(TaskOptions::new(), f).share();
        self.roster.add(unread);
        let spawner = &self.spawner;
        ScopedHandle { spawner, output }
    }

    /// As [`spawn_with`](Self::spawn_with), and gives the task.
    pub(crate) fn spawn_tracked(
        &'scope self,
        options: TaskOptions,
        f: impl FnOnce() + Send + 'scope,
    ) -> Task {
        let output = self.start(options, f);
        let task = Task::clone(&output);
        self.roster.add(output.into_unread());
        task
    }

    /// The owner's wait, from the body, which also ends once `is_ready`. Whoever makes that true unparks the owner.
    pub(crate) fn wait_until(&self, is_ready: &dyn Fn() -> bool) {
        self.roster.wait(is_ready);
    }

    /// The caller must enter the task in the roster, with nothing between that could unwind.
    #[inline(always)]
    fn start<T: Send + 'scope>(
        &'scope self,
        options: TaskOptions,
        f: impl FnOnce() -> T + Send + 'scope,
    ) -> Output<T> {
        let (spawner, pool) = (&self.spawner, &self.spawner.pool);
        let request = spawner.request(options, Kind::Scoped);
        let make = |f, request: &mut Request<'_>| {
            // SAFETY: rules 1 and 2.
            unsafe { Task::borrowing(&pool.depot, request.take_parts(), None, Once::new(f)) }
        };
        if self.roster.is_cancelled() {
            let (mut request, mut body) = (request.spill(), Body::new(f, make));
            pool.refuse(&mut request, RejectReason::Cancelled, &mut |request| {
                body.make(request)
            });
            return body.into_handle();
        }
        pool.admit(request, f, make)
    }

    /// Cancels the scope's waiting tasks, and any spawned from now on. Running ones finish.
    ///
    /// The scope then gives [`TaskError::Cancelled`], unless a task panicked.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn cancel(&self) {
        let _call = Call::enter("cancel");
        self.roster.cancel(Cancellation::IsTheFailure);
    }

    /// As [`cancel`](Self::cancel), but any other failure is given before `Cancelled`.
    pub(crate) fn withdraw(&self) {
        self.roster.cancel(Cancellation::FollowsAFailure);
    }
}

impl<P: Platform> fmt::Debug for Scope<'_, '_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope")
            .field("is_cancelled", &self.roster.is_cancelled())
            .finish_non_exhaustive()
    }
}
