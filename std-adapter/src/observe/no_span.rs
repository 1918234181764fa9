//! Stands in for `span.rs` without the `tracing` feature: there is never a span.

#[derive(Clone)]
pub(crate) enum Span {}

pub(crate) enum Entered {}

pub(super) struct Suspended;

impl Suspended {
    pub(super) fn new() -> Self {
        Self
    }
}

impl Span {
    #[inline]
    pub(crate) fn may_exist() -> bool {
        false
    }

    pub(crate) fn current() -> Option<Self> {
        None
    }

    pub(crate) fn enter(self) -> Entered {
        match self {}
    }
}
