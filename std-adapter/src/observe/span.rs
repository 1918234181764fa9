//! The `tracing` span that a task carries.

use tracing::dispatcher::{self, DefaultGuard};
use tracing::level_filters::LevelFilter;
use tracing::span::EnteredSpan;

#[derive(Clone)]
pub(super) struct Span(tracing::Span);

/// Leaves the span, and then its subscriber, when dropped.
pub(super) struct Entered {
    _span: EnteredSpan,
    _subscriber: Option<DefaultGuard>,
}

impl Span {
    /// One load, which is all that a program with no subscriber pays.
    #[inline]
    pub(super) fn may_exist() -> bool {
        LevelFilter::current() != LevelFilter::OFF
    }

    pub(super) fn current() -> Option<Self> {
        let span = tracing::Span::current();
        (!span.is_disabled()).then_some(Self(span))
    }

    pub(super) fn enter(self) -> Entered {
        // The submitter's subscriber may be local to its thread. Without it, the task's events
        // would go to one that has never heard of the span.
        let _subscriber = (self.0).with_subscriber(|(_, its)| dispatcher::set_default(its));
        let _span = self.0.entered();
        Entered { _span, _subscriber }
    }
}
