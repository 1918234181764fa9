//! What a pool keeps about its tasks, if it is asked to: timings, what is running, and a timeline.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use super::recorder::{Recorder, Running};
use super::timeline::{Entry, Run, Runner, Timeline};
use crate::group::Node;
use crate::scheduler::{Scheduler, context};
use crate::task::Task;
use crate::{Instant, Priority, Stats, TaskId, TaskStatus, WorkerId};

/// A task that is running on a worker, as [`running`](crate::ThreadPool::running) found it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunningTask {
    /// The worker that it is on.
    pub worker: WorkerId,
    /// The id that its handle and its context give. Timed work has neither.
    pub id: TaskId,
    /// Its [label](crate::TaskOptions::label).
    pub label: Option<&'static str>,
    /// The name of its group, or else of the nearest group round that which has one.
    pub group: Option<String>,
    /// The time since it started.
    pub elapsed: Duration,
}

/// What a pool is asked to keep.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Monitoring {
    pub(crate) collect_timings: bool,
    pub(crate) timeline_len: usize,
}

/// What is known of a task before it runs.
pub(super) struct Submission<'a> {
    /// Its priority, and since when it has waited. Timed work has neither.
    pub(super) waiting: Option<(Priority, Instant)>,
    pub(super) label: Option<&'static str>,
    pub(super) group: Option<&'a Arc<Node>>,
}

impl Submission<'_> {
    fn group_name(&self) -> Option<Arc<str>> {
        self.group?.path().find_map(|it| it.name()).cloned()
    }

    fn entry(&self, run: Option<Run>, ended: Instant, outcome: TaskStatus) -> Entry {
        Entry {
            label: self.label,
            group: self.group_name(),
            priority: self.waiting.map(|it| it.0),
            queued: self.waiting.map(|it| it.1),
            run,
            ended,
            outcome,
        }
    }
}

pub(crate) struct Monitor {
    recorder: Option<Recorder>,
    timeline: Option<Timeline>,
}

impl Monitor {
    /// `None` if there is nothing to keep.
    pub(crate) fn new(monitoring: Monitoring) -> Option<Box<Self>> {
        let recorder = monitoring.collect_timings.then(Recorder::for_pool);
        // Without the feature nothing could read it.
        let timeline = NonZeroUsize::new(monitoring.timeline_len)
            .filter(|_| cfg!(feature = "timeline"))
            .map(Timeline::new);
        (recorder.is_some() || timeline.is_some()).then(|| Box::new(Self { recorder, timeline }))
    }

    pub(super) fn collects_timings(&self) -> bool {
        self.recorder.is_some()
    }

    /// Calls `run`, which runs `task`.
    pub(super) fn time(
        &self,
        pool: &Scheduler,
        submission: &Submission<'_>,
        task: &Task,
        run: &mut dyn FnMut() -> TaskStatus,
    ) {
        context::with(|context| {
            let (me, started) = (context.worker_of(pool), pool.now());
            let worker = me.map(|it| it.worker.id);
            if let Some((recorder, worker)) = self.recorder.as_ref().zip(worker) {
                let (task, label, group) =
                    (task.clone(), submission.label, submission.group_name());
                recorder.start(Running {
                    worker,
                    task,
                    label,
                    group,
                    started,
                });
            }
            let is_outermost = context.frame.is_none();
            me.filter(|_| is_outermost)
                .iter()
                .for_each(|it| it.gaps.borrow_mut().clear());
            let earlier = me.map_or(0, |it| it.gaps.borrow().len());
            let outcome = run();
            let ended = pool.now();
            let gaps = me.map_or_else(Box::default, |it| {
                Box::<[_]>::from(&it.gaps.borrow()[earlier..])
            });
            if let Some(recorder) = &self.recorder {
                let ran = (ended - started)
                    .saturating_sub(gaps.iter().map(|&(from, to)| to - from).sum());
                let times = submission
                    .waiting
                    .map(|(priority, since)| (priority, started - since, ran));
                recorder.end(worker, times);
                let groups = submission.group.into_iter().flat_map(Node::path);
                groups
                    .filter_map(|it| it.record.as_ref()?.recorder.as_ref())
                    .for_each(|it| it.end(None, times));
            }
            if let Some(timeline) = &self.timeline {
                let runner = worker.map_or_else(Runner::this_thread, Runner::Worker);
                timeline.add(submission.entry(
                    Some(Run {
                        runner,
                        started,
                        gaps,
                    }),
                    ended,
                    outcome,
                ));
            }
        });
    }

    pub(super) fn never_ran(
        &self,
        pool: &Scheduler,
        submission: &Submission<'_>,
        outcome: TaskStatus,
    ) {
        if let Some(timeline) = &self.timeline {
            timeline.add(submission.entry(None, pool.now(), outcome));
        }
    }

    pub(crate) fn running(&self, pool: &Scheduler) -> Vec<RunningTask> {
        let mut running = (self.recorder.as_ref()).map_or_else(Vec::new, Recorder::running);
        running.sort_by_key(|task| task.worker); // Stable, so the outermost of a worker's is first.
        let now = pool.now();
        let describe = |it: Running| RunningTask {
            worker: it.worker,
            id: pool.id_of(&it.task),
            label: it.label,
            group: it.group.as_deref().map(str::to_owned),
            elapsed: now - it.started,
        };
        running.into_iter().map(describe).collect()
    }

    #[cfg(feature = "timeline")]
    pub(super) fn timeline(&self) -> Option<&Timeline> {
        self.timeline.as_ref()
    }
}

impl Scheduler {
    /// Those of `node`, which may be the root. `None` unless the pool collects timings.
    pub(crate) fn stats(&self, node: &Arc<Node>) -> Option<Stats> {
        let of_pool = self.monitor.as_ref()?.recorder.as_ref()?;
        let recorder = if node.depth == 0 {
            Some(of_pool)
        } else {
            node.record.as_ref().and_then(|it| it.recorder.as_ref())
        };
        let mut stats = Stats::default();
        recorder.iter().for_each(|it| it.add_to(&mut stats));
        stats.oldest_waiting = self
            .oldest_waiting(node)
            .map_or(Duration::ZERO, |since| self.now() - since);
        Some(stats)
    }
}
