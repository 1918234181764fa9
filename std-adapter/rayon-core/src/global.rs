//! Which pool a call goes to.

use millpond::layer::{self, Pool};

use crate::builder::ThreadPoolBuilder;

/// The running task's, or else the global one.
pub(crate) fn current() -> Pool {
    Pool::current().unwrap_or_else(global)
}

/// Where a job goes that nobody joins. A task often blocks on a channel that such a job feeds, so the job
/// must not need the task's own permit or turn. A pool from rayon's builder keeps its jobs, as in rayon.
pub(crate) fn for_detached() -> Pool {
    if layer::is_in_fixed_pool() {
        current().root()
    } else {
        global()
    }
}

fn global() -> Pool {
    Pool::global().unwrap_or_else(|| {
        // It is no failure if another thread has been quicker.
        let built = ThreadPoolBuilder::new().build_global();
        Pool::global().unwrap_or_else(|| panic!("could not build the global pool: {built:?}"))
    })
}

/// Runs `op` in the current pool. It is told whether it had to move to another thread.
#[inline]
pub(crate) fn enter<R: Send>(op: impl FnOnce(bool) -> R + Send) -> R {
    if layer::is_numbered() {
        op(false)
    } else {
        current().enter(op)
    }
}
