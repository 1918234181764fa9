//! The hosted pools: the core's engine, on growable storage.

mod builder;
mod common;
mod cpu_pool;
mod favourite;
mod host;
mod thread_pool;

pub use self::builder::{BuildError, Builder, CpuPoolBuilder};
pub use self::cpu_pool::CpuPool;
pub(crate) use self::host::{Buffer, Hosted};
pub use self::thread_pool::ThreadPool;

#[track_caller]
fn built<T>(pool: Result<T, BuildError>) -> T {
    match pool {
        Ok(pool) => pool,
        Err(error) => panic!("could not build the pool: {error}"),
    }
}
