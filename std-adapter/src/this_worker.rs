//! Tells code whether it is running on a pool's worker, and on which.
//!
//! ```
//! use millpond::{ThreadPool, WorkerId, this_worker};
//!
//! let pool = ThreadPool::new(2);
//! let second = WorkerId::from_index(1);
//! assert_eq!(pool.submit_with(second, this_worker::id).join(), Ok(Some(second)));
//! assert!(!this_worker::inside());
//! ```

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use millpond_core::WorkerId;

use crate::sync::local;

/// Tells pools apart. An address would not: a worker's thread can outlive its pool's memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PoolId(usize);

impl PoolId {
    /// No pool has this id.
    pub(crate) const NONE: Self = Self(0);

    pub(crate) fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

local! {
    /// Never unset, so it holds for the thread's own thread-local destructors too.
    static ROLE: Cell<Option<(PoolId, WorkerId)>> = Cell::new(None);
}

/// Whether the caller is a worker of any [`ThreadPool`](crate::ThreadPool) or
/// [`CpuPool`](crate::CpuPool). A thread that runs a task inline does not become one.
pub fn inside() -> bool {
    id().is_some()
}

/// The caller's id in its pool, if it is a worker.
pub fn id() -> Option<WorkerId> {
    ROLE.with(Cell::get).map(|(_, worker)| worker)
}

#[inline]
pub(crate) fn id_in(pool: PoolId) -> Option<WorkerId> {
    ROLE.with(Cell::get)
        .and_then(|(own, worker)| (own == pool).then_some(worker))
}

pub(crate) fn become_worker(pool: PoolId, worker: WorkerId) {
    ROLE.with(|role| role.set(Some((pool, worker))));
}
