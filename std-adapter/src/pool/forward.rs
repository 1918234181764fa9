//! A spawner's methods, for the pools. With `Deref`, `pool.clone()` would compile, and give something
//! that keeps no pool alive.

/// For a type whose `.0` derefs to a [`Spawner`](crate::Spawner).
macro_rules! spawner_methods {
    () => {
        /// A cheap, cloneable way into this pool, which does not keep it running.
        pub fn spawner(&self) -> $crate::Spawner<P> {
            self.0.root()
        }

        /// A spawner whose work all has `options`.
        /// See [`Spawner::with`](crate::Spawner::with).
        #[must_use]
        pub fn with(&self, options: impl Into<$crate::TaskOptions>) -> $crate::Spawner<P> {
            self.0.with(options)
        }

        /// The serial lane of `key`, which is made on first use and goes when it is idle.
        /// See [`Spawner::lane`](crate::Spawner::lane).
        #[must_use]
        pub fn lane(&self, key: impl std::hash::Hash) -> $crate::Spawner<P> {
            self.0.lane(key)
        }

        /// Runs `f`, which may borrow, in this pool, and waits for it.
        /// See [`Spawner::install`](crate::Spawner::install).
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn install<T: Send>(&self, f: impl FnOnce() -> T + Send) -> T {
            self.0.install(f)
        }

        /// Reads the clock that deadlines use.
        /// See [`Spawner::now`](crate::Spawner::now).
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn now(&self) -> $crate::Instant {
            self.0.now()
        }

        /// Queues `f`, with no way to wait for it, or hands it back.
        /// See [`Spawner::post`](crate::Spawner::post).
        #[allow(clippy::missing_errors_doc)]
        #[inline]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn post<F>(&self, f: F) -> Result<(), $crate::Rejected<F>>
        where
            F: FnOnce() + Send + 'static,
        {
            self.0.post(f)
        }

        /// As `post`, with options.
        /// See [`Spawner::post_with`](crate::Spawner::post_with).
        #[allow(clippy::missing_errors_doc)]
        #[inline]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn post_with<F>(
            &self,
            options: impl Into<$crate::TaskOptions>,
            f: F,
        ) -> Result<(), $crate::Rejected<F>>
        where
            F: FnOnce() + Send + 'static,
        {
            self.0.post_with(options, f)
        }

        /// Queues `f` if there is room now, and never blocks.
        /// See [`Spawner::try_post`](crate::Spawner::try_post).
        #[allow(clippy::missing_errors_doc)]
        #[inline]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn try_post<F>(
            &self,
            options: impl Into<$crate::TaskOptions>,
            f: F,
        ) -> Result<(), $crate::Rejected<F>>
        where
            F: FnOnce() + Send + 'static,
        {
            self.0.try_post(options, f)
        }

        /// Queues `f`, and returns a handle to its result.
        /// See [`Spawner::submit`](crate::Spawner::submit).
        #[inline]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn submit<T: Send + 'static>(
            &self,
            f: impl FnOnce() -> T + Send + 'static,
        ) -> $crate::TaskHandle<T, P> {
            self.0.submit(f)
        }

        /// As `submit`, with options.
        /// See [`Spawner::submit_with`](crate::Spawner::submit_with).
        #[inline]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn submit_with<T: Send + 'static>(
            &self,
            options: impl Into<$crate::TaskOptions>,
            f: impl FnOnce() -> T + Send + 'static,
        ) -> $crate::TaskHandle<T, P> {
            self.0.submit_with(options, f)
        }

        /// As `try_post`, with a handle.
        /// See [`Spawner::try_submit`](crate::Spawner::try_submit).
        #[allow(clippy::missing_errors_doc)]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn try_submit<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
            &self,
            options: impl Into<$crate::TaskOptions>,
            f: F,
        ) -> Result<$crate::TaskHandle<T, P>, $crate::Rejected<F>> {
            self.0.try_submit(options, f)
        }

        /// As `submit`, for a task that watches for cancellation.
        /// See [`Spawner::handle`](crate::Spawner::handle).
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn handle<T: Send + 'static>(
            &self,
            f: impl FnOnce(&$crate::TaskContext<'_>) -> T + Send + 'static,
        ) -> $crate::TaskHandle<T, P> {
            self.0.handle(f)
        }

        /// As `handle`, with options.
        /// See [`Spawner::handle_with`](crate::Spawner::handle_with).
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn handle_with<T: Send + 'static>(
            &self,
            options: impl Into<$crate::TaskOptions>,
            f: impl FnOnce(&$crate::TaskContext<'_>) -> T + Send + 'static,
        ) -> $crate::TaskHandle<T, P> {
            self.0.handle_with(options, f)
        }

        /// Awaits room, then queues `f`.
        /// See [`Spawner::submit_when_ready`](crate::Spawner::submit_when_ready).
        #[must_use = "nothing is submitted until the future is awaited"]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn submit_when_ready<T: Send + 'static>(
            &self,
            options: impl Into<$crate::TaskOptions>,
            f: impl FnOnce() -> T + Send + 'static,
        ) -> impl Future<Output = $crate::TaskHandle<T, P>> + Send {
            self.0.submit_when_ready(options, f)
        }

        /// Runs `future` on the workers.
        /// See [`Spawner::spawn_future`](crate::Spawner::spawn_future).
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn spawn_future<F>(&self, future: F) -> $crate::TaskHandle<F::Output, P>
        where
            F: Future<Output: Send> + Send + 'static,
        {
            self.0.spawn_future(future)
        }

        /// Completes once `duration` has passed, and holds no worker.
        /// See [`Spawner::sleep`](crate::Spawner::sleep).
        pub fn sleep(&self, duration: std::time::Duration) -> $crate::Sleep<P> {
            self.0.sleep(duration)
        }

        /// Runs `f` once, after `delay`.
        /// See [`Spawner::post_after`](crate::Spawner::post_after).
        #[allow(clippy::missing_errors_doc)]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn post_after<F>(
            &self,
            delay: std::time::Duration,
            f: F,
        ) -> Result<$crate::Timer, $crate::TimerError<F>>
        where
            F: FnOnce() + Send + 'static,
        {
            self.0.post_after(delay, f)
        }

        /// Runs `f` every `period`.
        /// See [`Spawner::post_every`](crate::Spawner::post_every).
        #[allow(clippy::missing_errors_doc)]
        #[doc(alias = "schedule_every")]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn post_every<F>(
            &self,
            period: std::time::Duration,
            f: F,
        ) -> Result<$crate::Timer, $crate::TimerError<F>>
        where
            F: FnMut() + Send + 'static,
        {
            self.0.post_every(period, f)
        }

        /// Runs tasks that borrow from the caller, and waits for them.
        /// See [`Spawner::scope`](crate::Spawner::scope).
        #[allow(clippy::missing_errors_doc)]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn scope<'env, T>(
            &self,
            body: impl for<'scope> FnOnce(&'scope $crate::Scope<'scope, 'env, P>) -> T,
        ) -> Result<T, $crate::TaskError> {
            self.0.scope(body)
        }

        /// Runs `a` and `b`, in parallel if a worker is free.
        /// See [`Spawner::join`](crate::Spawner::join).
        #[inline]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn join<A: Send, B: Send>(
            &self,
            a: impl FnOnce() -> A + Send,
            b: impl FnOnce() -> B + Send,
        ) -> (A, B) {
            self.0.join(a, b)
        }

        /// Prepares to map `input` on this pool, in order and in bounded memory.
        /// See [`Spawner::pipeline`](crate::Spawner::pipeline).
        pub fn pipeline<I: IntoIterator<Item: Send>>(
            &self,
            input: I,
        ) -> $crate::Pipeline<'_, I, P> {
            self.0.pipeline(input)
        }

        /// Calls `f` on each of `items`, in parallel.
        /// See [`Spawner::parallel_for_each_mut`](crate::Spawner::parallel_for_each_mut).
        #[allow(clippy::missing_errors_doc)]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn parallel_for_each_mut<I: Send>(
            &self,
            items: &mut [I],
            f: impl Fn(&mut I) + Sync,
        ) -> Result<(), $crate::TaskError> {
            self.0.parallel_for_each_mut(items, f)
        }

        /// Calls `f` for each index, in parallel.
        /// See [`Spawner::parallel_for`](crate::Spawner::parallel_for).
        #[allow(clippy::missing_errors_doc)]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn parallel_for(
            &self,
            range: std::ops::Range<usize>,
            f: impl Fn(usize) + Sync,
        ) -> Result<(), $crate::TaskError> {
            self.0.parallel_for(range, f)
        }

        /// Maps `items` in parallel, and keeps their order.
        /// See [`Spawner::parallel_map`](crate::Spawner::parallel_map).
        #[allow(clippy::missing_errors_doc)]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn parallel_map<'a, I: Sync, T: Send>(
            &self,
            items: &'a [I],
            f: impl Fn(&'a I) -> T + Sync,
        ) -> Result<Vec<T>, $crate::TaskError> {
            self.0.parallel_map(items, f)
        }

        /// Maps `items` and combines the results, in parallel.
        /// See [`Spawner::parallel_reduce`](crate::Spawner::parallel_reduce).
        #[allow(clippy::missing_errors_doc)]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn parallel_reduce<'a, I: Sync, T: Send>(
            &self,
            items: &'a [I],
            initial: T,
            map: impl Fn(&'a I) -> T + Sync,
            combine: impl Fn(T, T) -> T + Sync,
        ) -> Result<T, $crate::TaskError> {
            self.0.parallel_reduce(items, initial, map, combine)
        }
    };
}
pub(super) use spawner_methods;
