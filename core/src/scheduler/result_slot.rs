//! Where a result waits for its handle.

use core::marker::PhantomData;
use core::mem;
use core::task::Waker;

use super::engine::wake_task;
use super::storage::{Completion, PanicHandler, Work};
use crate::sync::{Mutex, WaitList, const_fn};
use crate::{Platform, RejectReason, TaskContext, TaskError, TaskStatus};

/// The meeting point of one task and one handle.
pub(super) struct Slot<P: Platform, T> {
    state: Mutex<P::Lock, State<T>>,
    /// Threads that wait for the task. They are woken after each change that may concern them.
    pub(super) sleepers: WaitList<P>,
}

struct State<T> {
    status: TaskStatus,
    has_handle: bool,
    is_cancel_requested: bool,
    /// A value is left here before the task is counted, and is the handle's once the status is final.
    outcome: Option<Result<T, TaskError>>,
    waker: Option<Waker>,
}

/// A slot that has been taken for a task. Dropping it frees the slot: the task was never handed over.
pub(super) struct Claim<P: Platform, T: 'static>(&'static Slot<P, T>);

impl<P: Platform, T> Claim<P, T> {
    /// The task has been handed over, and its handle takes the slot.
    pub(super) fn into_slot(self) -> &'static Slot<P, T> {
        mem::ManuallyDrop::new(self).0
    }
}

impl<P: Platform, T> Drop for Claim<P, T> {
    fn drop(&mut self) {
        (self.0.state)
            .with(|state| (state.status, state.has_handle) = (TaskStatus::Created, false));
    }
}

impl<P: Platform, T> Slot<P, T> {
    const_fn! {
        pub(super) fn new() -> Self {
            let state = State {
                status: TaskStatus::Created,
                has_handle: false,
                is_cancel_requested: false,
                outcome: None,
                waker: None,
            };
            Self { state: Mutex::new(state), sleepers: WaitList::new() }
        }
    }

    /// Takes the slot for a new task, unless the last one or its handle is still using it.
    pub(super) fn claim(&'static self) -> Option<Claim<P, T>> {
        self.state.with(|state| {
            if state.has_handle || matches!(state.status, TaskStatus::Queued | TaskStatus::Running)
            {
                return None;
            }
            (state.has_handle, state.is_cancel_requested) = (true, false);
            state.status = TaskStatus::Queued;
            Some(Claim(self))
        })
    }

    pub(super) fn status(&self) -> TaskStatus {
        self.state.with(|state| state.status)
    }

    pub(super) fn reject_reason(&self) -> Option<RejectReason> {
        self.state.with(|state| match state.outcome {
            Some(Err(TaskError::Rejected(reason))) => Some(reason),
            _ => None,
        })
    }

    pub(super) fn request_cancel(&self) {
        self.state.with(|state| state.is_cancel_requested = true);
    }

    /// Leaves `waker` to be woken at the next change, and returns true, unless the task has ended.
    pub(super) fn register(&self, waker: &Waker) -> bool {
        // Cloning and dropping a waker is user code, so both happen outside the lock.
        let mut waker = Some(waker.clone());
        self.state.with(|state| {
            if !state.status.is_final() {
                mem::swap(&mut state.waker, &mut waker);
            }
            !state.status.is_final()
        })
    }

    /// If the task has ended, takes its outcome and frees the slot.
    pub(super) fn take(&self) -> Option<Result<T, TaskError>> {
        self.state.with(|state| {
            state.has_handle = !state.status.is_final();
            state.outcome.take_if(|_| !state.has_handle)
        })
    }

    /// The handle has gone without the outcome.
    pub(super) fn detach(&self, panics: &(impl PanicHandler + ?Sized)) {
        let (unread, _waker) = self.state.with(|state| {
            state.has_handle = false;
            let unread = state.outcome.take_if(|_| state.status.is_final());
            (unread, state.waker.take())
        });
        discard(unread, panics);
    }

    fn store(&self, value: T) {
        // The slot is empty. Forgetting that `None` keeps the code that drops an outcome out of flash.
        self.state
            .with(|state| mem::forget(state.outcome.replace(Ok(value))));
    }

    fn wake_all(&self, waker: Option<Waker>, panics: &dyn PanicHandler) {
        if !self.sleepers.is_empty() {
            self.sleepers.wake_all(&drop); // Only threads wait there.
        }
        if let Some(waker) = waker {
            wake_task(panics, waker);
        }
    }
}

fn discard<T>(mut unread: Option<Result<T, TaskError>>, panics: &(impl PanicHandler + ?Sized)) {
    match unread {
        Some(Err(TaskError::Panicked(panic))) => panics.report(panic),
        Some(Ok(_)) => panics.contain(&mut || unread = None),
        _ => {}
    }
}

impl<P: Platform, T: Send> Completion for Slot<P, T> {
    fn start(&self) {
        self.state.with(|state| state.status = TaskStatus::Running);
    }

    fn is_cancel_requested(&self) -> bool {
        self.state.with(|state| state.is_cancel_requested)
    }

    fn wake(&self, panics: &dyn PanicHandler) {
        self.wake_all(self.state.with(|state| state.waker.take()), panics);
    }

    fn resolve(&self, outcome: Result<(), TaskError>, panics: &dyn PanicHandler) {
        let status = TaskError::status_of(&outcome);
        let (unread, waker) = self.state.with(|state| {
            if let Err(error) = outcome {
                // A task that failed has left no value.
                mem::forget(state.outcome.replace(Err(error)));
            }
            state.status = status;
            let unread = state.outcome.take_if(|_| !state.has_handle);
            (unread, state.waker.take())
        });
        self.wake_all(waker, panics);
        discard(unread, panics);
    }
}

/// A closure whose value goes to a [`Slot`].
pub(super) struct WithResult<F, C, P, T> {
    pub(super) f: F,
    /// Calls `f`, with the context or without. It takes no bytes.
    call: C,
    slot: PhantomData<fn() -> (P, T)>,
}

impl<F, C: FnOnce(F, &TaskContext<'_>) -> T, P, T> WithResult<F, C, P, T> {
    pub(super) fn new(f: F, call: C) -> Self {
        Self {
            f,
            call,
            slot: PhantomData,
        }
    }
}

impl<F: Send + 'static, C, P: Platform, T: Send + 'static> Work for WithResult<F, C, P, T>
where
    C: FnOnce(F, &TaskContext<'_>) -> T + Send + 'static,
{
    type Result = Slot<P, T>;

    fn run(self, slot: &Slot<P, T>, context: &TaskContext<'_>) {
        slot.store((self.call)(self.f, context));
    }

    fn completion(slot: &'static Slot<P, T>) -> Option<&'static dyn Completion> {
        Some(slot)
    }
}
