//! Keeping cores off each other's cache lines, where there are any.

#[cfg(not(all(target_os = "none", target_pointer_width = "32")))]
pub(crate) use crossbeam_utils::CachePadded;

/// No padding: a microcontroller is shorter of RAM than of cache lines.
#[cfg(all(target_os = "none", target_pointer_width = "32"))]
pub(crate) struct CachePadded<T>(T);

#[cfg(all(target_os = "none", target_pointer_width = "32"))]
impl<T> CachePadded<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(value)
    }
}

#[cfg(all(target_os = "none", target_pointer_width = "32"))]
impl<T> core::ops::Deref for CachePadded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
