//! The right to a task's result: a handle's alone, or a scope's, which may share it with a handle.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Task;
use crate::TaskError;
use crate::contain::contain_panic;
use crate::platform::checked::switch_point;
use crate::task::Snapshot;

/// The right to a task's result. Dropping it detaches the task.
pub(crate) struct Output<T> {
    pub(super) task: Task,
    pub(super) value: PhantomData<fn() -> T>,
}

impl<T> Deref for Output<T> {
    type Target = Task;

    #[inline]
    fn deref(&self) -> &Task {
        &self.task
    }
}

impl<T> Output<T> {
    #[inline]
    pub(crate) fn is_taken(&self) -> bool {
        self.header().is_taken.load(Relaxed)
    }

    /// The handle keeps this setting here, and acts on it itself.
    #[inline]
    pub(crate) fn cancels_on_drop(&self) -> &AtomicBool {
        &self.header().cancels_on_drop
    }

    /// `None` until the task is done. It panics if the result has been taken before.
    #[inline]
    pub(crate) fn take(&mut self) -> Option<Result<T, TaskError>> {
        assert!(!self.is_taken(), "the handle has already given its result");
        let state = self.state();
        if !state.is_done() {
            return None;
        }
        self.header().is_taken.store(true, Relaxed);
        // SAFETY: rule 2. The task was made with an output of `T`.
        Some(unsafe { self.take_result(state) })
    }

    #[inline]
    pub(crate) fn into_unread(self) -> Unread {
        Unread(Task(ManuallyDrop::new(self).task.0))
    }

    /// Whichever of the two asks first has the result.
    #[inline]
    pub(crate) fn share(self) -> (Shared<T>, Unread) {
        self.header().is_shared.store(true, Relaxed);
        let (task, value) = (self.task.clone(), PhantomData);
        (Shared { task, value }, self.into_unread())
    }
}

impl<T> Drop for Output<T> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_taken() && self.header().state.detach().is_err() {
            // SAFETY: rule 2.
            unsafe { self.drop_result() };
        }
    }
}

/// An [`Output`] of any type, whose value is not wanted. It must end in `discard`: otherwise a value that
/// borrows could outlive its scope.
#[must_use]
pub(crate) struct Unread(Task);

impl Deref for Unread {
    type Target = Task;

    #[inline]
    fn deref(&self) -> &Task {
        &self.0
    }
}

impl Unread {
    /// Whether a [`Shared`] may yet take the result.
    #[inline]
    pub(crate) fn is_shared(&self) -> bool {
        self.header().is_shared.load(Acquire)
    }

    /// Drops the value of a task that is done, or gives its failure, unless a [`Shared`] has taken it.
    #[inline]
    pub(crate) fn discard(self) -> Option<TaskError> {
        let (state, header) = (self.state(), self.header());
        assert!(state.is_done(), "a scope waits for its tasks first");
        let was_taken = if self.is_shared() {
            self.mark_taken()
        } else {
            header.is_taken.load(Relaxed)
        };
        if was_taken {
            return None;
        }
        // SAFETY: rule 2, and no `Shared` has the result or can now take it.
        contain_panic(|| unsafe { (header.vtable.clear)(self.0.0) });
        // SAFETY: likewise.
        unsafe { self.take_failure(state) }
    }
}

/// The right to take a result before its [`Unread`] is discarded.
pub(crate) struct Shared<T> {
    task: Task,
    value: PhantomData<fn() -> T>,
}

impl<T> Deref for Shared<T> {
    type Target = Task;

    #[inline]
    fn deref(&self) -> &Task {
        &self.task
    }
}

impl<T> Shared<T> {
    /// `None` if the task is not done, or its result has been discarded.
    #[inline]
    pub(crate) fn take(self) -> Option<Result<T, TaskError>> {
        let state = self.state();
        // SAFETY: rule 2, and it has marked the result first. The task was made with an output of `T`.
        (state.is_done() && !self.mark_taken()).then(|| unsafe { self.take_result(state) })
    }
}

impl<T> Drop for Shared<T> {
    /// Whoever sees this also sees whether it has taken the result.
    #[inline]
    fn drop(&mut self) {
        self.header().is_shared.store(false, Release);
    }
}

impl Task {
    /// Returns whether the result was marked already.
    #[inline]
    fn mark_taken(&self) -> bool {
        switch_point();
        self.header().is_taken.swap(true, Relaxed)
    }

    /// # Safety
    ///
    /// Rule 2 gives the caller the result, whose value is a `T`. The task is done, in this `state`.
    #[inline]
    unsafe fn take_result<T>(&self, state: Snapshot) -> Result<T, TaskError> {
        let mut value = None::<T>;
        // SAFETY: the caller's promise.
        unsafe { (self.header().vtable.take)(self.0, ptr::from_mut(&mut value).cast()) };
        // SAFETY: likewise.
        value.ok_or_else(|| unsafe { self.take_failure(state) }.expect("it has no value"))
    }

    /// # Safety
    ///
    /// Rule 2 gives the caller the result. The task is done, in this `state`.
    #[inline]
    unsafe fn take_failure(&self, state: Snapshot) -> Option<TaskError> {
        // SAFETY: the caller's promise.
        let panic = unsafe { self.take_panic() }.map(|stored| TaskError::Panicked(stored.panic));
        panic.or_else(|| state.outcome()?.error())
    }
}
