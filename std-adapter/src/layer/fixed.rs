//! A pool whose threads the layer starts.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, io};

use millpond_core::internal::Policies;

use super::job;
use crate::error::{MAX_THREADS, MIN_STACK_SIZE};
use crate::platform::{self, ErasedPlatform};
use crate::scheduler::{Callbacks, Config, Scheduler};
use crate::{Panic, Platform, Spawner, StdPlatform, WorkerId, global};

/// A pool with no spares, on threads that its builder starts.
///
/// A numbered thread keeps its permit through every wait, so its index is that of its [`Thread`]. While
/// it waits for a scope or for another pool, it runs its own pool's jobs. Dropping this does not block:
/// the threads end once they have no work left.
#[derive(Debug)]
pub struct FixedPool(pub(super) Spawner);

impl FixedPool {
    /// A pool, and the threads that it needs. A `count` of 0 asks for one for each core, and the most is
    /// [`MAX_THREADS`](super::MAX_THREADS). `stack_size` is what those threads will have, and `on_panic`
    /// is as the [builder's](crate::Builder::on_panic).
    pub fn new(
        count: usize,
        stack_size: Option<usize>,
        on_panic: Option<Box<dyn Fn(Panic) + Send + Sync>>,
    ) -> (Self, Vec<Thread>) {
        let count = match count {
            0 => StdPlatform.parallelism().get(),
            count => count,
        };
        let mut config = Config::new(Policies::DEFAULT);
        config.thread_count = count.min(MAX_THREADS);
        config.max_spare_threads = 0;
        config.threads.stack_size = stack_size.map(|bytes| bytes.max(MIN_STACK_SIZE));
        let callbacks = Arc::new(Callbacks {
            on_panic,
            ..Callbacks::default()
        });
        let os = ErasedPlatform::new(StdPlatform);
        let pool = Scheduler::new(Arc::clone(&os) as _, config, &callbacks);
        pool.layered.is_fixed.store(true, Relaxed);
        let bodies = os.collect_spawns(|| pool.start().expect("no thread is started yet"));
        let threads = Vec::from_iter(bodies.into_iter().map(|(id, body)| Thread {
            pool: Arc::clone(&pool),
            id,
            body: Some(body),
        }));
        (Self(Spawner::new(pool)), threads)
    }

    /// Makes it the [global](Spawner::set_global) pool, for good. Returns false, and drops it, if there
    /// is one already.
    #[must_use]
    pub fn set_global(self) -> bool {
        global::set(self.0.clone(), Box::new(self)).is_ok()
    }
}

impl Drop for FixedPool {
    fn drop(&mut self) {
        self.0.pool.stop();
    }
}

/// One worker of a [`FixedPool`], waiting for a thread to run it. If it is dropped, the pool can still
/// end, but a broadcast cannot.
pub struct Thread {
    pool: Arc<Scheduler>,
    id: WorkerId,
    body: Option<Box<dyn FnOnce() + Send>>,
}

impl Thread {
    /// Calls `f` as this worker, numbered, on the thread that is about to [`run`](Self::run) it. From
    /// outside the pool, `f` could wait for workers that have all yet to start.
    pub fn enter(&self, f: impl FnOnce()) {
        let spawner = Spawner::new(Arc::clone(&self.pool));
        (self.pool).before_start(self.id, || job::enter(&spawner, None, |_| f()));
    }

    /// Works for the pool on the calling thread, until the pool ends.
    pub fn run(mut self) {
        let body = self.body.take().expect("only this takes it");
        body();
    }

    /// Starts a thread for `main` to call [`run`](Self::run) on. Inside `mock::check`, it is one of the
    /// run's.
    ///
    /// # Errors
    ///
    /// If the system refuses the thread.
    pub fn spawn(
        name: Option<String>,
        stack_size: Option<usize>,
        main: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        platform::spawn_worker(name, stack_size, main)
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        if self.body.is_some() {
            self.pool.vacate(Some(self.id), None);
        }
    }
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Thread").field("id", &self.id)).finish_non_exhaustive()
    }
}
