//! Stands in for `std::sync`.
//!
//! Inside a run, each operation is a point at which threads may switch, and timeouts are virtual.
//! Outside one they behave as std's do. Do not share one between a run and a thread outside it.
//!
//! [`Once`], [`OnceLock`] and [`LazyLock`] are std's own, so the mock cannot see a thread wait for
//! another's initializer. Keep switch points out of those.

pub mod atomic;
mod barrier;
mod claim;
mod condvar;
mod monitor;
pub mod mpsc;
mod mutex;
mod rw_lock;

#[allow(deprecated)]
pub use std::sync::ONCE_INIT;
pub use std::sync::{
    Arc, LazyLock, LockResult, Once, OnceLock, OnceState, PoisonError, TryLockError, TryLockResult,
    Weak,
};

pub use self::barrier::{Barrier, BarrierWaitResult};
pub use self::condvar::{Condvar, WaitTimeoutResult};
pub use self::mutex::{Mutex, MutexGuard};
pub use self::rw_lock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
