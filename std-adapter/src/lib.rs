//! A thread pool that stays predictable under overload.

#[cfg(feature = "mock")]
pub mod mock;
mod platform;

pub use millpond_core::{
    Instant, Panic, ParseNameError, Platform, Priority, QueuePolicy, RejectReason, Rejected,
    RejectionPolicy, SchedulingPolicy, ShutdownTimeout, TaskError, TaskId, TaskStatus, WorkerId,
    WouldDeadlock,
};

pub use crate::platform::StdPlatform;
