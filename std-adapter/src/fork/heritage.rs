//! What forks inherit from their task.

use std::sync::Arc;

use millpond_core::internal::QueueId;
use millpond_core::{CancelToken, Priority};

use crate::backlog::Footing;
use crate::current;
use crate::observe::Span;
use crate::this_worker::PoolId;

/// Where a task's invitations wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Lineage {
    pub(super) pool: PoolId,
    pub(super) group: Option<QueueId>,
    priority: Option<Priority>,
}

impl Lineage {
    pub(super) fn footing(self) -> Footing {
        Footing {
            priority: self.priority.unwrap_or_default(),
            group: self.group,
            pinned_to: None,
        }
    }
}

/// What a fork has from its task, wherever it runs.
#[derive(Clone)]
pub(crate) struct Heritage {
    pub(super) lineage: Lineage,
    token: Option<CancelToken>,
    /// Counted, since a heritage is cloned under a lock, and cloning a span calls its subscriber.
    span: Option<Arc<Span>>,
}

impl Heritage {
    /// It has the caller's span too.
    pub(crate) fn new(
        pool: PoolId,
        group: Option<QueueId>,
        priority: Option<Priority>,
        token: Option<&CancelToken>,
    ) -> Self {
        Self {
            lineage: Lineage {
                pool,
                group,
                priority,
            },
            token: token.cloned(),
            span: Span::may_exist()
                .then(Span::current)
                .flatten()
                .map(Arc::new),
        }
    }

    pub(super) fn bare(lineage: Lineage) -> Self {
        Self {
            lineage,
            token: None,
            span: None,
        }
    }

    pub(super) fn is_bare(&self) -> bool {
        self.token.is_none() && self.span.is_none()
    }

    /// Calls `run` as the task would. The caller is already in its pool and group.
    pub(super) fn enter(self, run: &mut dyn FnMut(Self)) {
        let _span = self.span.as_deref().cloned().map(Span::enter);
        let token = self.token.clone();
        current::with_options(self.lineage.priority, token.as_ref(), || run(self));
    }
}
