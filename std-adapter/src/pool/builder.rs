//! Configuring and starting a pool.

use std::error::Error;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use millpond_core::internal::{Engine, Policies, Shared, Topology, WorkerState};
use millpond_core::{StartError, ThreadSettings};

use super::common::Pool;
use super::host::{Hooks, Hosted};
use crate::observe::Timings;
use crate::{
    CpuPool, Panic, Platform, Priority, QueuePolicy, RejectionPolicy, SchedulingPolicy,
    StdPlatform, ThreadPool, WorkerId,
};

const MAX_THREADS: usize = 4096;

/// Why a pool could not be built. No thread is left behind.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// More than 4,096 threads were asked for: this many.
    #[error("too many threads: {0} were asked for, and the most is {MAX_THREADS}")]
    TooManyThreads(usize),
    /// The thread name, given here, holds a NUL character.
    #[error("invalid thread name {0:?}: it holds a NUL character")]
    InvalidThreadName(String),
    /// The platform refused to start a thread.
    #[error("could not spawn a worker thread: {0}")]
    Spawn(#[source] Box<dyn Error + Send + Sync>),
}

/// What both builders collect.
struct Settings {
    /// `None` for the platform's parallelism.
    thread_count: Option<usize>,
    max_queue_size: usize,
    thread_name: String,
    stack_size: Option<usize>,
    policies: Policies,
    collect_timings: bool,
    hooks: Hooks,
}

impl Settings {
    fn new(policies: Policies) -> Self {
        Self {
            thread_count: None,
            max_queue_size: 0,
            thread_name: ThreadSettings::default().name.to_owned(),
            stack_size: None,
            policies,
            collect_timings: false,
            hooks: Hooks::default(),
        }
    }

    fn start<P: Platform>(self, platform: P) -> Result<Pool<P>, BuildError> {
        let thread_count = self
            .thread_count
            .unwrap_or_else(|| platform.parallelism().get().min(MAX_THREADS));
        if thread_count > MAX_THREADS {
            return Err(BuildError::TooManyThreads(thread_count));
        }
        if self.thread_name.contains('\0') {
            return Err(BuildError::InvalidThreadName(self.thread_name));
        }
        let mut threads = ThreadSettings::default();
        (threads.name, threads.stack_size) = (&self.thread_name, self.stack_size);

        let workers = (0..thread_count).map(|_| WorkerState::default()).collect();
        let engine = Arc::new_cyclic(|engine: &Weak<Engine<Hosted<P>>>| {
            let timings = || Timings::new(engine.clone(), thread_count);
            let host = Hosted::new(self.hooks, self.collect_timings.then(timings));
            Engine::new(platform, host, workers, self.policies)
        });
        // On failure, dropping the pool joins the threads that did start.
        let pool = Pool::new(engine.clone());
        match pool.engine.start(
            &Shared::Counted(engine),
            thread_count,
            self.max_queue_size,
            &threads,
        ) {
            Ok(()) => Ok(pool),
            Err(StartError::Spawn(cause)) => Err(BuildError::Spawn(cause.into())),
            Err(other) => unreachable!("a new engine has room for its own figures: {other}"),
        }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("thread_count", &self.thread_count)
            .field("max_queue_size", &self.max_queue_size)
            .field("thread_name", &self.thread_name)
            .field("stack_size", &self.stack_size)
            .field("policies", &self.policies)
            .field("collect_timings", &self.collect_timings)
            .finish_non_exhaustive()
    }
}

/// The methods that both builders have.
macro_rules! builder_methods {
    ($Pool:ident) => {
        /// Names the workers `name-1`, `name-2` and so on. The default is `millpond`.
        pub fn thread_name(mut self, name: impl Into<String>) -> Self {
            self.0.thread_name = name.into();
            self
        }

        /// Sets each worker's stack size, in bytes. The default is the platform's.
        pub fn stack_size(mut self, bytes: usize) -> Self {
            self.0.stack_size = Some(bytes);
            self
        }

        /// Sets whether a stop lets accepted tasks run, as it does by default, or cancels them.
        pub fn drain_on_shutdown(mut self, drain: bool) -> Self {
            self.0.policies.drain_on_shutdown = drain;
            self
        }

        /// Sets whether tasks are timed, for [`Stats`](crate::Stats). It is off by default, since
        /// it costs each task an allocation and three readings of the clock.
        pub fn collect_timings(mut self, collect: bool) -> Self {
            self.0.collect_timings = collect;
            self
        }

        /// Sets a hook that each worker calls before its first task.
        pub fn on_thread_start(mut self, hook: impl Fn(WorkerId) + Send + Sync + 'static) -> Self {
            self.0.hooks.on_thread_start = Some(Box::new(hook));
            self
        }

        /// Sets a hook that each worker calls after its last task.
        pub fn on_thread_stop(mut self, hook: impl Fn(WorkerId) + Send + Sync + 'static) -> Self {
            self.0.hooks.on_thread_stop = Some(Box::new(hook));
            self
        }

        /// Sets a hook for the panics that no handle delivers: those of posted tasks, and of tasks
        /// whose handle is dropped unread. It runs on whichever thread finds that out.
        pub fn on_panic(mut self, hook: impl Fn(Panic) + Send + Sync + 'static) -> Self {
            self.0.hooks.on_panic = Some(Box::new(hook));
            self
        }

        /// Starts the pool on operating-system threads.
        ///
        /// # Errors
        ///
        /// More than 4,096 threads, a NUL in the thread name, or a thread that the system refuses.
        pub fn build(self) -> Result<$Pool, BuildError> {
            self.build_on(StdPlatform)
        }

        /// Starts the pool on `platform`, whose threads must each have their own thread-locals.
        ///
        /// # Errors
        ///
        /// As [`build`](Self::build).
        pub fn build_on<P: Platform>(self, platform: P) -> Result<$Pool<P>, BuildError> {
            self.0.start(platform).map($Pool)
        }
    };
}

/// Configures a [`ThreadPool`].
#[derive(Debug)]
#[must_use]
#[doc(alias = "ThreadPoolConfig")]
pub struct Builder(Settings);

impl Builder {
    /// Sets the number of workers, at most 4,096. The default, 0, is one for each core.
    pub fn thread_count(mut self, count: usize) -> Self {
        self.0.thread_count = (count > 0).then_some(count);
        self
    }

    /// Sets how many tasks may wait **for each worker**. The default, 0, is no limit. Memory is
    /// taken only as a queue fills.
    pub fn max_queue_size(mut self, size: usize) -> Self {
        self.0.max_queue_size = size;
        self
    }

    /// Sets the order in which tasks leave a queue.
    pub fn queue_policy(mut self, policy: QueuePolicy) -> Self {
        self.0.policies.order = policy;
        self
    }

    /// Sets which worker's queue a task goes to.
    pub fn scheduling_policy(mut self, policy: SchedulingPolicy) -> Self {
        self.0.policies.scheduling = policy;
        self
    }

    /// Sets what happens to a task that cannot be admitted.
    pub fn rejection_policy(mut self, policy: RejectionPolicy) -> Self {
        self.0.policies.rejection = policy;
        self
    }

    /// Sets the priority of tasks that name none.
    pub fn default_priority(mut self, priority: Priority) -> Self {
        self.0.policies.default_priority = priority;
        self
    }

    /// Sets the [run budget](crate::TaskOptions::run_budget) of tasks that name none. Timed work
    /// has no budget.
    #[doc(alias = "default_timeout")]
    pub fn default_run_budget(mut self, budget: Duration) -> Self {
        self.0.policies.set_default_run_budget(budget);
        self
    }

    /// Sets whether workers take unpinned tasks from each other's queues, as they do by default.
    ///
    /// Without it, the worker first chosen for a task is final, even if its queue is full and
    /// another has room. Tasks that join other tasks can then deadlock.
    pub fn work_sharing(mut self, share: bool) -> Self {
        self.0.policies.topology = Topology::with_sharing(share);
        self
    }

    builder_methods!(ThreadPool);
}

impl Default for Builder {
    fn default() -> Self {
        Self(Settings::new(Policies::DEFAULT))
    }
}

/// Configures a [`CpuPool`].
#[derive(Debug)]
#[must_use]
pub struct CpuPoolBuilder(Settings);

impl CpuPoolBuilder {
    /// Sets the number of workers, at most 4,096; 0 means 1. The default is one for each core.
    pub fn thread_count(mut self, count: usize) -> Self {
        self.0.thread_count = Some(count.max(1));
        self
    }

    /// Sets how many tasks may wait **in the whole pool**. The default, 0, is no limit.
    pub fn max_queue_size(mut self, size: usize) -> Self {
        self.0.max_queue_size = size;
        self
    }

    builder_methods!(CpuPool);
}

impl Default for CpuPoolBuilder {
    fn default() -> Self {
        let mut policies = Policies::DEFAULT;
        policies.order = QueuePolicy::Fifo;
        policies.scheduling = SchedulingPolicy::LeastLoaded;
        policies.topology = Topology::OneQueue;
        Self(Settings::new(policies))
    }
}
