//! What a platform is given to start a thread.

use core::fmt;

use crate::WorkerId;
use crate::maybe_arc::MaybeArc;

/// Something that threads are started to run.
pub trait Runnable: Send + Sync {
    /// The whole life of the thread started for `worker`.
    fn run(&self, worker: WorkerId);
}

/// The body of a thread, handed to [`Platform::spawn`](super::Platform::spawn).
pub struct Entry {
    body: MaybeArc<dyn Runnable>,
    worker: WorkerId,
}

impl Entry {
    pub(crate) fn new(body: MaybeArc<dyn Runnable>, worker: WorkerId) -> Self {
        Self { body, worker }
    }

    /// The worker that this thread will be. Ids are unique in a pool, not across pools.
    pub fn worker(&self) -> WorkerId {
        self.worker
    }

    /// Runs the thread's body. Blocks until its pool has shut down.
    pub fn run(self) {
        self.body.run(self.worker);
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("worker", &self.worker)
            .finish_non_exhaustive()
    }
}

/// What a pool asks of its threads. A platform may ignore any of it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ThreadSettings<'a> {
    /// The name that the pool's threads share. It holds no NUL.
    pub name: &'a str,
    /// The stack size in bytes, or `None` for the platform's own.
    pub stack_size: Option<usize>,
}

impl Default for ThreadSettings<'_> {
    fn default() -> Self {
        Self {
            name: "millpond",
            stack_size: None,
        }
    }
}
