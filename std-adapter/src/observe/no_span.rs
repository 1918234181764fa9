//! Stands in for `span.rs` without the `tracing` feature: there is never a span.

#[derive(Clone)]
pub(super) enum Span {}

pub(super) enum Entered {}

pub(super) struct Suspended;

impl Suspended {
    pub(super) fn new() -> Self {
        Self
    }
}

impl Span {
    #[inline]
    pub(super) fn may_exist() -> bool {
        false
    }

    pub(super) fn current() -> Option<Self> {
        None
    }

    pub(super) fn enter(self) -> Entered {
        match self {}
    }
}
