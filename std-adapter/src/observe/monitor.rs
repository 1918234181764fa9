//! What a pool keeps about its tasks, if it is asked to: timings, what is running, and a timeline.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use millpond_core::internal::QueueId;

use super::recorder::{Recorder, Running};
use super::timeline::{Entry, Run, Runner, Timeline};
use crate::{Instant, Priority, Stats, TaskId, TaskStatus, WorkerId};

/// A task that is running on a worker, as [`running`](crate::ThreadPool::running) found it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunningTask {
    /// The worker that it is on.
    pub worker: WorkerId,
    /// The id that its handle and its context give. Timed work has neither, and its runs may share an id.
    pub id: TaskId,
    /// Its [label](crate::TaskOptions::label).
    pub label: Option<&'static str>,
    /// The name of its group, if it is in one that has a name.
    pub group: Option<String>,
    /// The time since it started.
    pub elapsed: Duration,
}

/// A pool, as its monitor sees it.
pub(crate) trait MonitoredPool: 'static {
    fn monitor(&self) -> Option<&Monitor>;
    fn now(&self) -> Instant;

    /// Which of its workers is calling, if any.
    fn worker(&self) -> Option<WorkerId>;

    /// `None` once the group has gone, and `Some(None)` if it has no name.
    fn group_name(&self, id: QueueId) -> Option<Option<Arc<str>>>;
}

/// What a pool is asked to keep.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Monitoring {
    pub(crate) collect_timings: bool,
    pub(crate) timeline_len: usize,
}

/// What is noted of a task as it is handed over.
#[derive(Clone, Copy)]
pub(crate) struct Submission {
    pub(crate) at: Instant,
    /// `None` for timed work.
    pub(crate) priority: Option<Priority>,
    pub(crate) label: Option<&'static str>,
    pub(crate) group: Option<QueueId>,
}

impl Submission {
    /// Timed work is not waiting for a worker until it is due, and that moment is not noted.
    pub(super) fn waiting_since(&self) -> Option<Instant> {
        self.priority.map(|_| self.at)
    }
}

pub(crate) struct Monitor {
    recorder: Option<Recorder>,
    timeline: Option<Timeline>,
}

impl Monitor {
    /// `None` if there is nothing to keep.
    pub(crate) fn new(monitoring: Monitoring) -> Option<Box<Self>> {
        let recorder = monitoring.collect_timings.then(Recorder::new);
        // Without the feature nothing could read it.
        let timeline = NonZeroUsize::new(monitoring.timeline_len)
            .filter(|_| cfg!(feature = "timeline"))
            .map(Timeline::new);
        (recorder.is_some() || timeline.is_some()).then(|| Box::new(Self { recorder, timeline }))
    }

    /// Calls `run`, which runs the task.
    #[inline]
    pub(super) fn time(
        &self,
        pool: &impl MonitoredPool,
        task: &Submission,
        id: TaskId,
        run: &mut dyn FnMut() -> TaskStatus,
    ) {
        let (worker, started) = (pool.worker(), pool.now());
        if let Some((recorder, worker)) = self.recorder.as_ref().zip(worker) {
            recorder.start(Running {
                worker,
                id,
                label: task.label,
                group: task.group,
                started,
            });
        }
        let outcome = run();
        let ended = pool.now();
        if let Some(recorder) = &self.recorder {
            let times = |priority| (priority, started - task.at, ended - started);
            recorder.end(worker, task.priority.map(times));
        }
        if let Some(timeline) = &self.timeline {
            let runner = worker.map_or_else(Runner::this_thread, Runner::Worker);
            let run = Some(Run { runner, started });
            timeline.add(entry(pool, task, run, ended, outcome));
        }
    }

    pub(super) fn never_ran(
        &self,
        pool: &impl MonitoredPool,
        task: &Submission,
        outcome: TaskStatus,
    ) {
        if let Some(timeline) = &self.timeline {
            timeline.add(entry(pool, task, None, pool.now(), outcome));
        }
    }

    /// `None` unless it collects timings.
    pub(crate) fn stats(&self) -> Option<Stats> {
        self.recorder.as_ref().map(Recorder::snapshot)
    }

    pub(crate) fn running(&self, pool: &impl MonitoredPool) -> Vec<RunningTask> {
        let mut running = (self.recorder.as_ref()).map_or_else(Vec::new, Recorder::running);
        running.sort_by_key(|task| task.worker); // Stable, so the outermost of a worker's is first.
        let now = pool.now();
        let describe = |task: Running| {
            // If its group has gone, the task has ended meanwhile.
            let group = task.group.map_or(Some(None), |id| pool.group_name(id))?;
            Some(RunningTask {
                worker: task.worker,
                id: task.id,
                label: task.label,
                group: group.as_deref().map(str::to_owned),
                elapsed: now - task.started,
            })
        };
        running.into_iter().filter_map(describe).collect()
    }

    #[cfg(feature = "timeline")]
    pub(super) fn timeline(&self) -> Option<&Timeline> {
        self.timeline.as_ref()
    }
}

fn entry(
    pool: &impl MonitoredPool,
    task: &Submission,
    run: Option<Run>,
    ended: Instant,
    outcome: TaskStatus,
) -> Entry {
    Entry {
        label: task.label,
        group: task.group.and_then(|id| pool.group_name(id)?),
        priority: task.priority,
        queued: task.waiting_since(),
        run,
        ended,
        outcome,
    }
}
