//! The engine of Millpond, and a thread pool that needs neither `std` nor an allocator.
#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;

pub mod conformance;
mod error;
mod id;
mod name;
mod panic;
mod platform;
mod policy;
mod status;
mod sync;
mod time;

pub use crate::error::{Rejected, ShutdownTimeout, TaskError, WouldDeadlock};
pub use crate::id::{TaskId, WorkerId};
pub use crate::name::ParseNameError;
pub use crate::panic::Panic;
pub use crate::platform::{CriticalSectionLock, Entry, Lock, Platform, SpinLock, ThreadSettings};
pub use crate::policy::{Priority, QueuePolicy, RejectionPolicy, SchedulingPolicy};
pub use crate::status::{RejectReason, TaskStatus};
pub use crate::time::Instant;

/// What the `millpond` crate builds on. Not public API: any release may change it.
#[doc(hidden)]
pub mod internal {
    pub use crate::error::rejected;
    pub use crate::sync::{Mutex, Shared, WaitList, Waiter, Wake};
}
