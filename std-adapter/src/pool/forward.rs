//! A spawner's methods, for the pools. With `Deref`, `pool.clone()` would compile, and give something
//! that keeps no pool alive. Their examples are run once, as the spawner's.

/// For a type whose `.0` derefs to a [`Spawner`](crate::Spawner).
macro_rules! spawner_methods {
    () => {
        /// A cheap, cloneable way into this pool, which does not keep it running.
        pub fn spawner(&self) -> $crate::Spawner<P> {
            self.0.root()
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(with))]
        #[must_use]
        pub fn with(&self, options: impl Into<$crate::TaskOptions>) -> $crate::Spawner<P> {
            self.0.with(options)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(lane))]
        #[must_use]
        pub fn lane(&self, key: impl std::hash::Hash) -> $crate::Spawner<P> {
            self.0.lane(key)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(install))]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn install<T: Send>(&self, f: impl FnOnce() -> T + Send) -> T {
            self.0.install(f)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(now))]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn now(&self) -> $crate::Instant {
            self.0.now()
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(post))]
        #[inline]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn post<F>(&self, f: F) -> Result<(), $crate::Rejected<F>>
        where
            F: FnOnce() + Send + 'static,
        {
            self.0.post(f)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(post_with))]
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

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(try_post))]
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

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(submit))]
        #[inline]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn submit<T: Send + 'static>(
            &self,
            f: impl FnOnce() -> T + Send + 'static,
        ) -> $crate::TaskHandle<T, P> {
            self.0.submit(f)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(submit_with))]
        #[inline]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn submit_with<T: Send + 'static>(
            &self,
            options: impl Into<$crate::TaskOptions>,
            f: impl FnOnce() -> T + Send + 'static,
        ) -> $crate::TaskHandle<T, P> {
            self.0.submit_with(options, f)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(try_submit))]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn try_submit<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
            &self,
            options: impl Into<$crate::TaskOptions>,
            f: F,
        ) -> Result<$crate::TaskHandle<T, P>, $crate::Rejected<F>> {
            self.0.try_submit(options, f)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(handle))]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn handle<T: Send + 'static>(
            &self,
            f: impl FnOnce(&$crate::TaskContext<'_>) -> T + Send + 'static,
        ) -> $crate::TaskHandle<T, P> {
            self.0.handle(f)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(handle_with))]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn handle_with<T: Send + 'static>(
            &self,
            options: impl Into<$crate::TaskOptions>,
            f: impl FnOnce(&$crate::TaskContext<'_>) -> T + Send + 'static,
        ) -> $crate::TaskHandle<T, P> {
            self.0.handle_with(options, f)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(submit_when_ready))]
        #[must_use = "nothing is submitted until the future is awaited"]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn submit_when_ready<T: Send + 'static>(
            &self,
            options: impl Into<$crate::TaskOptions>,
            f: impl FnOnce() -> T + Send + 'static,
        ) -> impl Future<Output = $crate::TaskHandle<T, P>> + Send {
            self.0.submit_when_ready(options, f)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(spawn_future))]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn spawn_future<F>(&self, future: F) -> $crate::TaskHandle<F::Output, P>
        where
            F: Future<Output: Send> + Send + 'static,
        {
            self.0.spawn_future(future)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(sleep))]
        pub fn sleep(&self, duration: std::time::Duration) -> $crate::Sleep<P> {
            self.0.sleep(duration)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(post_after))]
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

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(post_every))]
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

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(scope))]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn scope<'env, T>(
            &self,
            body: impl for<'scope> FnOnce(&'scope $crate::Scope<'scope, 'env, P>) -> T,
        ) -> Result<T, $crate::TaskError> {
            self.0.scope(body)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(join))]
        #[inline]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn join<A: Send, B: Send>(
            &self,
            a: impl FnOnce() -> A + Send,
            b: impl FnOnce() -> B + Send,
        ) -> (A, B) {
            self.0.join(a, b)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(pipeline))]
        pub fn pipeline<I: IntoIterator<Item: Send>>(
            &self,
            input: I,
        ) -> $crate::Pipeline<'_, I, P> {
            self.0.pipeline(input)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(parallel_for_each_mut))]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn parallel_for_each_mut<I: Send>(
            &self,
            items: &mut [I],
            f: impl Fn(&mut I) + Sync,
        ) -> Result<(), $crate::TaskError> {
            self.0.parallel_for_each_mut(items, f)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(parallel_for))]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn parallel_for(
            &self,
            range: std::ops::Range<usize>,
            f: impl Fn(usize) + Sync,
        ) -> Result<(), $crate::TaskError> {
            self.0.parallel_for(range, f)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(parallel_map))]
        #[cfg_attr(feature = "mock", track_caller)]
        pub fn parallel_map<'a, I: Sync, T: Send>(
            &self,
            items: &'a [I],
            f: impl Fn(&'a I) -> T + Sync,
        ) -> Result<Vec<T>, $crate::TaskError> {
            self.0.parallel_map(items, f)
        }

        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!(parallel_reduce))]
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
