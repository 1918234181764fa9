//! A single-threaded executor with a CPU pool beside it.

mod handle;
mod lazy_pool;
mod ready_queue;
mod task;
mod when_all;

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use millpond_core::{Platform, Rejected};

pub use self::handle::ContextHandle;
use self::lazy_pool::LazyPool;
use self::ready_queue::{Ready, ReadyQueue, Until};
pub use self::task::JoinHandle;
use self::task::Spawned;
pub use self::when_all::when_all;
use crate::contain::on_drop;
use crate::platform::checked::Call;
use crate::{CpuPool, Sleep, StdPlatform};

/// How often a shutdown goes over the ready work once the pool has drained. Without a bound, a
/// task that keeps waking itself would hold it up for ever.
const SHUTDOWN_PASSES: usize = 128;

/// A single-threaded executor that hands heavy work to a [`CpuPool`] of its own.
///
/// Futures and callbacks run on the thread that made the context, inside [`run`](Self::run) or
/// [`block_on`](Self::block_on), in the order they became ready. The thread sleeps when nothing
/// is. A panic in one task leaves the rest running. There are no sockets or signals here:
/// for those, use a `CpuPool` with tokio or smol.
///
/// Dropping the context [shuts it down](Self::shutdown), which blocks.
///
/// ```
/// use millpond::IoContext;
///
/// let context = IoContext::new();
/// let sum = context.block_on(async {
///     context.cpu_pool().submit(|| (1..=100).sum::<u32>()).await
/// });
/// assert_eq!(sum, Ok(5050));
/// ```
///
/// It is neither `Send` nor `Sync`. Other threads use a [`ContextHandle`].
///
/// ```compile_fail,E0277
/// let context = millpond::IoContext::new();
/// std::thread::spawn(move || context.run());
/// ```
#[doc(alias = "io_context")]
pub struct IoContext<P: Platform + Clone = StdPlatform> {
    queue: Arc<ReadyQueue<P>>,
    pool: Arc<LazyPool<P>>,
    /// Whether `run`, `block_on` or `shutdown` is on the stack.
    entered: Cell<bool>,
    phase: Cell<Phase>,
    /// Futures that are not `Send` must be polled and dropped where they were spawned.
    stays_on_its_thread: PhantomData<*const ()>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Open,
    ShutdownRequested,
    ShutDown,
}

impl IoContext {
    /// Makes a context for the calling thread. It starts no threads.
    pub fn new() -> Self {
        Self::new_on(StdPlatform)
    }
}

impl Default for IoContext {
    fn default() -> Self {
        Self::new()
    }
}

impl<P: Platform + Clone> IoContext<P> {
    /// Makes a context that sleeps, and starts its pool, on `platform`.
    pub fn new_on(platform: P) -> Self {
        Self {
            queue: Arc::new(ReadyQueue::new(platform.clone())),
            pool: Arc::new(LazyPool::new(platform)),
            entered: Cell::new(false),
            phase: Cell::new(Phase::Open),
            stays_on_its_thread: PhantomData,
        }
    }

    /// The context's pool: unbounded, with one worker for each core.
    ///
    /// The first call starts the workers, and any that races it blocks until they have started.
    /// Once shutdown has begun, the pool returned is stopped.
    ///
    /// # Panics
    ///
    /// If the system refuses to start a worker. A later call tries again.
    pub fn cpu_pool(&self) -> &CpuPool<P> {
        self.pool.get()
    }

    /// Queues `future`, which need not be `Send`, behind the work that is ready now.
    ///
    /// After shutdown it is dropped, and the handle gives
    /// [`TaskError::Rejected`](crate::TaskError::Rejected).
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn spawn<T: 'static>(&self, future: impl Future<Output = T> + 'static) -> JoinHandle<T, P> {
        let _call = Call::enter("spawn");
        task::spawn(&self.queue, future, task::local)
    }

    /// Queues `callback`, which need not be `Send`, behind the work that is ready now.
    ///
    /// An accepted callback runs, during shutdown at the latest. If it panics, the panic is
    /// swallowed once the process's panic hook has printed it.
    ///
    /// # Errors
    ///
    /// After shutdown, [`RejectReason::Stopped`](crate::RejectReason::Stopped) and the callback.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn post<F: FnOnce() + 'static>(&self, callback: F) -> Result<(), Rejected<F>> {
        let _call = Call::enter("post");
        self.queue.admit(callback, |callback, registration| {
            task::local(Spawned::new(async { callback() }, registration))
        })
    }

    /// Completes once `duration` has passed, from this call, on the platform's clock.
    ///
    /// The context's thread keeps the time, so it wakes its awaiter only inside [`run`](Self::run) or
    /// [`block_on`](Self::block_on). A shutdown does not wait for it: a task that sleeps is dropped,
    /// and any other awaiter gets [`TaskError::Cancelled`](crate::TaskError::Cancelled).
    pub fn sleep(&self, duration: Duration) -> Sleep<P> {
        Sleep::on_context(Arc::clone(&self.queue) as _, duration)
    }

    /// Blocks until `future` is done, running the context's other work meanwhile.
    ///
    /// `future` takes its turn like any task, so work that is already ready runs first. Tasks that
    /// are unfinished at the end stay for the next call. [`stop`](Self::stop) does not interrupt
    /// this, and it still works after shutdown.
    ///
    /// # Panics
    ///
    /// If `future` panics, or if called from code that this context is running.
    #[track_caller]
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let _call = Call::enter("block_on");
        let _entered = self.enter("block_on");
        let mut future = pin!(future);
        let waker = Waker::from(Arc::clone(&self.queue));
        let output = Cell::new(None);
        // A shutdown may call this again after the future has finished.
        let mut finished = false;
        let mut poll_root = || {
            if !finished
                && let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker))
            {
                finished = true;
                output.set(Some(value));
            }
        };
        self.queue.queue_new_root();
        loop {
            self.run_next(Until::Forever, &mut poll_root);
            self.shut_down_if_requested(&mut poll_root);
            if let Some(value) = output.take() {
                return value;
            }
        }
    }

    /// Blocks, running futures and callbacks, until none is left or [`stop`](Self::stop) is called.
    ///
    /// A suspended future keeps it going. A pool job that no future awaits does not.
    ///
    /// # Panics
    ///
    /// If called from code that this context is running.
    #[track_caller]
    pub fn run(&self) {
        let _call = Call::enter("run");
        let _entered = self.enter("run");
        while self.run_next(Until::EmptyOrStopped, &mut || ()) {
            self.shut_down_if_requested(&mut || ());
        }
    }

    /// Ends the current [`run`](Self::run) after the task it is in, or else the next one at once.
    ///
    /// Calls do not add up, and nothing is dropped: a further `run` carries on.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn stop(&self) {
        let _call = Call::enter("stop");
        self.queue.request_stop();
    }

    /// Shuts the pool down, then the context. Blocks until the pool's accepted jobs have ended.
    ///
    /// 1. The pool is stopped, and the jobs whose handles are `cancel_on_drop` are cancelled. Ready work
    ///    keeps running while it drains, so futures that await its jobs resume, and a job can still
    ///    use the context.
    /// 2. Ready work gets up to 128 more passes. Before the last, `spawn` and `post` start refusing.
    /// 3. Futures that are still unfinished are dropped. Their handles give
    ///    [`TaskError::Cancelled`](crate::TaskError::Cancelled).
    ///
    /// It may be repeated. From code that this context is running it returns at once, and the
    /// enclosing `run` or `block_on` does all this as soon as that code yields.
    #[cfg_attr(feature = "mock", track_caller)]
    pub fn shutdown(&self) {
        let _call = Call::enter("shutdown");
        if self.phase.get() == Phase::Open {
            self.phase.set(Phase::ShutdownRequested);
        }
        if !self.entered.get() {
            let _entered = self.enter("shutdown");
            self.shut_down_if_requested(&mut || ());
        }
    }

    /// A handle for other threads, and for tasks, which cannot borrow the context.
    pub fn handle(&self) -> ContextHandle<P> {
        let (queue, pool) = (Arc::clone(&self.queue), Arc::clone(&self.pool));
        ContextHandle { queue, pool }
    }

    /// Marks the context as running until the result is dropped, on a panic too.
    #[track_caller]
    fn enter(&self, method: &str) -> impl Sized {
        assert!(
            !self.entered.replace(true),
            "IoContext::{method} called from code that the same context is running; \
             await or spawn the work instead"
        );
        on_drop(|| self.entered.set(false))
    }

    /// Runs the oldest ready work, sleeping until there is some. False if `until` came first.
    fn run_next(&self, until: Until, poll_root: &mut dyn FnMut()) -> bool {
        match self.queue.next(until) {
            Some(Ready::Task(task)) => drop(task.run()),
            Some(Ready::Root) => poll_root(),
            None => return false,
        }
        true
    }

    /// Runs what is ready now, but not what that makes ready.
    fn run_pass(&self, poll_root: &mut dyn FnMut()) {
        for _ in 0..self.queue.len() {
            self.run_next(Until::Forever, poll_root);
        }
    }

    /// Every step can be repeated, in case a panic of the root future cuts this short.
    fn shut_down_if_requested(&self, poll_root: &mut dyn FnMut()) {
        if self.phase.get() != Phase::ShutdownRequested {
            return;
        }
        self.drain_pool(poll_root);
        for _ in 1..SHUTDOWN_PASSES {
            if self.queue.len() == 0 {
                break;
            }
            self.run_pass(poll_root);
        }
        // Closed before the last pass, so that no callback is accepted and then left behind.
        self.queue.close();
        self.run_pass(poll_root);
        self.drop_unfinished_tasks(poll_root);
        self.queue.stop_clock();
        self.phase.set(Phase::ShutDown);
    }

    fn drain_pool(&self, poll_root: &mut dyn FnMut()) {
        let Some(pool) = self.pool.stop() else { return };
        // Cancel the jobs that local tasks await. Those tasks are about to be dropped, and such a
        // job may run until it is cancelled.
        pool.0.pool.cancel_attached();
        // Only the task holds `draining`. It is dropped if refused, too, so this cannot get stuck.
        let draining = Rc::new(());
        let watcher = Rc::downgrade(&draining);
        let lazy_pool = Arc::clone(&self.pool);
        self.spawn(async move {
            lazy_pool.get().shutdown_async().await;
            drop(draining);
        });
        while watcher.strong_count() > 0 {
            self.run_next(Until::Forever, poll_root);
        }
        pool.shutdown();
    }

    fn drop_unfinished_tasks(&self, poll_root: &mut dyn FnMut()) {
        // Waking a task is how to get hold of it. One that another thread is halfway through
        // waking arrives a moment later, and is waited for, since it must be dropped here.
        self.queue.wake_all_tasks();
        while let Some(ready) = self.queue.next(Until::Empty) {
            match ready {
                Ready::Task(task) => drop(task),
                Ready::Root => poll_root(),
            }
        }
    }
}

impl<P: Platform + Clone> Drop for IoContext<P> {
    fn drop(&mut self) {
        let _call = Call::from_nowhere("drop(context)");
        self.shutdown();
    }
}

impl<P: Platform + Clone> fmt::Debug for IoContext<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IoContext")
            .field("phase", &self.phase.get())
            .finish_non_exhaustive()
    }
}
