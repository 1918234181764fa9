//! For libraries that bring their own parallel API, as the replacement for `rayon-core` does.
//!
//! Such an API cannot fail, and its users index buffers by thread. So here, unlike elsewhere:
//!
//! - A *job* is part of work that has already been accepted. No bound, deadline, cancel, clear or stop
//!   drops it, and no metric counts it. It has a priority and a group, and keeps to caps.
//! - Jobs, and whatever [`Pool::enter`] runs, are *numbered*: they see a [`thread_index`] below
//!   [`thread_count`] that no other computing thread of the pool has. It may change at a yield point
//!   or a wait, except in a [`FixedPool`].
//!
//! ```
//! use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
//! use millpond::{ThreadPool, layer};
//!
//! let total = ThreadPool::new(2).install(|| {
//!     let pool = layer::Pool::current().unwrap();
//!     let sums = Vec::from_iter((0..pool.thread_count()).map(|_| AtomicU32::new(0)));
//!     pool.scope(|scope| {
//!         for n in 1..=100 {
//!             let sums = &sums;
//!             scope.spawn(layer::Order::Lifo, move |_| {
//!                 sums[layer::thread_index().unwrap()].fetch_add(n, Relaxed);
//!             });
//!         }
//!     });
//!     sums.into_iter().map(AtomicU32::into_inner).sum::<u32>()
//! });
//! assert_eq!(total, 5050);
//! ```

mod detached;
mod fixed;
mod job;
mod list;
mod pool;
mod scope;

pub use self::fixed::{FixedPool, Thread};
pub use self::job::Order;
pub use self::pool::Pool;
pub use self::scope::Scope;
use crate::scheduler::context::{self, Context};
use crate::scheduler::{Local, numbers};

/// The most threads that a pool can have.
pub const MAX_THREADS: usize = crate::error::MAX_THREADS;

/// Whether the caller is numbered. If so, so is the first half of its [`join`](crate::join).
#[inline]
pub fn is_numbered() -> bool {
    numbers::is_numbered()
}

/// Calls `f` numbered, if the caller is a worker: for the half of a [`join`](crate::join) that another
/// thread has taken. If no index is free it waits for one.
pub fn numbered<T>(f: impl FnOnce() -> T) -> T {
    numbers::numbered(f)
}

/// The caller's index, if it is a worker. One that is not numbered may have none.
#[inline]
pub fn thread_index() -> Option<usize> {
    context::with(|context| worker(context)?.number())
}

/// The [`thread_count`](Pool::thread_count) of the running task's pool.
#[inline]
pub fn thread_count() -> Option<usize> {
    context::with(|context| Some(context.frame?.origin.pool.number_count()))
}

/// Whether the caller is a worker of a [`FixedPool`].
#[inline]
pub fn is_in_fixed_pool() -> bool {
    context::with(|context| worker(context).is_some_and(|me| me.pool.is_fixed()))
}

/// The caller, unless it is running a task of a pool that it does not work for.
#[inline]
fn worker(context: Context<'_>) -> Option<&Local> {
    context.worker_of(context.frame?.origin.pool)
}
