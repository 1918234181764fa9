//! Work of any type, stored inline.
//!
//! The one invariant: a job's buffer holds a live value of the type its vtable was made for.
#![allow(unsafe_code)]

#[cfg(feature = "alloc")]
use alloc::boxed::Box;
use core::any::TypeId;
use core::marker::PhantomData;
use core::mem::{ManuallyDrop, MaybeUninit};

use super::ending::{Ending, Notice};
use super::limits::Limits;
#[cfg(feature = "alloc")]
use crate::Instant;

/// What a pool needs from a task, whatever its closure.
pub trait Work: Sized + Send + 'static {
    /// Calls the closure, for work that is *bare*: with no limits, context, observer or receipt.
    const CALL_BARE: Option<fn(Self)> = None;

    /// False only if [`limits`](Self::limits) never gives any.
    const MAY_HAVE_LIMITS: bool = false;

    fn limits(&mut self) -> Option<&Limits> {
        None
    }

    /// When it will have used a quarter of its time to wait.
    #[cfg(feature = "alloc")]
    fn behind_at(&mut self) -> Instant {
        Instant::NEVER
    }

    /// When it was handed over, if that was noted. It runs no user code.
    #[cfg(feature = "alloc")]
    fn waiting_since(&mut self) -> Option<Instant> {
        None
    }

    /// A way to rouse whoever waits for this work, if anybody may. It runs no user code.
    fn notice(&mut self) -> Option<Notice> {
        None
    }

    /// Runs or drops the closure, as `ending` says, and delivers the outcome.
    fn end(self, ending: &Ending<'_>);

    /// Runs periodic work once, keeping the closure. Nothing else is ever asked to.
    fn repeat(&mut self, _ending: &Ending<'_>) {}
}

#[cfg(feature = "alloc")]
impl<W: Work> Work for Box<W> {
    const MAY_HAVE_LIMITS: bool = W::MAY_HAVE_LIMITS;

    fn behind_at(&mut self) -> Instant {
        W::behind_at(self)
    }

    fn waiting_since(&mut self) -> Option<Instant> {
        W::waiting_since(self)
    }

    fn notice(&mut self) -> Option<Notice> {
        W::notice(self)
    }

    fn limits(&mut self) -> Option<&Limits> {
        W::limits(self)
    }

    fn end(self, ending: &Ending<'_>) {
        W::end(*self, ending);
    }

    fn repeat(&mut self, ending: &Ending<'_>) {
        W::repeat(self, ending);
    }
}

/// What a job holds once it has ended.
struct Spent;

impl Work for Spent {
    fn end(self, _: &Ending<'_>) {}
}

/// Some `Work`, in a buffer with the size of `B`, aligned to at least 8 bytes.
///
/// A move need not copy the padding of a `B`, so it must have none where the work may lie.
// The buffer comes first, so it has the job's alignment without being padded out to it.
#[repr(C, align(8))]
pub struct Job<B> {
    buffer: MaybeUninit<B>,
    vtable: &'static Vtable,
    /// The contents are `Send`, but need not be `Sync`.
    _contents: PhantomData<core::cell::Cell<()>>,
}

/// Each function takes a pointer to a live `W`; `end`, `call_bare` and `drop` consume it.
struct Vtable {
    limits: Option<LimitsFn>,
    #[cfg(feature = "alloc")]
    behind_at: unsafe fn(*mut ()) -> Instant,
    #[cfg(feature = "alloc")]
    waiting_since: unsafe fn(*mut ()) -> Option<Instant>,
    notice: unsafe fn(*mut ()) -> Option<Notice>,
    end: unsafe fn(*mut (), &Ending<'_>),
    call_bare: Option<unsafe fn(*mut ())>,
    repeat: unsafe fn(*mut (), &Ending<'_>),
    drop: unsafe fn(*mut ()),
    type_id: fn() -> TypeId,
}

type LimitsFn = unsafe fn(*mut ()) -> Option<*const Limits>;

impl Vtable {
    const fn of<W: Work>() -> Self {
        Self {
            limits: match W::MAY_HAVE_LIMITS {
                true => Some(|work| {
                    // SAFETY: the caller passes a live `W`, borrowed exclusively.
                    let work = unsafe { &mut *work.cast::<W>() };
                    work.limits().map(core::ptr::from_ref)
                }),
                false => None,
            },
            #[cfg(feature = "alloc")]
            // SAFETY: the caller passes a live `W`, borrowed exclusively.
            behind_at: |work| unsafe { &mut *work.cast::<W>() }.behind_at(),
            #[cfg(feature = "alloc")]
            // SAFETY: the caller passes a live `W`, borrowed exclusively.
            waiting_since: |work| unsafe { &mut *work.cast::<W>() }.waiting_since(),
            // SAFETY: the caller passes a live `W`, borrowed exclusively.
            notice: |work| unsafe { &mut *work.cast::<W>() }.notice(),
            // SAFETY: the caller passes a live `W`, and never uses it again.
            end: |work, ending| unsafe { work.cast::<W>().read() }.end(ending),
            call_bare: match W::CALL_BARE {
                Some(_) => Some(|work| {
                    if let Some(call) = W::CALL_BARE {
                        // SAFETY: the caller passes a live `W`, and never uses it again.
                        call(unsafe { work.cast::<W>().read() });
                    }
                }),
                None => None,
            },
            // SAFETY: the caller passes a live `W`, borrowed exclusively.
            repeat: |work, ending| unsafe { &mut *work.cast::<W>() }.repeat(ending),
            // SAFETY: the caller passes a live `W`, and never uses it again.
            drop: |work| unsafe { work.cast::<W>().drop_in_place() },
            type_id: TypeId::of::<W>,
        }
    }
}

impl<B> Job<B> {
    const fn fits<W>() -> bool {
        size_of::<W>() <= size_of::<B>() && align_of::<W>() <= align_of::<Self>()
    }

    /// Stores `work` inline, or in a box if it does not fit. Callers that must not allocate check
    /// the size at compile time.
    #[inline]
    pub fn new<W: Work>(work: W) -> Self {
        #[cfg(feature = "alloc")]
        if const { !Self::fits::<W>() } {
            return Self::inline(Box::new(work));
        }
        Self::inline(work)
    }

    #[inline]
    fn inline<W: Work>(work: W) -> Self {
        assert!(const { Self::fits::<W>() });
        let mut job = Self {
            buffer: MaybeUninit::uninit(),
            vtable: const { &Vtable::of::<W>() },
            _contents: PhantomData,
        };
        // SAFETY: the buffer is large and aligned enough, as just asserted. Nothing can drop the
        // job before it is filled.
        unsafe { job.contents().cast::<W>().write(work) };
        job
    }

    /// Undoes [`new`](Self::new), or returns the job if it was not made from a `W`.
    pub fn downcast<W: Work>(self) -> Result<W, Self> {
        #[cfg(feature = "alloc")]
        if const { !Self::fits::<W>() } {
            return self.take::<Box<W>>().map(|work| *work);
        }
        self.take()
    }

    fn take<W: Work>(self) -> Result<W, Self> {
        if (self.vtable.type_id)() != TypeId::of::<W>() {
            return Err(self);
        }
        let job = ManuallyDrop::new(self);
        // SAFETY: the buffer holds a `W`, as just checked, and `ManuallyDrop` gives it up.
        Ok(unsafe { job.buffer.as_ptr().cast::<W>().read() })
    }

    /// Takes `&mut self` because the contents may be mutable through a shared reference, which
    /// the buffer, not being an `UnsafeCell`, is not.
    #[inline]
    pub fn limits(&mut self) -> Option<&Limits> {
        let limits = self.vtable.limits?;
        // SAFETY: by the invariant. The limits are borrowed from the contents, and so from `self`.
        unsafe { limits(self.contents()).map(|limits| &*limits) }
    }

    #[cfg(feature = "alloc")]
    pub fn behind_at(&mut self) -> Instant {
        // SAFETY: by the invariant.
        unsafe { (self.vtable.behind_at)(self.contents()) }
    }

    #[cfg(feature = "alloc")]
    pub fn waiting_since(&mut self) -> Option<Instant> {
        // SAFETY: by the invariant.
        unsafe { (self.vtable.waiting_since)(self.contents()) }
    }

    pub fn notice(&mut self) -> Option<Notice> {
        // SAFETY: by the invariant.
        unsafe { (self.vtable.notice)(self.contents()) }
    }

    pub fn end(mut self, ending: &Ending<'_>) {
        self.end_in_place(ending);
    }

    /// As [`end`](Self::end), without first copying the job, which is left holding nothing.
    #[inline]
    pub(crate) fn end_in_place(&mut self, ending: &Ending<'_>) {
        let vtable = core::mem::replace(&mut self.vtable, const { &Vtable::of::<Spent>() });
        // SAFETY: by the invariant, which still holds afterwards: any buffer holds a `Spent`.
        unsafe { (vtable.end)(self.contents(), ending) }
    }

    /// If the work is bare, a function that calls it and leaves the job holding nothing.
    #[inline]
    pub(crate) fn as_bare(&mut self) -> Option<impl FnOnce()> {
        let call = self.vtable.call_bare?;
        Some(move || {
            self.vtable = const { &Vtable::of::<Spent>() };
            // SAFETY: as in `end_in_place`. The job has been borrowed since `call` was read.
            unsafe { call(self.contents()) }
        })
    }

    pub fn repeat(&mut self, ending: &Ending<'_>) {
        // SAFETY: by the invariant.
        unsafe { (self.vtable.repeat)(self.contents(), ending) }
    }

    fn contents(&mut self) -> *mut () {
        self.buffer.as_mut_ptr().cast()
    }
}

// SAFETY: the contents are `Work`, which is `Send`. No `B` is ever made.
unsafe impl<B> Send for Job<B> {}

impl<B> Drop for Job<B> {
    fn drop(&mut self) {
        // SAFETY: by the invariant. The contents are not used again.
        unsafe { (self.vtable.drop)(self.contents()) }
    }
}
