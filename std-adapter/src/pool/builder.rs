//! What the two builders share, written once.

/// The methods that both builders have. The types that they name must be in scope.
macro_rules! builder_methods {
    ($Pool:ident) => {
        /// Names the workers `name-1`, `name-2` and so on. The default is `millpond`.
        ///
        /// Linux shows 15 bytes of a name, so a long one is cut there and keeps its number, if
        /// `/proc` is mounted. Make pools' names differ within their first 10 bytes.
        pub fn thread_name(mut self, name: impl Into<String>) -> Self {
            self.0.config.threads.name = name.into();
            self
        }

        /// Sets how many spare threads may stand in, at once, for tasks that wait for a result, are
        /// inside [`blocking`](crate::blocking), or have [given way](crate::checkpoint). The
        /// default is 256, and more than 4,096 count as that many. An idle spare ends after 10 s.
        ///
        /// At the limit, `blocking` only calls its closure, and nothing gives way. Spares that keep
        /// a join from deadlocking, or from overflowing its stack, are not limited, even by 0.
        ///
        /// If the system refuses to start a spare, a task that waits for a future or in
        /// [`TaskSet::wait_next`](crate::TaskSet::wait_next) can deadlock, as on a pool with no spares.
        pub fn max_spare_threads(mut self, count: usize) -> Self {
            self.0.config.max_spare_threads = count;
            self
        }

        /// Sets each worker's stack size, in bytes: 64 KiB or more. The default is the platform's.
        pub fn stack_size(mut self, bytes: usize) -> Self {
            self.0.config.threads.stack_size = Some(bytes);
            self
        }

        /// Sets whether a stop lets accepted tasks run, as it does by default, or cancels them.
        pub fn drain_on_shutdown(mut self, drain: bool) -> Self {
            self.0.config.policies.drain_on_shutdown = drain;
            self
        }

        /// Sets how long a task may wait. One that has not started by then is
        /// [`Expired`](crate::TaskError::Expired). The default, `Duration::MAX`, is no limit.
        ///
        /// Unlike a deadline it never flags a running task, and it spares scopes, loops and timed
        /// work. It does apply to a task that another one submits. It costs each task two readings
        /// of the clock.
        pub fn max_queue_delay(mut self, delay: Duration) -> Self {
            self.0.config.max_queue_delay = delay;
            self
        }

        /// Sets how long urgent work waits for a task that reaches no [yield point](crate::checkpoint).
        /// The default, `Duration::MAX`, is for as long as the task takes.
        ///
        /// Work that has outranked a running task for `wait` then starts on a spare thread, beside it.
        /// There are at most `thread_count` such threads, and they run nothing else. So a pool may
        /// compute on twice its count for a while. A pool that was built with one thread never does.
        ///
        /// A [`CpuPool`](crate::CpuPool) ignores priority. There only a share that is owed time outranks
        /// a task, except in a group with [`QueuePolicy::Priority`](crate::QueuePolicy::Priority).
        pub fn overtake_after(mut self, wait: Duration) -> Self {
            self.0.config.overtake_after = wait;
            self
        }

        /// Sets whether a queue that has fallen behind is served newest first, so that time goes to
        /// requests that somebody still wants. It is off by default.
        ///
        /// A priority is behind while its oldest task has used a quarter of its time to wait, by
        /// [`max_queue_delay`](Self::max_queue_delay) or its deadline. Tasks with neither never are.
        pub fn adaptive_lifo(mut self, adapt: bool) -> Self {
            self.0.config.policies.adaptive_lifo = adapt;
            self
        }

        /// Sets whether tasks are timed, for [`Stats`](crate::Stats) and the list of [running
        /// tasks](crate::RunningTask). It is off by default, since it costs each task three
        /// readings of the clock.
        pub fn collect_timings(mut self, collect: bool) -> Self {
            self.0.monitoring.collect_timings = collect;
            self
        }

        /// Keeps the last `tasks` tasks to have ended, run or not, for `write_timeline`. The default,
        /// 0, keeps none. Without the `timeline` feature it has no effect.
        ///
        /// Each takes about 100 bytes, allocated as the timeline fills. It costs a task what
        /// [`collect_timings`](Self::collect_timings) does, and a lock that all workers share.
        pub fn record_timeline(mut self, tasks: usize) -> Self {
            self.0.monitoring.timeline_len = tasks;
            self
        }

        /// Sets a hook that each worker calls before its first task. Added and spare ones do too.
        ///
        /// On Linux, workers inherit the CPU mask of the thread that starts them. This is the place
        /// to set another.
        pub fn on_thread_start(mut self, hook: impl Fn(WorkerId) + Send + Sync + 'static) -> Self {
            self.0.callbacks.on_thread_start = Some(Box::new(hook));
            self
        }

        /// Sets a hook that each worker calls after its last task.
        pub fn on_thread_stop(mut self, hook: impl Fn(WorkerId) + Send + Sync + 'static) -> Self {
            self.0.callbacks.on_thread_stop = Some(Box::new(hook));
            self
        }

        /// Sets a hook for the panics that no handle delivers: those of posted tasks, and of tasks
        /// whose handle is dropped unread. It runs on whichever thread finds that out.
        ///
        /// The process's panic hook prints every panic first. The pool's hooks are dropped once it
        /// has gone and its workers have ended, unless a handle still holds an unread panic.
        pub fn on_panic(mut self, hook: impl Fn(Panic) + Send + Sync + 'static) -> Self {
            self.0.callbacks.on_panic = Some(Box::new(hook));
            self
        }

        /// Starts the pool on operating-system threads.
        ///
        /// # Errors
        ///
        /// More than 4,096 threads, a stack under 64 KiB, a NUL in the thread name, or a thread that
        /// the system refuses.
        pub fn build(self) -> Result<$Pool, BuildError> {
            self.build_on(StdPlatform)
        }

        /// Starts the pool on `platform`, whose threads must each have their own thread-locals.
        ///
        /// # Errors
        ///
        /// As [`build`](Self::build).
        pub fn build_on<P: Platform>(self, platform: P) -> Result<$Pool<P>, BuildError> {
            Pool::start(self.0, platform).map($Pool)
        }
    };
}
pub(super) use builder_methods;
