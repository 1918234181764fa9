//! The core of Millpond: the parts that every pool is built from, and a thread pool that needs neither `std` nor an allocator.
//!
//! Implement [`Platform`] for your system, check it with the [`conformance`] suite, and put a
//! [`Scheduler`] in a `static`. With no threads, use a [`polled::Scheduler`].
//! With `std`, use the `millpond` crate instead.
//!
//! ```
//! use millpond_core::{Platform, Priority, Scheduler};
//!
//! /// Two workers, with 16 slots each.
//! type Pool<P> = Scheduler<P, 2, 16>;
//!
//! /// Safe to call from an interrupt handler. Returns whether there was room.
//! fn on_sample<P: Platform>(pool: &Pool<P>, sample: u16) -> bool {
//!     pool.try_post(Priority::High, move || process(sample)).is_ok()
//! }
//! # fn process(_: u16) {}
//! ```
//!
//! On a target with no compare-and-swap, the application also picks a back end for the
//! `portable-atomic` crate, such as its `critical-section` feature.
//!
//! | Feature | Adds |
//! |---|---|
//! | `alloc` | `CancelSource`, tasks' labels, and the payloads of panics |
//! | `defmt` | `defmt::Format` for every public type |
//! | `serde` | `Serialize` and `Deserialize` for policies, statuses and metrics |
//! | `std` | `alloc`, child sources, and tokens that wake whoever waits for them |
#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

#[allow(missing_docs, reason = "the listener is internal")]
mod cancel;
pub mod conformance;
mod context;
#[cfg(feature = "defmt")]
mod defmt_impls;
mod error;
#[cfg(feature = "std")]
#[allow(missing_docs, reason = "internal")]
mod hosted;
mod id;
#[allow(missing_docs, reason = "internal")]
mod lane;
mod maybe_arc;
mod metrics;
mod name;
mod options;
mod panic;
mod platform;
#[allow(missing_docs, reason = "internal")]
mod policies;
mod policy;
mod scheduler;
#[allow(
    missing_docs,
    clippy::missing_errors_doc,
    clippy::new_without_default,
    reason = "internal"
)]
mod state;
mod status;
#[allow(missing_docs, reason = "mostly internal")]
mod sync;
#[allow(missing_docs, reason = "mostly internal")]
mod task_info;
mod time;
mod timer;
mod worker;

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
pub use crate::cancel::CancelSource;
pub use crate::cancel::{CancelToken, StaticCancelSource};
pub use crate::context::TaskContext;
pub use crate::error::{
    Rejected, ShutdownTimeout, StartError, TaskError, TimerError, TimerErrorKind, WouldDeadlock,
};
pub use crate::id::{TaskId, WorkerId};
pub use crate::metrics::Metrics;
pub use crate::name::ParseNameError;
pub use crate::options::TaskOptions;
pub use crate::panic::Panic;
pub use crate::platform::{CriticalSectionLock, Entry, Lock, Platform, SpinLock, ThreadSettings};
pub use crate::policy::{Priority, QueuePolicy, RejectionPolicy, SchedulingPolicy};
pub use crate::scheduler::{
    Config, Handle, ResultSlot, Scheduler, SlotInUse, Task, TaskQueue, TrySubmitError, WorkItem,
    polled,
};
pub use crate::status::{RejectReason, TaskStatus};
pub use crate::task_info::TaskInfo;
pub use crate::time::Instant;
pub use crate::timer::Timer;
pub use crate::worker::Worker;

/// What the `millpond` crate builds on. Not public API: any release may change it.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "std")]
    pub use crate::cancel::Listener;
    pub use crate::context::task_context;
    pub use crate::error::{rejected, shutdown_timeout, timer_error};
    #[cfg(feature = "std")]
    pub use crate::hosted::{entry, timer, worker};
    pub use crate::lane::Lane;
    pub use crate::options::{Due, Options};
    pub use crate::platform::{Runnable, park_until};
    pub use crate::policies::{Placement, Policies, Verdict};
    pub use crate::state::{
        Counter, Gate, Idleness, Lifecycle, Producer, Room, Searchers, add_counts,
    };
    pub use crate::sync::{Mutex, Rank, Wake};
    pub use crate::task_info::Tagged;
    pub use crate::timer::CancelTimer;
    pub use crate::worker::Inspect;
}
