//! Starting one task.

use millpond_core::internal::task_context;

use super::Spawner;
use crate::observe::Observation;
use crate::platform::checked::{self, Call};
use crate::scheduler::{Body, Kind, Request, WhenFull, context};
use crate::task::{Inline, Once, Owner, Task};
use crate::{Platform, Rejected, Sleep, TaskContext, TaskHandle, TaskOptions};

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
        self.post_by(options, f, WhenFull::FollowPolicy)
    }

    #[doc = crate::spawner::doc_of!(try_post)]
    #[inline]
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn try_post<F>(&self, options: impl Into<TaskOptions>, f: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let _call = Call::enter("try_post");
        self.post_by(options, f, WhenFull::Refuse)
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
        let request = self.request(options, Kind::Submit);
        let make = |f, request: &mut Request<'_>| self.make_task(Once::new(f), request);
        self.pool.offer(request, WhenFull::Refuse, f, make)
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
        let mut request = self.request(options, Kind::Submit);
        let mut body = Body::new(Once::new(f), |body, request| self.make_task(body, request));
        #[expect(clippy::async_yields_async, reason = "the handle is the result")]
        async move {
            let make = &mut |request: &mut Request<'_>| body.make(request);
            if let Err(reason) = self.pool.await_room(&mut request, make).await {
                self.pool.refuse(&mut request, reason, make);
            }
            body.into_handle()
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
    pub(crate) fn request(&self, options: impl Into<TaskOptions>, kind: Kind) -> Request<'_> {
        match self.defaults() {
            // A separate arm, so that the compiler removes the options that a plain call leaves unset.
            None => self
                .pool
                .request(self.group.as_ref(), options.into().into(), kind, None),
            Some(_) => self.request_with_defaults(options.into(), kind).spill(),
        }
    }

    #[inline(never)]
    fn request_with_defaults(&self, options: TaskOptions, kind: Kind) -> Request<'_> {
        let parent = self.parent().filter(|_| kind == Kind::Scoped);
        self.pool
            .request(self.group.as_ref(), self.options(options), kind, parent)
    }

    #[inline(always)]
    fn post_by<F: FnOnce() + Send + 'static>(
        &self,
        options: impl Into<TaskOptions>,
        f: F,
        when_full: WhenFull,
    ) -> Result<(), Rejected<F>> {
        let room = const { Inline::room_beside::<F>() };
        let request = self.request(options, Kind::Post(room));
        if request.terms.is_some() || room.is_none() {
            return self.post_in_cell(request.spill(), f, when_full);
        }
        self.pool.offer(
            request,
            when_full,
            f,
            #[inline(always)]
            |f, request| (Inline::stamped(f, request.stamp, request.label), ()),
        )
    }

    #[inline(never)]
    fn post_in_cell<F: FnOnce() + Send + 'static>(
        &self,
        request: Request<'_>,
        f: F,
        when_full: WhenFull,
    ) -> Result<(), Rejected<F>> {
        self.pool.offer(
            request,
            when_full,
            f,
            #[inline(always)]
            |f, request| {
                let task = Task::detached(&self.pool.depot, request.take_parts(), Once::new(f));
                (task, ())
            },
        )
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
        self.pool.admit(
            self.request(options, kind),
            body,
            #[inline(always)]
            |body, request| self.make_task(body, request),
        )
    }

    #[inline(always)]
    fn make_task<F>(&self, body: F, request: &mut Request<'_>) -> (Task, TaskHandle<F::Output, P>)
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let owner = Owner::new(&self.pool, self.group.as_ref());
        let (task, output) = Task::new(&self.pool.depot, request.take_parts(), owner, body);
        Observation::bind(&task);
        // Or a task that submits its successor would keep a stopped pool draining for ever.
        let cancels_on_drop = request.is_follow_up;
        (task, TaskHandle::new(output, cancels_on_drop))
    }
}

/// Calls `f`, which is the running task, with its context.
fn with_task_context<T>(f: impl FnOnce(&TaskContext<'_>) -> T) -> T {
    context::with(|cx| {
        let origin = cx.frame.expect("a task has a frame").origin;
        let task = origin.task.expect("a task with a handle has a cell");
        let id = task.id(&origin.pool.anchor);
        f(&task_context(id, &|| {
            checked::polls("is_cancelled");
            origin.check().is_err()
        }))
    })
}
