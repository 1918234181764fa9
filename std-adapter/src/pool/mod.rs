//! The hosted pools.

mod builder;
mod common;
#[cfg(feature = "serde")]
mod config;
mod cpu_pool;
mod forward;
mod inspect;
#[cfg(feature = "prometheus")]
mod prometheus;
mod settings;
mod thread_pool;

pub use self::cpu_pool::{CpuPool, CpuPoolBuilder};
pub use self::thread_pool::{Builder, ThreadPool};
