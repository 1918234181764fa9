//! Sources of cancellation, and their tokens.

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
use alloc::sync::Arc;
use core::fmt;

#[cfg(feature = "std")]
use portable_atomic::{AtomicUsize, Ordering};

#[cfg(all(feature = "alloc", target_has_atomic = "ptr", not(feature = "std")))]
use super::counted::Source;
use super::flag::Flag;
#[cfg(feature = "std")]
use super::tree::Source;

/// Moves whenever a static source, which has no listeners, is cancelled.
#[cfg(feature = "std")]
pub(super) static UNHEARD_CANCELLATIONS: AtomicUsize = AtomicUsize::new(0);

/// A source of cancellation that lives in a `static` and needs no allocator.
///
/// An interrupt handler may cancel it. So it wakes nobody: its tasks stay queued until a worker, a
/// full queue or a waiter that wakes for another reason comes to them.
#[derive(Default)]
pub struct StaticCancelSource(Flag);

impl StaticCancelSource {
    /// A source that is not yet cancelled.
    pub const fn new() -> Self {
        Self(Flag::new())
    }

    /// A token to give to tasks.
    pub fn token(&'static self) -> CancelToken {
        CancelToken(Kind::Static(&self.0))
    }

    /// Cancels every token, for good. Waiting tasks will not start, and running ones can see it.
    pub fn cancel(&self) {
        self.0.cancel();
        #[cfg(feature = "std")]
        UNHEARD_CANCELLATIONS.fetch_add(1, Ordering::Release);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

impl fmt::Debug for StaticCancelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Cancels every task that carries one of its tokens. Dropping it cancels nothing.
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
#[derive(Clone, Default)]
#[doc(alias = "CancellationSource", alias = "cancel_source")]
pub struct CancelSource(pub(super) Arc<Source>);

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
impl CancelSource {
    /// A source that is not yet cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// A token to give to tasks.
    pub fn token(&self) -> CancelToken {
        CancelToken(Kind::Counted(self.0.clone()))
    }

    /// Cancels every token, for good. Waiting tasks will not start, and running ones can see it.
    ///
    /// Whoever waits on a hosted pool for one of those tasks, or for a slot for one, is woken. So
    /// this may call wakers, but it drops no closure.
    #[doc(alias = "request_cancel")]
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.flag.is_cancelled()
    }
}

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
impl fmt::Debug for CancelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CancelSource").field(&self.0.flag).finish()
    }
}

/// Tells whether its source has been cancelled.
#[derive(Clone)]
#[doc(alias = "CancellationToken")]
pub struct CancelToken(pub(super) Kind);

#[derive(Clone)]
pub(super) enum Kind {
    Static(&'static Flag),
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    Counted(Arc<Source>),
}

impl CancelToken {
    /// Whether the source has been cancelled.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        match &self.0 {
            Kind::Static(flag) => flag.is_cancelled(),
            #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
            Kind::Counted(source) => source.is_cancelled(),
        }
    }

    #[inline]
    pub(super) fn flag(&self) -> &Flag {
        match &self.0 {
            Kind::Static(flag) => flag,
            #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
            Kind::Counted(source) => &source.flag,
        }
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CancelToken").field(self.flag()).finish()
    }
}
