//! Starting one task.

use std::sync::{Arc, Weak};

use millpond_core::internal::{rejected, task_context};

use super::Spawner;
use crate::observe::Observation;
use crate::platform::checked::{self, Call};
use crate::scheduler::{Kind, Parts, Request, context};
use crate::task::{Inline, Job, Once, Output, Owner, Task};
use crate::{Platform, RejectReason, Rejected, Sleep, TaskContext, TaskHandle, TaskOptions};

impl<P: Platform> Spawner<P> {
    /// Queues `f`, with no way to wait for it.
    ///
    /// If it cannot be admitted, the rejection policy decides, and may make this call block or
    /// run `f`. A closure of up to 48 bytes, aligned to at most 8, is not allocated.
    ///
    /// # Errors
    ///
    /// Hands `f` back, with the reason, if it was refused.
    #[inline]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn post<F>(&self, f: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        self.post_with(TaskOptions::new(), f)
    }

    /// As [`post`](Self::post), with options.
    ///
    /// # Errors
    ///
    /// Hands `f` back, with the reason, if it was refused, or is already cancelled or expired.
    #[inline(always)]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn post_with<F>(&self, options: impl Into<TaskOptions>, f: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let _call = Call::enter("post");
        self.post_by(options, f, true)
    }

    /// Queues `f` if there is room now, whatever the rejection policy. It never blocks, and
    /// never runs or drops a task.
    ///
    /// # Errors
    ///
    /// Hands `f` back, with the reason, if it was not queued.
    #[inline]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn try_post<F>(&self, options: impl Into<TaskOptions>, f: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let _call = Call::enter("try_post");
        self.post_by(options, f, false)
    }

    /// Queues `f` at once, and returns a handle to its result.
    ///
    /// If it cannot be admitted, the rejection policy decides, and may make this call block or
    /// run `f`. A refused task gives a handle that is already finished.
    #[inline]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn submit<T: Send + 'static>(
        &self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> TaskHandle<T, P> {
        let _call = Call::enter("submit");
        self.start(TaskOptions::new(), Kind::Submit, Once::new(f))
    }

    /// As [`submit`](Self::submit), with options.
    #[inline]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn submit_with<T: Send + 'static>(
        &self,
        options: impl Into<TaskOptions>,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> TaskHandle<T, P> {
        let _call = Call::enter("submit_with");
        self.start(options, Kind::Submit, Once::new(f))
    }

    /// As [`try_post`](Self::try_post), with a handle to the result.
    ///
    /// # Errors
    ///
    /// Hands `f` back, with the reason, if it was not queued.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn try_submit<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        options: impl Into<TaskOptions>,
        f: F,
    ) -> Result<TaskHandle<T, P>, Rejected<F>> {
        let _call = Call::enter("try_submit");
        let (request, mut f, mut output) =
            (&mut self.request(options, Kind::Submit), Some(f), None);
        let make = &mut |parts| self.make_task(parts, f.take().map(Once::new), &mut output);
        match self.pool.enqueue(request, make) {
            Ok(()) => Ok(TaskHandle::new(output, request)),
            Err(reason) => Err(self.hand_back(request, reason, f)),
        }
    }

    /// As [`submit`](Self::submit), for a task that watches its context for cancellation.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn handle<T: Send + 'static>(
        &self,
        f: impl FnOnce(&TaskContext<'_>) -> T + Send + 'static,
    ) -> TaskHandle<T, P> {
        let _call = Call::enter("handle");
        self.handle_with(TaskOptions::new(), f)
    }

    /// As [`handle`](Self::handle), with options.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn handle_with<T: Send + 'static>(
        &self,
        options: impl Into<TaskOptions>,
        f: impl FnOnce(&TaskContext<'_>) -> T + Send + 'static,
    ) -> TaskHandle<T, P> {
        let _call = Call::enter("handle_with");
        self.start(options, Kind::Submit, Once::new(|| with_task_context(f)))
    }

    /// Awaits room, whatever the rejection policy and without blocking a thread, then queues
    /// `f` and gives its handle. A stopped pool gives a rejected handle.
    ///
    /// Callers get room in order of priority, and then of arrival. A deadline counts from this
    /// call, and it or a cancelled token ends the wait. Dropping the future drops `f`, and counts
    /// nowhere.
    #[must_use = "nothing is submitted until the future is awaited"]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn submit_when_ready<T: Send + 'static>(
        &self,
        options: impl Into<TaskOptions>,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = TaskHandle<T, P>> + Send {
        let _call = Call::enter("submit_when_ready");
        let (mut request, mut body) = (self.request(options, Kind::Submit), Some(Once::new(f)));
        #[expect(clippy::async_yields_async, reason = "the handle is the result")]
        async move {
            let mut output = None;
            let make = &mut |parts| self.make_task(parts, body.take(), &mut output);
            if let Err(reason) = self.pool.await_room(&mut request, make).await {
                self.pool.refuse(&mut request, reason, make);
            }
            TaskHandle::new(output, &request)
        }
    }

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
        self.start(TaskOptions::new(), Kind::Future, future)
    }

    /// Completes once `duration` has passed, from this call, on the platform's clock. It holds no
    /// worker, and can be awaited on any executor. This spawner's options do not apply to it.
    ///
    /// While the pool drains, its own futures' sleeps end only as long as something may be waiting for
    /// them, and they are dropped when it closes. Any other awaiter gets
    /// [`TaskError::Cancelled`](crate::TaskError::Cancelled) then, unless its time has come.
    pub fn sleep(&self, duration: std::time::Duration) -> Sleep<P> {
        Sleep::on_pool(&self.pool, duration)
    }

    #[inline(always)]
    fn request(&self, options: impl Into<TaskOptions>, kind: Kind) -> Request<'_> {
        match self.defaults() {
            // Written apart, so that the options which a plain call does not set fold away.
            None => self
                .pool
                .request(self.group.as_ref(), options.into().into(), kind, None),
            Some(_) => self.request_with_defaults(options.into(), kind),
        }
    }

    #[inline(never)]
    fn request_with_defaults(&self, options: TaskOptions, kind: Kind) -> Request<'_> {
        self.pool
            .request(self.group.as_ref(), self.options(options), kind, None)
    }

    #[inline(always)]
    fn post_by<F: FnOnce() + Send + 'static>(
        &self,
        options: impl Into<TaskOptions>,
        f: F,
        obeys_policy: bool,
    ) -> Result<(), Rejected<F>> {
        let (request, mut f) = (&mut self.request(options, Kind::Post), Some(f));
        let make = &mut |parts: Parts| {
            let f = f.take().expect("a job is made once");
            match parts {
                (_, None) if const { Inline::fits::<F>() } => Job::Inline(Inline::new(f)),
                parts => Job::Task(Task::detached(&self.pool.depot, parts, Once::new(f))),
            }
        };
        let admitted = if obeys_policy {
            self.pool.admit(request, make)
        } else {
            self.pool.enqueue(request, make)
        };
        admitted.map_err(|reason| self.hand_back(request, reason, f))
    }

    #[inline(always)]
    fn start<F>(
        &self,
        options: impl Into<TaskOptions>,
        kind: Kind,
        body: F,
    ) -> TaskHandle<F::Output, P>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (request, mut body, mut output) = (&mut self.request(options, kind), Some(body), None);
        let make = &mut |parts| self.make_task(parts, body.take(), &mut output);
        if let Err(reason) = self.pool.admit(request, make) {
            self.pool.refuse(request, reason, make);
        }
        TaskHandle::new(output, request)
    }

    #[inline(always)]
    fn make_task<F>(
        &self,
        parts: Parts,
        body: Option<F>,
        output: &mut Option<Output<F::Output>>,
    ) -> Job
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let owner = Owner {
            pool: Arc::clone(&self.pool),
            group: self.group.as_ref().map_or_else(Weak::new, Arc::downgrade),
        };
        let (task, handle) = Task::new(
            &self.pool.depot,
            parts,
            owner,
            body.expect("a job is made once"),
        );
        Observation::bind(&task);
        // It is empty, which the compiler cannot see.
        std::mem::forget(output.replace(handle));
        Job::Task(task)
    }

    #[cold]
    fn hand_back<F>(
        &self,
        request: &mut Request<'_>,
        reason: RejectReason,
        f: Option<F>,
    ) -> Rejected<F> {
        self.pool.hand_back(request, reason);
        rejected(reason, f.expect("no job is made of a task that is refused"))
    }
}

/// Calls `f`, which is the running task, with its context.
fn with_task_context<T>(f: impl FnOnce(&TaskContext<'_>) -> T) -> T {
    context::with(|context| {
        let origin = context.frame.expect("a task has a frame").origin;
        let id = origin
            .pool
            .id_of(origin.task.expect("a task with a handle has a cell"));
        f(&task_context(id, &|| {
            checked::polls("is_cancelled");
            origin.check().is_err()
        }))
    })
}
