//! What a queue holds.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};

use super::{Expiry, Task};

pub(crate) enum Job {
    /// Whoever takes it from its queue owns it. Among tasks it is a plain `post`. Among begun work
    /// it is a chore of the pool's own, which is counted nowhere.
    Inline(Inline),
    Task(Task),
}

impl Job {
    #[inline]
    pub(crate) fn task(&self) -> Option<&Task> {
        match self {
            Self::Inline(_) => None,
            Self::Task(task) => Some(task),
        }
    }

    /// `None` if neither time nor a token can end it while it waits.
    #[inline]
    pub(crate) fn expiry(&self) -> Option<Expiry> {
        match self {
            Self::Inline(post) => post.expiry(),
            Self::Task(task) => task
                .terms()
                .filter(|it| it.can_be_shed())
                .map(|it| it.expiry),
        }
    }
}

/// With its vtable and its sequence number, a queued job is then 64 bytes.
type Buffer = MaybeUninit<[u64; 6]>;

/// A small closure, stored with no allocation. The buffer holds a live value of the type that the
/// vtable was made for.
pub(crate) struct Inline {
    buffer: Buffer,
    vtable: &'static Vtable,
    /// The closure is `Send`, but need not be `Sync`.
    not_sync: PhantomData<Cell<()>>,
}

/// Each function consumes the closure.
struct Vtable {
    call: unsafe fn(*mut Buffer),
    drop: unsafe fn(*mut Buffer),
    /// Whether the buffer ends with an `Expiry`.
    expires: bool,
}

const EXPIRY_AT: usize = size_of::<Buffer>() - size_of::<Expiry>();

impl Inline {
    pub(crate) const fn fits<F>() -> bool {
        size_of::<F>() <= size_of::<Buffer>() && align_of::<F>() <= align_of::<Buffer>()
    }

    pub(crate) const fn fits_expiring<F>() -> bool {
        Self::fits::<F>() && size_of::<F>() <= EXPIRY_AT
    }

    /// `f` must [fit](Self::fits).
    #[inline]
    pub(crate) fn new<F: FnOnce() + Send + 'static>(f: F) -> Self {
        // SAFETY: it borrows nothing.
        unsafe { Self::erase::<_, false>(f) }
    }

    /// `f` must [leave room](Self::fits_expiring) for `expiry`.
    #[inline]
    pub(crate) fn expiring<F: FnOnce() + Send + 'static>(f: F, expiry: Expiry) -> Self {
        assert!(const { Self::fits_expiring::<F>() });
        // SAFETY: it borrows nothing. The last bytes of the buffer are aligned, and past the closure.
        unsafe {
            let mut this = Self::erase::<_, true>(f);
            let end = this.buffer.as_mut_ptr().byte_add(EXPIRY_AT);
            end.cast::<Expiry>().write(expiry);
            this
        }
    }

    /// As `new`, for a closure of any size.
    #[inline]
    pub(crate) fn boxing<F: FnOnce() + Send + 'static>(f: F) -> Self {
        // SAFETY: it borrows nothing.
        unsafe { Self::borrowing(f) }
    }

    /// # Safety
    ///
    /// The result is called or dropped while what `f` borrows is still alive.
    #[inline]
    pub(crate) unsafe fn borrowing<F: FnOnce() + Send>(f: F) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            match const { Self::fits::<F>() } {
                true => Self::erase::<_, false>(f),
                false => Self::erase::<_, false>(Box::new(f)),
            }
        }
    }

    /// # Safety
    ///
    /// As for `borrowing`. If it `EXPIRES`, the caller writes the expiry before anybody reads it.
    #[inline]
    unsafe fn erase<F: FnOnce() + Send, const EXPIRES: bool>(f: F) -> Self {
        assert!(const { Self::fits::<F>() });
        let mut buffer = Buffer::uninit();
        // SAFETY: the buffer is large and aligned enough, as just asserted.
        unsafe { buffer.as_mut_ptr().cast::<F>().write(f) };
        let vtable = &Vtable {
            // SAFETY: the caller passes a live `F`, and never uses it again.
            call: |buffer| unsafe { buffer.cast::<F>().read()() },
            // SAFETY: likewise.
            drop: |buffer| unsafe { buffer.cast::<F>().drop_in_place() },
            expires: EXPIRES,
        };
        Self {
            buffer,
            vtable,
            not_sync: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn expiry(&self) -> Option<Expiry> {
        // SAFETY: only `expiring` sets the flag, and it has written one there.
        (self.vtable.expires).then(|| unsafe {
            self.buffer
                .as_ptr()
                .byte_add(EXPIRY_AT)
                .cast::<Expiry>()
                .read()
        })
    }

    #[inline]
    pub(crate) fn call(self) {
        ManuallyDrop::new(self).call_in_place();
    }

    /// It is left holding a closure that does nothing, which saves moving it out.
    #[inline]
    pub(crate) fn call_in_place(&mut self) {
        const SPENT: &Vtable = &Vtable {
            call: |_| (),
            drop: |_| (),
            expires: false,
        };
        let vtable = std::mem::replace(&mut self.vtable, SPENT);
        // SAFETY: the closure is live, and its vtable is gone, so it is not used again.
        unsafe { (vtable.call)(&raw mut self.buffer) }
    }
}

impl Drop for Inline {
    fn drop(&mut self) {
        // SAFETY: the closure is live, and is not used again.
        unsafe { (self.vtable.drop)(&raw mut self.buffer) }
    }
}
