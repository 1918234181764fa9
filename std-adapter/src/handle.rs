//! The result of a submitted task.

use std::fmt;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use crate::platform::checked::{self, Call};
use crate::scheduler::{Wait, Watch};
use crate::task::{Output, Task, Waiter};
use crate::{Instant, Platform, RejectReason, StdPlatform, TaskError, TaskId, TaskStatus};

/// The result of a task, to be joined, polled for its status, or awaited on any executor.
///
/// It always resolves, whatever happens to the task or its pool. Dropping it detaches the task,
/// which still runs.
///
/// A task ends in a fixed order: its closure is dropped, its outcome is counted, and then its
/// handle resolves. Whoever waits for a queued task is released at its deadline, or when its token
/// is cancelled, even if no worker is free. The closure may then be dropped on the waiter's thread.
///
/// ```
/// use millpond::{TaskStatus, ThreadPool};
///
/// let pool = ThreadPool::new(1);
/// let handle = pool.submit(|| 6 * 7);
/// pool.wait_idle()?;
/// assert_eq!(handle.status(), TaskStatus::Completed);
/// assert_eq!(handle.join()?, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "Future")]
pub struct TaskHandle<T, P: Platform = StdPlatform> {
    output: Output<T>,
    /// Wakes its awaiter at the task's deadline, or when its token is cancelled.
    watch: Option<Box<Watch>>,
    platform: PhantomData<fn() -> P>,
}

// No user code runs while a task's state is half-changed.
impl<T, P: Platform> UnwindSafe for TaskHandle<T, P> {}
impl<T, P: Platform> RefUnwindSafe for TaskHandle<T, P> {}

impl<T, P: Platform> TaskHandle<T, P> {
    /// Blocks until the task has ended, and gives its value.
    ///
    /// A worker of the same pool runs a waiting task on the spot, if it may. Any other wait by a
    /// worker lets a spare thread take its place. So tasks can wait for tasks, even on one thread.
    /// In async code, await the handle instead.
    ///
    /// # Errors
    ///
    /// Why the task gave no value. One that is still waiting at its deadline expires then, even if
    /// no worker is free.
    ///
    /// # Panics
    ///
    /// If the handle has already been awaited to the end.
    #[doc(alias = "get")]
    #[cfg_attr(feature = "mock", track_caller)]
    #[inline]
    pub fn join(mut self) -> Result<T, TaskError> {
        let _call = self.enter("join");
        loop {
            if let Some(result) = self.take() {
                return result;
            }
            wait(&self.output, None);
        }
    }

    /// Blocks until the task has ended, for `limit` at most, and returns whether it has.
    ///
    /// Unlike [`join`](Self::join) it does not run the task, unless the caller is a task under the same
    /// [cap](crate::GroupBuilder::max_running), whose turn the other may need.
    #[doc(alias = "wait_for")]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn wait_timeout(&self, limit: Duration) -> bool {
        let _call = self.enter("wait_timeout");
        self.output.state().is_done() || wait(&self.output, Some(limit))
    }

    /// Whether the task has ended, in any way.
    #[doc(alias = "ready")]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn is_finished(&self) -> bool {
        let _call = self.enter("is_finished");
        self.output.state().is_done()
    }

    /// Where the task stands.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn status(&self) -> TaskStatus {
        let _call = self.enter("status");
        self.output.state().status()
    }

    /// Why the task was refused, if it was and the result has not been taken.
    pub fn reject_reason(&self) -> Option<RejectReason> {
        match self.output.state().outcome()?.error()? {
            TaskError::Rejected(reason) if !self.output.is_taken() => Some(reason),
            _ => None,
        }
    }

    /// The task's id, unique in its pool.
    pub fn id(&self) -> TaskId {
        let owner = self.output.owner().expect("it has a handle");
        self.output.id(owner.anchor())
    }

    /// Cancels the task, and returns whether that kept it from starting.
    ///
    /// A waiting task is resolved, dropped and out of its queue before this returns. A running one is
    /// told through its context and [`checkpoint`](crate::checkpoint), and the loops, scopes and
    /// pipelines that it runs through [`Spawner::current`](crate::Spawner::current) stop. The task's
    /// token is not affected.
    ///
    /// A future is waiting between any two polls. One that is being polled is dropped afterwards,
    /// unless that poll finishes it.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn cancel(&self) -> bool {
        let _call = self.enter("cancel");
        cancel(&self.output)
    }

    /// Makes dropping this handle [`cancel`](Self::cancel) the task instead of detaching it.
    ///
    /// A runtime's timeout, a lost `select!` branch and an aborted task then all cancel the work
    /// that they were awaiting.
    #[must_use = "dropping the handle cancels the task at once"]
    pub fn cancel_on_drop(self) -> Self {
        self.output.attach();
        self.output.cancels_on_drop().store(true, Relaxed);
        self
    }

    #[inline]
    pub(crate) fn new(output: Output<T>, cancels_on_drop: bool) -> Self {
        output.cancels_on_drop().store(cancels_on_drop, Relaxed);
        Self {
            output,
            watch: None,
            platform: PhantomData,
        }
    }

    pub(crate) fn task(&self) -> &Task {
        &self.output
    }

    #[inline]
    fn take(&mut self) -> Option<Result<T, TaskError>> {
        let result = self.output.take()?;
        if let Err(TaskError::Panicked(panic)) = &result {
            checked::panic_read(panic);
        }
        Some(result)
    }

    /// Has `waker` woken when there is news of the task. Returns whether the task has ended instead.
    pub(crate) fn listen(&mut self, waker: &Waker, helps: bool) -> bool {
        listen(&self.output, &mut self.watch, waker, helps)
    }

    #[cfg_attr(feature = "mock", track_caller)]
    #[inline]
    fn enter(&self, method: &'static str) -> Call {
        Call::on_handle(method, || Some(self.output.address()))
    }
}

/// Returns whether the task is done.
fn wait(task: &Task, limit: Option<Duration>) -> bool {
    let is_done = task.with_owner(|pool, group| {
        // One nanosecond short of never, which would mean a join.
        let latest = Instant::NEVER - Duration::from_nanos(1);
        let limit = limit.map_or(Instant::NEVER, |limit| latest.min(pool.now() + limit));
        let until = Wait::JOIN.until;
        pool.wait(task, group, Wait { limit, until })
    });
    is_done.unwrap_or(true)
}

fn cancel(task: &Task) -> bool {
    !task.state().is_done() && task.with_owner(|pool, group| pool.cancel(task, group)) == Some(true)
}

/// Wakes a task's waiters, so that whichever waker is the latest is woken, and only once.
struct Rouse(Task);

impl Wake for Rouse {
    fn wake(self: Arc<Self>) {
        self.0.wake_waiters();
    }
}

fn listen(task: &Task, watch: &mut Option<Box<Watch>>, waker: &Waker, helps: bool) -> bool {
    let is_done = task.with_owner(|pool, group| {
        let has_died = || pool.end_if_dead(task, group) && task.state().is_done();
        has_died() || {
            let state = task.add_waiter(Waiter::Awaiter(waker), helps);
            let may_die = !state.is_done() && (state.is_waiting() || task.route().is_future);
            if let Some(terms) = task.terms().filter(|terms| may_die && terms.can_be_shed()) {
                let rouse = Arc::new(Rouse(task.clone())).into();
                *watch = pool.watch(&rouse, pool.dies_at(task, state), terms.token.as_ref());
            }
            state.is_done() || has_died()
        }
    });
    is_done.unwrap_or_else(|| task.state().is_done())
}

impl<T, P: Platform> Drop for TaskHandle<T, P> {
    #[inline]
    fn drop(&mut self) {
        if self.output.cancels_on_drop().load(Relaxed) {
            cancel(&self.output);
        }
        // The waker of a poll that was given up would keep its executor's task alive.
        if !self.output.is_taken() {
            self.output.forget_waiters();
        }
    }
}

/// Awaiting never runs the task. One that is still waiting at its deadline, or when its token is
/// cancelled, is ended by the poll that this wakes, even if no worker is free.
impl<T, P: Platform> Future for TaskHandle<T, P> {
    type Output = Result<T, TaskError>;

    #[cfg_attr(feature = "mock", track_caller)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let call = self.enter("await");
        if !self.output.state().is_done() && !self.listen(context.waker(), false) {
            self.output
                .with_owner(|pool, group| pool.promote(&self.output, group));
            call.suspends();
            return Poll::Pending;
        }
        self.watch = None;
        Poll::Ready(self.take().expect("the task is done"))
    }
}

impl<T, P: Platform> fmt::Debug for TaskHandle<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle")
            .field("id", &self.id())
            .field("status", &self.output.state().status())
            .finish_non_exhaustive()
    }
}
