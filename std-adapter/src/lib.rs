//! A thread pool that stays predictable under overload.

mod handle;
#[cfg(feature = "mock")]
pub mod mock;
mod platform;
mod pool;
mod storage;
mod task_queue;
pub mod this_worker;

pub use millpond_core::{
    CancelSource, CancelToken, Instant, Metrics, Panic, ParseNameError, Platform, Priority,
    QueuePolicy, RejectReason, Rejected, RejectionPolicy, SchedulingPolicy, ShutdownTimeout,
    TaskContext, TaskError, TaskId, TaskInfo, TaskOptions, TaskStatus, Timer, TimerError,
    TimerErrorKind, Worker, WorkerId, WouldDeadlock,
};

pub use crate::handle::TaskHandle;
pub use crate::platform::StdPlatform;
pub use crate::pool::{BuildError, Builder, CpuPool, CpuPoolBuilder, ThreadPool};
pub use crate::task_queue::{Task, TaskQueue};
