//! A spawner's methods, for the pools. With `Deref`, `pool.clone()` would compile, and give something
//! that keeps no pool alive. Their examples are run once, as the spawner's.

/// Gives each signature the spawner's documentation, and a body that calls the spawner. Generic
/// parameters go in square brackets, since a macro cannot match angle brackets.
macro_rules! forward {
    ($(
        $(#[$attribute:meta])*
        fn $name:ident $([$($generics:tt)*])? ($($argument:ident: $type:ty),* $(,)?) -> $result:ty;
    )+) => {$(
        #[cfg_attr(not(doctest), doc = $crate::spawner::doc_of!($name))]
        #[cfg_attr(feature = "mock", track_caller)]
        $(#[$attribute])*
        pub fn $name $(<$($generics)*>)? (&self, $($argument: $type),*) -> $result {
            self.0.$name($($argument),*)
        }
    )+};
}
pub(super) use forward;

/// For a type whose `.0` derefs to a [`Spawner`](crate::Spawner).
macro_rules! spawner_methods {
    () => {
        /// A cheap, cloneable way into this pool, which does not keep it running.
        pub fn spawner(&self) -> Spawner<P> {
            self.0.root()
        }

        $crate::pool::forward::forward! {
            #[must_use]
            fn with(options: impl Into<TaskOptions>) -> Spawner<P>;

            #[must_use]
            fn lane(key: impl std::hash::Hash) -> Spawner<P>;

            fn install[T: Send](f: impl FnOnce() -> T + Send) -> T;

            fn now() -> Instant;

            #[inline]
            fn post[F: FnOnce() + Send + 'static](f: F) -> Result<(), Rejected<F>>;

            #[inline]
            fn post_with[F: FnOnce() + Send + 'static](
                options: impl Into<TaskOptions>,
                f: F,
            ) -> Result<(), Rejected<F>>;

            #[inline]
            fn try_post[F: FnOnce() + Send + 'static](
                options: impl Into<TaskOptions>,
                f: F,
            ) -> Result<(), Rejected<F>>;

            #[inline]
            fn submit[T: Send + 'static](
                f: impl FnOnce() -> T + Send + 'static,
            ) -> TaskHandle<T, P>;

            #[inline]
            fn submit_with[T: Send + 'static](
                options: impl Into<TaskOptions>,
                f: impl FnOnce() -> T + Send + 'static,
            ) -> TaskHandle<T, P>;

            fn try_submit[T: Send + 'static, F: FnOnce() -> T + Send + 'static](
                options: impl Into<TaskOptions>,
                f: F,
            ) -> Result<TaskHandle<T, P>, Rejected<F>>;

            fn handle[T: Send + 'static](
                f: impl FnOnce(&TaskContext<'_>) -> T + Send + 'static,
            ) -> TaskHandle<T, P>;

            fn handle_with[T: Send + 'static](
                options: impl Into<TaskOptions>,
                f: impl FnOnce(&TaskContext<'_>) -> T + Send + 'static,
            ) -> TaskHandle<T, P>;

            #[must_use = "nothing is submitted until the future is awaited"]
            fn submit_when_ready[T: Send + 'static](
                options: impl Into<TaskOptions>,
                f: impl FnOnce() -> T + Send + 'static,
            ) -> impl Future<Output = TaskHandle<T, P>> + Send;

            fn spawn_future[F: Future<Output: Send> + Send + 'static](
                future: F,
            ) -> TaskHandle<F::Output, P>;

            fn sleep(duration: Duration) -> Sleep<P>;

            fn post_after[F: FnOnce() + Send + 'static](
                delay: Duration,
                f: F,
            ) -> Result<Timer, TimerError<F>>;

            #[doc(alias = "schedule_every")]
            fn post_every[F: FnMut() + Send + 'static](
                period: Duration,
                f: F,
            ) -> Result<Timer, TimerError<F>>;

            fn scope['env, T](
                body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env, P>) -> T,
            ) -> Result<T, TaskError>;

            #[inline]
            fn join[A: Send, B: Send](
                a: impl FnOnce() -> A + Send,
                b: impl FnOnce() -> B + Send,
            ) -> (A, B);

            fn pipeline[I: IntoIterator<Item: Send>](input: I) -> Pipeline<'_, I, P>;

            fn parallel_for_each_mut[I: Send](
                items: &mut [I],
                f: impl Fn(&mut I) + Sync,
            ) -> Result<(), TaskError>;

            fn parallel_for(
                range: std::ops::Range<usize>,
                f: impl Fn(usize) + Sync,
            ) -> Result<(), TaskError>;

            fn parallel_map['a, I: Sync, T: Send](
                items: &'a [I],
                f: impl Fn(&'a I) -> T + Sync,
            ) -> Result<Vec<T>, TaskError>;

            fn parallel_reduce['a, I: Sync, T: Send](
                items: &'a [I],
                initial: T,
                map: impl Fn(&'a I) -> T + Sync,
                combine: impl Fn(T, T) -> T + Sync,
            ) -> Result<T, TaskError>;
        }
    };
}
pub(super) use spawner_methods;
