//! What both builders collect.

use std::fmt;
use std::time::Duration;

use millpond_core::internal::Policies;

use crate::observe::Monitoring;
use crate::scheduler::{Callbacks, Threads};
use crate::{BuildError, ThreadSettings};

pub(super) struct Settings {
    /// `None` for the platform's parallelism.
    pub(super) thread_count: Option<usize>,
    pub(super) max_queue_size: usize,
    pub(super) max_queue_delay: Duration,
    pub(super) overtake_after: Duration,
    pub(super) max_spare_threads: usize,
    pub(super) threads: Threads,
    pub(super) policies: Policies,
    pub(super) monitoring: Monitoring,
    pub(super) callbacks: Callbacks,
}

impl Settings {
    pub(super) fn new(policies: Policies) -> Self {
        let name = ThreadSettings::default().name.to_owned();
        Self {
            thread_count: None,
            max_queue_size: 0,
            max_queue_delay: Duration::MAX,
            overtake_after: Duration::MAX,
            max_spare_threads: 256,
            threads: Threads {
                name,
                stack_size: None,
            },
            policies,
            monitoring: Monitoring::default(),
            callbacks: Callbacks::default(),
        }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("thread_count", &self.thread_count)
            .field("max_queue_size", &self.max_queue_size)
            .field("max_queue_delay", &self.max_queue_delay)
            .field("overtake_after", &self.overtake_after)
            .field("max_spare_threads", &self.max_spare_threads)
            .field("thread_name", &self.threads.name)
            .field("stack_size", &self.threads.stack_size)
            .field("policies", &self.policies)
            .field("collect_timings", &self.monitoring.collect_timings)
            .field("record_timeline", &self.monitoring.timeline_len)
            .finish_non_exhaustive()
    }
}

#[track_caller]
pub(super) fn built<T>(pool: Result<T, BuildError>) -> T {
    match pool {
        Ok(pool) => pool,
        Err(error) => panic!("could not build the pool: {error}"),
    }
}
