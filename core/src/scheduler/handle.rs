//! What both schedulers' handles are made of.

use core::task::{Context, Poll};

use super::engine::{StaticScheduler, TaskKey};
use super::result_slot::{Claim, Slot};
use super::storage::PanicHandler;
use crate::{Instant, Panic, Platform, TaskError, TaskStatus};

/// A scheduler, as a handle sees it.
pub(super) trait Owner: PanicHandler + Sync + 'static {
    fn cancel(&self, key: TaskKey) -> bool;

    fn end_if_dead(&self, key: TaskKey, deadline: Instant) -> bool;
}

impl<S: StaticScheduler> Owner for S {
    fn cancel(&self, key: TaskKey) -> bool {
        self.engine().cancel(key)
    }

    fn end_if_dead(&self, key: TaskKey, deadline: Instant) -> bool {
        self.engine().end_if_dead(key, deadline)
    }
}

impl<S: StaticScheduler> PanicHandler for S {
    fn contain(&self, f: &mut dyn FnMut()) {
        self.engine().contain(f);
    }

    fn report(&self, panic: Panic) {
        self.engine().report(panic);
    }
}

pub(super) struct RawHandle<P: Platform, T: 'static, O: Owner + ?Sized> {
    pub(super) owner: &'static O,
    pub(super) slot: &'static Slot<P, T>,
    pub(super) key: TaskKey,
    pub(super) deadline: Instant,
    /// How the task ended, once its outcome has been taken. The slot is then no longer ours.
    pub(super) taken: Option<TaskStatus>,
    pub(super) cancel_on_drop: bool,
}

impl<P: Platform, T, O: Owner + ?Sized> RawHandle<P, T, O> {
    /// For a task that has been queued, or has ended.
    pub(super) fn new(
        owner: &'static O,
        claim: Claim<P, T>,
        key: TaskKey,
        deadline: Instant,
    ) -> Self {
        Self {
            owner,
            slot: claim.into_slot(),
            key,
            deadline,
            taken: None,
            cancel_on_drop: false,
        }
    }

    pub(super) fn status(&self) -> TaskStatus {
        self.taken.unwrap_or_else(|| self.slot.status())
    }

    pub(super) fn cancel(&self) -> bool {
        !self.status().is_final() && {
            self.slot.request_cancel();
            self.owner.cancel(self.key)
        }
    }

    /// Every worker may be busy, so a task that dies while it waits is ours to end.
    pub(super) fn end_if_dead(&self) -> bool {
        self.status() == TaskStatus::Queued && self.owner.end_if_dead(self.key, self.deadline)
    }

    pub(super) fn try_join(&mut self) -> Option<Result<T, TaskError>> {
        assert!(
            self.taken.is_none(),
            "the handle has already given its result"
        );
        let outcome = self.slot.take()?;
        self.taken = Some(TaskError::status_of(&outcome));
        Some(outcome)
    }

    pub(super) fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<T, TaskError>> {
        loop {
            if let Some(outcome) = self.try_join() {
                return Poll::Ready(outcome);
            }
            if self.slot.register(context.waker()) && !self.end_if_dead() {
                return Poll::Pending;
            }
        }
    }
}

impl<P: Platform, T, O: Owner + ?Sized> Drop for RawHandle<P, T, O> {
    fn drop(&mut self) {
        if self.taken.is_none() {
            if self.cancel_on_drop {
                self.cancel();
            }
            self.slot.detach(self.owner);
        }
    }
}

/// For the `ResultSlot` and `Handle` of the calling module, whose `Platform` bounds them.
macro_rules! shared_handle_impls {
    () => {
        impl<P: Platform, T> ResultSlot<P, T> {
            $crate::sync::const_fn! {
                /// A free slot.
                pub fn new() -> Self {
                    Self(Slot::new())
                }
            }
        }

        impl<P: Platform, T> Default for ResultSlot<P, T> {
            fn default() -> Self {
                Self::new()
            }
        }

        impl<P: Platform, T> core::fmt::Debug for ResultSlot<P, T> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.debug_tuple("ResultSlot").field(&self.0.status()).finish()
            }
        }

        impl<P: Platform, T> Handle<P, T> {
            /// Takes the result and frees the slot, if the task has ended. It never waits, and
            /// never runs or drops a task, so an interrupt handler may call it.
            ///
            /// # Panics
            ///
            /// If the handle has already given its result.
            pub fn try_join(&mut self) -> Option<Result<T, $crate::TaskError>> {
                self.0.try_join()
            }

            /// Whether the task has ended, in any way.
            #[doc(alias = "ready")]
            pub fn is_finished(&self) -> bool {
                self.status().is_final()
            }

            /// Where the task stands.
            pub fn status(&self) -> $crate::TaskStatus {
                self.0.status()
            }

            /// Why the task was refused, if it was and the result has not been taken.
            pub fn reject_reason(&self) -> Option<$crate::RejectReason> {
                let raw = &self.0;
                raw.taken.is_none().then(|| raw.slot.reject_reason())?
            }

            /// The task's id, unique in its scheduler.
            pub fn id(&self) -> $crate::TaskId {
                self.0.key.id()
            }

            /// Cancels the task, and returns whether that kept it from starting.
            ///
            /// A waiting task is resolved, dropped and out of its queue before this returns. A running
            /// one is only told, through its context. The task's token is not affected.
            pub fn cancel(&self) -> bool {
                self.0.cancel()
            }

            /// Makes dropping this handle [`cancel`](Self::cancel) the task instead of detaching it.
            #[must_use = "dropping the handle cancels the task at once"]
            pub fn cancel_on_drop(mut self) -> Self {
                self.0.cancel_on_drop = true;
                self
            }
        }

        impl<P: Platform, T> Future for Handle<P, T> {
            type Output = Result<T, $crate::TaskError>;

            fn poll(
                mut self: core::pin::Pin<&mut Self>,
                context: &mut core::task::Context<'_>,
            ) -> core::task::Poll<Self::Output> {
                self.0.poll(context)
            }
        }

        impl<P: Platform, T> core::fmt::Debug for Handle<P, T> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.debug_struct("Handle")
                    .field("id", &self.id())
                    .field("status", &self.status())
                    .finish_non_exhaustive()
            }
        }
    };
}
pub(super) use shared_handle_impls;
