//! How a task, whose type the pool does not know, and a pool, whose type the task does not know,
//! agree on the task's end.

use core::any::Any;
use core::task::Waker;

use super::{Limits, TaskContext};
use crate::shared::Shared;
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::sync::atomic::{AtomicBool, AtomicU8};
use crate::sync::const_fn;
use crate::{Panic, RejectReason, TaskError, TaskId, TaskStatus};

/// What the pool has decided to do with a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// Run it, unless its limits forbid that by now.
    Run,
    Refuse(RejectReason),
    Discard,
    Evict,
}

impl Fate {
    pub const CANCEL: Self = Self::Refuse(RejectReason::Cancelled);
    pub const EXPIRE: Self = Self::Refuse(RejectReason::Expired);

    /// What a task that meets it gives instead of a value.
    #[inline]
    pub(crate) fn error(self) -> Option<TaskError> {
        match self {
            Self::Run => None,
            Self::Refuse(reason) => Some(reason.into()),
            Self::Discard => Some(TaskError::Discarded),
            Self::Evict => Some(TaskError::Evicted),
        }
    }
}

/// Runs a closure if given a context, and drops it either way.
pub(crate) type Step<'a> = &'a mut dyn FnMut(Option<&TaskContext<'_>>);

/// The pool, as a task that is ending sees it.
pub trait Supervisor {
    /// Calls `step` once behind the panic boundary, and counts the outcome.
    fn conclude(&self, terms: &Terms<'_>, step: Step<'_>) -> Result<(), TaskError>;

    /// Calls `step`, and counts nothing, if the task may start. Returns whether it might.
    #[cfg(feature = "alloc")]
    fn begin(&self, _terms: &Terms<'_>, _step: Step<'_>) -> bool {
        false
    }

    /// Calls user code that must not take the thread down with it.
    fn contain(&self, f: &mut dyn FnMut());

    /// Gives the panic hook a panic that nobody else will see.
    fn report(&self, panic: Panic);

    #[cfg(feature = "alloc")]
    fn now(&self) -> crate::Instant {
        crate::Instant::ZERO
    }

    /// Keeps the panic hook alive, for a panic that may outlast the pool unread.
    fn retain_hooks(&self) {}

    /// Undoes [`retain_hooks`](Self::retain_hooks).
    fn release_hooks(&self) {}
}

/// Whoever waits for a task's outcome.
pub trait Waiters: Send + Sync {
    /// Has them look at the task again. A waker among them is returned, to be contained.
    fn rouse(&self) -> Option<Waker>;
}

/// Tells a task's waiters that it is condemned, so that they need not wait for its turn to be ended.
pub struct Notice(pub(crate) Recipient);

pub(crate) enum Recipient {
    Waiters(Shared<dyn Waiters>),
    Waker(Waker),
}

impl Notice {
    /// The same for a task and for its handle, and for no other task while either is alive.
    pub fn address(&self) -> Option<usize> {
        match &self.0 {
            Recipient::Waiters(waiters) => Some(core::ptr::from_ref(&**waiters).addr()),
            Recipient::Waker(_) => None,
        }
    }

    /// A waker is returned, to be called where a panic is contained.
    #[must_use]
    pub fn deliver(self) -> Option<Waker> {
        match self.0 {
            Recipient::Waiters(waiters) => waiters.rouse(),
            Recipient::Waker(waker) => Some(waker),
        }
    }
}

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
impl From<Notice> for Waker {
    fn from(notice: Notice) -> Self {
        struct Rouse(Shared<dyn Waiters>);

        impl alloc::task::Wake for Rouse {
            fn wake(self: alloc::sync::Arc<Self>) {
                self.0.rouse().into_iter().for_each(Waker::wake);
            }
        }

        match notice.0 {
            Recipient::Waiters(waiters) => alloc::sync::Arc::new(Rouse(waiters)).into(),
            Recipient::Waker(waker) => waker,
        }
    }
}

impl From<Waker> for Notice {
    fn from(waker: Waker) -> Self {
        Self(Recipient::Waker(waker))
    }
}

/// A task's observer, whatever its type. The methods are those of `Observer`.
pub(crate) trait AnyObserver {
    fn around(&self, engine: &dyn Any, id: TaskId, run: &mut dyn FnMut() -> TaskStatus);
    fn never_ran(&self, engine: &dyn Any, outcome: TaskStatus);
}

pub(crate) type Around<'a> = &'a dyn AnyObserver;

/// What a task brings to its end.
pub struct Terms<'a> {
    pub(crate) fate: Fate,
    pub(crate) limits: Option<&'a Limits>,
    pub(crate) around: Option<Around<'a>>,
    pub(crate) progress: Option<&'a Progress>,
}

/// What a pool brings to a task's end.
#[derive(Clone, Copy)]
pub struct Ending<'a> {
    pub(crate) supervisor: &'a dyn Supervisor,
    pub(crate) fate: Fate,
    pub(crate) around: Option<Around<'a>>,
}

impl<'a> Ending<'a> {
    #[inline]
    pub(crate) fn new(supervisor: &'a dyn Supervisor, fate: Fate) -> Self {
        Self {
            supervisor,
            fate,
            around: None,
        }
    }
}

/// What a task and its handle can see of each other without a lock.
pub struct Progress {
    status: AtomicU8,
    cancel_requested: AtomicBool,
}

impl Progress {
    const_fn! {
        pub(super) fn new(status: TaskStatus) -> Self {
            Self {
                status: AtomicU8::new(status as u8),
                cancel_requested: AtomicBool::new(false),
            }
        }
    }

    #[inline]
    pub(crate) fn status(&self) -> TaskStatus {
        TaskStatus::ALL[usize::from(self.status.load(Acquire))]
    }

    #[inline]
    pub(crate) fn set_status(&self, status: TaskStatus) {
        self.status.store(status as u8, Release);
    }

    pub(crate) fn cancel_requested(&self) -> bool {
        self.cancel_requested.load(Acquire)
    }

    pub(crate) fn set_cancel_requested(&self, requested: bool) {
        self.cancel_requested.store(requested, Release);
    }
}
