//! How a task, whose type the pool does not know, and a pool, whose type the task does not know,
//! agree on the task's end.

use super::{Limits, TaskContext};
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
}

/// Runs a closure if given a context, and drops it either way.
pub(crate) type Step<'a> = &'a mut dyn FnMut(Option<&TaskContext<'_>>);

/// The pool, as a task that is ending sees it.
pub trait Supervisor {
    /// Calls `step` once behind the panic boundary, and counts the outcome.
    fn conclude(
        &self,
        ending: &Ending<'_>,
        progress: Option<&Progress>,
        step: Step<'_>,
    ) -> Result<(), TaskError>;

    /// Calls user code that must not take the thread down with it.
    fn contain(&self, f: &mut dyn FnMut());

    /// Gives the panic hook a panic that nobody else will see.
    fn report(&self, panic: Panic);
}

/// Is told just before a task's closure is called, and just after it returns or panics.
pub trait Observer {
    fn starting(&self);
    fn finished(&self);
}

/// Everything a task needs in order to end. Each wrapper round the task adds its own part.
#[derive(Clone, Copy)]
pub struct Ending<'a> {
    pub supervisor: &'a dyn Supervisor,
    pub fate: Fate,
    pub limits: Option<&'a Limits>,
    pub observer: Option<&'a dyn Observer>,
}

impl<'a> Ending<'a> {
    #[inline]
    pub(crate) fn new(supervisor: &'a dyn Supervisor, fate: Fate) -> Self {
        Self {
            supervisor,
            fate,
            limits: None,
            observer: None,
        }
    }
}

/// Runs a task that belongs to no pool: nothing is counted, and a panic reaches the caller.
pub(crate) struct Unsupervised;

impl Supervisor for Unsupervised {
    fn conclude(
        &self,
        _: &Ending<'_>,
        _: Option<&Progress>,
        step: Step<'_>,
    ) -> Result<(), TaskError> {
        step(Some(&TaskContext::new(TaskId::UNSEEN, &|| false)));
        Ok(())
    }

    fn contain(&self, f: &mut dyn FnMut()) {
        f();
    }

    fn report(&self, _: Panic) {}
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
