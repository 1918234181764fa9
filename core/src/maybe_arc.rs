//! One pointer type for firmware, which has statics, and hosts, which have `Arc`.

use core::ops::Deref;

/// A pointer that keeps its target alive.
#[derive(Debug)]
pub enum MaybeArc<T: ?Sized + 'static> {
    Static(&'static T),
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    Counted(alloc::sync::Arc<T>),
}

impl<T: ?Sized> Clone for MaybeArc<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Static(target) => Self::Static(target),
            #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
            Self::Counted(target) => Self::Counted(target.clone()),
        }
    }
}

impl<T: ?Sized> Deref for MaybeArc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self {
            Self::Static(target) => target,
            #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
            Self::Counted(target) => target,
        }
    }
}
