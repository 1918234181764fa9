//! Times tasks on their pool's clock.

use std::sync::{Arc, Weak};

use super::recorder::Recorder;
use crate::{Instant, Priority, Stats};

/// A pool, as a task that is being timed sees it.
pub(crate) trait TimedPool: Send + Sync {
    fn now(&self) -> Instant;
    fn timings(&self) -> Option<&Timings>;
}

/// What a pool that collects timings holds.
pub(crate) struct Timings {
    pool: Weak<dyn TimedPool>,
    recorder: Recorder,
}

impl Timings {
    pub(crate) fn new(pool: Weak<dyn TimedPool>, workers: usize) -> Self {
        let recorder = Recorder::new(workers);
        Self { pool, recorder }
    }

    pub(crate) fn snapshot(&self) -> Stats {
        self.recorder.snapshot()
    }

    pub(super) fn start(&self, priority: Priority) -> Option<Stopwatch> {
        let pool = self.pool.upgrade()?;
        Some(Stopwatch {
            submitted: pool.now(),
            priority,
            pool,
        })
    }
}

/// Runs from a task's submission.
#[derive(Clone)]
pub(super) struct Stopwatch {
    pool: Arc<dyn TimedPool>,
    priority: Priority,
    submitted: Instant,
}

impl Stopwatch {
    pub(super) fn time(&self, run: &mut dyn FnMut()) {
        let started = self.pool.now();
        run();
        if let Some(timings) = self.pool.timings() {
            let (queue_wait, run_time) = (started - self.submitted, self.pool.now() - started);
            timings.recorder.record(self.priority, queue_wait, run_time);
        }
    }
}
