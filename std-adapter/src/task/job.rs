//! What a queue holds.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr;

use super::{Outcome, Stamp, Task, Terms};

pub(crate) enum Job {
    /// Whoever takes it from its queue owns it. Among tasks it is a plain `post`. Among begun work
    /// it is a chore of the pool's own, which is counted nowhere.
    Inline(Inline),
    Task(Task),
}

impl From<Inline> for Job {
    #[inline(always)]
    fn from(closure: Inline) -> Self {
        Self::Inline(closure)
    }
}

impl From<Task> for Job {
    #[inline(always)]
    fn from(task: Task) -> Self {
        Self::Task(task)
    }
}

impl Job {
    /// Leaves a closure that does nothing.
    pub(crate) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::Inline(Inline::SPENT))
    }

    /// As [`take`](Self::take), but it copies only a pointer.
    #[inline(always)]
    pub(crate) fn take_task(&mut self) -> Option<Task> {
        // SAFETY: the task is overwritten without being dropped, so the copy is its only owner.
        unsafe {
            let task = ptr::read(self.task()?);
            ptr::write(self, Self::Inline(Inline::SPENT));
            Some(task)
        }
    }

    #[inline]
    pub(crate) fn task(&self) -> Option<&Task> {
        match self {
            Self::Inline(_) => None,
            Self::Task(task) => Some(task),
        }
    }

    #[inline]
    pub(crate) fn stamp(&self) -> Stamp {
        match self {
            Self::Inline(post) => post.stamp(),
            Self::Task(task) => task.terms().map_or(Stamp::NONE, |terms| terms.stamp),
        }
    }

    /// For a job that is in no queue: keeps it from running. Returns false if it is a tombstone.
    pub(crate) fn doom(&self, outcome: Outcome) -> bool {
        let doom = |task: &Task| task.doom(outcome, true).is_some();
        self.task().is_none_or(doom)
    }

    /// Whether time or a token can end it while it waits.
    pub(crate) fn can_be_shed(&self) -> bool {
        match self {
            Self::Inline(post) => post.stamp().has_limit(),
            Self::Task(task) => task.terms().is_some_and(Terms::can_be_shed),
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
    drop: Option<unsafe fn(*mut Buffer)>,
    trailer: Trailer,
}

/// What an inline closure leaves room for at the end of its buffer. A post that needs no more has no cell.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trailer {
    Nothing,
    Stamp,
    StampAndLabel,
}

type Label = Option<&'static str>;

const STAMP_AT: usize = size_of::<Buffer>() - size_of::<Stamp>();
const LABEL_AT: usize = STAMP_AT - size_of::<Label>();

impl Inline {
    /// It holds nothing, and does nothing.
    const SPENT: Self = Self {
        buffer: Buffer::uninit(),
        vtable: Self::SPENT_VTABLE,
        not_sync: PhantomData,
    };
    const SPENT_VTABLE: &Vtable = &Vtable {
        call: |_| (),
        drop: None,
        trailer: Trailer::Nothing,
    };

    /// `None` if an `F` does not fit at all.
    pub(crate) const fn room_beside<F>() -> Option<Trailer> {
        match size_of::<F>() {
            size if size > size_of::<Buffer>() || align_of::<F>() > align_of::<Buffer>() => None,
            0..=LABEL_AT => Some(Trailer::StampAndLabel),
            size if size <= STAMP_AT => Some(Trailer::Stamp),
            _ => Some(Trailer::Nothing),
        }
    }

    /// `f` must [fit](Self::room_beside).
    #[inline]
    pub(crate) fn new<F: FnOnce() + Send + 'static>(f: F) -> Self {
        Self::stamped(f, Stamp::NONE, None)
    }

    /// As `new`. It keeps as much of `stamp` and `label` as there is room for.
    #[inline(always)]
    pub(crate) fn stamped<F: FnOnce() + Send + 'static>(f: F, stamp: Stamp, label: Label) -> Self {
        // SAFETY: it borrows nothing.
        unsafe { Self::erase(f, stamp, label) }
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
            match const { Self::room_beside::<F>() } {
                Some(_) => Self::erase(f, Stamp::NONE, None),
                None => Self::erase(Box::new(f), Stamp::NONE, None),
            }
        }
    }

    /// # Safety
    ///
    /// As for `borrowing`.
    #[inline(always)]
    unsafe fn erase<F: FnOnce() + Send>(f: F, stamp: Stamp, label: Label) -> Self {
        let trailer = const { Self::room_beside::<F>() }.expect("the closure fits");
        let mut buffer = Buffer::uninit();
        let start = buffer.as_mut_ptr();
        // SAFETY: the buffer is large and aligned enough for each of these, and they do not overlap.
        unsafe {
            start.cast::<F>().write(f);
            if trailer >= Trailer::Stamp {
                start.byte_add(STAMP_AT).cast::<Stamp>().write(stamp);
            }
            if trailer >= Trailer::StampAndLabel {
                start.byte_add(LABEL_AT).cast::<Label>().write(label);
            }
        }
        let vtable = &Vtable {
            // SAFETY: the caller passes a live `F`, and never uses it again.
            call: |buffer| unsafe { buffer.cast::<F>().read()() },
            // SAFETY: likewise.
            drop: Some(|buffer| unsafe { buffer.cast::<F>().drop_in_place() }),
            trailer: const {
                match Self::room_beside::<F>() {
                    Some(trailer) => trailer,
                    None => Trailer::Nothing,
                }
            },
        };
        Self {
            buffer,
            vtable,
            not_sync: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn stamp(&self) -> Stamp {
        if self.vtable.trailer < Trailer::Stamp {
            return Stamp::NONE;
        }
        // SAFETY: `erase` has written one there.
        unsafe { *self.buffer.as_ptr().byte_add(STAMP_AT).cast() }
    }

    #[inline]
    pub(crate) fn label(&self) -> Label {
        if self.vtable.trailer < Trailer::StampAndLabel {
            return None;
        }
        // SAFETY: `erase` has written one there.
        unsafe { *self.buffer.as_ptr().byte_add(LABEL_AT).cast() }
    }

    #[inline]
    pub(crate) fn call(self) {
        ManuallyDrop::new(self).call_in_place();
    }

    /// It is left holding a closure that does nothing, which saves moving it out.
    #[inline]
    pub(crate) fn call_in_place(&mut self) {
        let vtable = std::mem::replace(&mut self.vtable, Self::SPENT_VTABLE);
        // SAFETY: the closure is live, and its vtable is gone, so it is not used again.
        unsafe { (vtable.call)(&raw mut self.buffer) }
    }
}

impl Drop for Inline {
    #[inline]
    fn drop(&mut self) {
        if let Some(drop) = self.vtable.drop {
            // SAFETY: the closure is live, and is not used again.
            unsafe { drop(&raw mut self.buffer) }
        }
    }
}
