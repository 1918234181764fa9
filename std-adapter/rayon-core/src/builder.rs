//! The settings of a pool with rayon's habits, and starting one.

use std::any::Any;
use std::sync::Arc;
use std::{env, fmt, io};

use millpond::Panic;
use millpond::layer::{self, FixedPool, Order, Pool};

use crate::error::{Cause, ThreadPoolBuildError};
use crate::thread::{CustomSpawn, DefaultSpawn, Handlers, Seat, ThreadBuilder, ThreadSpawn};

/// The most threads that a pool has. A higher count is lowered to it.
pub fn max_num_threads() -> usize {
    layer::MAX_THREADS
}

/// Builds a [`ThreadPool`](crate::ThreadPool), or the global pool: a Millpond pool with fixed threads and
/// no spares.
pub struct ThreadPoolBuilder<S = DefaultSpawn> {
    settings: Settings,
    spawn: S,
}

#[derive(Default)]
struct Settings {
    num_threads: usize,
    use_current_thread: bool,
    order: Option<Order>,
    stack_size: Option<usize>,
    thread_name: Option<Box<dyn FnMut(usize) -> String>>,
    handlers: Handlers,
}

impl Default for ThreadPoolBuilder {
    fn default() -> Self {
        Self {
            settings: Settings::default(),
            spawn: DefaultSpawn,
        }
    }
}

impl ThreadPoolBuilder {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<S: ThreadSpawn> ThreadPoolBuilder<S> {
    /// Starts the pool, makes it Millpond's global spawner, and waits for its start handlers. One that
    /// waits in a call of rayon's may still be running when this returns.
    ///
    /// # Errors
    ///
    /// If there is a global spawner already, and as [`build`](Self::build) does.
    pub fn build_global(self) -> Result<(), ThreadPoolBuildError> {
        let too_late = Err(ThreadPoolBuildError(Cause::HasGlobalPool));
        if Pool::global().is_some() {
            return too_late;
        }
        let has_start_handler = self.settings.handlers.start.is_some();
        let fixed = self.start()?;
        let pool = Pool::from(&fixed);
        if !fixed.set_global() {
            return too_late;
        } else if has_start_handler {
            pool.broadcast(|_, _| ());
        }
        Ok(())
    }

    pub(crate) fn start(mut self) -> Result<FixedPool, ThreadPoolBuildError> {
        let mut settings = self.settings;
        if settings.use_current_thread {
            return Err(ThreadPoolBuildError(Cause::UseCurrentThread));
        }
        let (handlers, stack_size) = (Arc::new(settings.handlers), settings.stack_size);
        let on_panic = handlers.panic.is_some().then(|| {
            let handlers = Arc::clone(&handlers);
            Box::new(move |panic: Panic| handlers.report(panic.into_payload())) as _
        });
        let count = match settings.num_threads {
            0 => count_from_environment(),
            count => count,
        };
        let (pool, workers) = FixedPool::new(count, stack_size, on_panic);
        let count = workers.len();
        for (index, worker) in workers.into_iter().enumerate() {
            let thread = ThreadBuilder {
                name: settings.thread_name.as_mut().map(|name| name(index)),
                stack_size,
                seat: Seat {
                    index,
                    count,
                    order: settings.order.unwrap_or(Order::Lifo),
                },
                handlers: Arc::clone(&handlers),
                worker,
            };
            (self.spawn.spawn(thread))
                .map_err(|error| ThreadPoolBuildError(Cause::Spawn(error)))?;
        }
        Ok(pool)
    }
}

/// 0 stands for one thread for each core.
fn count_from_environment() -> usize {
    let read = |name| env::var(name).ok()?.parse().ok();
    (read("RAYON_NUM_THREADS").or_else(|| read("RAYON_RS_NUM_CPUS"))).unwrap_or(0)
}

impl<S> ThreadPoolBuilder<S> {
    /// Has `spawn` start each thread, which must call [`ThreadBuilder::run`].
    pub fn spawn_handler<F>(self, spawn: F) -> ThreadPoolBuilder<CustomSpawn<F>>
    where
        F: FnMut(ThreadBuilder) -> io::Result<()>,
    {
        ThreadPoolBuilder {
            settings: self.settings,
            spawn: CustomSpawn(spawn),
        }
    }

    /// Names each thread, by its index.
    pub fn thread_name<F>(mut self, closure: F) -> Self
    where
        F: FnMut(usize) -> String + 'static,
    {
        self.settings.thread_name = Some(Box::new(closure));
        self
    }

    /// The number of threads. The default, 0, takes it from `RAYON_NUM_THREADS`, then from
    /// `RAYON_RS_NUM_CPUS`, and otherwise gives one for each core.
    pub fn num_threads(mut self, num_threads: usize) -> Self {
        self.settings.num_threads = num_threads;
        self
    }

    /// Not supported: building then gives an error that says so.
    pub fn use_current_thread(mut self) -> Self {
        self.settings.use_current_thread = true;
        self
    }

    /// Takes the panics that nobody waits for: those of [`spawn`](crate::spawn) and of the other
    /// handlers. With none, or if it panics itself, the process aborts.
    pub fn panic_handler<H>(mut self, panic_handler: H) -> Self
    where
        H: Fn(Box<dyn Any + Send>) + Send + Sync + 'static,
    {
        self.settings.handlers.panic = Some(Box::new(panic_handler));
        self
    }

    /// The size of each thread's stack, in bytes.
    pub fn stack_size(mut self, stack_size: usize) -> Self {
        self.settings.stack_size = Some(stack_size);
        self
    }

    /// Has the jobs that its threads spawn start oldest first.
    #[deprecated(note = "call `scope_fifo` or `spawn_fifo` instead")]
    pub fn breadth_first(mut self) -> Self {
        self.settings.order = Some(Order::Fifo);
        self
    }

    /// Called on each thread with its index, before it takes any job. Its calls of rayon's use this pool.
    pub fn start_handler<H>(mut self, start_handler: H) -> Self
    where
        H: Fn(usize) + Send + Sync + 'static,
    {
        self.settings.handlers.start = Some(Box::new(start_handler));
        self
    }

    /// Called on each thread with its index, as it ends.
    pub fn exit_handler<H>(mut self, exit_handler: H) -> Self
    where
        H: Fn(usize) + Send + Sync + 'static,
    {
        self.settings.handlers.exit = Some(Box::new(exit_handler));
        self
    }
}

impl<S> fmt::Debug for ThreadPoolBuilder<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPoolBuilder")
            .field("num_threads", &self.settings.num_threads)
            .field("use_current_thread", &self.settings.use_current_thread)
            .field("breadth_first", &(self.settings.order == Some(Order::Fifo)))
            .field("stack_size", &self.settings.stack_size)
            .finish_non_exhaustive()
    }
}
