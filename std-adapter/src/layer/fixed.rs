//! A pool whose threads the layer starts.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, io, thread};

use millpond_core::internal::Policies;

use super::job;
use crate::error::{MAX_THREADS, MIN_STACK_SIZE};
use crate::platform::{self, Os, SpawnError, checked};
use crate::scheduler::{Callbacks, Config, Scheduler, Threads};
use crate::sync::Mutex;
use crate::{Instant, Panic, Platform, Spawner, StdPlatform, ThreadSettings, WorkerId, global};

type Body = Box<dyn FnOnce() + Send>;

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
        let config = Config {
            policies: Policies::DEFAULT,
            thread_count: count.min(MAX_THREADS),
            is_serial: false,
            max_spare_threads: 0,
            max_queue_size: 0,
            max_queue_delay: Duration::MAX,
            overtake_after: Duration::MAX,
            threads: Threads {
                name: ThreadSettings::default().name.to_owned(),
                stack_size: stack_size.map(|bytes| bytes.max(MIN_STACK_SIZE)),
            },
            monitor: None,
        };
        let callbacks = Arc::new(Callbacks {
            on_panic,
            ..Callbacks::default()
        });
        let os = Arc::new(Deferring(Mutex::new(Some(Vec::new()))));
        let pool = Scheduler::new(Arc::clone(&os) as _, config, &callbacks);
        pool.layered.is_fixed.store(true, Relaxed);
        pool.start().expect("no thread is started yet");
        let bodies = os.0.replace(None).into_iter().flatten();
        let threads = Vec::from_iter(bodies.map(|(id, body)| Thread {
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
    body: Option<Body>,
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
        let mut main = Some(Box::new(main) as Body);
        if let Some(spawned) = checked::spawn_worker(name.as_deref(), stack_size, &mut main) {
            return spawned;
        }
        platform::detect_one_core();
        let mut builder = thread::Builder::new();
        if let Some(name) = name {
            builder = builder.name(name);
        }
        if let Some(bytes) = stack_size {
            builder = builder.stack_size(bytes);
        }
        main.map_or(Ok(()), |main| builder.spawn(main).map(drop))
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

/// The default platform, except that it collects the threads that it is asked for until they are taken.
struct Deferring(Mutex<Option<Vec<(WorkerId, Body)>>>);

impl Os for Deferring {
    fn spawn(
        &self,
        settings: &ThreadSettings<'_>,
        id: WorkerId,
        body: Body,
    ) -> Result<(), SpawnError> {
        let late = self.0.with(|bodies| match bodies {
            Some(bodies) => {
                bodies.push((id, body));
                None
            }
            None => Some(body),
        });
        late.map_or(Ok(()), |body| Os::spawn(&StdPlatform, settings, id, body))
    }

    fn current(self: Arc<Self>) -> platform::Thread {
        Os::current(Arc::new(StdPlatform))
    }

    fn now(&self) -> Instant {
        Os::now(&StdPlatform)
    }

    fn linger(&self, ready: &mut dyn FnMut() -> bool) -> bool {
        Os::linger(&StdPlatform, ready)
    }

    fn pause(&self, duration: Duration) {
        Os::pause(&StdPlatform, duration);
    }

    fn yield_now(&self) {
        Os::yield_now(&StdPlatform);
    }

    fn is_std(&self) -> bool {
        true
    }
}
