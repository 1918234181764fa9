//! The API of `rayon-core` 1.13, on Millpond's pools. Patch it in, and rayon runs on Millpond:
//!
//! ```toml
//! [patch.crates-io]
//! rayon-core = { path = "millpond/std-adapter/rayon-core" }
//! ```
//!
//! Inside a Millpond task, each call here has that task's pool, priority, group and cap. Elsewhere it
//! uses the global spawner. `docs/rayon.md` has examples, and lists what differs from rayon's own core.

mod broadcast;
mod builder;
mod configuration;
mod current;
mod error;
mod global;
mod join;
mod pieces;
mod scope;
mod spawn;
mod thread;
mod thread_pool;

pub use crate::broadcast::{BroadcastContext, broadcast, spawn_broadcast};
pub use crate::builder::{ThreadPoolBuilder, max_num_threads};
#[allow(deprecated)]
pub use crate::configuration::{Configuration, initialize};
pub use crate::current::{
    Yield, current_num_threads, current_thread_has_pending_tasks, current_thread_index,
    yield_local, yield_now,
};
pub use crate::error::ThreadPoolBuildError;
pub use crate::join::{FnContext, join, join_context};
pub use crate::scope::{Scope, ScopeFifo, in_place_scope, in_place_scope_fifo, scope, scope_fifo};
pub use crate::spawn::{spawn, spawn_fifo};
pub use crate::thread::ThreadBuilder;
pub use crate::thread_pool::ThreadPool;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rayon.md")]
mod manual {}
