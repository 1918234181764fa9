//! Tests on real threads, which the sanitizers run too.

mod async_runtimes;
mod cancellation;
mod conformance;
mod cpu_pool;
mod endings;
mod flat_chains;
mod group_waits;
mod handles;
mod io_context;
mod io_context_shutdown;
mod late_handles;
mod life_cycle;
mod metrics;
mod naps;
mod panics;
mod parallel;
mod queues;
mod random_trees;
mod rejection;
mod scheduling;
mod scope;
mod spawners;
mod static_waits;
mod stats;
mod thread_names;
mod timed_work;
