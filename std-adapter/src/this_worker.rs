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

use crate::WorkerId;
use crate::scheduler::context;

/// Whether the caller is a worker of any [`ThreadPool`](crate::ThreadPool) or
/// [`CpuPool`](crate::CpuPool). A thread that runs a task inline does not become one.
pub fn inside() -> bool {
    id().is_some()
}

/// The caller's id in its pool, if it is a worker.
pub fn id() -> Option<WorkerId> {
    context::with(|cx| cx.role.get()?.1)
}
