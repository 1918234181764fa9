//! The `tracing` span that a task carries.
//!
//! The submitter's subscriber may be local to its thread. So whichever thread runs the task, or drops
//! it, borrows that subscriber: events go to the thread's default, and so does the closing of a
//! span's parent.

use std::cell::Cell;
use std::mem;

use tracing::Dispatch;
use tracing::dispatcher::{DefaultGuard, get_default, set_default};
use tracing::level_filters::LevelFilter;
use tracing::span::EnteredSpan;
use tracing::subscriber::NoSubscriber;

use crate::contain::contain_panic;
use crate::sync::local;

/// The most spans that a joiner exits. A subscriber may keep reporting an exited span as the current
/// one, and the loop must still end.
const MAX_SUSPENDED: usize = 1024;

local! {
    /// The thread's own subscriber, while it has borrowed a task's.
    static OWN: Cell<Option<Dispatch>> = Cell::new(None);
}

fn replace_own(own: Option<Dispatch>) -> Option<Dispatch> {
    OWN.try_with(|cell| cell.replace(own)).ok().flatten()
}

#[derive(Clone)]
pub(crate) struct Span(tracing::Span);

/// Leaves the span, and then its subscriber, when dropped.
pub(crate) struct Entered {
    _span: EnteredSpan,
    _subscriber: Option<SubscriberGuard>,
}

impl Span {
    /// One load, which is all that a program with no subscriber pays.
    #[inline]
    pub(crate) fn may_exist() -> bool {
        LevelFilter::current() != LevelFilter::OFF
    }

    #[inline]
    pub(crate) fn current() -> Option<Self> {
        let span = Self::may_exist().then(tracing::Span::current)?;
        (!span.is_disabled()).then_some(Self(span))
    }

    pub(crate) fn enter(mut self) -> Entered {
        let _subscriber = self.0.with_subscriber(|(_, sub)| SubscriberGuard::new(sub));
        let _span = self.take().entered();
        Entered { _span, _subscriber }
    }

    fn take(&mut self) -> tracing::Span {
        mem::replace(&mut self.0, tracing::Span::none())
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        let _subscriber = self.0.with_subscriber(|(_, sub)| set_default(sub));
        drop(self.take());
    }
}

/// Makes a task's subscriber the thread's default, until it is dropped.
struct SubscriberGuard {
    is_outermost: bool,
    _default: DefaultGuard,
}

impl SubscriberGuard {
    fn new(subscriber: &Dispatch) -> Self {
        let before = get_default(Dispatch::clone);
        let _default = set_default(subscriber);
        let own = replace_own(None);
        let is_outermost = own.is_none();
        replace_own(own.or(Some(before)));
        Self {
            is_outermost,
            _default,
        }
    }
}

impl Drop for SubscriberGuard {
    fn drop(&mut self) {
        if self.is_outermost {
            replace_own(None);
        }
    }
}

/// Takes the thread out of the running task's spans and subscriber, until it is dropped.
pub(super) struct Suspended {
    /// The innermost first.
    spans: Vec<tracing::Span>,
    own: Option<Dispatch>,
    default: Option<DefaultGuard>,
}

impl Suspended {
    #[inline(never)]
    pub(super) fn new() -> Self {
        let mut this = Self {
            spans: Vec::new(),
            own: replace_own(None),
            default: None,
        };
        this.leave_spans();
        // Inside a subscriber's own methods the default reads as `NoSubscriber`, and setting one
        // would panic.
        if let Some(own) = &this.own
            && !get_default(|default| default.is::<NoSubscriber>())
        {
            this.default = Some(set_default(own));
            // The task may have had spans here too, and then set a subscriber of its own.
            this.leave_spans();
        }
        this
    }

    fn leave_spans(&mut self) {
        let mut has_more = true;
        while mem::take(&mut has_more) && self.spans.len() < MAX_SUSPENDED {
            contain_panic(|| {
                let span = tracing::Span::current();
                if !span.is_disabled() {
                    has_more = true;
                    self.spans.push(span.clone());
                    span.with_subscriber(|(id, sub)| sub.exit(id));
                }
            });
        }
    }
}

impl Drop for Suspended {
    #[inline(never)]
    fn drop(&mut self) {
        self.default = None;
        replace_own(self.own.take());
        while let Some(span) = self.spans.pop() {
            contain_panic(move || _ = span.with_subscriber(|(id, sub)| sub.enter(id)));
        }
    }
}
