//! Closures as [`Work`].

use super::{Ending, Progress, Supervisor, TaskContext, Work};
use crate::TaskError;

/// A user's closure, with or without a context.
pub trait Body: Send + 'static {
    type Output;

    fn call(self, context: &TaskContext<'_>) -> Self::Output;
}

pub struct Plain<F>(pub F);

impl<T, F: FnOnce() -> T + Send + 'static> Body for Plain<F> {
    type Output = T;

    #[inline]
    fn call(self, _: &TaskContext<'_>) -> T {
        self.0()
    }
}

pub struct WithContext<F>(pub F);

impl<T, F: FnOnce(&TaskContext<'_>) -> T + Send + 'static> Body for WithContext<F> {
    type Output = T;

    #[inline]
    fn call(self, context: &TaskContext<'_>) -> T {
        self.0(context)
    }
}

/// Where a task's outcome goes.
pub trait Receipt<T>: Send + 'static {
    fn progress(&self) -> Option<&Progress> {
        None
    }

    /// Called once, after the closure is dropped and the outcome counted. It must not unwind, so
    /// any user code in it goes through `supervisor`.
    fn resolve(self, outcome: Result<T, TaskError>, supervisor: &dyn Supervisor);
}

/// Nobody waits for a posted task, so only a panic is worth passing on.
impl Receipt<()> for () {
    #[inline]
    fn resolve(self, outcome: Result<(), TaskError>, supervisor: &dyn Supervisor) {
        if let Err(TaskError::Panicked(panic)) = outcome {
            supervisor.report(panic);
        }
    }
}

/// A closure to call once, and where its outcome goes.
pub struct Call<B, R> {
    pub body: B,
    pub receipt: R,
}

impl<B: Body, R: Receipt<B::Output>> Work for Call<B, R> {
    fn end(self, ending: &Ending<'_>) {
        let Self { body, receipt } = self;
        let (mut body, mut value) = (Some(body), None);
        let supervisor = ending.supervisor;
        let outcome = supervisor.conclude(ending, receipt.progress(), &mut |context| {
            value = body
                .take()
                .zip(context)
                .map(|(body, context)| body.call(context));
        });
        match (outcome, value) {
            (Ok(()), Some(value)) => receipt.resolve(Ok(value), supervisor),
            (Err(error), _) => receipt.resolve(Err(error), supervisor),
            (Ok(()), None) => unreachable!("a task that completed has a value"),
        }
    }
}

/// A closure to call once, that nobody waits for.
pub(crate) struct Posted<F>(pub(crate) F);

impl<F: FnOnce() + Send + 'static> Work for Posted<F> {
    const CALL_BARE: Option<fn(Self)> = Some(|Self(f)| f());

    fn end(self, ending: &Ending<'_>) {
        let (body, receipt) = (Plain(self.0), ());
        Call { body, receipt }.end(ending);
    }
}

/// A closure to call on every tick.
pub(crate) struct Repeating<F>(pub(crate) F);

impl<F: FnMut() + Send + 'static> Work for Repeating<F> {
    fn end(self, ending: &Ending<'_>) {
        Posted(self.0).end(ending);
    }

    fn repeat(&mut self, ending: &Ending<'_>) {
        let outcome = ending.supervisor.conclude(ending, None, &mut |_| self.0());
        ().resolve(outcome, ending.supervisor);
    }
}
