//! One call on each of a pool's threads.

use std::fmt;
use std::marker::PhantomData;

use crate::global;

/// Tells one call of a broadcast which it is.
pub struct BroadcastContext<'a> {
    index: usize,
    num_threads: usize,
    stays_on_its_thread: PhantomData<&'a mut dyn Fn()>,
}

impl BroadcastContext<'_> {
    pub(crate) fn new(index: usize, num_threads: usize) -> Self {
        Self {
            index,
            num_threads,
            stays_on_its_thread: PhantomData,
        }
    }

    /// The thread's place among those that the broadcast reaches.
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many threads the broadcast reaches: those that the pool was built with.
    pub fn num_threads(&self) -> usize {
        self.num_threads
    }
}

impl fmt::Debug for BroadcastContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BroadcastContext")
            .field("index", &self.index)
            .field("num_threads", &self.num_threads)
            .finish()
    }
}

/// Runs `op` on each thread of the current pool, outside any group, and gives the results by index.
///
/// # Panics
///
/// With the first panic of `op`, once every call has ended.
pub fn broadcast<OP, R>(op: OP) -> Vec<R>
where
    OP: Fn(BroadcastContext<'_>) -> R + Sync,
    R: Send,
{
    global::current().broadcast(|index, count| op(BroadcastContext::new(index, count)))
}

/// Has `op` run on each thread of the pool that [`spawn`](crate::spawn) uses. Its panics go where that
/// one's do.
pub fn spawn_broadcast<OP>(op: OP)
where
    OP: Fn(BroadcastContext<'_>) + Send + Sync + 'static,
{
    let pool = global::for_detached();
    pool.spawn_broadcast(move |index, count| op(BroadcastContext::new(index, count)));
}
