//! A thread pool that stays predictable under overload.
//!
//! Every task handed to a pool ends in exactly one outcome: its handle resolves, its closure is
//! dropped once, and the [`Metrics`] say which outcome it was.
//!
//! ```
//! use millpond::{Priority, RejectReason, ThreadPool};
//!
//! let pool = ThreadPool::builder().thread_count(4).max_queue_size(128).build()?;
//! assert_eq!(pool.submit_with(Priority::High, || 6 * 7).join()?, 42);
//!
//! pool.shutdown();
//! let refused = pool.post(|| println!("too late")).unwrap_err();
//! assert_eq!(refused.reason(), RejectReason::Stopped);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! - [`ThreadPool`] has priorities, affinity, bounds, [rejection policies](RejectionPolicy), scopes
//!   and timed work.
//! - [`CpuPool`] is one first-in, first-out queue, for moving work off an async executor.
//! - A [`Spawner`] is a cheap way into either, with options that all its work shares.
//! - A [`Group`] gives a tenant its share of a pool, or a key its serial lane.
//! - [`join`], [loops](Spawner::parallel_for) and [pipelines](Spawner::pipeline) split one job up.
//! - Futures run on any of them, with [`Spawner::spawn_future`] and [`Spawner::sleep`]. A [`TaskSet`]
//!   gives results as they come.
//!
//! | Feature | Adds |
//! |---|---|
//! | `mock` | the `mock` module: a deterministic platform for tests |
//! | `prometheus` | `write_prometheus`: a pool's metrics in the OpenMetrics text format |
//! | `serde` | `Serialize` and `Deserialize` for policies, statuses and metrics; builders and a `GroupConfig` from a file |
//! | `timeline` | `write_timeline`: the last tasks, as a trace that Perfetto opens |
//! | `tracing` | each task runs in the span that was current when it was submitted |

mod blocking;
#[cfg(feature = "serde")]
mod config;
mod contain;
mod context;
mod error;
mod fork;
mod group;
mod handle;
#[cfg(feature = "mock")]
pub mod mock;
mod observe;
mod parallel;
mod pipeline;
mod platform;
mod pool;
mod queue;
mod scheduler;
mod scope;
mod sleep;
mod spawner;
mod stats;
mod sync;
mod task;
mod task_queue;
mod task_set;
pub mod this_worker;

pub use millpond_core::{
    CancelSource, CancelToken, Entry, Instant, Lock, Metrics, Panic, ParseNameError, Platform,
    Priority, QueuePolicy, RejectReason, Rejected, RejectionPolicy, SchedulingPolicy,
    ShutdownTimeout, TaskContext, TaskError, TaskId, TaskInfo, TaskOptions, TaskStatus,
    ThreadSettings, Timer, TimerError, TimerErrorKind, Worker, WorkerId, WouldDeadlock,
};

pub use crate::blocking::{blocking, checkpoint};
#[cfg(feature = "serde")]
pub use crate::config::deserialize_duration;
pub use crate::context::{ContextHandle, IoContext, JoinHandle, when_all};
pub use crate::error::BuildError;
#[cfg(feature = "serde")]
pub use crate::group::GroupConfig;
pub use crate::group::{Group, GroupBuilder};
pub use crate::handle::TaskHandle;
pub use crate::observe::RunningTask;
pub use crate::parallel::join;
pub use crate::pipeline::{Pipeline, PipelineError};
pub use crate::platform::StdPlatform;
pub use crate::pool::{Builder, CpuPool, CpuPoolBuilder, ThreadPool};
pub use crate::scope::{Scope, ScopedHandle};
pub use crate::sleep::Sleep;
pub use crate::spawner::Spawner;
pub use crate::stats::{Stats, Timing};
pub use crate::task_queue::{Task, TaskQueue};
pub use crate::task_set::TaskSet;
