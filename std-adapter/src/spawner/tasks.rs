//! Starting one task.

use std::sync::{Arc, Weak};

use millpond_core::internal::{rejected, task_context};

use super::Spawner;
use crate::observe::Observation;
use crate::platform::checked::{self, Call};
use crate::scheduler::{Kind, Parts, Request, context, maker};
use crate::task::{Inline, Job, Once, Output, Owner, Task};
use crate::{Platform, RejectReason, Rejected, Sleep, TaskContext, TaskHandle, TaskOptions};

impl<P: Platform> Spawner<P> {
    #[doc = crate::spawner::doc_of!(post)]
    #[inline]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn post<F>(&self, f: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        self.post_with(TaskOptions::new(), f)
    }

    #[doc = crate::spawner::doc_of!(post_with)]
    #[inline(always)]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn post_with<F>(&self, options: impl Into<TaskOptions>, f: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let _call = Call::enter("post");
        self.post_by(options, f, true)
    }

    #[doc = crate::spawner::doc_of!(try_post)]
    #[inline]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn try_post<F>(&self, options: impl Into<TaskOptions>, f: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let _call = Call::enter("try_post");
        self.post_by(options, f, false)
    }

    #[doc = crate::spawner::doc_of!(submit)]
    #[inline]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn submit<T: Send + 'static>(
        &self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> TaskHandle<T, P> {
        let _call = Call::enter("submit");
        self.start(TaskOptions::new(), Kind::Submit, Once::new(f))
    }

    #[doc = crate::spawner::doc_of!(submit_with)]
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

    #[doc = crate::spawner::doc_of!(try_submit)]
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

    #[doc = crate::spawner::doc_of!(handle)]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn handle<T: Send + 'static>(
        &self,
        f: impl FnOnce(&TaskContext<'_>) -> T + Send + 'static,
    ) -> TaskHandle<T, P> {
        let _call = Call::enter("handle");
        self.handle_with(TaskOptions::new(), f)
    }

    #[doc = crate::spawner::doc_of!(handle_with)]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn handle_with<T: Send + 'static>(
        &self,
        options: impl Into<TaskOptions>,
        f: impl FnOnce(&TaskContext<'_>) -> T + Send + 'static,
    ) -> TaskHandle<T, P> {
        let _call = Call::enter("handle_with");
        self.start(options, Kind::Submit, Once::new(|| with_task_context(f)))
    }

    #[doc = crate::spawner::doc_of!(submit_when_ready)]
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

    #[doc = crate::spawner::doc_of!(spawn_future)]
    #[doc(alias = "spawn")]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn spawn_future<F>(&self, future: F) -> TaskHandle<F::Output, P>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let _call = Call::enter("spawn_future");
        self.start(TaskOptions::new(), Kind::Future, future)
    }

    #[doc = crate::spawner::doc_of!(sleep)]
    pub fn sleep(&self, duration: std::time::Duration) -> Sleep<P> {
        Sleep::on_pool(&self.pool, duration)
    }

    #[inline(always)]
    fn request(&self, options: impl Into<TaskOptions>, kind: Kind) -> Request<'_> {
        match self.defaults() {
            // A separate arm, so that the compiler removes the options that a plain call leaves unset.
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
        let is_small = const { Inline::fits_expiring::<F>() };
        let request = &mut self.request(options, Kind::Post { is_small });
        let (expiry, mut f) = (request.expiry, Some(f));
        let make = &mut maker(
            #[inline(always)]
            |parts| {
                let f = f.take().expect("a job is made once");
                match (parts, expiry) {
                    ((_, None), Some(expiry)) if is_small => {
                        Job::Inline(Inline::expiring(f, expiry))
                    }
                    ((_, None), _) if const { Inline::fits::<F>() } => Job::Inline(Inline::new(f)),
                    (parts, _) => Job::Task(Task::detached(&self.pool.depot, parts, Once::new(f))),
                }
            },
        );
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
        let make = &mut maker(
            #[inline(always)]
            |parts| self.make_task(parts, body.take(), &mut output),
        );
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
        context::with(|it| it.waits_in_a_row.set(0));
        // `output` held `None`, which the compiler cannot see. Forgetting it leaves out the drop
        // code.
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
