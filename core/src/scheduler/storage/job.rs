//! A closure of any type, stored inline.
//!
//! The one invariant: while a job has the vtable of `W`, its buffer holds a live `W`, and its
//! `result` came from a `&'static W::Result`.
#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::mem::{self, MaybeUninit};
use core::ptr;

use crate::{Panic, TaskContext, TaskError};

/// A closure, and how to call it.
pub(crate) trait Work: Sized + Send + 'static {
    /// Where its value goes.
    type Result: Sync + 'static;

    /// Set if it can run more than once. It is then called in place of [`run`](Self::run).
    const REPEAT: Option<fn(&mut Self)> = None;

    fn run(self, result: &Self::Result, context: &TaskContext<'_>);

    fn completion(_: &'static Self::Result) -> Option<&'static dyn Completion> {
        None
    }
}

/// How the engine reports to a task's result slot, whatever the type of its value.
pub(crate) trait Completion: Sync {
    /// The task is about to run.
    fn start(&self);

    fn is_cancel_requested(&self) -> bool;

    /// Has whoever waits for the task look at it again.
    fn wake(&self, panics: &dyn PanicHandler);

    /// The task has ended, and its closure is gone.
    fn resolve(&self, outcome: Result<(), TaskError>, panics: &dyn PanicHandler);
}

/// What a scheduler does about panics outside a task.
pub(crate) trait PanicHandler {
    /// Calls user code that must not take the thread down with it.
    fn contain(&self, f: &mut dyn FnMut());

    /// Gives the panic hook a panic that nobody else will see.
    fn report(&self, panic: Panic);
}

/// A closure that nobody waits for.
pub(crate) struct Posted<F>(pub(crate) F);

impl<F: FnOnce() + Send + 'static> Work for Posted<F> {
    type Result = ();

    fn run(self, (): &(), _: &TaskContext<'_>) {
        self.0();
    }
}

/// The closure of a periodic timer.
pub(crate) struct Repeating<F>(pub(crate) F);

impl<F: FnMut() + Send + 'static> Work for Repeating<F> {
    type Result = ();

    const REPEAT: Option<fn(&mut Self)> = Some(|this| this.0());

    fn run(mut self, (): &(), _: &TaskContext<'_>) {
        self.0();
    }
}

/// Each function needs the invariant to hold. `drop` consumes the `W`, as does `run` unless it `repeats`.
struct Vtable {
    run: unsafe fn(*mut (), *const (), &TaskContext<'_>),
    drop: unsafe fn(*mut ()),
    completion: unsafe fn(*const ()) -> Option<&'static dyn Completion>,
    repeats: bool,
}

impl Vtable {
    const fn of<W: Work>() -> Self {
        Self {
            run: |work, result, context| match W::REPEAT {
                // SAFETY: the caller passes a live `W`, borrowed exclusively.
                Some(repeat) => repeat(unsafe { &mut *work.cast() }),
                // SAFETY: the caller passes a live `W`, which it never uses again, and its result.
                None => unsafe { work.cast::<W>().read().run(&*result.cast(), context) },
            },
            // SAFETY: the caller passes a live `W`, and never uses it again.
            drop: |work| unsafe { work.cast::<W>().drop_in_place() },
            // SAFETY: the caller passes a `&'static W::Result`.
            completion: |result| W::completion(unsafe { &*result.cast() }),
            repeats: W::REPEAT.is_some(),
        }
    }
}

/// Room for a closure. It is all bytes, since a move need not copy padding.
pub(crate) trait Buffer: Copy + 'static {}

impl<const BYTES: usize> Buffer for [u8; BYTES] {}

/// Some [`Work`] that fits in a `B`, or nothing.
#[repr(C, align(8))] // The buffer comes first, so it has this alignment.
pub(crate) struct Job<B: Buffer> {
    buffer: MaybeUninit<B>,
    result: *const (),
    vtable: Option<&'static Vtable>,
}

// SAFETY: the work is `Send`, and what `result` points at is `Sync`.
unsafe impl<B: Buffer> Send for Job<B> {}

impl<B: Buffer> Job<B> {
    #[inline(always)]
    pub(crate) const fn empty() -> Self {
        Self {
            buffer: MaybeUninit::uninit(),
            result: ptr::null(),
            vtable: None,
        }
    }

    /// Fails the build unless `work` fits.
    #[inline(always)]
    pub(crate) fn new<W: Work>(work: W, result: &'static W::Result) -> Self {
        const {
            assert!(
                size_of::<W>() <= size_of::<B>(),
                "this closure is too large to store inline: capture less, or raise CLOSURE_BYTES"
            );
            assert!(
                align_of::<W>() <= align_of::<Self>(),
                "this closure is too strictly aligned to store inline: the most is 8 bytes"
            );
        }
        let mut job = Self {
            buffer: MaybeUninit::uninit(),
            result: ptr::from_ref(result).cast(),
            vtable: Some(const { &Vtable::of::<W>() }),
        };
        // SAFETY: the buffer is large and aligned enough, as just asserted. Nothing can drop the
        // job before it is filled.
        unsafe { job.buffer.as_mut_ptr().cast::<W>().write(work) };
        job
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.vtable.is_none()
    }

    /// Moves the work to `empty`. Whatever that held is leaked, which spares the code to drop it.
    #[inline(always)]
    pub(crate) fn move_to(&mut self, empty: &mut Self) {
        debug_assert!(empty.is_empty());
        (empty.buffer, empty.result) = (self.buffer, self.result);
        empty.vtable = self.vtable.take();
    }

    pub(crate) fn completion(&self) -> Option<&'static dyn Completion> {
        // SAFETY: by the invariant.
        unsafe { (self.vtable?.completion)(self.result) }
    }

    /// Calls the closure. That leaves the job empty, unless it repeats.
    #[inline]
    pub(crate) fn run(&mut self, context: &TaskContext<'_>) {
        let Some(vtable) = self.vtable else { return };
        if !vtable.repeats {
            self.vtable = None;
        }
        // SAFETY: by the invariant. If the call consumes the work, the job has just given it up.
        unsafe { (vtable.run)(self.buffer.as_mut_ptr().cast(), self.result, context) }
    }

    /// Drops the closure, and leaves the job empty.
    pub(crate) fn clear(&mut self) {
        if let Some(vtable) = self.vtable.take() {
            // SAFETY: by the invariant. The job has just given the work up.
            unsafe { (vtable.drop)(self.buffer.as_mut_ptr().cast()) }
        }
    }
}

impl<B: Buffer> Drop for Job<B> {
    fn drop(&mut self) {
        self.clear();
    }
}

/// A job on its way in. It remembers its type, so that a refused closure can be handed back.
pub(crate) struct Staged<W, B: Buffer>(Job<B>, PhantomData<W>);

/// A way to take a [`Staged`] job, and none to put another in its place.
pub(crate) struct Source<'a, B: Buffer>(&'a mut Job<B>);

impl<W: Work, B: Buffer> Staged<W, B> {
    #[inline(always)]
    pub(crate) fn new(work: W, result: &'static W::Result) -> Self {
        Self(Job::new(work, result), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn source(&mut self) -> Source<'_, B> {
        Source(&mut self.0)
    }

    /// Pairs a refusal with its work. If `admission` is `Ok`, the job must have been taken.
    #[inline(always)]
    pub(crate) fn hand_back<T, E>(self, admission: Result<T, E>) -> Result<T, (E, W)> {
        let job = mem::ManuallyDrop::new(self.0);
        debug_assert_eq!(job.is_empty(), admission.is_ok());
        admission.map_err(|error| {
            assert!(!job.is_empty());
            // SAFETY: a `Source` can only empty the job, so it still holds the `W` that it was made
            // with, and `ManuallyDrop` gives that up.
            (error, unsafe { job.buffer.as_ptr().cast::<W>().read() })
        })
    }
}

impl<B: Buffer> Source<'_, B> {
    /// As [`Job::move_to`].
    #[inline(always)]
    pub(crate) fn move_to(&mut self, empty: &mut Job<B>) {
        self.0.move_to(empty);
    }
}
