//! What a thread can ask of the pool that it is in.

use millpond::layer::{self, Pool};

use crate::{global, thread};

/// Whether a yield found anything to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yield {
    /// It ran something.
    Executed,
    /// Nothing was waiting.
    Idle,
}

/// The size of the current pool, which every [`current_thread_index`] is below.
///
/// For a pool from Millpond's builder it is one more than the thread count. The last index is for a task
/// that runs because it has given way for too long.
#[inline]
pub fn current_num_threads() -> usize {
    (layer::thread_count().or_else(|| thread::seat().map(|seat| seat.count)))
        .unwrap_or_else(|| global::current().thread_count())
}

/// An index that no other computing thread of the caller's pool has, or `None` off a pool.
///
/// In a pool from Millpond's builder, it may change across a nested call of rayon's or a wait.
#[inline]
pub fn current_thread_index() -> Option<usize> {
    layer::thread_index().or_else(|| thread::seat().map(|seat| seat.index))
}

/// Whether jobs or forks are waiting in the caller's pool and group, or `None` off a pool.
pub fn current_thread_has_pending_tasks() -> Option<bool> {
    own_pool().map(|pool| pool.has_waiting_jobs())
}

/// Gives way if the caller is outranked, and then runs one waiting job or fork. It is `None` off a pool.
pub fn yield_now() -> Option<Yield> {
    // The caller may be waiting for a job that it has spawned, and that went to the global spawner.
    let detached = || Pool::global().is_some_and(|pool| pool.is_callers() && pool.help());
    if own_pool()?.help() || detached() {
        Some(Yield::Executed)
    } else {
        Some(Yield::Idle)
    }
}

/// The same as [`yield_now`], since no job belongs to one thread.
pub fn yield_local() -> Option<Yield> {
    yield_now()
}

fn own_pool() -> Option<Pool> {
    Pool::current().filter(Pool::is_callers)
}
