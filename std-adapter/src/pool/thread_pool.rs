//! The general-purpose pool.

use std::fmt;
use std::time::Duration;

use millpond_core::internal::Shared;

use super::common::{Pool, pool_methods};
use crate::{Builder, Platform, StdPlatform, Timer, TimerError, Worker, WorkerId};

/// A thread pool with priorities, exact bounds and a choice of what to do under overload.
///
/// Share it by reference or in an `Arc`. Dropping it [shuts it down](Self::shutdown), which blocks
/// until accepted work has drained.
///
/// ```
/// use millpond::{Priority, ThreadPool};
///
/// let pool = ThreadPool::builder().thread_count(4).max_queue_size(128).build()?;
/// let answer = pool.submit_with(Priority::High, || 6 * 7).join()?;
/// assert_eq!(answer, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ThreadPool<P: Platform = StdPlatform>(pub(crate) Pool<P>);

impl ThreadPool {
    /// Starts an unbounded pool of `thread_count` workers, or one for each core if that is 0.
    ///
    /// # Panics
    ///
    /// Where [`Builder::build`] would fail.
    #[track_caller]
    pub fn new(thread_count: usize) -> Self {
        super::built(Self::builder().thread_count(thread_count).build())
    }

    /// Begins to configure a pool.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl<P: Platform> ThreadPool<P> {
    pool_methods!();

    /// One worker, or `None` past the last.
    pub fn worker(&self, id: WorkerId) -> Option<Worker<'_>> {
        self.0.engine.worker(id)
    }

    /// Cancels every queued task, and returns how many. Running tasks and timed work go on.
    pub fn clear(&self) -> usize {
        self.0.engine.clear()
    }

    /// Runs `f` once, on the first worker to be free after `delay`, ahead of queued tasks.
    ///
    /// Timed work waits apart from the queues, so no bound applies. A stop cancels it unless it is
    /// already due.
    ///
    /// ```
    /// use std::{sync::mpsc, time::Duration};
    ///
    /// let pool = millpond::ThreadPool::new(1);
    /// let (sender, receiver) = mpsc::channel();
    /// pool.post_after(Duration::from_millis(5), move || sender.send("due").unwrap())?;
    /// assert_eq!(receiver.recv()?, "due");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Hands `f` back if the pool is stopped.
    pub fn post_after<F>(&self, delay: Duration, f: F) -> Result<Timer, TimerError<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        self.0
            .engine
            .post_after(Shared::Counted(self.0.engine.clone()), delay, f)
    }

    /// Runs `f` every `period`, starting one period from now, until it is cancelled or the pool
    /// stops.
    ///
    /// The rate is fixed, runs never overlap, and ticks that are missed are skipped. Each run
    /// counts as a submission, and one that panics does not end the series.
    ///
    /// ```
    /// use std::{sync::mpsc, time::Duration};
    ///
    /// let pool = millpond::ThreadPool::new(1);
    /// let (sender, ticks) = mpsc::channel();
    /// let heartbeat = pool.post_every(Duration::from_millis(2), move || sender.send(()).unwrap())?;
    /// assert_eq!(ticks.iter().take(3).count(), 3);
    /// assert!(heartbeat.cancel());
    /// # pool.shutdown();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Hands `f` back if `period` is zero or the pool is stopped.
    #[doc(alias = "schedule_every")]
    pub fn post_every<F>(&self, period: Duration, f: F) -> Result<Timer, TimerError<F>>
    where
        F: FnMut() + Send + 'static,
    {
        self.0
            .engine
            .post_every(Shared::Counted(self.0.engine.clone()), period, f)
    }
}

impl<P: Platform> fmt::Debug for ThreadPool<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.engine.describe("ThreadPool", f)
    }
}
