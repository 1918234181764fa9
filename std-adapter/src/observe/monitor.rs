//! What a pool keeps about its tasks, if it is asked to: timings, what is running, and a timeline.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use super::recorder::{Recorder, Running, Times};
use super::timeline::{Entry, Run, Runner, Timeline};
use crate::group::Node;
use crate::scheduler::{Local, Scheduler, context};
use crate::task::{Inline, Stamp, Task, Terms, nanos_between};
use crate::{Instant, Stats, TaskId, TaskStatus, WorkerId};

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
pub(crate) struct Submission<'a> {
    /// Timed work has none.
    pub(crate) stamp: Stamp,
    pub(crate) label: Option<&'static str>,
    pub(crate) group: Option<&'a Arc<Node>>,
}

impl<'a> Submission<'a> {
    #[inline]
    pub(crate) fn of_post(post: &Inline, group: Option<&'a Arc<Node>>) -> Self {
        Self {
            stamp: post.stamp(),
            label: post.label(),
            group,
        }
    }

    /// A future's wait counts from its last wake.
    #[inline]
    pub(crate) fn of_terms(terms: &Terms, group: Option<&'a Arc<Node>>) -> Self {
        let mut stamp = terms.stamp;
        stamp.queued_at = terms.waiting_since();
        Self {
            stamp,
            label: terms.label,
            group,
        }
    }

    #[inline]
    fn stamp(&self) -> Option<Stamp> {
        (self.stamp.queued_at != Instant::NEVER).then_some(self.stamp)
    }

    #[inline]
    fn group_name(&self) -> Option<Arc<str>> {
        self.group?.path().find_map(|node| node.name()).cloned()
    }

    fn entry(&self, run: Option<Run>, ended: Instant, outcome: TaskStatus) -> Entry {
        Entry {
            label: self.label,
            group: self.group_name(),
            priority: self.stamp().map(|stamp| stamp.priority()),
            queued: self.stamp().map(|stamp| stamp.queued_at),
            run,
            ended,
            outcome,
        }
    }
}

/// A run that a monitor is timing.
pub(crate) struct Started<'a> {
    submission: Submission<'a>,
    at: Instant,
    /// How many of its worker's gaps came before it.
    earlier_gaps: usize,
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

    /// A task is about to run: on `me`, if that is a worker. A post that lies inline has no `task`.
    #[inline(always)]
    pub(crate) fn start<'a>(
        &self,
        pool: &Scheduler,
        me: Option<&Local>,
        task: Option<&Task>,
        submission: Submission<'a>,
    ) -> Started<'a> {
        let (at, mut earlier_gaps) = (pool.now(), 0);
        if let Some(me) = me {
            let mut gaps = me.gaps.borrow_mut();
            if !gaps.is_empty() && context::with(|cx| cx.frame.is_none()) {
                gaps.clear();
            }
            earlier_gaps = gaps.len();
            if let Some(recorder) = &self.recorder {
                recorder.start(Running {
                    worker: me.worker.id,
                    task: task.cloned(),
                    id: None,
                    label: submission.label,
                    group: submission.group_name(),
                    started: at,
                });
            }
        }
        Started {
            submission,
            at,
            earlier_gaps,
        }
    }

    #[inline(always)]
    pub(crate) fn stop(
        &self,
        pool: &Scheduler,
        me: Option<&Local>,
        run: Started<'_>,
        outcome: TaskStatus,
    ) {
        let (submission, started) = (run.submission, run.at);
        let (ended, worker) = (pool.now(), me.map(|me| me.worker.id));
        let gaps = me.map(|me| me.gaps.borrow());
        let gaps = gaps
            .as_ref()
            .map_or(&[][..], |gaps| &gaps[run.earlier_gaps..]);
        if let Some(recorder) = &self.recorder {
            let away = gaps.iter().map(|&(from, to)| nanos_between(from, to)).sum();
            let times = submission.stamp().map(|stamp| Times {
                priority: stamp.priority(),
                queue_wait: nanos_between(stamp.queued_at, started),
                run_time: nanos_between(started, ended).saturating_sub(away),
            });
            match (worker, times) {
                (Some(worker), times) => recorder.end(worker, times),
                (None, Some(times)) => recorder.record(times),
                (None, None) => {}
            }
            if let (Some(group), Some(times)) = (submission.group, times) {
                let recorders = group.path().filter_map(|node| recorder_of(node));
                recorders.for_each(|recorder| recorder.record(times));
            }
        }
        if let Some(timeline) = &self.timeline {
            let runner = worker.map_or_else(Runner::this_thread, Runner::Worker);
            let run = Run {
                runner,
                started,
                gaps: gaps.into(),
            };
            timeline.add(submission.entry(Some(run), ended, outcome));
        }
    }

    pub(crate) fn never_ran(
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
        let mut running = (self.recorder.as_ref())
            .map_or_else(Vec::new, |recorder| recorder.running(&pool.anchor));
        running.sort_by_key(|task| task.worker); // Stable, so the outermost of a worker's is first.
        let now = pool.now();
        let describe = |task: Running| RunningTask {
            worker: task.worker,
            id: task.id.expect("the recorder has given it one"),
            label: task.label,
            group: task.group.as_deref().map(str::to_owned),
            elapsed: now - task.started,
        };
        running.into_iter().map(describe).collect()
    }

    #[cfg(feature = "timeline")]
    pub(super) fn timeline(&self) -> Option<&Timeline> {
        self.timeline.as_ref()
    }
}

fn recorder_of(group: &Node) -> Option<&Recorder> {
    group.record.as_ref()?.recorder.as_ref()
}

impl Scheduler {
    /// Those of `node`, which may be the root. `None` unless the pool collects timings.
    pub(crate) fn stats(&self, node: &Arc<Node>) -> Option<Stats> {
        let of_pool = self.monitor.as_ref()?.recorder.as_ref()?;
        let recorder = (node.depth == 0).then_some(of_pool).or(recorder_of(node));
        let mut stats = Stats::default();
        if let Some(recorder) = recorder {
            recorder.add_to(&mut stats);
        }
        let oldest = self.oldest_waiting(node);
        stats.oldest_waiting = oldest.map_or(Duration::ZERO, |since| self.now() - since);
        Some(stats)
    }
}
