//! What a running task can tell its pool: that it is about to wait, or could give way.

use crate::TaskError;
use crate::platform::checked;
use crate::scheduler::{self, context};

/// Calls `f`, which is about to wait, and lets the pool use the core meanwhile.
///
/// On a worker of any pool, a spare thread takes the caller's place if work is waiting, or comes
/// while `f` runs. Off a worker, past the pool's
/// [`max_spare_threads`](crate::Builder::max_spare_threads), or if the system refuses the thread,
/// `f` is simply called. It always runs on the calling thread, so it may borrow. Calls may nest.
///
/// The task keeps its turn under its group's cap, and its group is not charged for the time. Tasks
/// pinned to this worker go on waiting for it. When `f` returns the task carries on at once, and
/// the pool starts no other until it is back below its thread count.
///
/// Joins, scopes and loops need no such call: a worker that waits in one is replaced already.
///
/// ```
/// use std::sync::mpsc;
///
/// let pool = millpond::ThreadPool::new(1);
/// let (sender, receiver) = mpsc::channel();
/// let reader = pool.submit(move || millpond::blocking(|| receiver.recv()));
/// pool.post(move || sender.send(42).unwrap())?; // A spare runs this.
/// assert_eq!(reader.join()?, Ok(42));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Panics
///
/// If `f` does.
#[doc(alias = "block_in_place", alias = "spawn_blocking")]
pub fn blocking<T>(f: impl FnOnce() -> T) -> T {
    scheduler::blocking(f)
}

/// A yield point: lets more urgent work in, and gives the reason if the running task should stop.
///
/// Call it every millisecond or so in a long computation. Forks, and the gaps between a loop's chunks,
/// are yield points already. With nothing to do it takes a few nanoseconds, and off a pool it does
/// nothing.
///
/// If waiting work has a higher priority, or belongs to a [share](crate::GroupBuilder::weight) that is
/// owed time, the task parks while another thread runs that work. It goes on before any task of its own
/// priority that has not started. It may hold locks meanwhile: about every 10 ms, the task that has been
/// parked longest runs for a moment regardless. Nothing gives way in a pool that was built with one
/// thread, at the limit on spare threads, or while tasks are pinned to the same worker.
///
/// ```
/// use millpond::{TaskError, ThreadPool, checkpoint};
///
/// let pool = ThreadPool::new(2);
/// let search = pool.submit(|| (0_u64..).try_for_each(|_candidate| checkpoint()));
/// search.cancel();
/// // It has either been stopped, or never started.
/// assert_eq!(search.join().and_then(|stopped| stopped), Err(TaskError::Cancelled));
/// ```
///
/// # Errors
///
/// Whenever the task's [`is_cancelled`](crate::TaskContext::is_cancelled) would be true, in the forks and
/// chunks that other threads run for it too: `Expired` for its deadline or its run budget, and otherwise
/// `Cancelled`.
#[doc(alias = "yield_now")]
#[inline]
pub fn checkpoint() -> Result<(), TaskError> {
    checked::polls("checkpoint");
    scheduler::yield_point();
    context::with(|context| context.frame.map_or(Ok(()), |frame| frame.origin.check()))
}
