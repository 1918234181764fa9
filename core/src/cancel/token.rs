//! Sources of cancellation, and their tokens.

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
use alloc::sync::Arc;
use core::fmt;

// Not loom's: these live in statics, and no sleep depends on them.
use portable_atomic::{AtomicBool, Ordering};

#[cfg(feature = "std")]
use super::{listener::STATIC_CANCELLATIONS, tree::Source};

/// Without `std` there is no lock to keep listeners under.
#[cfg(all(feature = "alloc", target_has_atomic = "ptr", not(feature = "std")))]
type Source = Flag;

#[derive(Default)]
pub(super) struct Flag(AtomicBool);

impl Flag {
    pub(super) fn cancel(&self) {
        self.0.store(true, Ordering::Release);
    }

    #[inline]
    pub(super) fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

/// What `Debug` prints for a source or a token.
fn state(is_cancelled: bool) -> &'static str {
    if is_cancelled { "cancelled" } else { "live" }
}

/// A source of cancellation that lives in a `static` and needs no allocator.
///
/// An interrupt handler may cancel it. So it wakes nobody: its tasks stay queued until a worker, a
/// full queue or a waiter that wakes for another reason comes to them.
#[derive(Default)]
pub struct StaticCancelSource(Flag);

impl StaticCancelSource {
    /// A source that is not yet cancelled.
    pub const fn new() -> Self {
        Self(Flag(AtomicBool::new(false)))
    }

    /// A token to give to tasks.
    pub fn token(&'static self) -> CancelToken {
        CancelToken(Kind::Static(&self.0))
    }

    /// Cancels every token, for good. Waiting tasks will not start, and running ones can see it.
    pub fn cancel(&self) {
        self.0.cancel();
        #[cfg(feature = "std")]
        STATIC_CANCELLATIONS.fetch_add(1, Ordering::Release);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

impl fmt::Debug for StaticCancelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(state(self.is_cancelled()))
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
        self.0.is_cancelled()
    }
}

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
impl fmt::Debug for CancelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CancelSource({})", state(self.is_cancelled()))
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
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CancelToken({})", state(self.is_cancelled()))
    }
}
