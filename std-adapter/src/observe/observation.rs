//! What surrounds the run of one task, or each poll of a future.

use super::span::{Span, Suspended};
use crate::group::Node;
use crate::platform::checked;
use crate::sync::lock;
use crate::task::Task;

/// The `tracing` span that a task was submitted in, and what `mock::check` knows it as.
#[derive(Clone)]
pub(crate) struct Observation {
    span: Option<Span>,
    checked: Option<checked::Task>,
}

impl Observation {
    /// Whether any task may need one. This costs two loads.
    #[inline]
    pub(crate) fn may_be_needed() -> bool {
        Span::may_exist() || checked::is_possible()
    }

    /// For a task that the caller is submitting to `node`.
    #[inline]
    pub(crate) fn if_needed(node: &Node, label: Option<&'static str>) -> Option<Self> {
        let span = Span::current();
        let checked = checked::Task::new();
        if let Some(checked) = &checked {
            checked.name(label, node.name().map(|name| &**name));
        }
        (span.is_some() || checked.is_some()).then_some(Self { span, checked })
    }

    /// Lets a report of `mock::check` tell which task a handle is waiting for.
    #[inline]
    pub(crate) fn bind(task: &Task) {
        if checked::is_possible()
            && let Some(terms) = task.terms()
            && let Some(observation) = &*lock(&terms.observation)
            && let Some(checked) = &observation.checked
        {
            checked.bind(task.address());
        }
    }

    /// Calls `run`, which runs the task.
    pub(crate) fn around(&self, run: &mut dyn FnMut()) {
        let _entered = self.span.clone().map(Span::enter);
        match &self.checked {
            Some(task) => task.run(run),
            None => run(),
        }
    }
}

/// Calls `run`, which runs a task in the middle of another, as if the worker were between tasks.
#[inline]
pub(crate) fn apart(run: impl FnOnce()) {
    let _joiner = Span::may_exist().then(Suspended::new);
    run();
}
