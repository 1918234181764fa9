//! One pointer type for firmware, which has statics, and hosts, which have `Arc`.

use core::ops::Deref;

/// A pointer that keeps its target alive.
#[derive(Debug)]
pub enum Shared<T: ?Sized + 'static> {
    Static(&'static T),
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    Counted(alloc::sync::Arc<T>),
}

impl<T: ?Sized> Clone for Shared<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Static(target) => Self::Static(target),
            #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
            Self::Counted(target) => Self::Counted(target.clone()),
        }
    }
}

impl<T: ?Sized> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self {
            Self::Static(target) => target,
            #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
            Self::Counted(target) => target,
        }
    }
}

impl<T: ?Sized> From<&'static T> for Shared<T> {
    #[inline]
    fn from(target: &'static T) -> Self {
        Self::Static(target)
    }
}

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
impl<T: ?Sized> From<alloc::sync::Arc<T>> for Shared<T> {
    #[inline]
    fn from(target: alloc::sync::Arc<T>) -> Self {
        Self::Counted(target)
    }
}

/// Turns a `Shared<T>` into a `Shared<dyn Trait>`, which stable Rust cannot do by coercion.
macro_rules! erase {
    ($shared:expr) => {
        match $shared {
            $crate::shared::Shared::Static(target) => $crate::shared::Shared::Static(target as _),
            #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
            $crate::shared::Shared::Counted(target) => $crate::shared::Shared::Counted(target as _),
        }
    };
}
pub(crate) use erase;
