//! What both builders collect, and starting a pool from it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use millpond_core::internal::Policies;

use super::common::{Pool, checked_count};
use crate::error::{BuildError, MAX_THREADS, MIN_STACK_SIZE};
use crate::observe::{Monitor, Monitoring};
use crate::scheduler::{Callbacks, Config, Scheduler, Threads};
use crate::{Platform, ThreadSettings};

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

    pub(super) fn start<P: Platform>(self, platform: P) -> Result<Pool<P>, BuildError> {
        let thread_count = checked_count(self.thread_count, &platform)?;
        if self.threads.name.contains('\0') {
            return Err(BuildError::InvalidThreadName(self.threads.name));
        }
        if let Some(bytes @ ..MIN_STACK_SIZE) = self.threads.stack_size {
            return Err(BuildError::StackTooSmall(bytes));
        }
        let config = Config {
            policies: self.policies,
            thread_count,
            is_serial: self.thread_count == Some(1),
            max_spare_threads: self.max_spare_threads.min(MAX_THREADS),
            max_queue_size: self.max_queue_size,
            max_queue_delay: self.max_queue_delay,
            overtake_after: self.overtake_after,
            threads: self.threads,
            monitor: Monitor::new(self.monitoring),
        };
        let (platform, callbacks) = (Arc::new(platform), Arc::new(self.callbacks));
        let scheduler = Scheduler::new(Arc::clone(&platform) as _, config, &callbacks);
        // On failure, dropping the pool joins the threads that did start.
        let pool = Pool::new(scheduler, platform, callbacks);
        pool.pool.start().map_err(BuildError::Spawn)?;
        Ok(pool)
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
