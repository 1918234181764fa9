//! Futures on the workers.
//!
//! The first poll is an ordinary task. If the future is not ready then, it moves into the pool, and
//! each wake queues one more poll as begun work. `task.rs` has the states, and who may end it in each.

mod body;
mod owner;
mod polling;
mod sleep;
mod task;

use std::pin::Pin;
use std::sync::Arc;

use millpond_core::internal::{RawHandle, Shared, Slot, SlotRef};

use self::body::Body;
use self::task::Task;
use crate::observe::{PollObserver, Submission};
use crate::platform::checked::{self, Call};
use crate::{Platform, Spawner, TaskContext, TaskHandle, TaskOptions};

/// A future this small waits in its job. It is boxed by the worker that may well free it, which is
/// far quicker than freeing another thread's box.
const ROOM_IN_A_JOB: usize = 16;

impl<P: Platform> Spawner<P> {
    /// Runs `future` on the workers, and returns a handle to its output.
    ///
    /// It is admitted and counted once, as any task is, and every poll has this spawner's priority,
    /// affinity and group. Between polls it holds no worker and no place in a queue. The pool has no
    /// sockets: wakes come from [`sleep`](Self::sleep), from handles, and from any channel or lock
    /// that needs no particular runtime.
    ///
    /// If it cannot be admitted, the rejection policy decides, and may make this call block. It is
    /// never polled inline, so `CallerRuns`, and `Block` on a worker, give a rejected handle.
    ///
    /// Its deadline and token hold for its whole life. They, [`TaskHandle::cancel`], `cancel_all` and
    /// the closing of the pool each drop it between two polls. A shutdown does not wait for a future
    /// that is suspended.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let pool = millpond::ThreadPool::new(1);
    /// let spawner = pool.spawner();
    /// let answer = pool.spawn_future(async move {
    ///     spawner.sleep(Duration::from_millis(1)).await?;
    ///     spawner.submit(|| 6 * 7).await
    /// });
    /// assert_eq!(answer.join()?, Ok(42));
    /// # Ok::<(), millpond::TaskError>(())
    /// ```
    #[doc(alias = "spawn")]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn spawn_future<F>(&self, future: F) -> TaskHandle<F::Output, P>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let _call = Call::enter("spawn_future");
        let (engine, target) = (&self.engine, self.target());
        let mut options = self.options(TaskOptions::new());
        let charter = engine.charter(target, &mut options);
        let group = target.group.map(|group| group.id());
        let slot = Arc::new(Slot::claimed());
        let checked = checked::Task::new(|| Some(Arc::as_ptr(&slot).addr()));
        if let Some(task) = &checked {
            let group = self.lease().and_then(|lease| lease.name.as_deref());
            task.name(charter.label(), group);
        }
        let observer = PollObserver::new(&**engine, checked, || Submission {
            at: engine.now(),
            priority: Some(charter.priority),
            label: charter.label(),
            group,
        });
        let lease = self.lease().cloned();
        let task = Task::new(Arc::clone(engine), Arc::clone(&slot), charter, group);
        let owner = Shared::Counted(Arc::clone(&task) as _);
        engine.hooks().futures.expect();
        let begin = move |future: Pin<Box<dyn Future<Output = _> + Send>>,
                          context: &TaskContext<'_>| {
            let waker = Arc::clone(&task).into();
            let body = Body::new(future, waker, context.id(), lease, observer);
            Task::begin(task, body, context);
        };
        let receipt = Arc::clone(&slot);
        let submitted = if const { size_of::<F>() <= ROOM_IN_A_JOB } {
            engine.submit_resumable(target, options, receipt, |it| begin(Box::pin(future), it))
        } else {
            let future = Box::pin(future);
            engine.submit_resumable(target, options, receipt, |it| begin(future, it))
        };
        TaskHandle(RawHandle::new(owner, slot, submitted, SlotRef::notice))
    }
}
