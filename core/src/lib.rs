//! The engine of Millpond, and a thread pool that needs neither `std` nor an allocator.
#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;

mod cancel;
pub mod conformance;
#[allow(missing_docs, clippy::missing_errors_doc, reason = "mostly internal")]
mod engine;
mod error;
mod id;
mod metrics;
mod name;
mod options;
mod panic;
mod platform;
mod policy;
#[allow(missing_docs, clippy::missing_errors_doc, reason = "mostly internal")]
mod queue;
mod scheduler;
mod status;
#[allow(missing_docs, clippy::missing_errors_doc, reason = "mostly internal")]
mod sync;
#[allow(missing_docs, clippy::missing_errors_doc, reason = "mostly internal")]
mod task;
mod time;

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
pub use crate::cancel::CancelSource;
pub use crate::cancel::{CancelToken, StaticCancelSource};
pub use crate::engine::{StartError, Timer, Worker};
pub use crate::error::{
    Rejected, ShutdownTimeout, TaskError, TimerError, TimerErrorKind, WouldDeadlock,
};
pub use crate::id::{TaskId, WorkerId};
pub use crate::metrics::Metrics;
pub use crate::name::ParseNameError;
pub use crate::options::TaskOptions;
pub use crate::panic::Panic;
pub use crate::platform::{CriticalSectionLock, Entry, Lock, Platform, SpinLock, ThreadSettings};
pub use crate::policy::{Priority, QueuePolicy, RejectionPolicy, SchedulingPolicy};
pub use crate::queue::TaskInfo;
pub use crate::scheduler::{Config, Handle, ResultSlot, Scheduler, SlotInUse, Task, TaskQueue};
pub use crate::status::{RejectReason, TaskStatus};
pub use crate::task::TaskContext;
pub use crate::time::Instant;

/// What the `millpond` crate builds on. Not public API: any release may change it.
#[doc(hidden)]
pub mod internal {
    pub use crate::engine::{
        Agenda, Appointment, Engine, Host, OnRefusal, Policies, RawHandle, Submitted, Ticket,
        Timed, Topology, WorkerState,
    };
    pub use crate::error::rejected;
    pub use crate::queue::{Bin, End, Heap, Lane, Lanes, Queued, Standalone, Storage, Tagged};
    pub use crate::sync::{Mutex, Shared, WaitList, Waiter, Wake};
    pub use crate::task::{
        Body, Call, Ending, Fate, Job, Limits, Observer, Plain, Receipt, Slot, Supervisor, ToSlot,
        WithContext, Work,
    };
}
