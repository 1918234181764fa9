//! The builders' keys in a settings file.

use std::time::Duration;

use super::cpu_pool::CpuPoolBuilder;
use super::thread_pool::Builder;
use crate::config::{Bytes, configurable};
use crate::{Priority, QueuePolicy, RejectionPolicy, SchedulingPolicy};

/// Adds the keys that both builders have.
macro_rules! pool_keys {
    ($Builder:ident { $($own:tt)* }) => {
        configurable! {
            /// Reads a pool's settings from a file. Hooks, and anything else, can be set on the result.
            $Builder {
                thread_count: usize,
                max_spare_threads: usize,
                thread_name: String,
                stack_size: Bytes,
                max_queue_size: usize,
                max_queue_delay: Duration,
                overtake_after: Duration,
                adaptive_lifo: bool,
                drain_on_shutdown: bool,
                collect_timings: bool,
                record_timeline: usize,
                $($own)*
            }
        }
    };
}

pool_keys!(Builder {
    queue_policy: QueuePolicy,
    scheduling_policy: SchedulingPolicy,
    rejection_policy: RejectionPolicy,
    default_priority: Priority,
    default_run_budget: Duration,
    work_sharing: bool,
});

pool_keys!(CpuPoolBuilder {});
