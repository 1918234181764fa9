//! A context's tasks, their panic boundary and their handles.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use async_task::Runnable;
use futures_channel::oneshot;
use millpond_core::{Platform, RejectReason, Rejected, TaskError};

use super::ready_queue::{ReadyQueue, Registration};
use crate::StdPlatform;
use crate::contain::{catch_panic, contain_panic};
use crate::platform::checked::{self, Call};

/// The result of a future spawned on an [`IoContext`](crate::IoContext), to await on any executor.
///
/// It gives the future's output, or:
///
/// - [`TaskError::Panicked`] if the future panicked;
/// - [`TaskError::Cancelled`] if shutdown dropped it unfinished;
/// - [`TaskError::Rejected`] if it was spawned after shutdown.
///
/// Dropping the handle detaches: the future still runs.
pub struct JoinHandle<T, P = StdPlatform> {
    outcome: oneshot::Receiver<Result<T, TaskError>>,
    platform: PhantomData<fn() -> P>,
}

impl<T, P> Future for JoinHandle<T, P> {
    type Output = Result<T, TaskError>;

    #[cfg_attr(feature = "mock", track_caller)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let call = Call::enter("await");
        let outcome = Pin::new(&mut self.outcome).poll(cx);
        match &outcome {
            Poll::Pending => call.suspends(),
            Poll::Ready(Ok(Err(TaskError::Panicked(panic)))) => checked::panic_read(panic),
            Poll::Ready(_) => {}
        }
        outcome.map(|outcome| outcome.unwrap_or(Err(TaskError::Cancelled)))
    }
}

impl<T, P> fmt::Debug for JoinHandle<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").finish_non_exhaustive()
    }
}

/// `into_runnable` is [`local`] or [`sendable`].
pub(super) fn spawn<F: Future, P: Platform>(
    queue: &Arc<ReadyQueue<P>>,
    future: F,
    into_runnable: fn(Spawned<F, P>) -> Runnable,
) -> JoinHandle<F::Output, P> {
    let (sender, outcome) = oneshot::channel();
    let admitted = queue.admit((future, sender), |(future, sender), registration| {
        let mut task = Spawned::new(future, registration);
        task.outcome = Some(sender);
        into_runnable(task)
    });
    if let Err((_future, sender)) = admitted.map_err(Rejected::into_inner) {
        drop(sender.send(Err(RejectReason::Stopped.into())));
    }
    JoinHandle {
        outcome,
        platform: PhantomData,
    }
}

/// For a task made on the context's own thread.
pub(super) fn local<F: Future + 'static, P: Platform>(task: Spawned<F, P>) -> Runnable {
    let scheduler = task.registration.scheduler();
    let (runnable, task) = async_task::spawn_local(task, scheduler);
    task.detach();
    runnable
}

/// For a task made on any thread.
pub(super) fn sendable<F, P: Platform>(task: Spawned<F, P>) -> Runnable
where
    F: Future<Output: Send> + Send + 'static,
{
    let scheduler = task.registration.scheduler();
    let (runnable, task) = async_task::spawn(task, scheduler);
    task.detach();
    runnable
}

/// A future that never unwinds. A callback is one too, so that all work has one queue and one order.
///
/// `async_task` aborts the process on a panic from a destructor or an awaiter's waker. So the
/// outcome leaves by a channel, and all user code runs in here.
pub(super) struct Spawned<F: Future, P: Platform> {
    future: Option<Pin<Box<F>>>,
    outcome: Option<oneshot::Sender<Result<F::Output, TaskError>>>,
    checked: Option<checked::Task>,
    registration: Registration<P>,
}

impl<F: Future, P: Platform> Unpin for Spawned<F, P> {}

impl<F: Future, P: Platform> Spawned<F, P> {
    /// One whose outcome goes nowhere.
    pub(super) fn new(future: F, registration: Registration<P>) -> Self {
        Self {
            future: Some(Box::pin(future)),
            outcome: None,
            checked: checked::Task::new(),
            registration,
        }
    }

    /// Drops the future first, so that whoever sees the outcome finds its captures released.
    fn finish(&mut self, outcome: Result<F::Output, TaskError>) {
        contain_panic(|| drop(self.future.take()));
        contain_panic(|| match self.outcome.take() {
            Some(sender) => drop(sender.send(outcome)),
            None => drop(outcome),
        });
    }
}

impl<F: Future, P: Platform> Future for Spawned<F, P> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = &mut *self;
        let Some(future) = &mut this.future else {
            return Poll::Ready(());
        };
        let mut poll = || catch_panic(|| future.as_mut().poll(cx));
        let polled = match &this.checked {
            Some(task) => task.run(poll),
            None => poll(),
        };
        let outcome = match polled {
            Ok(Poll::Pending) => return Poll::Pending,
            Ok(Poll::Ready(value)) => Ok(value),
            Err(panic) => {
                checked::panic_stored();
                Err(TaskError::Panicked(panic))
            }
        };
        self.finish(outcome);
        Poll::Ready(())
    }
}

impl<F: Future, P: Platform> Drop for Spawned<F, P> {
    fn drop(&mut self) {
        if self.future.is_some() {
            self.finish(Err(TaskError::Cancelled));
        }
    }
}
