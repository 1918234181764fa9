//! What surrounds the run of one task, or each poll of a future.

use std::sync::Arc;

use super::monitor::Submission;
use super::span::{Span, Suspended};
use crate::group::Node;
use crate::platform::checked;
use crate::scheduler::Scheduler;
use crate::task::{Task, Terms};
use crate::{Priority, TaskStatus};

#[derive(Clone)]
pub(crate) struct Observation {
    /// `None` for timed work.
    priority: Option<Priority>,
    label: Option<&'static str>,
    span: Option<Span>,
    checked: Option<checked::Task>,
}

impl Observation {
    /// Whether a pool that has no monitor might need one. It is two loads.
    #[inline]
    pub(crate) fn may_be_needed() -> bool {
        Span::may_exist() || checked::is_possible()
    }

    /// For a task that the caller is submitting to `node`.
    #[inline]
    pub(crate) fn if_needed(
        pool: &Scheduler,
        node: &Node,
        priority: Option<Priority>,
        label: Option<&'static str>,
    ) -> Option<Self> {
        let (span, checked) = (
            Span::may_exist().then(Span::current).flatten(),
            checked::Task::new(),
        );
        checked
            .iter()
            .for_each(|it| it.name(label, node.name().map(|it| &**it)));
        (pool.monitor.is_some() || span.is_some() || checked.is_some()).then_some(Self {
            priority,
            label,
            span,
            checked,
        })
    }

    /// Lets a report of `mock::check` tell which task a handle is waiting for.
    #[inline]
    pub(crate) fn bind(task: &Task) {
        if let Some(terms) = task.terms().filter(|_| checked::is_possible())
            && let Some(Self {
                checked: Some(checked),
                ..
            }) = &*crate::sync::lock(&terms.observation)
        {
            checked.bind(task.address());
        }
    }

    fn submission<'a>(
        &self,
        group: Option<&'a Arc<Node>>,
        terms: Option<&Terms>,
    ) -> Submission<'a> {
        Submission {
            waiting: self.priority.zip(terms.and_then(Terms::waiting_since)),
            label: self.label,
            group,
        }
    }

    /// Calls `run`, which runs `task`.
    pub(crate) fn around(
        &self,
        pool: &Scheduler,
        group: Option<&Arc<Node>>,
        task: &Task,
        run: &mut dyn FnMut() -> TaskStatus,
    ) {
        let _entered = self.span.clone().map(Span::enter);
        let mut run = || match &pool.monitor {
            Some(monitor) => monitor.time(pool, &self.submission(group, task.terms()), task, run),
            None => _ = run(),
        };
        match &self.checked {
            Some(task) => task.run(run),
            None => run(),
        }
    }

    pub(crate) fn never_ran(
        self,
        pool: &Scheduler,
        group: Option<&Arc<Node>>,
        terms: Option<&Terms>,
        outcome: TaskStatus,
    ) {
        if let Some(monitor) = &pool.monitor {
            monitor.never_ran(pool, &self.submission(group, terms), outcome);
        }
    }
}

/// Calls `run`, which runs a task in the middle of another, as if the worker were between tasks.
#[inline]
pub(crate) fn apart(run: impl FnOnce()) {
    let _joiner = Span::may_exist().then(Suspended::new);
    run();
}
