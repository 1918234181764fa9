//! Starting one task.

use std::sync::Arc;

use futures_util::FutureExt;
use millpond_core::internal::{Slot, Target};

use super::Spawner;
use crate::host::Engine;
use crate::platform::checked::{self, Call};
use crate::{Platform, Rejected, TaskContext, TaskHandle, TaskOptions};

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
        match &self.setting {
            None => self.engine.post(Target::POOL, options.into(), f),
            Some(_) => self.post_in_setting(options.into(), f),
        }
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
        self.engine
            .try_post(self.target(), self.options(options), f)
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
        self.start(TaskOptions::new, |_| f())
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
        self.start(|| options.into(), |_| f())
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
        let (engine, slot) = (self.engine.clone(), Arc::new(Slot::claimed()));
        Engine::try_submit(engine, self.target(), self.options(options), slot, f).map(TaskHandle)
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
        self.start(|| options.into(), checked::watchful(f))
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
        let (engine, slot) = (self.engine.clone(), Arc::new(Slot::claimed()));
        Engine::submit_when_ready(engine, self.target(), self.options(options), slot, f)
            .map(TaskHandle)
    }

    #[inline(always)]
    fn start<T: Send + 'static>(
        &self,
        options: impl FnOnce() -> TaskOptions,
        f: impl FnOnce(&TaskContext<'_>) -> T + Send + 'static,
    ) -> TaskHandle<T, P> {
        if self.setting.is_some() {
            return self.start_in_setting(options(), f);
        }
        // Options that are made last need no clean-up, and so fold away if they are constant.
        let (engine, slot) = (self.engine.clone(), Arc::new(Slot::claimed()));
        TaskHandle(Engine::submit(engine, Target::POOL, options(), slot, f))
    }

    // These two are out of line, so that a plain task's path has only constants in it.

    #[inline(never)]
    fn post_in_setting<F: FnOnce() + Send + 'static>(
        &self,
        options: TaskOptions,
        f: F,
    ) -> Result<(), Rejected<F>> {
        self.engine.post(self.target(), self.options(options), f)
    }

    #[inline(never)]
    fn start_in_setting<T: Send + 'static>(
        &self,
        options: TaskOptions,
        f: impl FnOnce(&TaskContext<'_>) -> T + Send + 'static,
    ) -> TaskHandle<T, P> {
        let (engine, slot) = (self.engine.clone(), Arc::new(Slot::claimed()));
        TaskHandle(Engine::submit(
            engine,
            self.target(),
            self.options(options),
            slot,
            f,
        ))
    }
}
