//! A closure whose borrows the compiler no longer tracks, stored inline if it is small.
#![allow(unsafe_code)]

use std::mem::{ManuallyDrop, MaybeUninit};

/// With the function and the task's membership of its scope, this fills a job.
type Storage = [usize; 3];

/// It is `Send` because its closure is.
pub(super) struct Erased {
    /// Holds the closure that `end` was made for.
    storage: MaybeUninit<Storage>,
    /// Moves the closure out, and calls it or drops it.
    end: unsafe fn(*mut Storage, End),
}

enum End {
    Call,
    Drop,
}

impl Erased {
    /// # Safety
    ///
    /// It must be called or dropped while whatever `f` borrows is still there.
    #[inline]
    pub(super) unsafe fn new<F: FnOnce() + Send>(f: F) -> Self {
        match const { Self::fits::<F>() } {
            true => Self::inline(f),
            false => Self::inline(Box::new(f)),
        }
    }

    pub(super) fn owned(f: impl FnOnce() + Send + 'static) -> Self {
        // SAFETY: it borrows nothing.
        unsafe { Self::new(f) }
    }

    const fn fits<F>() -> bool {
        size_of::<F>() <= size_of::<Storage>() && align_of::<F>() <= align_of::<Storage>()
    }

    #[inline]
    fn inline<F: FnOnce() + Send>(f: F) -> Self {
        assert!(const { Self::fits::<F>() });
        let mut storage = MaybeUninit::<Storage>::uninit();
        // SAFETY: it fits, as just asserted.
        unsafe { storage.as_mut_ptr().cast::<F>().write(f) };
        let end = |storage: *mut Storage, end| {
            // SAFETY: the caller passes this storage, and never uses it again.
            let f = unsafe { storage.cast::<F>().read() };
            match end {
                End::Call => f(),
                End::Drop => drop(f),
            }
        };
        Self { storage, end }
    }

    #[inline]
    pub(super) fn call(self) {
        let this = &mut *ManuallyDrop::new(self);
        // SAFETY: `ManuallyDrop` gives the closure up, and by `new` its borrows are good.
        unsafe { (this.end)(this.storage.as_mut_ptr(), End::Call) }
    }
}

impl Drop for Erased {
    fn drop(&mut self) {
        // SAFETY: the storage is not used again, and by `new` the closure's borrows are good.
        unsafe { (self.end)(self.storage.as_mut_ptr(), End::Drop) }
    }
}
