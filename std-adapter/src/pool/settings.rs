//! What both builders collect.

use std::fmt;
use std::time::Duration;

use millpond_core::internal::Policies;

use crate::observe::Monitoring;
use crate::scheduler::{Callbacks, Config, Threads};
use crate::{BuildError, ThreadSettings};

pub(super) struct Settings {
    /// `None` for the platform's parallelism.
    pub(super) thread_count: Option<usize>,
    /// Its thread count and monitor are filled in when the pool starts.
    pub(super) config: Config,
    pub(super) monitoring: Monitoring,
    pub(super) callbacks: Callbacks,
}

impl Config {
    /// The defaults, for one thread.
    pub(crate) fn new(policies: Policies) -> Self {
        let (name, stack_size) = (ThreadSettings::default().name.to_owned(), None);
        Self {
            policies,
            thread_count: 1,
            is_serial: false,
            max_spare_threads: 256,
            max_queue_size: 0,
            max_queue_delay: Duration::MAX,
            overtake_after: Duration::MAX,
            threads: Threads { name, stack_size },
            monitor: None,
        }
    }
}

impl Settings {
    pub(super) fn new(policies: Policies) -> Self {
        Self {
            thread_count: None,
            config: Config::new(policies),
            monitoring: Monitoring::default(),
            callbacks: Callbacks::default(),
        }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("thread_count", &self.thread_count)
            .field("max_queue_size", &self.config.max_queue_size)
            .field("max_queue_delay", &self.config.max_queue_delay)
            .field("overtake_after", &self.config.overtake_after)
            .field("max_spare_threads", &self.config.max_spare_threads)
            .field("thread_name", &self.config.threads.name)
            .field("stack_size", &self.config.threads.stack_size)
            .field("policies", &self.config.policies)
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
