//! The hosted pools.

mod builder;
mod common;
mod cpu_pool;
mod forward;
mod inspect;
mod settings;
mod thread_pool;

pub use self::cpu_pool::{CpuPool, CpuPoolBuilder};
pub use self::thread_pool::{Builder, ThreadPool};
