//! A thread pool that stays predictable under overload.
//!
//! Closures, futures, parallel loops and pipelines share one set of workers, under the same
//! priorities, bounds and deadlines. Every task ends in exactly one outcome: its handle resolves,
//! its closure is dropped once, and the [`Metrics`] say which outcome it was.
//!
//! # Start work
//!
//! A [`ThreadPool`] has one worker for each core, unless its [`Builder`] says otherwise.
//! [`post`](ThreadPool::post) starts a closure and forgets it. [`submit`](ThreadPool::submit) gives
//! a [`TaskHandle`], to join, await or cancel. Dropping the pool waits for the work that it has
//! accepted.
//!
//! ```
//! use millpond::{Priority, ThreadPool};
//!
//! let pool = ThreadPool::builder().build()?;
//! pool.post_with(Priority::Low, || println!("some time"))?;
//! assert_eq!(pool.submit_with(Priority::High, || 6 * 7).join()?, 42);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`TaskOptions`] give a task a [`Priority`], a deadline or a [`CancelToken`]. A [`Spawner`] is a
//! cheap way into a pool that adds options to all its work. It is what a library should ask for,
//! and [`Spawner::current`] gives a task its own.
//!
//! # Decide what happens under overload
//!
//! Queues are unbounded by default. [`max_queue_size`](Builder::max_queue_size) limits how many
//! tasks wait, and the [`RejectionPolicy`] says what becomes of the rest.
//! [`max_queue_delay`](Builder::max_queue_delay) limits how long they wait.
//!
//! ```
//! use std::time::Duration;
//! use millpond::{TaskError, ThreadPool};
//!
//! let pool = ThreadPool::builder()
//!     .max_queue_size(64)
//!     .max_queue_delay(Duration::from_millis(50))
//!     .adaptive_lifo(true)
//!     .build()?;
//! match pool.submit(|| "the page").join() {
//!     Ok(page) => println!("200 {page}"),
//!     Err(TaskError::Rejected(_) | TaskError::Expired) => println!("503"),
//!     Err(error) => println!("500 {error}"),
//! }
//! # Ok::<(), millpond::BuildError>(())
//! ```
//!
//! # Share the pool
//!
//! A [`Group`] is a queue of its own on the same workers. A [weight](GroupBuilder::weight) gives it
//! a share of their time, and a [cap](GroupBuilder::max_running) limits how many of its tasks run
//! at once. A [`lane`](Spawner::lane) runs one key's tasks in order.
//!
//! ```
//! let pool = millpond::ThreadPool::new(2);
//! let requests = pool.group().max_queue_size(10_000).build()?;
//! let tenant = requests.group().weight(1).max_queue_size(100).get_or_build("acme")?;
//! assert_eq!(tenant.lane("account 7").submit(|| 6 * 7).join()?, 42);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Split a job
//!
//! [`join`], [loops](Spawner::parallel_for), [pipelines](Spawner::pipeline) and
//! [scopes](Spawner::scope) may borrow from the caller. Nothing interrupts a task, but a long one
//! gives way to urgent work at each fork, between chunks, and at a [`checkpoint`].
//!
//! ```
//! let pool = millpond::ThreadPool::new(2);
//! let words = ["mill", "pond", "weir"];
//! let background = pool.with(millpond::Priority::Low);
//! assert_eq!(background.parallel_map(&words, |word| &word[..1])?, ["m", "p", "w"]);
//! # Ok::<(), millpond::TaskError>(())
//! ```
//!
//! # Wait
//!
//! A task may [join](TaskHandle::join) other tasks, even on one thread: it runs them itself, or a
//! spare thread takes its place. A wait on a channel, a lock or a disk belongs inside [`blocking`].
//! A [`TaskSet`] gives many results as they come.
//!
//! # Use it from async code
//!
//! Any executor can await a handle. [`CpuPool`] is a plain first-come pool to put beside tokio or
//! smol, and [`IoContext`] is a small executor for programs that have neither. Futures can also run
//! on the workers, with [`spawn_future`](Spawner::spawn_future) and [`sleep`](Spawner::sleep).
//! Await [`shutdown_async`](CpuPool::shutdown_async) before a pool is dropped, since the drop
//! blocks.
//!
//! A library that brings its own parallel API can run it on a pool through [`layer`].
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `mock` | the `mock` module: a deterministic platform for tests |
//! | `prometheus` | `write_prometheus`: a pool's metrics in the OpenMetrics text format |
//! | `serde` | `Serialize` and `Deserialize` for policies, statuses and metrics; builders and a `GroupConfig` from a file |
//! | `timeline` | `write_timeline`: the last tasks, as a trace that Perfetto opens |
//! | `tracing` | each task runs in the span that was current when it was submitted |
//!
//! The repository's `docs` folder has a chapter on each of these topics. For firmware,
//! `millpond-core` has a scheduler that needs neither `std` nor an allocator.

mod blocking;
#[cfg(feature = "serde")]
mod config;
mod contain;
mod context;
mod error;
mod fork;
mod global;
mod group;
mod handle;
pub mod layer;
#[cfg(feature = "mock")]
pub mod mock;
mod observe;
mod parallel;
mod pipeline;
mod platform;
mod pool;
mod prefetch;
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
